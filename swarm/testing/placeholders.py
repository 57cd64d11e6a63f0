"""`<key>` stands for a secret in a recording. Here it is matched against a live request, and filled in again.

A replay cannot simply hide the same values: a password in the user's message is known for one only when
the model passes it on, and CI may have another token, or none. All texts here are JSON.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

KEY = "<key>"

_HOLE = re.compile(rf'(?<!\\)(\\*+"){KEY}\1|{KEY}')
_NUMBER = re.compile(r"-?[0-9][0-9.e+-]*")
_IN_ONE_STRING = re.compile(r'(?:[^"\\]|\\.)*+')


class Piece(NamedTuple):
    text: str
    kind: str = "kept"
    """Or what was hidden: a `part` of a string, a whole `string`, or a `number`."""


def _split(masked: str) -> list[str]:
    """What it keeps, with each placeholder's quote between."""
    return _HOLE.split(masked) if KEY in masked else [masked]


def align(masked: str, clear: str) -> list[Piece] | None:
    """`clear`, cut into what `masked` keeps and what it hides, in turn. None if the two differ elsewhere."""
    first, *rest = _split(masked)
    if not (clear.startswith(first) if rest else clear == first):
        return None
    pieces, at = [Piece(first)], len(first)
    holes = list(zip(rest[::2], rest[1::2], strict=True))
    for count, (quote, kept) in enumerate(holes, 1):
        if quote and (number := _NUMBER.match(clear, at)):
            kind, start, after = "number", number.start(), kept
        elif clear.startswith(quote or "", at):
            kind, start, after = "string" if quote else "part", at + len(quote or ""), (quote or "") + kept
        else:
            return None
        end = len(clear) - len(after) if count == len(holes) else clear.find(after, start)
        if end < start or not clear.startswith(after, end) or not _IN_ONE_STRING.fullmatch(clear, start, end):
            return None
        pieces += Piece(clear[start:end], kind), Piece(kept)
        at = end + len(after)
    return pieces


def kept_ends(masked: str) -> tuple[int, int] | None:
    """How many characters it has before its first placeholder and after its last. None if it has none."""
    parts = _split(masked)
    return (len(parts[0]), len(parts[-1])) if len(parts) > 1 else None


def align_all(masked: Iterable[str], clear: Iterable[str]) -> list[Piece] | None:
    pieces: list[Piece] = []
    for one, other in zip(masked, clear, strict=True):
        if (found := align(one, other)) is None:
            return None
        pieces += found
    return pieces


class Origin(NamedTuple):
    """Where in its request a reply's secret can be found again. It tells nothing of the value."""

    piece: int
    start: int
    end: int | None
    is_number: bool


def origins(
    reply: list[Piece], request: list[Piece], is_wanted: Callable[[str], bool]
) -> list[Origin | None]:
    """One for each placeholder of the reply."""
    return [_origin(piece, request) if is_wanted(piece.text) else None for piece in reply[1::2]]


def _origin(secret: Piece, request: list[Piece]) -> Origin | None:
    is_number = secret.kind == "number"
    for index, piece in enumerate(request):
        if piece.kind != "kept" and piece.text == secret.text:
            return Origin(index, 0, None, is_number)
    # A short one, such as a PIN, is hidden only under its name. It must stand alone, or this would spell it out.
    alone = re.compile(rf"(?<!\w){re.escape(secret.text)}(?!\w)")
    for index, piece in enumerate(request):
        if found := alone.search(piece.text):
            return Origin(index, found.start(), found.end(), is_number)
    return None


def fill(masked: str, found_at: Iterable[Origin | None], request: list[Piece]) -> str:
    remaining = iter(found_at)

    def secret(hole: re.Match[str]) -> str:
        if not (origin := next(remaining, None)):
            return hole[0]
        text = request[origin.piece].text[origin.start : origin.end]
        return text if origin.is_number and _NUMBER.fullmatch(text) else hole[0].replace(KEY, text)

    return _HOLE.sub(secret, masked)
