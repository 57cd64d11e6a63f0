"""The store as programs see it."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, Executable, bindparam, case, inspect, select

from ..agent import Agent
from ..base.text import Json, clip
from ..errors import BusyError, StoreError, UnknownConversationError, UsageError
from ..schemas.steps import Step
from . import listing
from .format import VERSION, Row, by_agent, conversations, decode, decode_steps, decoding, entries, tables
from .job_rows import conversations_with_jobs, delete_jobs
from .journal import StoredJournal, unknown
from .listing import Conversation, WaitingCall
from .recent import recent
from .urls import database_at

MAX_ID_LENGTH = 256

# Built once: building a statement costs more than running it.
_ENTRIES = (
    select(conversations.c.format, entries.c.entry)
    .join_from(conversations, entries)
    .where(conversations.c.id == bindparam("key"), entries.c.position >= bindparam("first"))
    .order_by(entries.c.position)
)
_ENTRIES_AND_STEPS = _ENTRIES.add_columns(entries.c.step)
_ENTRIES_AND_ONE_STEP = _ENTRIES.add_columns(
    case((entries.c.position == bindparam("step_at"), entries.c.step)).label("step")
)


class Store:
    """Conversations in the database at a URL. It connects on first use, and threads may share it."""

    def __init__(self, url: str) -> None:
        self.database = database_at(url)
        self._ready = self._is_current = False

    def __repr__(self) -> str:
        return f"Store({str(self.database)!r})"

    @property
    def engine(self) -> Engine:
        """SQLAlchemy's engine, with the tables in place."""
        if not self.exists():  # Reading needs no more, so it works without the right to change a table.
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
        """Connect, and create the tables or bring them up to date. The first run does this by itself."""
        if self._is_current:
            return
        with self.database.errors("open the store"):
            if not (self.exists() and _has_agent_column(self.database.engine)):
                with self.database.engine.begin() as connection:
                    self.database.begin_setup(connection)
                    tables.create_all(connection)
                    if not _has_agent_column(connection):
                        for column in ("agent TEXT", "since DOUBLE PRECISION"):
                            connection.exec_driver_sql(
                                f"ALTER TABLE {conversations.name} ADD COLUMN {column}"
                            )
                        by_agent.create(connection)
        self._ready = self._is_current = True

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

    def has(self, conversation_id: str) -> bool:
        query = select(conversations.c.id).where(conversations.c.id == checked_id(conversation_id))
        if not self.exists():
            return False
        with self.transaction(f"look for conversation {conversation_id!r}") as connection:
            return connection.scalar(query) is not None

    def read(self, conversation_id: str) -> tuple[builtins.list[Json], builtins.list[Step]]:
        """Its entries and steps so far. Takes no lock, so it works while the conversation runs."""
        return _decoded(conversation_id, self._whole(conversation_id))

    def list(
        self,
        *,
        pending: bool = False,
        agent: Agent | str | Sequence[Agent | str] | None = None,
        prefix: str | None = None,
        limit: int | None = None,
        offset: int = 0,
        oldest_first: bool = False,
    ) -> builtins.list[Conversation]:
        """The latest first.

        Args:
            pending: Only those that await a decision.
            agent: Only those whose next message goes to this agent, or to one of these.
            prefix: Only those whose id begins with this.
            oldest_first: Those that have waited longest come first. A new message costs none its place.
        """
        query = listing.paged(listing.chosen(pending, agent, prefix), oldest_first, limit, offset)
        if not self.exists():
            return []
        self.prepare()
        has_more = agent is not None
        while has_more:
            with self.transaction("find out whom conversations are with") as connection:
                has_more = listing.fill_in_agents(connection)
        with self.transaction("list conversations") as connection:
            return list(map(listing.conversation_of, connection.execute(query).all()))

    def pending(
        self, *, prefix: str | None = None, limit: int | None = None, offset: int = 0
    ) -> builtins.list[WaitingCall]:
        """The calls that await a decision, the oldest first. `limit` and `offset` count conversations."""
        query = listing.paged(listing.chosen(True, None, prefix), True, limit, offset)
        if not self.exists():
            return []
        self.prepare()
        with self.transaction("list pending calls") as connection:
            return list(listing.waiting_calls(connection, query))

    def scan(self, prefix: str | None = None) -> Iterator[tuple[str, Iterable[Json]]]:
        """The id and the entries of every conversation, read a page at a time."""
        query = select(conversations.c.id).where(listing.starting_with(conversations.c.id, prefix))
        with self.transaction("list conversations") as connection:
            ids = list(connection.scalars(query))
        for start in range(0, len(ids), listing.PAGE):
            with self.transaction("read conversations") as connection:
                page = list(listing.entries_of(connection, ids[start : start + listing.PAGE]))
            yield from page

    def export(self, conversation_id: str) -> Json:
        """All that is stored of it, as plain JSON values. It needs none of the agents."""
        rows = self._whole(conversation_id)
        found, steps = _decoded(conversation_id, rows)
        dumped = [step.model_dump(exclude_none=True) for step in steps]
        return {"format": rows[0][0], "id": conversation_id, "entries": found, "steps": dumped}

    def delete(self, conversation_id: str | None = None, *, prefix: str | None = None) -> int:
        """One conversation, or all whose id begins with `prefix`, with their jobs. Returns how many.

        Raises BusyError for any that runs or has a queued job. The others are deleted all the same.
        """
        if conversation_id is not None and prefix is not None:
            raise UsageError("delete takes a conversation's id or a prefix, not both.")
        ids = [self.possible_id(checked_id(conversation_id))] if prefix is None else self._ids_under(prefix)
        removed, busy = 0, list[BusyError]()
        for each in ids:
            try:
                removed += self._remove(each)
            except BusyError as error:
                if prefix is None:
                    raise
                busy.append(error)
        try:  # Even if there was nothing to remove, so that a second call finishes what the first began.
            with self.database.errors("erase deleted text"):
                if self.exists():
                    self.database.erase_deleted()
        except StoreError as error:
            advice = f"Conversation {conversation_id or prefix!r} is gone from the tables. Delete it again to erase it."
            raise type(error)(f"{error}. {advice}") from None
        if busy:
            raise BusyError(f"{removed} were deleted, and {len(busy)} not. {busy[0]}")
        if prefix is None and not removed:
            raise unknown(ids[0])
        return removed

    def _ids_under(self, prefix: str) -> builtins.list[str]:
        matches = listing.starting_with(conversations.c.id, prefix)
        if not prefix.strip():
            raise UsageError("An empty prefix would delete every conversation, so nothing was deleted.")
        if not self.exists():
            return []
        with self.transaction("list conversations") as connection:
            stored = connection.scalars(select(conversations.c.id).where(matches)).all()
            return sorted({*stored, *conversations_with_jobs(connection, prefix)})

    def _remove(self, conversation_id: str) -> bool:
        with self.borrowed(conversation_id) as journal:
            journal.lock()
            recent.take(conversation_id)
            with self.transaction(f"delete conversation {conversation_id!r}") as connection:
                removal = conversations.delete().where(conversations.c.id == conversation_id)
                return bool(connection.execute(removal).rowcount + delete_jobs(connection, conversation_id))

    def close(self) -> None:
        """End idle connections. Using it again opens new ones."""
        recent.clear()
        self.database.close()

    def possible_id(self, conversation_id: str) -> str:
        """A mistyped URL must not leave an empty store behind."""
        checked_id(conversation_id)
        if not self.exists():
            raise UnknownConversationError(
                f"There is no conversation {conversation_id!r}: nothing has been stored in {self.database}."
            )
        return conversation_id

    def _whole(self, conversation_id: str) -> Sequence[Row]:
        rows = self._rows(_ENTRIES_AND_STEPS, self.possible_id(conversation_id), first=0)
        if not rows:
            recent.take(conversation_id)
            raise unknown(conversation_id)
        return rows

    def rows(self, conversation_id: str, first: int = 0, step_at: int = -1) -> Sequence[Row]:
        """From position `first` on. Only the one at `step_at` has its step."""
        return self._rows(_ENTRIES_AND_ONE_STEP, conversation_id, first=first, step_at=step_at)

    def _rows(self, query: Executable, conversation_id: str, **values: int) -> Sequence[Row]:
        if not self.exists():
            return []
        with self.database.errors(f"read conversation {conversation_id!r}"):
            rows = self.database.read(query, {"key": conversation_id, **values})
        if rows and (version := rows[0][0]) > VERSION:
            raise StoreError(
                f"Conversation {conversation_id!r} is stored in format {version}, and this version "
                f"of swarm reads formats up to {VERSION}. Upgrade it."
            )
        return rows


def checked_id(given: Any, of: str = "conversation") -> str:
    if isinstance(given, str) and 0 < len(given) <= MAX_ID_LENGTH and given.isprintable():
        return given
    raise UsageError(
        f"A {of} id is a str of 1 to {MAX_ID_LENGTH} printable characters, not {clip(repr(given), 80)}."
    )


def _has_agent_column(database: Engine | Connection) -> bool:
    return any(column["name"] == "agent" for column in inspect(database).get_columns(conversations.name))


def _decoded(conversation_id: str, rows: Sequence[Row]) -> tuple[list[Json], list[Step]]:
    with decoding(conversation_id):
        steps = list(decode_steps(step for _, _, step in rows if step))
        return [decode(entry) for _, entry, _ in rows], steps
