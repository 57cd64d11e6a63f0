"""Checks on input, output, calls and results. Each is middleware, and what it stops goes no further.

A check is a function, sync or async. It also gets `context_variables` or `turn` if it names them, and may be a
generator in order to `yield from turn.ask(...)`. Any exception that it is not meant to raise blocks too.
"""

from collections.abc import Callable
from typing import Any, Literal

from ..errors import Blocked, Retry, UsageError
from ..middleware import Middleware
from .calls import CallGuard, ResultGuard
from .input import InputGuard
from .output import OutputGuard

__all__ = ["Blocked", "Retry", "check_call", "check_input", "check_output", "check_result"]


def check_input(check: Callable[..., Any]) -> Middleware:
    """`check(text)` sees each user's message before it is stored or sent.

    It returns None to pass it or a text to replace it, or raises `Blocked` with the reply.
    """
    return InputGuard(check)


def check_output(check: Callable[..., Any], *, by: Literal["message", "sentence"] = "message") -> Middleware:
    """`check(text)` sees what an agent says before anyone does. It may also raise `Retry`.

    Args:
        by: How much of a stream is held, and checked, at a time.
    """
    if by not in ("message", "sentence"):
        raise UsageError(f'by must be "message" or "sentence", not {by!r}.')
    return OutputGuard(check, by == "sentence")


def check_call(check: Callable[..., Any]) -> Middleware:
    """`check(name, arguments)` sees each call before it is stored or an approval is asked for.

    It returns None, or raises `Blocked` with what the model is told.
    """
    return CallGuard(check)


def check_result(check: Callable[..., Any]) -> Middleware:
    """`check(text)` sees what a tool gives back, errors included, before it is stored or sent."""
    return ResultGuard(check)
