"""Receipts in a store, where every process finds them."""

from collections.abc import Callable
from dataclasses import fields as fields_of
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    bindparam,
    select,
)

from ..store import Store
from ..store.format import conversations
from .receipts import NAMESAKES, Lock, Receipt
from .tables import OwnTable

LONGEST_RUN_SECONDS = 24 * 3600

receipts = Table(
    "swarm_requests",
    MetaData(),
    Column("id", Text, primary_key=True),
    Column("request", Text, nullable=False),
    Column("meaning", Text, nullable=False),
    Column("thread", Text, index=True),
    Column("first_try", Integer, nullable=False),
    Column("latest_try", Integer, nullable=False),
    Column("expires", Double, nullable=False, index=True),
    Column("runner", Text),
    Column("has_acted", Boolean, nullable=False),
    Column("answer", Text),
    Column("is_owed", Boolean, nullable=False),
    Column("is_past", Boolean, nullable=False),
    Column("created", Double, nullable=False),
    Column("wanted", Double, nullable=False),
    # Whoever deletes a conversation deletes the copies of its answers too.
    Column("conversation_id", ForeignKey(conversations.c.id, ondelete="CASCADE"), index=True),
    Index("ix_swarm_requests_request", "request", "created"),
)

# Built once: building a statement costs more than running it.
_ROW, _KEY = receipts.c, bindparam("key", type_=Text)
_READ = select(*(_ROW[each.name] for each in fields_of(Receipt)))
_ONE = _READ.where(_ROW.id == _KEY)
_ALIKE = _READ.where(_ROW.request == _KEY).order_by(_ROW.created.desc()).limit(NAMESAKES)
_ADD = receipts.insert()
_CHANGE = receipts.update().where(_ROW.id == _KEY, _ROW.runner.is_not_distinct_from(bindparam("holder")))
_PASS = (
    receipts.update()
    .where(_ROW.thread == bindparam("of"), _ROW.id != _KEY, ~_ROW.is_past)
    .values(is_past=True)
)


class ReceiptTable:
    def __init__(self, store: Store) -> None:
        self._database, self._table = store.database, OwnTable(store, receipts)

    def claim(self, request: str, choose: Callable[[list[Receipt]], Receipt | None]) -> Receipt | None:
        with self._table.transaction("look for an earlier try of a request") as connection:
            self._keep_out_others(connection, request)
            found = {row.id: Receipt(*row) for row in connection.execute(_ALIKE, {"key": request})}
            chosen = choose(list(found.values()))
            if chosen and (before := found.get(chosen.id)):
                changes = {name: value for name, value in vars(chosen).items() if value != vars(before)[name]}
                # If its run has ended since it was read, this choice is stale.
                return chosen if _change(connection, before, changes | {"wanted": chosen.wanted}) else None
            if chosen:
                connection.execute(_ADD, vars(chosen))
            return chosen

    def get(self, id: str) -> Receipt | None:
        with self._table.transaction("read how a request stands") as connection:
            row = connection.execute(_ONE, {"key": id}).first()
        return Receipt(*row) if row else None

    def change(self, receipt: Receipt, **fields: Any) -> bool:
        with self._table.transaction("note how a request stands") as connection:
            return _change(connection, receipt, fields)

    def answer(self, receipt: Receipt, conversation: str | None, **fields: Any) -> None:
        with self._table.transaction("keep a request's answer") as connection:
            _change(connection, receipt, fields | {"conversation_id": conversation})
            if receipt.thread:
                connection.execute(_PASS, {"of": receipt.thread, "key": receipt.id})
            self._table.sweep(connection, _is_old)

    def try_lock(self, name: str) -> Lock | None:
        self._table.prepare()
        with self._database.errors("lock a request"):
            return self._database.try_lock(name)

    def _keep_out_others(self, connection: Connection, request: str) -> None:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", (request,))


def _change(connection: Connection, receipt: Receipt, fields: dict[str, Any]) -> bool:
    return bool(connection.execute(_CHANGE, fields | {"key": receipt.id, "holder": receipt.runner}).rowcount)


def _is_old(now: float) -> ColumnElement[bool]:
    return (_ROW.expires < now) & (_ROW.runner.is_(None) | (_ROW.created < now - LONGEST_RUN_SECONDS))
