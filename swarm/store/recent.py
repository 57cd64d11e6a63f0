"""The long conversations that this process ran last, so that their next turn reads only what is new."""

import hashlib
import os
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field

from ..core import State

FEWEST_ENTRIES = 16
"""A shorter conversation is read as quickly as it is kept."""
MOST_BYTES = 64_000_000
ENTRY_BYTES = 600
"""Roughly what an entry takes in memory, besides its text."""
KEEP_SECONDS = 120.0
"""Another process may delete a conversation, and nothing would tell this one."""


@dataclass(slots=True)
class EarlierRuns:
    """A conversation up to the start of a run. It is made of stored text, so no caller holds a part of it."""

    state: State = field(default_factory=State)
    entries: int = 0
    size: int = 0
    witness: tuple[int, bytes] = -1, b""
    """A later step's position and digest. Its id is random, so while it is stored, so is all before it."""
    expires: float = 0


def digest(step: str) -> bytes:
    return hashlib.sha256(step.encode()).digest()


class Recent:
    """One serves all stores. It goes by the id alone, as the witness tells namesakes apart."""

    def __init__(self) -> None:
        self.start_empty()

    def start_empty(self) -> None:
        self._kept: OrderedDict[str, EarlierRuns] = OrderedDict()
        self._size = 0
        self._mutex = threading.Lock()
        self._timer: threading.Timer | None = None

    def take(self, conversation_id: str) -> EarlierRuns | None:
        """It is the caller's alone from now on."""
        with self._mutex:
            return self._remove(conversation_id)

    def keep(self, conversation_id: str, earlier: EarlierRuns) -> None:
        if earlier.entries < FEWEST_ENTRIES or earlier.size > MOST_BYTES:
            return
        with self._mutex:
            self._remove(conversation_id)
            earlier.expires = time.monotonic() + KEEP_SECONDS
            self._kept[conversation_id] = earlier
            self._size += earlier.size
            self._tidy()

    def clear(self) -> None:
        with self._mutex:
            self._kept.clear()
            self._size = 0
            if self._timer:
                self._timer.cancel()
                self._timer = None

    def _remove(self, conversation_id: str) -> EarlierRuns | None:
        if earlier := self._kept.pop(conversation_id, None):
            self._size -= earlier.size
        return earlier

    def _tidy(self) -> None:
        """Drop the oldest while they are too old or too much, and come back when the next is due."""
        while self._kept:
            name, oldest = next(iter(self._kept.items()))
            left = oldest.expires - time.monotonic()
            if left > 0 and self._size <= MOST_BYTES and (self._timer or self._come_back(left)):
                return
            self._remove(name)

    def _come_back(self, seconds: float) -> bool:
        timer = threading.Timer(seconds, self._on_time)
        timer.name, timer.daemon = "swarm-forget", True
        try:
            timer.start()
        except RuntimeError:  # The system has no thread left, so nothing would ever be dropped.
            return False
        self._timer = timer
        return True

    def _on_time(self) -> None:
        with self._mutex:
            self._timer = None
            self._tidy()


recent = Recent()
if hasattr(os, "register_at_fork"):  # A child has no timer, and may inherit the mutex held.
    os.register_at_fork(after_in_child=recent.start_empty)
