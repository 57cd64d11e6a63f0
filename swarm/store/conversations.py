"""The store as programs see it."""

from __future__ import annotations

import builtins
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Engine, Row, bindparam, inspect, select

from ..base.text import Json, clip
from ..errors import StoreError, UnknownConversationError, UsageError
from ..schemas.steps import Step
from .format import VERSION, conversations, decode_steps, decoding, entries, tables
from .job_rows import delete_jobs
from .journal import StoredJournal
from .urls import database_at

MAX_ID_LENGTH = 256

# Built once: building a statement costs more than running it.
_ENTRIES = (
    select(conversations.c.format, entries.c.entry)
    .join_from(conversations, entries)
    .where(conversations.c.id == bindparam("key"))
    .order_by(entries.c.position)
)
_ENTRIES_AND_STEPS = _ENTRIES.add_columns(entries.c.step)


@dataclass(frozen=True)
class Conversation:
    id: str
    created: datetime
    updated: datetime
    """When it last got a message or a decision, or paused."""
    pending: int
    """How many calls await a decision."""


class Store:
    """Conversations in the database at a URL. It connects on first use, and threads may share it."""

    def __init__(self, url: str) -> None:
        self.database = database_at(url)
        self._ready = False

    def __repr__(self) -> str:
        return f"Store({str(self.database)!r})"

    @property
    def engine(self) -> Engine:
        """SQLAlchemy's engine, with the tables in place."""
        self.prepare()
        return self.database.engine

    def exists(self) -> bool:
        """Whether its tables are there. Looking creates nothing, and needs no write lock."""
        if not self._ready:
            with self.database.errors("open the store"):
                if not self.database.is_absent() and inspect(self.database.engine).has_table(entries.name):
                    self._ready = True
        return self._ready

    def prepare(self) -> None:
        """Connect, and create the tables if they are missing. The first run does this by itself."""
        if not self.exists():
            with self.database.errors("open the store"), self.database.engine.begin() as connection:
                self.database.begin_setup(connection)
                tables.create_all(connection)
            self._ready = True

    @contextmanager
    def transaction(self, doing: str) -> Iterator[Connection]:
        """A failure is rolled back, and raised as a StoreError that says what could not be done."""
        with self.database.errors(doing), self.engine.begin() as connection:
            yield connection

    def journal(self, conversation_id: str) -> StoredJournal:
        return StoredJournal(self, checked_id(conversation_id))

    @contextmanager
    def borrowed(self, conversation_id: str) -> Iterator[StoredJournal]:
        """Its journal, for code that may block. The lock is free when the block has ended."""
        journal = self.journal(conversation_id)
        try:
            yield journal
        finally:
            if freed := journal.close():
                freed.result()

    def read(self, conversation_id: str) -> tuple[builtins.list[Json], builtins.list[Step]]:
        """Its entries and steps so far. Takes no lock, so it works while the conversation runs."""
        return _decoded(conversation_id, self._whole(conversation_id))

    def list(self, *, pending: bool = False, limit: int | None = None) -> builtins.list[Conversation]:
        """The latest first. With `pending`, only those that await a decision."""
        if not self.exists():
            return []
        query = select(conversations).order_by(conversations.c.updated.desc()).limit(limit)
        with self.transaction("list conversations") as connection:
            rows = connection.execute(query.where(conversations.c.pending > 0) if pending else query).all()
        return [Conversation(row.id, _date(row.created), _date(row.updated), row.pending) for row in rows]

    def export(self, conversation_id: str) -> Json:
        """All that is stored of it, as plain JSON values. It needs none of the agents."""
        rows = self._whole(conversation_id)
        found, steps = _decoded(conversation_id, rows)
        dumped = [step.model_dump(exclude_none=True) for step in steps]
        return {"format": rows[0].format, "id": conversation_id, "entries": found, "steps": dumped}

    def delete(self, conversation_id: str) -> None:
        """With its jobs. Raises BusyError while it runs or has a queued job."""
        with self.borrowed(self.possible_id(conversation_id)) as journal:
            journal.lock()
            with self.transaction(f"delete conversation {conversation_id!r}") as connection:
                removal = conversations.delete().where(conversations.c.id == conversation_id)
                removed = connection.execute(removal).rowcount + delete_jobs(connection, conversation_id)
        try:  # Even if there was nothing to remove, so that a second call finishes what the first began.
            with self.database.errors("erase deleted text"):
                self.database.erase_deleted()
        except StoreError as error:
            advice = f"Conversation {conversation_id!r} is gone from the tables. Delete it again to erase it."
            raise type(error)(f"{error}. {advice}") from None
        if not removed:
            raise _unknown(conversation_id)

    def close(self) -> None:
        """End idle connections. Using it again opens new ones."""
        self.database.close()

    def possible_id(self, conversation_id: str) -> str:
        """A mistyped URL must not leave an empty store behind."""
        checked_id(conversation_id)
        if not self.exists():
            raise UnknownConversationError(
                f"There is no conversation {conversation_id!r}: nothing has been stored in {self.database}."
            )
        return conversation_id

    def _whole(self, conversation_id: str) -> Sequence[Row[Any]]:
        rows = self.rows(self.possible_id(conversation_id), with_steps=True)
        if not rows:
            raise _unknown(conversation_id)
        return rows

    def rows(self, conversation_id: str, *, with_steps: bool = False) -> Sequence[Row[Any]]:
        query = _ENTRIES_AND_STEPS if with_steps else _ENTRIES
        with self.transaction(f"read conversation {conversation_id!r}") as connection:
            rows = connection.execute(query, {"key": conversation_id}).all()
        if rows and rows[0].format > VERSION:
            raise StoreError(
                f"Conversation {conversation_id!r} is stored in format {rows[0].format}, and this version "
                f"of swarm reads formats up to {VERSION}. Upgrade it."
            )
        return rows


def checked_id(given: Any, of: str = "conversation") -> str:
    if isinstance(given, str) and 0 < len(given) <= MAX_ID_LENGTH and given.isprintable():
        return given
    raise UsageError(
        f"A {of} id is a str of 1 to {MAX_ID_LENGTH} printable characters, not {clip(repr(given), 80)}."
    )


def _decoded(conversation_id: str, rows: Sequence[Row[Any]]) -> tuple[list[Json], list[Step]]:
    with decoding(conversation_id):
        steps = list(decode_steps(row.step for row in rows if row.step))
        return [json.loads(row.entry) for row in rows], steps


def _unknown(conversation_id: str) -> UnknownConversationError:
    return UnknownConversationError(f"There is no conversation {conversation_id!r} in the store.")


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
