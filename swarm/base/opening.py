"""An app's context function, which may be a generator in order to close what it opened."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import copy_context
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from .effects import Do, called, finish, finish_async


@asynccontextmanager
async def opened(function: Callable[..., Any] | None, *arguments: Any) -> AsyncIterator[Any]:
    """What it returns or yields. An error in the block is raised at its `yield`, so that it can roll back."""
    value = await called(function, *arguments) if function else None
    if isinstance(value, AsyncGeneratorType):
        async with asynccontextmanager(lambda: value)() as yielded:
            yield yielded
    elif isinstance(value, GeneratorType):
        manager, variables = contextmanager(lambda: value)(), copy_context()
        has_begun: list[Any] = []
        failure: Any = None, None, None
        try:  # Neither half may be left running on its thread, or left out, by a cancellation.
            await _wholly(lambda: has_begun.append(variables.run(manager.__enter__)))
            yield has_begun[0]
        except BaseException as error:
            failure = type(error), error, error.__traceback__
            raise
        finally:
            if has_begun:
                await _wholly(lambda: variables.run(manager.__exit__, *failure))
    else:
        yield value


@contextmanager
def opened_now(function: Callable[..., Any] | None, *arguments: Any) -> Iterator[Any]:
    """The same, for code that blocks."""
    value = finish(_doing(Do(lambda: function(*arguments)))) if function else None
    if isinstance(value, GeneratorType):
        with contextmanager(lambda: value)() as yielded:
            yield yielded
    elif isinstance(value, AsyncGeneratorType):
        manager = asynccontextmanager(lambda: value)()
        with ExitStack() as stack:
            yielded = finish(_doing(Do(manager.__aenter__)))
            stack.push(lambda *failure: finish(_doing(Do(lambda: manager.__aexit__(*failure)))))
            yield yielded
    else:
        yield value


async def _wholly(work: Callable[[], Any]) -> None:
    await finish_async(_doing(Do(work, uninterrupted=True)))


def _doing(effect: Do) -> Any:
    return (yield effect)
