"""The event loops on which a sync run awaits things. They last, as async tools keep connections on them."""

import asyncio
import contextvars
import os
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_local = threading.local()
_inherited: list[asyncio.Runner] = []


def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    """Block until it has run."""
    if threads_are_greenlets():
        from . import greenlets

        return greenlets.wait(coroutine)
    side: _SideLoop | None = getattr(_local, "side", None)
    if side is None or side.pid != os.getpid():
        side = _local.side = _SideLoop()
    context = contextvars.copy_context()
    if asyncio._get_running_loop() is None:
        return side.runner.run(coroutine, context=context)
    # A notebook's loop already runs on this thread, and loops do not nest.
    wait_there: Callable[[], T] = partial(wait, coroutine)
    return side.helper.submit(context.run, wait_there).result()


def new_loop() -> asyncio.AbstractEventLoop:
    """For a thread of its own."""
    if threads_are_greenlets():
        from .greenlets import HiddenLoop

        return HiddenLoop()
    return asyncio.new_event_loop()


def threads_are_greenlets() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and monkey.is_module_patched("threading")


class _SideLoop:
    """One thread's loop."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.helper = ThreadPoolExecutor(1, thread_name_prefix="swarm-loop")
        weakref.finalize(self, _close_runner, self.runner, self.pid)


def _close_runner(runner: asyncio.Runner, pid: int) -> None:
    if os.getpid() != pid:
        # A forked child shares its parent's selector, and closing it would hang the parent.
        _inherited.append(runner)
        return
    with suppress(RuntimeError):  # Collected on a thread that is running another loop.
        runner.close()
