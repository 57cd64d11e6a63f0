"""Threads, event loops and connections do not survive a fork, so a child must make its own."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """One value for each process, made on first use. A child keeps its parent's, so as not to finalize it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}
        self._making: dict[int, threading.Lock] = {}  # A child may inherit a lock that is held.

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._made:
            with self._making.setdefault(pid, threading.Lock()):
                if pid not in self._made:
                    self._made[pid] = self._make()
        return self._made[pid]

    def if_made(self) -> T | None:
        return self._made.get(os.getpid())
