"""Writes that come at the same time share one commit. Each returns only once that is on the disk.

SQLite takes one writer at a time, and the others sleep and try again, ever more rarely. So they queue here.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from .databases import Statement


@dataclass(slots=True, eq=False)
class _Write:
    statements: list[Statement]
    is_over: bool = False
    error: BaseException | None = None


class Batches:
    """It has no thread of its own. Whoever finds no commit under way makes the next, for all who wait."""

    def __init__(self) -> None:
        self._turn = threading.Condition(threading.Lock())
        self._waiting: list[_Write] = []
        self._is_committing = False

    def write(self, statements: list[Statement], commit: Callable[[list[Statement]], None]) -> None:
        own = _Write(statements)
        with self._turn:
            self._waiting.append(own)
            while self._is_committing and not own.is_over:
                self._turn.wait()
            batch = []
            if not own.is_over:
                batch, self._waiting, self._is_committing = self._waiting, [], True
        if batch:
            self._commit(batch, commit)
        if own.error:
            raise own.error

    def _commit(self, batch: list[_Write], commit: Callable[[list[Statement]], None]) -> None:
        try:
            _commit_or_split(batch, commit)
        finally:
            with self._turn:
                self._is_committing = False
                self._turn.notify_all()


def _commit_or_split(batch: list[_Write], commit: Callable[[list[Statement]], None]) -> None:
    error = None
    try:
        commit([statement for write in batch for statement in write.statements])
    except BaseException as failure:
        error = failure
    is_locked_out = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    if (
        isinstance(error, Exception) and len(batch) > 1 and not is_locked_out
    ):  # One write's fault must not fail the others.
        for write in batch:
            _commit_or_split([write], commit)
        return
    for write in batch:
        write.error, write.is_over = error, True
