"""The threads on which an event loop has blocking calls made."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .processes import PerProcess

MAX_THREADS = 256
"""For each pool. asyncio's own is too small for hundreds of conversations."""

Work = Callable[[], None]


class Pool:
    """Only work that somebody still waits for counts against its limit, since work may hang for ever."""

    def __init__(self, name: str) -> None:
        self._threads = ThreadPoolExecutor(sys.maxsize, thread_name_prefix=name)
        self._mutex = threading.Lock()
        self._running: set[Work] = set()
        self._waiting: OrderedDict[Work, None] = OrderedDict()

    def submit(self, work: Work) -> None:
        """`work` must not raise."""
        with self._mutex:
            if len(self._running) >= MAX_THREADS:
                self._waiting[work] = None
                return
            self._running.add(work)
        self._threads.submit(self._serve, work)

    def abandon(self, work: Work) -> None:
        """If it has not begun, it never will. If it has, it keeps its thread and gives up its place."""
        if successor := self._give_way(work):
            self._threads.submit(self._serve, successor)

    def _serve(self, work: Work | None) -> None:
        while work:
            work()
            work = self._give_way(work)

    def _give_way(self, work: Work) -> Work | None:
        """Returns the work that takes its place."""
        with self._mutex:
            if work not in self._running:
                self._waiting.pop(work, None)
                return None
            self._running.remove(work)
            if not self._waiting:
                return None
            successor, _ = self._waiting.popitem(last=False)
            self._running.add(successor)
            return successor


app_pool = PerProcess(partial(Pool, "swarm"))
store_pool = PerProcess(partial(Pool, "swarm-store"))
