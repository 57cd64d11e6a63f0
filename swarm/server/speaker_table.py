"""The notes of speakers.py in a store."""

import time

from sqlalchemy import Column, Double, Index, MetaData, Table, Text, bindparam, inspect, select

from ..store import Store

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


class SpeakerTable:
    def __init__(self, store: Store) -> None:
        self._store, self._ready, self._swept = store, False, 0.0

    def write(self, digest: str, name: str) -> None:
        self._prepare()
        now = time.time()
        with self._store.transaction("note who has a chat") as connection:
            connection.execute(_ADD, {"digest": digest, "agent": name, "noted": now})
            if now > self._swept + SWEEP_SECONDS:
                self._swept = now
                connection.execute(notes.delete().where(notes.c.noted < now - KEPT_SECONDS))

    def read(self, digests: list[str]) -> str | None:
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
