"""Receipts in a store, where every process finds them."""

from collections.abc import Callable
from dataclasses import fields as fields_of
from functools import partial
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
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
from ..store.databases import Transaction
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
_NOW = bindparam("now", type_=Double)
_IS_OLD = (_ROW.expires < _NOW) & (_ROW.runner.is_(None) | (_ROW.created < _NOW - LONGEST_RUN_SECONDS))


class ReceiptTable:
    def __init__(self, store: Store) -> None:
        self._database, self._table = store.database, OwnTable(store, receipts, _IS_OLD)

    def claim(self, request: str, choose: Callable[[list[Receipt]], Receipt | None]) -> Receipt | None:
        def save_choice(transaction: Transaction) -> Receipt | None:
            transaction.keep_out_others(request)
            found = {row[0]: Receipt(*row) for row in transaction.rows(_ALIKE, {"key": request})}
            chosen = choose(list(found.values()))
            if chosen and (before := found.get(chosen.id)):
                changes = {name: value for name, value in vars(chosen).items() if value != vars(before)[name]}
                # If its run has ended since it was read, this choice is stale.
                return chosen if _change(before, changes | {"wanted": chosen.wanted}, transaction) else None
            if chosen:
                transaction.change(_ADD, vars(chosen))
            return chosen

        return self._table.transact("look for an earlier try of a request", save_choice)

    def get(self, id: str) -> Receipt | None:
        rows = self._table.read("read how a request stands", _ONE, id)
        return Receipt(*rows[0]) if rows else None

    def change(self, receipt: Receipt, **fields: Any) -> bool:
        return self._table.transact("note how a request stands", partial(_change, receipt, fields))

    def answer(self, receipt: Receipt, conversation: str | None, **fields: Any) -> None:
        def keep(transaction: Transaction) -> None:
            _change(receipt, fields | {"conversation_id": conversation}, transaction)
            if receipt.thread:
                transaction.change(_PASS, {"of": receipt.thread, "key": receipt.id})
            self._table.sweep(transaction)

        self._table.transact("keep a request's answer", keep)

    def try_lock(self, name: str) -> Lock | None:
        self._table.prepare()
        with self._database.errors("lock a request"):
            return self._database.try_lock(name)


def _change(receipt: Receipt, fields: dict[str, Any], transaction: Transaction) -> bool:
    return bool(transaction.change(_CHANGE, fields | {"key": receipt.id, "holder": receipt.runner}))
