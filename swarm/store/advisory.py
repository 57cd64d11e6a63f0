"""PostgreSQL's advisory locks. All of a store's are on one session, so that a run costs no connection."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ..base.processes import PerProcess
from .databases import WAIT_SECONDS

T = TypeVar("T")

KEY = "hashtextextended(concat('swarm:', current_schema(), ':', %s::text), 0)"
_TAKE = f"SELECT pg_try_advisory_lock({KEY})"
_FREE = f"SELECT pg_advisory_unlock({KEY})"
_PLACE = "SELECT pg_postmaster_start_time(), current_database(), current_schema()"


class AdvisoryLock:
    """See `databases.Lock`."""

    def __init__(self, keeper: Keeper, name: str) -> None:
        self.keeper, self.name = keeper, name
        self.session: Any = None
        """The one that took it. If that has ended, the lock is lost."""
        self.is_leaving = False
        self.freed: Future[None] = Future()
        self.freed.set_running_or_notify_cancel()  # Now nobody can cancel it.

    def release(self) -> Future[None] | None:
        if self.freed.done() or self.keeper.is_disowned:
            return None
        self.is_leaving = True
        self.keeper.release(self)
        return self.freed

    def renew(self) -> None:
        self.keeper.renew(self)


_of_all_stores: PerProcess[set[AdvisoryLock]] = PerProcess(set)


class Keeper:
    """Only its own thread uses the session. So a release need not wait, and no caller can cut a query short."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self.is_disowned = False
        self._connect = connect
        self._session: Any = None
        self._place: object = None
        """Which database it is, however its URL is spelt."""
        self._held: dict[str, AdvisoryLock] = {}  # A session may take its own lock twice.
        self._orders: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()  # Safe in a finalizer.
        self._mutex = threading.Lock()
        self._has_thread = False
        """It has one for as long as it has a session or a lock."""

    def try_lock(self, name: str) -> AdvisoryLock | None:
        if lock := self._try_once(name):
            return lock
        namesakes = [lock for lock in _of_all_stores.get().copy() if lock.name == name]
        _wait([lock.freed for lock in namesakes if lock.is_leaving and lock.keeper._place == self._place])
        return self._try_once(name)  # Even if none was leaving: one may have left since the first try.

    def renew(self, lock: AdvisoryLock) -> None:
        self._ask(partial(self._retake, lock))

    def release(self, lock: AdvisoryLock) -> None:
        self._orders.put(partial(self._free, lock))

    def close(self) -> None:
        """Runs on other threads keep their locks."""
        if self._has_thread:
            with suppress(TimeoutError):
                self._ask(self._end_unused_session)

    def abandon(self) -> None:
        """For the store's finalizer."""
        self._orders.put(self._free_all)

    def disown(self) -> None:
        """For a forked child. If it kept the socket, the parent's locks would last as long as it does."""
        session, self._session, self.is_disowned = self._session, None, True
        if session is not None and not session.closed:
            os.close(session.fileno())

    def _try_once(self, name: str) -> AdvisoryLock | None:
        lock = AdvisoryLock(self, name)
        try:
            return lock if self._ask(partial(self._take, lock)) else None
        except BaseException:  # It may yet be taken, with nobody to hold it.
            lock.release()
            raise

    def _ask(self, action: Callable[[], T]) -> T:
        answer: Future[T] = Future()

        def order() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(action())
                except Exception as error:
                    answer.set_exception(error)

        with self._mutex:
            self._orders.put(order)
            if not self._has_thread:
                threading.Thread(target=self._serve, name="swarm-locks", daemon=True).start()
                self._has_thread = True
        try:
            _wait([answer])
            return answer.result()
        finally:
            answer.cancel()

    def _serve(self) -> None:
        while True:
            self._orders.get()()
            with self._mutex:
                if self._session is None and not self._held and self._orders.empty():
                    self._has_thread = False
                    return

    def _take(self, lock: AdvisoryLock) -> bool:
        if lock.name in self._held or not self._query(_TAKE, lock.name):
            return False
        lock.session = self._session
        self._held[lock.name] = lock
        _of_all_stores.get().add(lock)
        return True

    def _retake(self, lock: AdvisoryLock) -> None:
        self._query("SELECT true")
        if lock.session is not self._session and self._query(_TAKE, lock.name):
            lock.session = self._session

    def _free(self, lock: AdvisoryLock) -> None:
        if self._held.get(lock.name) is not lock:
            return
        if lock.session is self._session:
            try:
                self._session.execute(_FREE, [lock.name])
            except Exception:
                self._end_session()  # The only other way to let go.
        del self._held[lock.name]
        _of_all_stores.get().discard(lock)
        lock.freed.set_result(None)

    def _free_all(self) -> None:
        for lock in list(self._held.values()):
            self._free(lock)
        self._end_session()

    def _query(self, statement: str, *values: str) -> bool:
        if self._session is not None:
            with suppress(Exception):  # The server may have restarted since.
                return bool(self._session.execute(statement, values).fetchone()[0])
            self._end_session()
        self._session = self._connect()
        self._place = self._session.execute(_PLACE).fetchone()
        return bool(self._session.execute(statement, values).fetchone()[0])

    def _end_unused_session(self) -> None:
        if not self._held:
            self._end_session()

    def _end_session(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()


def _wait(futures: list[Future[Any]]) -> None:
    if wait(futures, WAIT_SECONDS).not_done:
        raise TimeoutError(f"the database did not answer within {WAIT_SECONDS} seconds")
