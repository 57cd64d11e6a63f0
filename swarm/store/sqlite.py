"""A SQLite file, with a folder of locked files beside it."""

import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection
from sqlalchemy.dialects import sqlite

from ..base.processes import PerProcess
from ..errors import UsageError
from . import sqlite_connections
from .batches import Batches
from .databases import WAIT_SECONDS, Database, Lock, T, Work
from .lock_files import try_lock

_CONFLICTS = {"SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_FOREIGNKEY"}


class SQLite(Database):
    def __init__(self, url: URL) -> None:
        if url.host or url.database in (None, "", ":memory:") or "uri" in url.query:
            raise UsageError(
                "A SQLite store is a file, named as sqlite:///swarm.db or sqlite:////var/swarm.db."
            )
        path = Path(url.database or "").expanduser().resolve()  # Every spelling must find the same locks.
        self._path = path
        super().__init__(
            url.set(drivername="sqlite", database=str(path)),
            pool_size=4,
            max_overflow=0,
            pool_use_lifo=True,  # The connection that wrote last has the pages at hand.
            connect_args={"timeout": WAIT_SECONDS, "factory": sqlite_connections.Connection},
        )
        self._batches = PerProcess(Batches)
        sqlite_connections.engines.add(self.engine)

    def is_absent(self) -> bool:
        return self._path.parent.is_dir() and not self._path.exists()

    def try_lock(self, name: str) -> Lock | None:
        return try_lock(str(self._path), name)

    def read(self, query: Any, values: dict[str, Any]) -> Sequence[Any]:
        with closing(self.engine.raw_connection()) as connection:
            return _Transaction(connection.cursor()).rows(query, values)

    def transact(self, work: Work[T]) -> T:
        if threading.current_thread() is threading.main_thread():
            return self._commit([work])[0]  # Ctrl-C lands here, and must not leave others' writes in doubt.
        value: T = self._batches.get().transact(work, self._commit)
        return value

    def _commit(self, batch: list[Work[T]]) -> list[T]:
        with closing(self.engine.raw_connection()) as connection:  # The pool rolls back what is left open.
            cursor = connection.cursor()
            cursor.execute("BEGIN IMMEDIATE")
            values = [work(_Transaction(cursor)) for work in batch]
            connection.commit()
        return values

    def begin_setup(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def is_conflict(self, error: Any) -> bool:
        return getattr(error, "sqlite_errorname", None) in _CONFLICTS

    def erase_deleted(self) -> None:
        with closing(sqlite_connections.Connection(self._path, timeout=WAIT_SECONDS)) as connection:
            # `secure_delete` is not enough: it misses the copies that rows leave as they move among pages.
            connection.execute("VACUUM")
            # Writers are kept out while a checkpoint waits for readers, so it waits in short spells.
            connection.execute("PRAGMA busy_timeout=50")
            deadline = time.monotonic() + WAIT_SECONDS
            while True:
                is_blocked, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if not is_blocked:
                    return
                if time.monotonic() > deadline:
                    raise TimeoutError("another connection is in the midst of a transaction")
                time.sleep(0.05)


class _Transaction:
    """On the driver's own cursor: SQLAlchemy takes several times as long to run a statement as SQLite does."""

    def __init__(self, cursor: Any) -> None:
        self._cursor: sqlite3.Cursor = cursor

    def rows(self, query: Any, values: dict[str, Any]) -> Sequence[Any]:
        return self._execute(query, values).fetchall()

    def change(self, statement: Any, values: dict[str, Any]) -> int:
        return self._execute(statement, values).rowcount

    def keep_out_others(self, name: str) -> None:
        """It is the file's only writer."""

    def _execute(self, statement: Any, values: dict[str, Any]) -> sqlite3.Cursor:
        sql, defaults = _compiled(statement, *values)
        return self._cursor.execute(sql, [values.get(name, default) for name, default in defaults])


@cache
def _compiled(statement: Any, *names: str) -> tuple[str, list[tuple[str, Any]]]:
    compiled = statement.compile(dialect=sqlite.dialect(), column_keys=list(names))
    defaults = compiled.params
    return str(compiled), [(name, defaults[name]) for name in compiled.positiontup]
