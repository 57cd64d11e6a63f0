"""A table of the server's own in a store. It is made on first use, and its old rows are swept out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import ColumnElement, Connection, Table, inspect
from sqlalchemy.schema import CreateColumn

from ..store import Store

SWEEP_SECONDS = 60


class OwnTable:
    def __init__(self, store: Store, table: Table) -> None:
        self._store, self._table = store, table
        self._is_ready, self._swept = False, 0.0

    @contextmanager
    def transaction(self, doing: str) -> Iterator[Connection]:
        self.prepare()
        with self._store.transaction(doing) as connection:
            yield connection

    def sweep(self, connection: Connection, is_old: Callable[[float], ColumnElement[bool]]) -> None:
        """Now and then. `is_old` gets the time."""
        now = time.time()
        if now > self._swept + SWEEP_SECONDS:
            self._swept = now
            connection.execute(self._table.delete().where(is_old(now)))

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
