"""The digests under which a reply is noted, and how a later request's history is looked up by them."""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from ..base.text import Json, content_text
from .digests import digest
from .marks import Probe, marks_of

Speaker = TypeVar("Speaker")

WINDOW = 6
"""The messages that a UI which trims its history must keep."""
REPLIES_TRIED = 3
"""A reply that the user stopped or edited has no note, but one before it may."""
LATEST = 200
"""How many of the notes under one digest are read."""


class Note(NamedTuple, Generic[Speaker]):
    speaker: Speaker
    marks: str | None
    """Of the message that the reply answered, under a digest that leaves that message out."""


class Exchange:
    """A history that ends with a reply. `chat` names the swarm, the owner and, if the UI does, the chat."""

    def __init__(self, chat: list[str], messages: list[Json]) -> None:
        # UIs trim replies and re-encode images, so neither counts.
        words = [(each["role"], content_text(each["content"]).strip()) for each in messages]
        replies = [text for role, text in words[-WINDOW:] if role == "assistant"]
        self._question = words[-2][1] if len(words) > 1 else ""
        self._salt = digest("salt", chat, words[-1])
        # The more telling pair is first. The second of each leaves the question out, and goes with marks.
        self._digests = [
            (digest("whole", chat, words), digest("but the question", chat, words[:-2], words[-1])),
            (digest(chat, words[-WINDOW:]), digest("replies", chat, replies)),
        ]

    def notes(self) -> dict[str, str | None]:
        """The marks to keep under each digest."""
        marks = marks_of(self._question, self._salt)
        return {exact: None for exact, _ in self._digests} | {loose: marks for _, loose in self._digests}

    def speakers(self, read: Callable[[str], list[Note[Speaker]]]) -> list[Speaker]:
        """Those of the notes that fit best."""
        probe = Probe(self._question, self._salt)
        for exact, loose in self._digests:
            scored = [(probe.perfect, note.speaker) for note in read(exact)]
            scored += [
                (score, speaker) for speaker, marks in read(loose) if (score := probe.likeness(marks or ""))
            ]
            if scored:
                best = max(score for score, _ in scored)
                return [speaker for score, speaker in scored if score == best]
        return []


def latest_exchanges(chat: list[str], messages: list[Json]) -> Iterator[Exchange]:
    """The newest first."""
    ends = [at + 1 for at, each in enumerate(messages) if each["role"] == "assistant"]
    return (Exchange(chat, messages[:end]) for end in reversed(ends[-REPLIES_TRIED:]))
