"""Transactions that come at the same time share one commit. Each returns only once that is on the disk.

SQLite takes one writer at a time, and the others sleep and try again, ever more rarely. So they queue here.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .databases import Work

Commit = Callable[[list[Work[Any]]], list[Any]]
"""Does them all in one transaction, and returns their values."""


@dataclass(slots=True, eq=False)
class _Queued:
    work: Work[Any]
    asleep: threading.Lock = field(default_factory=threading.Lock)
    """Released when it is over, or when its thread is to make the next commit."""
    is_over: bool = False
    value: Any = None
    error: BaseException | None = None


class Batches:
    """It has no thread of its own. Whoever finds no commit under way makes the next, for all who wait."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._waiting: list[_Queued] = []
        self._is_committing = False

    def transact(self, work: Work[Any], commit: Commit) -> Any:
        own = _Queued(work)
        own.asleep.acquire()
        with self._mutex:
            self._waiting.append(own)
            must_wait, self._is_committing = self._is_committing, True
        if must_wait:
            own.asleep.acquire()
        if not own.is_over:
            self._commit_waiting(commit)
        if own.error:
            raise own.error
        return own.value

    def _commit_waiting(self, commit: Commit) -> None:
        with self._mutex:
            batch, self._waiting = self._waiting, []
        try:
            _commit_or_split(batch, commit)
        finally:
            with self._mutex:
                next_to_commit = self._waiting[:1]
                self._is_committing = bool(next_to_commit)
            for each in (*next_to_commit, *batch):
                each.asleep.release()


def _commit_or_split(batch: list[_Queued], commit: Commit) -> None:
    try:
        for each, value in zip(batch, commit([each.work for each in batch]), strict=True):
            each.value, each.is_over = value, True
        return
    except BaseException as failure:
        error = failure
    is_locked_out = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    may_be_one_alone = isinstance(error, Exception) and len(batch) > 1 and not is_locked_out
    for each in batch:
        if may_be_one_alone:  # Its fault must not fail the others.
            _commit_or_split([each], commit)
        else:
            each.error, each.is_over = error, True
