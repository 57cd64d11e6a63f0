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


def any_forgotten(but: object = None) -> bool:
    """Since the last look."""
    if not (flows := _expected.get()):
        return False
    _expected.set(())
    return any(flow is not but and is_unstarted(flow) for flow in flows)


def is_unstarted(flow: Flow[Any]) -> bool:
    return inspect.getgeneratorstate(flow) == inspect.GEN_CREATED
