"""Replacing any of thousands of strings, in one pass over a text."""

from collections.abc import Iterable

PREFIX = 6


class ManyStrings:
    """Each has `PREFIX` characters or more. One thread may add while others replace."""

    def __init__(self) -> None:
        self.strings: set[str] = set()
        # Lengths rather than the strings themselves, since all the tokens of one issuer begin alike.
        self._lengths: dict[str, tuple[int, ...]] = {}

    def add(self, strings: Iterable[str]) -> None:
        for string in strings:
            self.strings.add(string)
            lengths = self._lengths.get(string[:PREFIX], ())
            if len(string) not in lengths:
                self._lengths[string[:PREFIX]] = tuple(sorted((*lengths, len(string)), reverse=True))

    def replace(self, text: str, replacement: str) -> str:
        """Strings that overlap are replaced as one."""
        lengths, done = self._lengths, 0
        pieces: list[str] = []
        for start in [at for at in range(len(text)) if text[at : at + PREFIX] in lengths]:
            for length in lengths[text[start : start + PREFIX]]:
                if text[start : start + length] in self.strings:
                    if start >= done:
                        pieces += text[done:start], replacement
                    done = max(done, start + length)
                    break
        return "".join(pieces) + text[done:]
