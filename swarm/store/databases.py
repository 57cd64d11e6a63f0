"""What the store needs of a database: connections, and locks that die with their process."""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine
from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from ..errors import StoreError

WAIT_SECONDS = 30
"""For a free connection, for an answer about a lock, or for another user of a SQLite file."""

T = TypeVar("T")
Statement = tuple[Any, dict[str, Any]]
"""One of SQLAlchemy's, built once, and its values."""


class UnavailableError(StoreError):
    """The database is down, full or overloaded, so the same request may work later."""


class Lock(Protocol):
    def release(self) -> Future[None] | None:
        """Never waits or raises, so any thread or finalizer may call it, any number of times.

        Returns None if the lock is free, or else a future that cannot be cancelled and does not fail.
        """

    def renew(self) -> None:
        """Take it again if the database has dropped it."""


class Transaction(Protocol):
    """Its statements are built once, as building one costs more than running it."""

    def rows(self, query: Any, values: dict[str, Any]) -> Sequence[Any]:
        """As tuples."""

    def change(self, statement: Any, values: dict[str, Any]) -> int:
        """Returns how many rows it changed."""

    def keep_out_others(self, name: str) -> None:
        """Until it ends, any other that asks for this name waits."""


Work = Callable[[Transaction], T]


class Database:
    """Connections are held for one transaction each, so any number of conversations share a few."""

    url: URL
    engine: Engine

    def __init__(self, url: URL, **engine_options: Any) -> None:
        self.url = url
        self.engine = create_engine(url, pool_timeout=WAIT_SECONDS, hide_parameters=True, **engine_options)
        weakref.finalize(self, _dispose, self.engine)
        _databases.add(self)

    def __str__(self) -> str:
        """Without the password, which may also stand in the query."""
        return self.url.set(query={}, drivername=self.url.get_backend_name()).render_as_string()

    def is_absent(self) -> bool:
        """Whether connecting would create it."""
        return False

    def try_lock(self, name: str) -> Lock | None:
        """None if any process, thread or coroutine holds it. It waits for a release by this process."""
        raise NotImplementedError

    def read(self, query: Any, values: dict[str, Any]) -> Sequence[Any]:
        """As `Transaction.rows`."""
        return self.transact(lambda transaction: transaction.rows(query, values))

    def write(self, statements: list[Statement]) -> None:
        self.transact(lambda transaction: [transaction.change(*each) for each in statements])

    def transact(self, work: Work[T]) -> T:
        """All that `work` changes is kept durably, or none of it. It may be rolled back and called again."""
        raise NotImplementedError

    def begin_setup(self, connection: Connection) -> None:
        """Keep out others who create tables, until the transaction ends."""
        raise NotImplementedError

    def is_conflict(self, error: Any) -> bool:
        """Whether the driver's error says that a row is already there, or that its parent has gone."""
        raise NotImplementedError

    def erase_deleted(self) -> None:
        """Remove from its files what is left of deleted rows, if those files are ours."""

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        driver = self.engine.dialect.loaded_dbapi
        try:
            yield
        except (SQLAlchemyError, driver.Error, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            may_pass = isinstance(cause, driver.OperationalError | PoolTimeout | TimeoutError)
            kind = UnavailableError if may_pass else StoreError
            reason = str(cause).partition("\n")[0]  # Later lines quote the failing row.
            raise kind(f"Could not {doing} in {self}: {reason}") from None

    def close(self) -> None:
        self.engine.dispose()

    def after_fork(self) -> None:
        self.engine.dispose(close=False)


def _dispose(engine: Engine) -> None:
    if asyncio._get_running_loop() is None:
        engine.dispose()
    else:  # Closing the last connection to a SQLite file writes its log back, which takes time.
        threading.Thread(target=engine.dispose, daemon=True).start()


_databases: weakref.WeakSet[Database] = weakref.WeakSet()


def _after_fork() -> None:
    for database in list(_databases):
        database.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
