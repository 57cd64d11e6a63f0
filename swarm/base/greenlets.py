"""Awaiting under gevent. Its threads are greenlets of one real thread, where asyncio expects one loop."""

import asyncio
import contextvars
from collections import defaultdict
from collections.abc import Coroutine
from typing import Any, TypeVar

import gevent
import greenlet
from gevent.event import Event
from gevent.selectors import GeventSelector

from .processes import PerProcess

T = TypeVar("T")


class HiddenLoop(asyncio.SelectorEventLoop):
    """Other greenlets do not see it run. Django's ORM and `asyncio.run` would refuse to work in them."""

    def __init__(self) -> None:
        super().__init__(GeventSelector())
        self.set_debug(False)  # It would take each greenlet for another thread.
        self._hub = gevent.get_hub()
        self._parked: object = None
        """The greenlet that waits for the hub in the midst of this loop."""
        self._outer: asyncio.AbstractEventLoop | None = None
        self._other_tracer = greenlet.settrace(self._on_switch)

    def run_forever(self) -> None:
        self._outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            super().run_forever()
        finally:
            asyncio._set_running_loop(self._outer)

    def _on_switch(self, event: str, greenlets: tuple[Any, Any]) -> None:
        origin, target = greenlets
        if target is self._hub and asyncio._get_running_loop() is self:
            self._parked = origin
            asyncio._set_running_loop(self._outer)
        elif target is self._parked:
            self._parked, self._outer = None, asyncio._get_running_loop()
            asyncio._set_running_loop(self)
        if self._other_tracer:
            self._other_tracer(event, greenlets)


class _SharedLoop:
    """Serves any number of greenlets, and runs only while one waits: a fork would copy it in mid-run."""

    def __init__(self) -> None:
        self._loop = HiddenLoop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._runner: Any = None

    def run(self, coroutine: Coroutine[Any, Any, T], context: contextvars.Context) -> T:
        task, ended = self._loop.create_task(coroutine, context=context), Event()
        task.add_done_callback(self._forget)
        task.add_done_callback(lambda _: ended.set())
        self._tasks.add(task)
        self._loop.call_soon_threadsafe(lambda: None)  # Wakes it.
        if self._runner is None or self._runner.dead:
            self._runner = gevent.spawn(self._serve)
        try:
            ended.wait()
        except BaseException:  # A kill or a gevent.Timeout. A write in progress must end first.
            self._loop.call_soon_threadsafe(task.cancel)
            ended.wait()
            raise
        return task.result()

    def _serve(self) -> None:
        while self._tasks:
            try:
                self._loop.run_forever()
            except (KeyboardInterrupt, SystemExit) as error:
                # asyncio lets these out of the loop. A task's own goes to whoever waits for that task.
                if not any(_failed_with(task, error) for task in self._tasks):
                    gevent.get_hub().handle_system_error(type(error), error)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not self._tasks:
            self._loop.stop()


def _failed_with(task: asyncio.Task[Any], error: BaseException) -> bool:
    return task.done() and not task.cancelled() and task.exception() is error


_loops: PerProcess[dict[tuple[object, int], _SharedLoop]] = PerProcess(lambda: defaultdict(_SharedLoop))
_depth = contextvars.ContextVar("swarm_loop_depth", default=0)


def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    # An async tool that makes a sync run blocks its own loop, so that run needs the next one.
    depth, context = _depth.get(), contextvars.copy_context()
    context.run(_depth.set, depth + 1)
    return _loops.get()[gevent.get_hub(), depth].run(coroutine, context)
