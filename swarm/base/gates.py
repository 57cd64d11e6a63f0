"""Functions of the context, and gates: those that say whether a tool or an agent may be used."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, Literal
from weakref import WeakKeyDictionary

from ..errors import logger
from .effects import Do, Flow, is_async
from .text import Json

Gate = bool | Callable[..., Any]

_Way = Literal["by name", "first", "not at all"]
_ways: WeakKeyDictionary[Callable[..., Any], _Way] = WeakKeyDictionary()
"""Reading a signature costs more than most gates do."""


def with_context(function: Callable[..., Any], context: Json) -> Do:
    """A missing key reads as "", as in Swarm."""
    if type(function) is not FunctionType:
        way = _way_of(function)
    else:
        way = _ways.get(function) or _ways.setdefault(function, _way_of(function))
    if way == "by name":
        return Do(partial(function, context_variables=defaultdict(str, context)))
    return Do(partial(function, defaultdict(str, context)) if way == "first" else function)


def _way_of(function: Callable[..., Any]) -> _Way:
    """How it takes the context."""
    parameters = inspect.signature(function).parameters
    if (named := parameters.get("context_variables")) and named.kind is not named.POSITIONAL_ONLY:
        return "by name"
    first = next((each for each in parameters.values() if each.kind <= each.VAR_POSITIONAL), None)
    # In `lambda name=name:` the parameter is taken, and would put the whole context into the prompt.
    takes_it = first and (first.default is first.empty or isinstance(first.default, dict | None))
    return "first" if takes_it else "not at all"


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
    verdicts: dict[int, Any] = yield Do(lambda: {key: _call(gate, context) for key, gate in plain.items()})
    for key, verdict in verdicts.items():
        if type(verdict) is not bool:  # It may be a coroutine, which belongs on the caller's loop.
            verdicts[key] = yield from _ask(plain[key], context, Do(partial(verdicts.get, key), inline=True))
    return verdicts


def _call(gate: Callable[..., Any], context: Json) -> Any:
    try:
        return with_context(gate, context).function()
    except Exception:
        return _closed_by_failure(gate)


def _ask(gate: Callable[..., Any], context: Json, begun: Do | None = None) -> Flow[bool]:
    try:
        verdict = yield begun or with_context(gate, context)
        if inspect.isgenerator(verdict) or inspect.isasyncgen(verdict):  # It would count as true.
            raise TypeError("A gate returns its verdict, and cannot yield.")
        return bool(verdict)
    except Exception:
        return _closed_by_failure(gate)


def _closed_by_failure(gate: Callable[..., Any]) -> bool:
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
