"""The two drivers. They know nothing of agents.

A *flow* is a plain generator that yields what it needs done and is sent the outcome, or thrown the
error. A dict that it yields is a chunk for the consumer. So all logic is written once, and no flow
knows whether it runs on a thread or on an event loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from types import GeneratorType
from typing import Any, TypeVar

from .loops import threads_are_greenlets, wait
from .text import Json
from .threads import app_pool, store_pool

T = TypeVar("T")
Flow = Generator[Any, Any, T]
_Outcome = tuple[Any, BaseException | None]
"""A value, or the error that came in its place."""

END: Any = object()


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

    def direct(self) -> Generator[Any, None, None] | None:
        """The iterator, where a driver would only call `next` on it. A flow that does so spares each item the trip."""
        may_block = asyncio._get_running_loop() is None
        return self.iterator if may_block and type(self.iterator) is GeneratorType else None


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
    owed: Do | None = None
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
                due, owed = owed, _closer(effect)
                if due is None:
                    continue
                effect = due
            try:
                outcome = _perform(effect)
            except BaseException as error:
                advance, outcome = flow.throw, error
    finally:
        outcome = None  # An error kept here would tie this frame into a cycle with its traceback.
        flow.close()
        if owed:
            _perform(owed)


async def drive_async(flow: Flow[T], returned: list[T]) -> AsyncGenerator[Json, None]:
    advance: Callable[[Any], Any] = flow.send
    outcome: Any = None
    owed: Do | None = None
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
                due, owed = owed, _closer(effect)
                if due is None:
                    continue
                effect = due
            try:
                outcome = await _perform_async(effect)
            except BaseException as error:
                advance, outcome = flow.throw, error
    finally:
        outcome = None
        flow.close()
        if owed:
            with suppress(ValueError):  # A blocking generator that a thread is still inside of.
                await _perform_async(owed)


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


def _closer(effect: Closing) -> Do | None:
    return Do(effect.close, inline=True) if effect.close else None


def is_async(function: Any) -> bool:
    """Whether calling it only makes a coroutine. A sync wrapper may block first, so it is not one."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _perform(effect: Do | Pull | Together) -> Any:
    if type(effect) is Pull and hasattr(effect.iterator, "__next__"):
        return next(effect.iterator, END)
    if type(effect) is not Do or effect.timeout is not None:
        return wait(_perform_async(effect))
    if effect.for_store and threads_are_greenlets():  # A gevent.Timeout must not land inside a transaction.
        return wait(_call(effect))
    value = effect.function()
    if isinstance(value, Future):
        try:
            return value.result()
        finally:
            value.cancel()
    if inspect.isawaitable(value):
        return wait(_awaited(value))
    return value


async def _perform_async(effect: Do | Pull | Together) -> Any:
    if isinstance(effect, Pull):
        if hasattr(effect.iterator, "__anext__"):
            return await anext(effect.iterator, END)
        return await _call(Do(partial(next, effect.iterator, END)))
    if isinstance(effect, Together):
        return await _together(effect)
    if effect.timeout is None:
        return await _call(effect)
    async with asyncio.timeout(effect.timeout):
        return await _call(effect)


async def _together(effect: Together) -> list[Any]:
    gate = asyncio.Semaphore(effect.limit)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_gated(flow, gate)) for flow in effect.flows]
    values = []
    for task in tasks:
        value, error = task.result()
        if error is not None:
            raise error
        values.append(value)
    return values


async def _gated(flow: Flow[Any], gate: asyncio.Semaphore) -> _Outcome:
    async with gate:
        try:
            return await finish_async(flow), None
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # Siblings finish before it is raised.
            return None, error


async def _call(call: Do) -> Any:
    if call.inline or is_async(call.function):
        value = call.function()
    else:
        value = await _on_thread(call)
    if isinstance(value, Future):
        return await asyncio.wrap_future(value)
    if inspect.isawaitable(value):
        return await value
    return value


async def _on_thread(call: Do) -> Any:
    loop = asyncio.get_running_loop()
    done: asyncio.Future[_Outcome] = _Uncancellable(loop=loop) if call.uninterrupted else loop.create_future()
    context = contextvars.copy_context()

    def deliver(outcome: _Outcome) -> None:
        if not done.cancelled():
            done.set_result(outcome)

    def work() -> None:
        if done.cancelled():  # While it was queued.
            return
        try:
            outcome: _Outcome = context.run(call.function), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(deliver, outcome)

    pool = store_pool.get() if call.for_store else app_pool.get()
    try:
        if call.timeout is None:
            pool.submit(work)
        else:  # It may never return, and must then not keep the process alive.
            threading.Thread(target=work, daemon=True).start()
        value, error = await done
    except (asyncio.CancelledError, RuntimeError):  # The latter if the system has no thread left.
        asyncio.Future.cancel(done)
        pool.abandon(work)
        raise
    if error is not None:
        raise error
    return value


class _Uncancellable(asyncio.Future[_Outcome]):
    """A task that is cancelled while it awaits this goes on waiting, and gets the cancellation afterwards."""

    def cancel(self, msg: Any = None) -> bool:
        return False


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


async def called(function: Callable[..., Any], *arguments: Any, for_store: bool = False) -> Any:
    """As a tool is called: awaited if it is async, and otherwise on a thread. See `Do.for_store`."""
    return await _call(Do(partial(function, *arguments), for_store=for_store))


def watched(flow: Flow[T], is_enough: Callable[[Json], bool]) -> Flow[T]:
    """The flow, with `is_enough` asked just before each chunk until it says yes. Later ones cost nothing."""
    with closing(flow):
        is_over = False
        while not is_over:
            chunk, value = yield from _until_chunk(flow)
            if chunk is None:
                return value  # type: ignore[no-any-return]
            is_over = is_enough(chunk)
            yield chunk
        return (yield from flow)


def before_first_chunk(flow: Flow[T], notice: Callable[[], Any]) -> Flow[T]:
    def is_enough(chunk: Json) -> bool:
        notice()
        return True

    return watched(flow, is_enough)


def each_chunk(flow: Flow[T], take: Callable[[Json], Flow[None]]) -> Flow[T]:
    """The flow, with what `take` yields in the place of each of its chunks."""
    with closing(flow):
        while True:
            chunk, value = yield from _until_chunk(flow)
            if chunk is None:
                return value  # type: ignore[no-any-return]
            yield from take(chunk)


def _until_chunk(flow: Flow[Any]) -> Flow[tuple[Json | None, Any]]:
    """Pass its effects on. Returns its next chunk, or else None and its value."""
    advance: Callable[[Any], Any] = flow.send
    outcome: Any = None
    while True:
        try:
            effect = advance(outcome)
        except StopIteration as stop:
            return None, stop.value
        finally:
            outcome = None
        if type(effect) is dict:
            return effect, None
        try:
            advance, outcome = flow.send, (yield effect)
        except GeneratorExit:
            raise
        except BaseException as error:
            advance, outcome = flow.throw, error
