"""The two drivers. They know nothing of agents.

A *flow* is a plain generator that yields what it needs done and is sent the outcome, or thrown the
error. A dict that it yields is a chunk for the consumer. So all logic is written once, and only this
file knows whether it runs on a thread or on an event loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from .text import Json

T = TypeVar("T")
Flow = Generator[Any, Any, T]

END: Any = object()
MAX_THREADS = 256


@dataclass(slots=True)
class Do:
    """Call `function()`, and wait for the awaitable or future that it may return."""

    function: Callable[[], Any]
    inline: bool = False
    """It does not block, so it needs no thread."""
    timeout: float | None = None
    uninterrupted: bool = False
    """A cancellation takes effect only once it has returned."""
    for_store: bool = False
    """It is a database call, which must find a thread whatever the tools do."""


@dataclass(slots=True)
class Pull:
    """The next item of a sync or async iterator, or `END`."""

    iterator: Any


@dataclass(slots=True)
class Closing:
    """Close what was open. From now on `close` is owed, however the flow ends."""

    close: Callable[[], Any] | None


@dataclass(slots=True)
class Together:
    """Run flows concurrently, and return their values in order."""

    flows: list[Flow[Any]]
    limit: int


def drive(flow: Flow[T]) -> Generator[Json, None, T]:
    advance: Callable[[Any], Any] = flow.send
    outcome: Any = None
    close: Any = None
    try:
        while True:
            try:
                effect = advance(outcome)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            advance, outcome = flow.send, None
            if type(effect) is dict:
                yield effect
                continue
            if type(effect) is Closing:
                effect, close = close, _closer(effect, inline=False)
            try:
                outcome = effect and _perform(effect)
            except BaseException as error:
                advance, outcome = flow.throw, error
    finally:
        outcome = None  # An error kept here would tie this frame into a cycle with its traceback.
        flow.close()
        if close:
            _perform(close)


async def drive_async(flow: Flow[T], returned: list[T]) -> AsyncGenerator[Json, None]:
    advance: Callable[[Any], Any] = flow.send
    outcome: Any = None
    close: Any = None
    try:
        while True:
            try:
                effect = advance(outcome)
            except StopIteration as stop:
                returned.append(stop.value)
                return
            advance, outcome = flow.send, None
            if type(effect) is dict:
                yield effect
                continue
            if type(effect) is Closing:
                effect, close = close, _closer(effect, inline=True)
            try:
                outcome = effect and await _perform_async(effect)
            except BaseException as error:
                advance, outcome = flow.throw, error
    finally:
        outcome = None
        flow.close()
        if close:
            with suppress(ValueError):  # A blocking generator that a thread is still inside of.
                await _perform_async(close)


def finish(flow: Flow[T]) -> T:
    """Run a flow to its end, dropping its chunks."""
    chunks = drive(flow)
    while True:
        try:
            next(chunks)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]


async def finish_async(flow: Flow[T]) -> T:
    returned: list[T] = []
    async for _ in drive_async(flow, returned):
        pass
    return returned[0]


def _closer(closing: Closing, inline: bool) -> Do | None:
    """The call that a driver keeps, while it makes the one that it kept before."""
    return Do(closing.close, inline) if closing.close else None


def is_async(function: Any) -> bool:
    """Whether calling it only makes a coroutine. A sync wrapper may block first, so it is not one."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _perform(effect: Do | Pull | Together) -> Any:
    if type(effect) is Pull and hasattr(effect.iterator, "__next__"):
        return next(effect.iterator, END)
    if type(effect) is not Do or effect.timeout is not None:
        return _wait(_perform_async(effect))
    value = effect.function()
    if isinstance(value, Future):
        try:
            return value.result()
        finally:
            value.cancel()
    return _wait(_awaited(value)) if inspect.isawaitable(value) else value


async def _perform_async(effect: Do | Pull | Together) -> Any:
    if isinstance(effect, Pull):
        if hasattr(effect.iterator, "__anext__"):
            return await anext(effect.iterator, END)
        effect = Do(partial(next, effect.iterator, END))
    if isinstance(effect, Together):
        gate = asyncio.Semaphore(effect.limit)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(_gated(flow, gate)) for flow in effect.flows]
        for _, error in (task.result() for task in tasks):
            if error:
                raise error
        return [task.result()[0] for task in tasks]
    if effect.timeout is None:
        return await _call(effect)
    async with asyncio.timeout(effect.timeout):
        return await _call(effect)


async def _gated(flow: Flow[T], gate: asyncio.Semaphore) -> tuple[T | None, BaseException | None]:
    async with gate:
        try:
            return await finish_async(flow), None
        except (Exception, KeyboardInterrupt, SystemExit) as error:  # Siblings finish before it is raised.
            return None, error


async def _call(call: Do) -> Any:
    value = call.function() if call.inline or is_async(call.function) else await _on_thread(call)
    if isinstance(value, Future):
        value = asyncio.wrap_future(value)
    return await value if inspect.isawaitable(value) else value


async def _on_thread(call: Do) -> Any:
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def deliver(outcome: Any) -> None:
        if not done.cancelled():
            done.set_result(outcome)

    def work() -> None:
        if done.cancelled():  # While it was queued.
            return
        try:
            outcome: Any = context.run(call.function), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(deliver, outcome)

    if call.timeout is None:
        _threads(os.getpid()).submit(work)
    else:  # It may never return, and must then neither hold a pooled thread nor keep the process alive.
        threading.Thread(target=work, daemon=True).start()
    cancellation = None
    while call.uninterrupted and not done.done():
        try:
            await asyncio.shield(done)
        except asyncio.CancelledError as cancelled:
            cancellation = cancelled
    value, error = await done
    if failure := cancellation or error:
        raise failure
    return value


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    """asyncio's own pool is too small for hundreds of conversations. A forked child needs a new one."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="swarm")


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


class _SideLoop:
    """Where one thread's sync runs await things. It lasts, as async tools keep connections on it."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.helper = ThreadPoolExecutor(1, thread_name_prefix="swarm-loop")
        weakref.finalize(self, _close_runner, self.runner, self.pid)


_inherited: list[asyncio.Runner] = []


def _close_runner(runner: asyncio.Runner, pid: int) -> None:
    if (
        os.getpid() != pid
    ):  # A forked child shares its parent's selector, and closing it would hang the parent.
        _inherited.append(runner)
        return
    with suppress(RuntimeError):  # Collected on a thread that is running another loop.
        runner.close()


_local = threading.local()


def _wait(coroutine: Coroutine[Any, Any, T]) -> T:
    side: _SideLoop | None = getattr(_local, "side", None)
    if side is None or side.pid != os.getpid():
        side = _local.side = _SideLoop()
    context = contextvars.copy_context()
    if asyncio._get_running_loop() is None:
        return side.runner.run(coroutine, context=context)
    # A notebook's loop already runs on this thread, and loops do not nest.
    wait_there: Callable[[], T] = partial(_wait, coroutine)
    return side.helper.submit(context.run, wait_there).result()


async def called(function: Callable[..., Any], *arguments: Any) -> Any:
    """As a tool is called: awaited if it is async, and otherwise on a thread."""

    def flow() -> Flow[Any]:
        return (yield Do(partial(function, *arguments)))

    return await finish_async(flow())


def before_first_chunk(flow: Flow[T], notice: Callable[[], Any]) -> Flow[T]:
    """The flow, with `notice` called just before it yields its first chunk. Later ones cost nothing."""
    advance: Callable[[Any], Any] = flow.send
    outcome: Any = None
    with closing(flow):
        while True:
            try:
                effect = advance(outcome)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            finally:
                outcome = None
            if type(effect) is dict:
                break
            try:
                advance, outcome = flow.send, (yield effect)
            except GeneratorExit:
                raise
            except BaseException as error:
                advance, outcome = flow.throw, error
        notice()
        yield effect
        return (yield from flow)
