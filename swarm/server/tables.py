"""A table of the server's own in a store. It is made on first use, and its old rows are swept out."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, inspect
from sqlalchemy.schema import CreateColumn

from ..store import Store
from ..store.databases import T, Transaction, Work

SWEEP_SECONDS = 60


class OwnTable:
    def __init__(self, store: Store, table: Table, is_old: ColumnElement[bool]) -> None:
        """`is_old` gets the time as `now`."""
        self._store, self._table, self._sweep = store, table, table.delete().where(is_old)
        self._is_ready, self._swept = False, 0.0

    def read(self, doing: str, query: Any, key: str) -> Sequence[Any]:
        self.prepare()
        with self._store.database.errors(doing):
            return self._store.database.read(query, {"key": key})

    def transact(self, doing: str, work: Work[T]) -> T:
        self.prepare()
        with self._store.database.errors(doing):
            return self._store.database.transact(work)

    def sweep(self, transaction: Transaction) -> None:
        """Now and then."""
        now = time.time()
        if now > self._swept + SWEEP_SECONDS:
            self._swept = now
            transaction.change(self._sweep, {"now": now})

    def prepare(self) -> None:
        if self._is_ready:
            return
        with self._store.transaction(f"create {self._table.name}") as connection:
            if self._missing(connection):  # Looking needs no right to change a table.
                self._store.database.begin_setup(connection)
                self._table.create(connection, checkfirst=True)
                for name in self._missing(connection):
                    column = CreateColumn(self._table.c[name]).compile(connection)
                    connection.exec_driver_sql(f"ALTER TABLE {self._table.name} ADD COLUMN {column}")
        self._is_ready = True

    def _missing(self, connection: Connection) -> set[str]:
        found, name = inspect(connection), self._table.name
        there = found.get_columns(name) if found.has_table(name) else []
        return set(self._table.c.keys()) - {column["name"] for column in there}
