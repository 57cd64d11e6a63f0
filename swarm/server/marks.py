"""Whether two texts are one message, of which a UI has wrapped one, when only one of them may be kept.

A text's marks are short salted hashes of its words and lines, in no order. A wrapper adds some and takes none away.
"""

import hashlib
import re

ENDS = 2000
"""Characters at each end of a text that are marked. A wrapper's documents stand in its middle."""
PROBE = 20
"""Words at one end of a message that must be found in its wrapped form."""


def marks_of(text: str, salt: str) -> str:
    return " ".join(sorted(_hashed(_words(text) + _lines(text), salt)))


class Probe:
    """A message as it is sent now."""

    def __init__(self, text: str, salt: str) -> None:
        words = _words(text)
        self._ends = _hashed(words[:PROBE], salt), _hashed(words[-PROBE:], salt)
        self._lines = _hashed(_lines(text), salt)
        self._all = self._lines | _hashed(words, salt)
        self.perfect = len(self._lines), len(self._all)

    def likeness(self, marks: str) -> tuple[int, int] | None:
        """None if neither holds the other. Otherwise the greater, the closer."""
        noted = set(marks.split())
        was_wrapped = any(end <= noted for end in self._ends)
        if not (was_wrapped or noted <= self._all):
            return None
        return len(self._lines & noted), len(self._all & noted)


def _words(text: str) -> list[str]:
    return _at_the_ends(r"\w+|[^\w\s]", text)


def _lines(text: str) -> list[str]:
    return [f"line {line.strip()}" for line in _at_the_ends(r"\S.*", text)]


def _at_the_ends(pattern: str, text: str) -> list[str]:
    return re.findall(pattern, text if len(text) <= 2 * ENDS else f"{text[:ENDS]}\n{text[-ENDS:]}")


def _hashed(pieces: list[str], salt: str) -> set[str]:
    return {
        hashlib.sha256(f"{salt}{piece}".encode(errors="replace")).hexdigest()[:6] for piece in set(pieces)
    }
