"""A SQLite file, with a folder of locked files beside it."""

import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event
from sqlalchemy.dialects import sqlite

from ..base.processes import PerProcess
from ..errors import UsageError
from .batches import Batches
from .databases import WAIT_SECONDS, Database, Lock, T, Work
from .lock_files import try_lock

_CONFLICTS = {"SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_FOREIGNKEY"}
_creating = PerProcess(threading.Lock)


class SQLite(Database):
    def __init__(self, url: URL) -> None:
        if url.host or url.database in (None, "", ":memory:") or "uri" in url.query:
            raise UsageError(
                "A SQLite store is a file, named as sqlite:///swarm.db or sqlite:////var/swarm.db."
            )
        path = Path(url.database or "").expanduser().resolve()  # Every spelling must find the same locks.
        self._path, self._locks = path, f"{path}-locks"
        super().__init__(
            url.set(drivername="sqlite", database=str(path)),
            pool_size=4,
            max_overflow=0,
            pool_use_lifo=True,  # The connection that wrote last has the pages at hand.
            connect_args={"timeout": WAIT_SECONDS},
        )
        self._batches = PerProcess(Batches)
        event.listen(self.engine, "do_connect", partial(_create_privately, path))
        event.listen(self.engine, "connect", _configure)

    def is_absent(self) -> bool:
        return self._path.parent.is_dir() and not self._path.exists()

    def try_lock(self, name: str) -> Lock | None:
        mode = os.stat(self._path).st_mode & 0o666  # The locks are for whoever may use the database.
        try:
            return try_lock(self._locks, name, mode)
        except FileNotFoundError:
            may_enter = (mode & 0o444) >> 2
            Path(self._locks).mkdir(mode | may_enter, exist_ok=True)
            return try_lock(self._locks, name, mode)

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
        with closing(sqlite3.connect(self._path, timeout=WAIT_SECONDS)) as connection:
            _configure(connection)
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

    def before_fork(self) -> None:
        """A child that inherits an open connection believes that it holds the parent's file locks."""
        self.close()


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


def _create_privately(path: Path, *_: object) -> None:
    """SQLite would let everyone read it. Its -wal and -shm files get the mode of this one."""
    # Closing a file drops all the process's locks on it, so no other thread may connect before that.
    # If it cannot be made, SQLite says why.
    with _creating.get(), suppress(OSError):
        path.touch(0o600, exist_ok=False)


def _configure(connection: sqlite3.Connection, *_: object) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:  # This switch ignores the busy timeout.
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=FULL")  # A claim must outlast a power cut.
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")  # For old jobs, which are removed with no VACUUM.
