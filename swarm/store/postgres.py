"""PostgreSQL, reached directly or through a pooler."""

import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import URL, Connection, Engine, event
from sqlalchemy.exc import SQLAlchemyError

from ..errors import require
from .advisory import KEY, Keeper
from .databases import WAIT_SECONDS, Database, Lock, T, Work

SPARE_CONNECTION_SECONDS = 5

_CLIENT_SETTINGS = {
    "connect_timeout": "10",
    "client_encoding": "utf8",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "25000",
}
# A machine that vanishes closes no socket, and by default the server would keep its locks for two hours.
_SESSION_SETTINGS = (
    "SET tcp_keepalives_idle=10; SET tcp_keepalives_interval=5; SET tcp_keepalives_count=3; "
    "SET tcp_user_timeout=25000; SET idle_session_timeout=0"
)
# At this level an idle transaction holds no snapshot, so it does not keep VACUUM from dead rows.
_ENDLESS_TRANSACTION = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET idle_in_transaction_session_timeout=0; "
    "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'"  # Since 17.
)
_LIMIT_LOCK_WAITS = "SELECT set_config('lock_timeout', %s, false) WHERE current_setting('lock_timeout') = '0'"
_CONFLICTS = {"23505", "23503"}  # unique_violation, foreign_key_violation


class PostgreSQL(Database):
    def __init__(self, url: URL) -> None:
        require("psycopg", "store")
        url = url.set(drivername="postgresql+psycopg", query=_CLIENT_SETTINGS | dict(url.query))
        super().__init__(url, pool_size=8, max_overflow=0, pool_pre_ping=True)
        event.listen(self.engine, "connect", _configure, insert=True)
        self._keeper = self._new_keeper()

    def _new_keeper(self) -> Keeper:
        keeper = Keeper(partial(_open_session, self.engine))
        weakref.finalize(self, keeper.abandon).atexit = False  # Locks must outlast other exit handlers.
        return keeper

    def try_lock(self, name: str) -> Lock | None:
        return self._keeper.try_lock(name)

    def transact(self, work: Work[T]) -> T:
        with self.engine.begin() as connection:
            return work(_Transaction(connection))

    def begin_setup(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({KEY})", ("",))

    def is_conflict(self, error: Any) -> bool:
        return getattr(error, "sqlstate", None) in _CONFLICTS

    def close(self) -> None:
        self._keeper.close()
        super().close()

    def after_fork(self) -> None:
        super().after_fork()
        self._keeper.disown()
        self._keeper = self._new_keeper()


class _Transaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def rows(self, query: Any, values: dict[str, Any]) -> Sequence[Any]:
        return self._connection.execute(query, values).all()

    def change(self, statement: Any, values: dict[str, Any]) -> int:
        return self._connection.execute(statement, values).rowcount

    def keep_out_others(self, name: str) -> None:
        self._connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", (name,))


def _is_pooled(connection: Any) -> bool:
    """A pooler greets its client with a process id of its own making, since it has yet to pick a backend."""
    (backend,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    return bool(backend != connection.info.backend_pid)


def _configure(connection: Any, _: object) -> None:
    if _is_pooled(connection):
        connection.prepare_threshold = None  # The next transaction may be on another backend.
    else:  # Or a locked table would hold every connection for ever. A pooler would pass this on to others.
        connection.execute(_LIMIT_LOCK_WAITS, [f"{WAIT_SECONDS * 1000:.0f}"])
    connection.commit()


def _open_session(engine: Engine) -> Any:
    """A connection that stays with one backend, whose locks end when it does."""
    psycopg = require("psycopg", "store")
    arguments, keywords = engine.dialect.create_connect_args(engine.url)
    # This cursor leaves no portal open, which would hold a snapshot.
    session = psycopg.connect(*arguments, **keywords, autocommit=True, cursor_factory=psycopg.ClientCursor)
    try:
        if _is_pooled(session):
            # No client can be sure of a pooler's mode, but in every mode a transaction keeps its backend.
            session.execute(_ENDLESS_TRANSACTION)
            _require_spare_connection(engine)
        session.execute(_SESSION_SETTINGS)
    except BaseException:
        session.close()
        raise
    return session


def _require_spare_connection(engine: Engine) -> None:
    """If the locks have taken the pooler's last backend, every write would wait for them."""

    def ask() -> None:
        with suppress(SQLAlchemyError), engine.connect() as connection:
            connection.exec_driver_sql("SELECT 1")

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(SPARE_CONNECTION_SECONDS)
    if asking.is_alive():
        raise TimeoutError(
            "the pooler has no connection to spare. Even in transaction mode, each process keeps one for "
            "its locks. Raise the pool's size, or connect directly."
        )
