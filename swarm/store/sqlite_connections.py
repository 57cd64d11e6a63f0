"""Opening SQLite files, so that none is open when the process forks.

A child that inherits an open connection believes that it holds its parent's locks on the file, and may lose writes.
"""

import os
import sqlite3
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Engine

from .databases import WAIT_SECONDS

FORK_WAIT_SECONDS = 5.0

engines: weakref.WeakSet[Engine] = weakref.WeakSet()
"""Their idle connections are closed before a fork."""
_open: weakref.WeakSet["Connection"] = weakref.WeakSet()
_inherited: set[str] = set()
_opening = threading.Lock()


class Connection(sqlite3.Connection):
    def __init__(self, path: Any, *arguments: Any, **options: Any) -> None:
        self.path = str(path)
        if self.path in _inherited:
            raise sqlite3.ProgrammingError(
                "this process was forked in the midst of a transaction on the file, so using it could lose "
                "writes. Fork outside of transactions, or start the process with 'spawn'."
            )
        # Closing a file drops all the process's locks on it, so no other thread may connect while it is created.
        with _opening:
            with suppress(OSError):  # If it cannot be made, SQLite says why.
                Path(path).touch(0o600, exist_ok=False)  # SQLite would let everyone read it, and its log.
            super().__init__(path, *arguments, **options)
            _open.add(self)
        self._use_a_log()
        self.execute("PRAGMA synchronous=FULL")  # A claim must outlast a power cut.
        self.execute("PRAGMA foreign_keys=ON")
        self.execute("PRAGMA secure_delete=ON")  # For old jobs, which are removed with no VACUUM.

    def close(self) -> None:
        super().close()
        _open.discard(self)

    def _use_a_log(self) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self.execute("PRAGMA journal_mode=WAL")
                return
            except sqlite3.OperationalError as error:  # This switch ignores the busy timeout.
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def _before_fork() -> None:
    """Other threads finish their transactions, and begin their next ones after the fork."""
    _opening.acquire()
    deadline = time.monotonic() + FORK_WAIT_SECONDS
    while _open and time.monotonic() < deadline:
        for engine in list(engines):
            engine.pool.dispose()
        time.sleep(0.001 if _open else 0)


def _in_child() -> None:
    _inherited.update(connection.path for connection in _open)
    _open.clear()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_opening.release, after_in_child=_in_child)
