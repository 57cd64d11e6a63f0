"""The notes of speakers.py in a store."""

import time

from sqlalchemy import Column, Double, Index, MetaData, Table, Text, bindparam, select

from ..store import Store
from ..store.databases import Transaction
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
        self._table = OwnTable(store, notes, notes.c.noted < bindparam("now", type_=Double) - KEPT_SECONDS)

    def write(self, name: str, marks: dict[str, str | None]) -> None:
        """`marks` are by digest."""

        def add(transaction: Transaction) -> None:
            row = {"agent": name, "noted": time.time()}
            for digest in marks:
                transaction.change(_ADD, row | {"digest": digest, "marks": marks[digest]})
            self._table.sweep(transaction)

        self._table.transact("note who has a chat", add)

    def read(self, digest: str) -> list[Note[str]]:
        return [Note(*row) for row in self._table.read("find who has a chat", _FIND, digest)]
