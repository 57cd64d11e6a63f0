"""Which agent a chat was left with, for callers who send back nothing but the visible text.

Each reply is noted under digests of its owner and of the words that led up to it. The next request holds those
words again, so it finds the note. Words are no proof of who sends them: what protects an agent is its gate.
"""

from collections import deque
from collections.abc import Callable

from ..agent import Agent
from ..base.effects import called
from ..base.text import Json
from ..core import AsyncSwarm
from ..directory import Directory
from ..errors import StoreError, UsageError
from .notes import LATEST, Exchange, Note, Speaker, latest_exchanges
from .refusals import logger

MAX_IN_MEMORY = 100_000
MAX_MARKS_IN_MEMORY = 32_000_000
"""In characters."""


class Speakers:
    """The notes are in the client's store if it has one. They then outlast a restart, and all processes share them."""

    def __init__(self, client: AsyncSwarm, first: Agent) -> None:
        self._first, self._in_memory, self._table = first, _InMemory(), None
        if client.store is not None:
            from .speaker_table import SpeakerTable

            self._table, self._directory = SpeakerTable(client.store), Directory(client.agents, first)

    async def note(self, chat: list[str], messages: list[Json], agent: Agent) -> None:
        notes = Exchange(chat, messages).notes()
        if self._table is None:
            return self._in_memory.write(agent, notes)
        try:  # The tools have run, so the caller must get the reply whatever happens here.
            await called(self._table.write, self._certain(agent).name, notes, for_store=True)
        except StoreError:
            logger.exception("Could not note that %s has the chat.", agent.name)

    async def find(self, chat: list[str], messages: list[Json]) -> Agent:
        if not any(each["role"] == "assistant" for each in messages):
            return self._first
        if self._table is None:
            return self._agreed(_noted(chat, messages, self._in_memory.read))
        names = await called(_noted, chat, messages, self._table.read, for_store=True)
        try:
            return self._agreed([self._directory.find(name) for name in set(names)])
        except UsageError as error:
            logger.warning("A chat starts again at the first agent. %s", error)
            return self._first

    def _agreed(self, agents: list[Agent]) -> Agent:
        """Chats that read alike may have been left with different agents. None gets another's by a guess."""
        return agents[0] if agents and all(each is agents[0] for each in agents) else self._first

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


def _noted(
    chat: list[str], messages: list[Json], read: Callable[[str], list[Note[Speaker]]]
) -> list[Speaker]:
    for exchange in latest_exchanges(chat, messages):
        if speakers := exchange.speakers(read):
            return speakers
    # The chat may have begun before its UI was set to name it.
    return _noted(chat[:2], messages, read) if chat[2:] else []


class _InMemory:
    def __init__(self) -> None:
        self._notes: dict[str, list[Note[Agent]]] = {}
        self._written: deque[tuple[list[str], int]] = deque()
        self._size = 0

    def write(self, agent: Agent, marks: dict[str, str | None]) -> None:
        for digest in marks:
            self._notes.setdefault(digest, []).append(Note(agent, marks[digest]))
        size = max(len(each or "") for each in marks.values())
        self._written.append((list(marks), size))
        self._size += size
        while len(self._written) > MAX_IN_MEMORY or self._size > MAX_MARKS_IN_MEMORY:
            digests, size = self._written.popleft()
            self._size -= size
            for digest in digests:
                del self._notes[digest][0]
                if not self._notes[digest]:
                    del self._notes[digest]

    def read(self, digest: str) -> list[Note[Agent]]:
        return self._notes.get(digest, [])[-LATEST:]
