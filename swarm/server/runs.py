"""The tasks that requests start.

Starlette's cancel scopes cancel every `await` anew, so a run inside of one could not finish closing its
provider connection. Each has a task of its own instead, which is cancelled at most once.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from .refusals import Refusal

T = TypeVar("T")

TIDYING_SECONDS = 2.0
"""For runs that a shutdown has cancelled."""


class Runs:
    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, run: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        if len(self._tasks) >= self._limit:
            raise Refusal(429, "too_many_runs", "The server is at its limit of runs. Try again shortly.")
        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.remove)
        return task

    async def end(self) -> None:
        for task in self._tasks:
            cancel_once(task)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=TIDYING_SECONDS)


def cancel_once(task: asyncio.Task[Any]) -> None:
    if not task.cancelling():
        task.cancel()


async def until_unwanted(run: asyncio.Task[T], unwanted: Coroutine[Any, Any, Any]) -> T:
    """The run's result. If `unwanted` ends first, the run is cancelled, and so is whoever awaits this."""
    watch = asyncio.create_task(unwanted)
    try:
        await asyncio.wait((run, watch), return_when=asyncio.FIRST_COMPLETED)
    finally:
        watch.cancel()
        if not run.done():
            cancel_once(run)
            await asyncio.wait([run])
    return run.result()
