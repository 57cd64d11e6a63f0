"""Which agent a chat was left with, for callers who send back nothing but the visible text.

Each reply is noted under a digest of its owner and of the words that led up to it. The next request
holds those words again, so it finds the note. A caller has nothing to forge: a history that this server
never gave to this owner has no note, and starts at the first agent.
"""

import hashlib
from collections import OrderedDict

from ..agent import Agent
from ..base.effects import called
from ..base.text import Json, content_text, json_bytes
from ..core import AsyncSwarm
from ..directory import Directory
from ..errors import StoreError, UsageError
from .refusals import logger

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


class Speakers:
    """The notes are in the client's store if it has one. They then outlast a restart, and all processes share them."""

    def __init__(self, client: AsyncSwarm, first: Agent) -> None:
        self._in_memory: OrderedDict[str, Agent] = OrderedDict()
        self._first, self._table = first, None
        if client.store is not None:
            from .speaker_table import SpeakerTable

            self._table, self._directory = SpeakerTable(client.store), Directory(client.agents, first)

    async def note(self, digest: str, agent: Agent) -> None:
        if self._table is None:
            self._in_memory[digest] = agent
            self._in_memory.move_to_end(digest)
            if len(self._in_memory) > MAX_IN_MEMORY:
                self._in_memory.popitem(last=False)
            return
        try:  # The tools have run, so the caller must get the reply whatever happens here.
            await called(self._table.write, digest, self._certain(agent).name, for_store=True)
        except StoreError:
            logger.exception("Could not note that %s has the chat.", agent.name)

    async def find(self, digests: list[str]) -> Agent:
        """The agent of the first digest that has a note."""
        if self._table is None:
            return next((self._in_memory[each] for each in digests if each in self._in_memory), self._first)
        try:
            name = await called(self._table.read, digests, for_store=True) if digests else None
            return self._first if name is None else self._directory.find(name)
        except UsageError as error:
            logger.warning("A chat starts again at the first agent. %s", error)
            return self._first

    def _certain(self, agent: Agent) -> Agent:
        """Under a name that leads to another agent, the chat would get that one's tools."""
        try:
            self._directory.check_handoff(agent)
        except UsageError:
            logger.warning(
                "A chat will start again at the first agent, as the name %r does not lead back to the one that "
                "has it. Give that agent a name of its own, and add it to AsyncSwarm(agents=[...]).",
                agent.name,
            )
            return self._first
        return agent
