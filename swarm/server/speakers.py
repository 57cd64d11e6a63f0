"""Which agent a chat was left with, for callers who send back nothing but the visible text.

Each reply is noted under a digest of its owner and of the words that led up to it. The next request
holds those words again, so it finds the note. A caller has nothing to forge: a history that this server
never gave to this owner has no note, and starts at the first agent.
"""

import hashlib
from collections import OrderedDict
from typing import Protocol

from ..agent import Agent
from ..base.text import Json, content_text, json_bytes
from ..core import AsyncSwarm

WINDOW = 6
"""Messages in a digest. More would fail the UIs that trim their history; fewer would mix chats up."""
REPLIES_TRIED = 3
"""A reply that the user stopped or edited has no note, but one before it may."""
MAX_IN_MEMORY = 100_000


def digest(chat: list[str], messages: list[Json]) -> str:
    """`chat` names the swarm and the owner. UIs trim replies and re-encode images, so neither counts."""
    words = [(each["role"], content_text(each["content"]).strip()) for each in messages[-WINDOW:]]
    return hashlib.sha256(json_bytes([chat, words])).hexdigest()


def reply_digests(chat: list[str], messages: list[Json]) -> list[str]:
    """Those of the latest replies in a history, newest first."""
    ends = [at + 1 for at, each in enumerate(messages) if each["role"] == "assistant"]
    return [digest(chat, messages[:end]) for end in reversed(ends[-REPLIES_TRIED:])]


class Speakers(Protocol):
    async def note(self, digest: str, agent: Agent) -> None: ...

    async def find(self, digests: list[str]) -> Agent | None:
        """The agent of the first digest that has a note."""


class MemorySpeakers:
    def __init__(self) -> None:
        self._notes: OrderedDict[str, Agent] = OrderedDict()

    async def note(self, digest: str, agent: Agent) -> None:
        self._notes[digest] = agent
        self._notes.move_to_end(digest)
        if len(self._notes) > MAX_IN_MEMORY:
            self._notes.popitem(last=False)

    async def find(self, digests: list[str]) -> Agent | None:
        return next((self._notes[each] for each in digests if each in self._notes), None)


def kept_by(client: AsyncSwarm) -> Speakers:
    if client.store is None:
        return MemorySpeakers()
    from .stored_speakers import StoredSpeakers

    return StoredSpeakers(client.store, client.agents)
