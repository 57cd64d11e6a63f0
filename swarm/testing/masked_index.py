"""Finds the recorded requests with placeholders that a live one could match, without trying them all."""

from collections.abc import Iterable

from .placeholders import KEY, kept_ends
from .recording import Question

_Shape = tuple[tuple[int, int] | None, ...]
"""For each part of a request, its `kept_ends`."""
_Texts = tuple[str, ...]


class MaskedIndex:
    """Requests are filed by the text around their placeholders, which a live one must have as it is."""

    def __init__(self, recorded: Iterable[Question]) -> None:
        self._by_length: dict[int, dict[_Shape, dict[_Texts, list[Question]]]] = {}
        masked = [question for question in recorded if any(KEY in part for part in question.parts)]
        masked.sort(key=lambda question: -len("".join(question.parts).replace(KEY, "")))
        self._ranks = {question: rank for rank, question in enumerate(masked)}
        for question in masked:
            shape = tuple(map(kept_ends, question.parts))
            filed = self._by_length.setdefault(len(shape), {}).setdefault(shape, {})
            filed.setdefault(_ends(question, shape), []).append(question)

    def candidates(self, live: Question) -> list[Question]:
        """The one that hides least comes first."""
        shapes = self._by_length.get(len(live.parts), {})
        found = (
            question for shape, filed in shapes.items() for question in filed.get(_ends(live, shape), ())
        )
        return sorted(found, key=self._ranks.__getitem__)


def _ends(question: Question, shape: _Shape) -> _Texts:
    return tuple(
        part if kept is None else part[: kept[0]] + part[len(part) - kept[1] :]
        for part, kept in zip(question.parts, shape, strict=True)
    )
