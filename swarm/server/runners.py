"""The names under which receipts are claimed. Each begins with that of a lock, which dies with its process.

So any process can tell a crash from a slow run. Runs that begin together share a lock, as taking one is slow.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ..schemas.base_schemas import new_id
from .receipts import Lock

SHARING_SECONDS = 0.25
"""Not for longer: a run whose end could not be noted seems to go on until those that share its lock have ended."""


@dataclass
class _Shared:
    name: str
    lock: Lock
    until: float
    runs: int = 0


class Runners:
    def __init__(self, take: Callable[[str], Awaitable[Lock | None]]) -> None:
        self._take = take
        self._latest: _Shared | None = None

    @asynccontextmanager
    async def new(self) -> AsyncIterator[str]:
        shared = self._latest
        if not (shared and shared.runs and time.monotonic() < shared.until):
            name = f"swarm-request/{new_id()}"
            lock = await self._take(name)
            assert lock
            shared = self._latest = _Shared(name, lock, time.monotonic() + SHARING_SECONDS)
        shared.runs += 1
        try:
            yield f"{shared.name}#{new_id()}"
        finally:
            shared.runs -= 1
            if not shared.runs:
                shared.lock.release()


def lock_of(runner: str) -> str:
    return runner.partition("#")[0]
