"""Functions of the context, and gates: those that say whether a tool or an agent may be used."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import logger
from .effects import Do, Flow, is_async
from .text import Json

Gate = bool | Callable[..., Any]


def with_context(function: Callable[..., Any], context: Json) -> Do:
    """A missing key reads as "", as in Swarm."""
    parameters = inspect.signature(function).parameters
    view = defaultdict(str, context)
    if (named := parameters.get("context_variables")) and named.kind is not named.POSITIONAL_ONLY:
        return Do(partial(function, context_variables=view))
    first = next((each for each in parameters.values() if each.kind <= each.VAR_POSITIONAL), None)
    # In `lambda name=name:` the parameter is taken, and would put the whole context into the prompt.
    takes_it = first and (first.default is first.empty or isinstance(first.default, dict | None))
    return Do(partial(function, view) if takes_it else function)


def all_open(gates: Iterable[Gate], context: Json, verdicts: dict[int, bool] | None = None) -> Flow[bool]:
    """With `verdicts`, a gate that many tools share is asked once."""
    verdicts = {} if verdicts is None else verdicts
    for gate in gates:
        if id(gate) not in verdicts:
            verdicts[id(gate)] = (yield from _ask(gate, context)) if callable(gate) else bool(gate)
        if not verdicts[id(gate)]:
            return False
    return True


def ask_plain_ones(gates: Iterable[Gate], context: Json) -> Flow[dict[int, bool]]:
    """Verdicts for `all_open`. They share one trip to a thread, which costs more than most gates do."""
    plain = {id(gate): gate for gate in gates if callable(gate) and not is_async(gate)}
    if len(plain) < 2:
        return {}
    outcomes = yield Do(lambda: [_outcome(gate, context) for gate in plain.values()])
    verdicts = {}
    for (key, gate), outcome in zip(plain.items(), outcomes, strict=True):
        verdicts[key] = yield from _ask(gate, context, Do(outcome.result, inline=True))
    return verdicts


def _outcome(gate: Callable[..., Any], context: Json) -> Future[Any]:
    """It may hold a coroutine, which belongs on the caller's loop."""
    outcome: Future[Any] = Future()
    try:
        outcome.set_result(with_context(gate, context).function())
    except Exception as error:
        outcome.set_exception(error)
    return outcome


def _ask(gate: Callable[..., Any], context: Json, begun: Do | None = None) -> Flow[bool]:
    try:
        verdict = yield begun or with_context(gate, context)
        if inspect.isgenerator(verdict) or inspect.isasyncgen(verdict):  # It would count as true.
            raise TypeError("A gate returns its verdict, and cannot yield.")
        return bool(verdict)
    except Exception:
        logger.exception("The gate %s failed, so it is closed.", _name(gate))
        return False


def condition(gates: Iterable[Gate]) -> str:
    """In words. Empty if there is none."""
    gates = [gate for gate in gates if gate is not True]
    if not all(map(callable, gates)):
        return "disabled"
    return f"only if {' and '.join(map(_name, gates))}" if gates else ""


def _name(gate: Any) -> str:
    function = getattr(gate, "func", gate)
    name = getattr(function, "__name__", type(function).__name__)
    if name != "<lambda>":
        return name
    return f"the lambda at {Path(function.__code__.co_filename).name}:{function.__code__.co_firstlineno}"
