"""The notes of speakers.py in a store, where they outlast a restart and every process finds them."""

import time
from collections.abc import Iterable

from sqlalchemy import Column, Double, Index, MetaData, Table, Text, bindparam, inspect, select

from ..agent import Agent
from ..base.effects import called
from ..errors import StoreError
from ..graph import agents_by_name
from ..store import Store
from .refusals import logger

KEPT_SECONDS = 90 * 24 * 3600
SWEEP_SECONDS = 3600

# No key: two processes may note one digest at once, and the later row then counts.
notes = Table(
    "swarm_speakers",
    MetaData(),
    Column("digest", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("noted", Double, nullable=False, index=True),
    Index("ix_swarm_speakers_digest", "digest", "noted"),
)
_ADD = notes.insert()
_FIND = (
    select(notes.c.agent).where(notes.c.digest == bindparam("key")).order_by(notes.c.noted.desc()).limit(1)
)


class StoredSpeakers:
    def __init__(self, store: Store, roots: Iterable[Agent]) -> None:
        self._store, self._agents = store, agents_by_name(roots)
        self._ready, self._swept = False, 0.0

    async def note(self, digest: str, agent: Agent) -> None:
        try:
            await called(self._write, digest, agent.name)
        except StoreError:  # The tools have run, so the caller must still get the reply.
            logger.exception("Could not note that %s has the chat.", agent.name)

    async def find(self, digests: list[str]) -> Agent | None:
        name = await called(self._read, digests)
        if name is not None and name not in self._agents:
            logger.warning("A chat was with %r, which is not among AsyncSwarm(agents=[...]).", name)
        return self._agents.get(name)

    def _write(self, digest: str, name: str) -> None:
        self._prepare()
        now = time.time()
        with self._store.transaction("note who has a chat") as connection:
            connection.execute(_ADD, {"digest": digest, "agent": name, "noted": now})
            if now > self._swept + SWEEP_SECONDS:
                self._swept = now
                connection.execute(notes.delete().where(notes.c.noted < now - KEPT_SECONDS))

    def _read(self, digests: list[str]) -> str | None:
        self._prepare()
        with self._store.transaction("find who has a chat") as connection:
            return next((name for key in digests if (name := connection.scalar(_FIND, {"key": key}))), None)

    def _prepare(self) -> None:
        if not self._ready:
            with self._store.transaction(f"create {notes.name}") as connection:
                if not inspect(connection).has_table(notes.name):
                    self._store.database.begin_setup(connection)
                    notes.create(connection, checkfirst=True)
            self._ready = True
