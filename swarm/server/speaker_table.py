"""The notes of speakers.py in a store."""

import time

from sqlalchemy import Column, Double, Index, MetaData, Table, Text, bindparam, select

from ..store import Store
from .notes import LATEST, Note
from .tables import OwnTable

KEPT_SECONDS = 90 * 24 * 3600

# No key: many chats may share a digest.
notes = Table(
    "swarm_speakers",
    MetaData(),
    Column("digest", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("noted", Double, nullable=False, index=True),
    Column("marks", Text),
    Index("ix_swarm_speakers_digest", "digest", "noted"),
)
_ADD = notes.insert()
_FIND = (
    select(notes.c.agent, notes.c.marks)
    .where(notes.c.digest == bindparam("key"))
    .order_by(notes.c.noted.desc())
    .limit(LATEST)
)


class SpeakerTable:
    def __init__(self, store: Store) -> None:
        self._table = OwnTable(store, notes)

    def write(self, name: str, marks: dict[str, str | None]) -> None:
        """`marks` are by digest."""
        with self._table.transaction("note who has a chat") as connection:
            row = {"agent": name, "noted": time.time()}
            connection.execute(_ADD, [row | {"digest": digest, "marks": marks[digest]} for digest in marks])
            self._table.sweep(connection, lambda now: notes.c.noted < now - KEPT_SECONDS)

    def read(self, digest: str) -> list[Note[str]]:
        with self._table.transaction("find who has a chat") as connection:
            return [Note(*row) for row in connection.execute(_FIND, {"key": digest})]
