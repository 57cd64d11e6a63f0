"""The store as programs see it, and the journal that a run writes to."""

from __future__ import annotations

import builtins
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Engine, Row, bindparam, inspect, select
from sqlalchemy.exc import IntegrityError

from ..base.text import Json, clip
from ..errors import BusyError, StoreError, UnknownConversationError, UsageError
from ..schemas.steps import Step
from .databases import Release, database_at
from .format import (
    PENDING_CHANGE,
    VERSION,
    conversations,
    decode_steps,
    encode,
    encode_step,
    entries,
    prompt_of,
    tables,
)
from .job_rows import delete_jobs

MAX_ID_LENGTH = 256

# Built once: building a statement costs more than running it.
_ADD_ENTRY = entries.insert()
_ADD_CONVERSATION = conversations.insert()
_TOUCH = (
    conversations.update()
    .where(conversations.c.id == bindparam("key"))
    .values(updated=bindparam("now"), pending=conversations.c.pending + bindparam("change"))
)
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

    def read(self, conversation_id: str) -> tuple[builtins.list[Json], builtins.list[Step]]:
        """Its entries and steps so far. Takes no lock, so it works while the conversation runs."""
        rows = self._rows(_ENTRIES_AND_STEPS, self.possible_id(conversation_id))
        if not rows:
            raise _unknown(conversation_id)
        with _decoding(conversation_id):
            steps = [*decode_steps(row.step for row in rows if row.step)]
            return [json.loads(row.entry) for row in rows], steps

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
        found, steps = self.read(conversation_id)
        dumped = [step.model_dump(exclude_none=True) for step in steps]
        return {"format": VERSION, "id": conversation_id, "entries": found, "steps": dumped}

    def delete(self, conversation_id: str) -> None:
        """With its jobs. Raises BusyError while it runs or has a queued job."""
        with closing(self.journal(self.possible_id(conversation_id))) as journal:
            journal.lock()
            with self.transaction(f"delete conversation {conversation_id!r}") as connection:
                removal = conversations.delete().where(conversations.c.id == conversation_id)
                if not connection.execute(removal).rowcount + delete_jobs(connection, conversation_id):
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

    def _rows(self, query: Any, conversation_id: str) -> Sequence[Row[Any]]:
        with self.transaction(f"read conversation {conversation_id!r}") as connection:
            rows = connection.execute(query, {"key": conversation_id}).all()
        if rows and rows[0].format > VERSION:
            raise StoreError(
                f"Conversation {conversation_id!r} is stored in format {rows[0].format}, and this version "
                f"of swarm reads formats up to {VERSION}. Upgrade it."
            )
        return rows


class StoredJournal:
    """See `swarm.engine.entries.Journal`."""

    def __init__(self, store: Store, conversation_id: str) -> None:
        self._store, self._id = store, conversation_id
        self._release: Release | None = None
        self._position = 0
        self._prompt: Json | None = None

    def lock(self) -> None:
        self._store.prepare()  # A wrong path must fail before a lock directory is made there.
        with self._store.database.errors(f"lock conversation {self._id!r}"):
            self._release = self._store.database.try_lock(self._id)
        if self._release is None:
            raise BusyError(f"Conversation {self._id!r} is busy: another runner holds it. Try again later.")

    def open(self) -> list[Json]:
        self.lock()
        rows = self._store._rows(_ENTRIES, self._id)
        self._position = len(rows)
        with _decoding(self._id):
            return [json.loads(row.entry) for row in rows]

    def append(self, entry: Json, step: Step | None) -> None:
        try:
            texts = {"entry": encode(entry), "step": step and encode_step(step, self._prompt)}
        except (TypeError, ValueError, RecursionError) as error:
            raise StoreError(f"Conversation {self._id!r} can hold only plain JSON: {error}") from None
        with self._store.transaction(f"write to conversation {self._id!r}") as connection:
            try:
                self._summarise(connection, entry)
                row = {"conversation_id": self._id, "position": self._position}
                connection.execute(_ADD_ENTRY, row | texts)
            except IntegrityError as error:
                raise BusyError(
                    f"This run lost its lock on conversation {self._id!r}, and another runner has changed it."
                ) from error.orig
        self._position += 1
        if step and step.kind == "model":
            self._prompt = prompt_of(step)

    def _summarise(self, connection: Connection, entry: Json) -> None:
        now = time.time()
        if self._position == 0:
            row = {"id": self._id, "format": VERSION, "created": now, "updated": now, "pending": 0}
            connection.execute(_ADD_CONVERSATION, row)
        elif entry["kind"] in PENDING_CHANGE:
            change = PENDING_CHANGE[entry["kind"]] * len(entry.get("calls", ()))
            connection.execute(_TOUCH, {"key": self._id, "now": now, "change": change})

    def close(self) -> None:
        release, self._release = self._release, None
        if release:
            release()


def checked_id(given: Any, of: str = "conversation") -> str:
    if isinstance(given, str) and 0 < len(given) <= MAX_ID_LENGTH and given.isprintable():
        return given
    raise UsageError(
        f"A {of} id is a str of 1 to {MAX_ID_LENGTH} printable characters, not {clip(repr(given), 80)}."
    )


@contextmanager
def _decoding(conversation_id: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise StoreError(f"Conversation {conversation_id!r} is damaged: a row cannot be read.") from error


def _unknown(conversation_id: str) -> UnknownConversationError:
    return UnknownConversationError(f"There is no conversation {conversation_id!r} in the store.")


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
