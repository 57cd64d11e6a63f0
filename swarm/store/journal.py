"""One runner's hold on one stored conversation, and the entries that it writes."""

from __future__ import annotations

import json
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Double, Integer, Text, bindparam, case, func
from sqlalchemy.exc import IntegrityError

from ..base.text import Json
from ..errors import BusyError, StoreError
from ..schemas.steps import Step
from .databases import Lock, UnavailableError
from .format import (
    PENDING_CHANGE,
    VERSION,
    agent_key,
    conversations,
    decoding,
    encode,
    encode_step,
    entries,
    prompt_of,
)

if TYPE_CHECKING:
    from .conversations import Store

# Built once: building a statement costs more than running it.
_ADD_ENTRY = entries.insert()
_ADD_CONVERSATION = conversations.insert()
_ROW, _NOW, _CHANGE = conversations.c, bindparam("now", type_=Double), bindparam("change", type_=Integer)
_NAME = bindparam("name", type_=Text)
_BEGINS_TO_WAIT = (_ROW.agent != _NAME) | ((_ROW.pending == 0) & (_CHANGE > 0))
_TOUCH = (
    conversations.update()
    .where(_ROW.id == bindparam("key"))
    .values(
        updated=_NOW,
        pending=_ROW.pending + _CHANGE,
        agent=func.coalesce(_NAME, _ROW.agent),
        since=case((_BEGINS_TO_WAIT, _NOW), else_=func.coalesce(_ROW.since, _ROW.updated)),
    )
)
_RAISE_FORMAT = conversations.update().where(conversations.c.id == bindparam("key")).values(format=VERSION)


@dataclass(slots=True)
class Write:
    """An entry and its step, ready for their place in a conversation."""

    position: int
    entry: str = field(repr=False)
    step: str | None = field(repr=False)
    pending_change: int | None
    """None if it leaves the conversation's own row alone."""
    agent: str | None = None
    """Who has the conversation from now on, if that is news."""


class UnwrittenError(UnavailableError):
    """A model has answered or a tool has run, and the database cannot take the outcome now."""

    write: Write


class StoredJournal:
    """Making it does no I/O. Every method but `close` may block."""

    def __init__(self, store: Store, conversation_id: str) -> None:
        self._store, self._id = store, conversation_id
        self._lock: Lock | None = None
        self._position = 0
        self._format = VERSION
        self._prompt: Json | None = None

    def lock(self) -> None:
        self._store.prepare()  # A wrong path must fail before a lock directory is made there.
        with self._store.database.errors(f"lock conversation {self._id!r}"):
            lock = self._store.database.try_lock(self._id)
        if lock is None:
            raise BusyError(f"Conversation {self._id!r} is busy: another runner holds it. Try again later.")
        self._lock = lock

    def open(self) -> list[Json]:
        self.lock()
        rows = self._store.rows(self._id)
        self._position = len(rows)
        self._format = rows[0].format if rows else VERSION
        with decoding(self._id):
            return [json.loads(row.entry) for row in rows]

    def append(self, entry: Json, step: Step | None, holder: str | None = None) -> None:
        try:
            step_text = encode_step(step, self._prompt) if step else None
            write = Write(
                self._position, encode(entry), step_text, _pending_change(entry), holder and agent_key(holder)
            )
        except (TypeError, ValueError, RecursionError) as error:
            raise StoreError(f"Conversation {self._id!r} can hold only plain JSON: {error}") from None
        try:
            self._commit(write)
        except UnavailableError as error:
            if step is None:  # It cost nothing. And a claim written late would make its call look begun.
                raise
            unwritten = UnwrittenError(*error.args)
            unwritten.write = write
            raise unwritten from None
        if step and step.kind == "model":
            self._prompt = prompt_of(step)

    def make_up(self, write: Write) -> None:
        """Once open, write what an earlier run could not, unless the conversation has gone on since."""
        if write.position == self._position:
            self._commit(write)

    def close(self) -> Future[None] | None:
        """See `Lock.release`."""
        return self._lock.release() if self._lock else None

    def __del__(self) -> None:
        self.close()  # Its run may have been torn down while a thread was still opening it.

    def _commit(self, write: Write) -> None:
        row = {"conversation_id": self._id, "position": write.position}
        with self._store.transaction(f"write to conversation {self._id!r}") as connection:
            try:
                self._summarise(connection, write)
                connection.execute(_ADD_ENTRY, row | {"entry": write.entry, "step": write.step})
            except IntegrityError as error:
                if not self._store.database.is_conflict(error.orig):
                    raise
                raise BusyError(
                    f"This run lost its lock on conversation {self._id!r}, and another runner has changed it."
                ) from error.orig
        self._position += 1
        self._format = VERSION

    def _summarise(self, connection: Connection, write: Write) -> None:
        now = time.time()
        if self._format < VERSION:  # From this entry on, an older release must not try to read it.
            connection.execute(_RAISE_FORMAT, {"key": self._id})
        if write.position == 0:
            row = {
                "id": self._id,
                "format": VERSION,
                "created": now,
                "updated": now,
                "pending": 0,
                "agent": write.agent,
            }
            connection.execute(_ADD_CONVERSATION, row)
        elif write.pending_change is not None or write.agent is not None:
            connection.execute(
                _TOUCH,
                {"key": self._id, "now": now, "change": write.pending_change or 0, "name": write.agent},
            )


def _pending_change(entry: Json) -> int | None:
    if entry["kind"] not in PENDING_CHANGE:
        return None
    return PENDING_CHANGE[entry["kind"]] * len(entry.get("calls", ()))
