"""One runner's hold on one stored conversation, and the entries that it writes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from sys import getsizeof
from typing import TYPE_CHECKING, Any

from sqlalchemy import Double, Integer, Text, bindparam, case, func

from ..base.text import Json
from ..core import State
from ..errors import BusyError, StoreError, UnknownConversationError
from ..schemas.steps import Step
from .databases import Lock, Statement, UnavailableError
from .format import (
    PENDING_CHANGE,
    VERSION,
    Row,
    agent_key,
    conversations,
    decode,
    decoding,
    encode,
    encode_step,
    entries,
    prompt_of,
)
from .recent import ENTRY_BYTES, EarlierRuns, digest, recent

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
        self._earlier: EarlierRuns | None = None
        """Until a step is written that can vouch for it."""

    def lock(self, may_be_new: bool = True) -> None:
        if not may_be_new:
            self._store.possible_id(self._id)
        self._store.prepare()  # A wrong path must fail before a lock directory is made there.
        with self._store.database.errors(f"lock conversation {self._id!r}"):
            lock = self._store.database.try_lock(self._id)
        if lock is None:
            raise BusyError(f"Conversation {self._id!r} is busy: another runner holds it. Try again later.")
        self._lock = lock

    def open(self, may_be_new: bool = True) -> list[Json]:
        self.lock(may_be_new)
        return self._go_on_after(self._store.rows(self._id), 0, may_be_new)

    def open_state(self, may_be_new: bool = True) -> State:
        self.lock(may_be_new)
        earlier, rows = self._earlier_and_rest()
        stored: list[Any] = self._go_on_after(rows, earlier.entries, may_be_new)
        # The latest run may yet go on, and its messages be returned, so each runner reads that for itself.
        latest = next((at for at in reversed(range(len(stored))) if stored[at]["kind"] == "start"), 0)
        if not (earlier.entries or latest):
            return State(stored)
        for entry in stored[:latest]:
            earlier.state.apply(entry)
        earlier.entries += latest
        earlier.size += sum(ENTRY_BYTES + getsizeof(text) for _, text, _ in rows[:latest])
        self._earlier = earlier
        return earlier.state.followed_by(stored[latest:])

    def _earlier_and_rest(self) -> tuple[EarlierRuns, Sequence[Row]]:
        if earlier := recent.take(self._id):
            position, witness = earlier.witness
            rows = self._store.rows(self._id, earlier.entries, step_at=position)
            if any(step and digest(step) == witness for _, _, step in rows):
                return earlier, rows
        return EarlierRuns(), self._store.rows(self._id)

    def _go_on_after(self, rows: Sequence[Row], skipped: int, may_be_new: bool) -> list[Json]:
        if not (rows or may_be_new):
            raise unknown(self._id)
        self._position = skipped + len(rows)
        self._format = rows[0][0] if rows else VERSION
        with decoding(self._id):
            return [decode(text) for _, text, _ in rows]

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
        if self._earlier and write.step:
            earlier, self._earlier = self._earlier, None
            earlier.witness = write.position, digest(write.step)
            recent.keep(self._id, earlier)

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
        row = {
            "conversation_id": self._id,
            "position": write.position,
            "entry": write.entry,
            "step": write.step,
        }
        database = self._store.database
        with database.errors(f"write to conversation {self._id!r}"):
            try:
                database.write([*self._summarising(write), (_ADD_ENTRY, row)])
            except Exception as error:
                if not database.is_conflict(cause := getattr(error, "orig", error)):
                    raise
                raise BusyError(
                    f"This run lost its lock on conversation {self._id!r}, and another runner has changed it."
                ) from cause
        self._position += 1
        self._format = VERSION

    def _summarising(self, write: Write) -> Iterator[Statement]:
        now = time.time()
        if self._format < VERSION:  # From this entry on, an older release must not try to read it.
            yield _RAISE_FORMAT, {"key": self._id}
        if write.position == 0:
            row = {"id": self._id, "format": VERSION, "created": now, "updated": now}
            yield _ADD_CONVERSATION, row | {"pending": 0, "agent": write.agent}
        elif write.pending_change is not None or write.agent is not None:
            yield (
                _TOUCH,
                {"key": self._id, "now": now, "change": write.pending_change or 0, "name": write.agent},
            )


def unknown(conversation_id: str) -> UnknownConversationError:
    return UnknownConversationError(f"There is no conversation {conversation_id!r} in the store.")


def _pending_change(entry: Json) -> int | None:
    if entry["kind"] not in PENDING_CHANGE:
        return None
    return PENDING_CHANGE[entry["kind"]] * len(entry.get("calls", ()))
