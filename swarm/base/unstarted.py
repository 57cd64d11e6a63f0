"""Flows that the app's code has asked for, and not yet handed to `yield from`.

A forgotten one does nothing and counts as true, so `if not wait(is_allowed, user):` would let everyone through.
"""

import inspect
from contextvars import ContextVar
from typing import Any, TypeVar

from .effects import Flow

T = TypeVar("T")

_expected: ContextVar[tuple[Flow[Any], ...]] = ContextVar("expected", default=())
"""Never changed in place, so no task or thread is blamed for another's."""


def expect(flow: Flow[T]) -> Flow[T]:
    _expected.set((*filter(is_unstarted, _expected.get()), flow))
    return flow


def take_unstarted() -> list[Flow[Any]]:
    """Those that were asked for since the last look."""
    if not (flows := _expected.get()):
        return []
    _expected.set(())
    return list(filter(is_unstarted, flows))


def is_unstarted(flow: Flow[Any]) -> bool:
    return inspect.getgeneratorstate(flow) == inspect.GEN_CREATED
