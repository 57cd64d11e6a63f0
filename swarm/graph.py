"""Who can hand to whom, found without calling or importing anything.

A function's bytecode says what it reads: `sales`, `self.team.sales`, `AGENTS["sales"]`. Those paths are
followed through the live objects. Where a path does not settle it, as in `AGENTS[name]`, every agent that
could be meant counts. This is advice: see directory.py for what makes a stored name certain.
"""

import dis
import functools
import inspect
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from itertools import chain, islice
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, MethodType
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from .agent import Agent, Delegate
from .tools.signature import layers
from .types import Result

_MAX_DEPTH = 40
_MAX_ITEMS = 10_000
_FEW_ITEMS = 20
_PATIENCE = 200  # After this many values with no agent, a long collection is data and not a routing table.
_ATOMS = frozenset({str, bytes, int, float, bool, type(None), type(len)})
_TABLES = frozenset({dict, MappingProxyType, list, tuple})
_BY_COMPUTED_NAME = frozenset({"getattr", "vars", "__dict__"})
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen")


def reachable(roots: Iterable[Agent]) -> list[Agent]:
    """The roots, their handoffs and delegates, and the agents that their functions refer to, and so on."""
    found = {id(agent): agent for agent in roots}
    queue, searched, tables = list(found.values()), set[Any](), dict[int, Any]()
    for agent in queue:
        targets = [*agent.handoffs, agent.then]
        for tool in agent.functions:
            if (key := _what_it_sees(tool)) not in searched:
                searched.add(key)
                targets += _Search(tool, tables).run()
        for target in targets:
            if target is not None and id(target) not in found and isinstance(target, Agent):
                found[id(target)] = target
                queue.append(target)
    return queue


def referred_agents(tool: Any) -> list[Agent]:
    """The agents that a tool's code mentions, also through helper functions, attributes and tables."""
    return _Search(tool, {}).run()


def _what_it_sees(tool: Any, depth: int = 0) -> Any:
    """Equal for tools that lead to the same agents, as a factory's do if they differ only in texts and numbers."""
    if type(tool) is not FunctionType or tool.__kwdefaults__ or depth > _MAX_DEPTH:
        return id(tool)
    wrapped = getattr(tool, "__wrapped__", None)
    seen = [
        id(tool.__code__),
        id(tool.__globals__),
        wrapped is not None and _what_it_sees(wrapped, depth + 1),
    ]
    try:
        for cell in tool.__closure__ or ():
            seen.append(0 if type(value := cell.cell_contents) in _ATOMS else id(value))
    except ValueError:  # Not assigned yet.
        return id(tool)
    for value in tool.__defaults__ or ():
        seen.append(0 if type(value) in _ATOMS else id(value))
    return tuple(seen)


class _Key(NamedTuple):
    key: Any


class _Path(NamedTuple):
    scope: Literal["global", "local", "module"]
    name: str
    steps: tuple[str | _Key, ...]


class _Search:
    """Goes by `type(value)` and static lookups, since even `isinstance` wakes a lazy proxy."""

    def __init__(self, tool: Any, tables: dict[int, Any]) -> None:
        """`tables` are collections of agents alone that an earlier search has reported. This one adds to them."""
        self.agents: dict[int, Agent] = {}
        self._tool, self._tables = tool.get("fn") if isinstance(tool, dict) else tool, tables
        self._names = {"__call__", "__getitem__", "__wrapped__"}
        """Those that the code so far uses. It may use them on any object that it gets hold of."""
        self._seen: dict[Any, Any] = {}  # Holds each value, so that its id is not reused.
        self._visits = self._last_find = 0

    def run(self) -> list[Agent]:
        self.visit(self._tool, 0)
        return list(self.agents.values())

    def visit(self, value: Any, depth: int) -> None:
        self._visits += 1
        kind = type(value)
        if kind in _ATOMS or depth > _MAX_DEPTH:
            return
        if issubclass(kind, Agent):
            self.agents[id(value)], self._last_find = value, self._visits
            return
        if id(value) in self._tables:
            self._last_find = self._visits
            return
        is_code = kind is FunctionType or kind is MethodType
        key = id(value), 0 if is_code else len(self._names)  # More names may show more of an object.
        if kind is MethodType:  # Made anew at each lookup.
            key = id(value.__func__), id(value.__self__)
        if key in self._seen:
            return
        self._seen[key], start = value, self._visits
        inside = list(self._reads(value) if is_code else self._contents(value))
        if kind in _TABLES and inside and depth < _MAX_DEPTH and _are_agents(inside):
            self.agents.update(zip(map(id, inside), inside, strict=True))
            self._tables[id(value)], self._last_find = value, self._visits
            return
        patience = _PATIENCE if len(inside) > _FEW_ITEMS else _MAX_ITEMS
        for inner in inside:
            self.visit(inner, depth + 1)
            if not is_code and self._visits - max(start, self._last_find) > patience:
                break

    def _contents(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if issubclass(kind, functools.partial):
            return value.func, *value.args, *value.keywords.values()
        if kind is Delegate or issubclass(kind, Result):
            return [value.agent]
        if issubclass(kind, dict | MappingProxyType):
            values = value.values() if kind is MappingProxyType else dict.values(value)
            return chain([value.default_factory] if kind is defaultdict else [], islice(values, _MAX_ITEMS))
        if kind in (list, deque) or issubclass(kind, tuple):
            return islice(value, _MAX_ITEMS)
        own = _own_attributes(value)
        classes = value.__mro__ if issubclass(kind, type) else kind.__mro__
        used = {name for each in (own, *map(vars, classes)) for name in each.keys() & self._names}
        computed = _agents_among(own) if self._names & _BY_COMPUTED_NAME else []
        return [*computed, *(_attribute(value, name) for name in sorted(used))]

    def _reads(self, callable_: Any) -> Iterator[Any]:
        function, owner = getattr(callable_, "__func__", callable_), getattr(callable_, "__self__", None)
        if type(function) is not FunctionType:
            yield from (function, owner)
            return
        known = _known_locals(function, owner)
        yield vars(function).get("__wrapped__")
        if self._is_library(function):  # Its code names none of the app's agents, but it may wrap one's.
            yield from known.values()
            return
        paths, names = _paths(function.__code__)
        self._names |= names
        if "globals" in names:
            yield from _agents_among(function.__globals__)
        for scope, name, steps in paths:
            if scope == "module":
                start = _loaded_module(name, function.__globals__.get("__package__"))
            else:
                start = (known if scope == "local" else function.__globals__).get(name)
            if start is not None:
                yield _follow(start, steps)

    def _is_library(self, function: FunctionType) -> bool:
        """An installed package counts as the app if the tool comes from it."""
        file, package = function.__code__.co_filename, _package(function)
        if "site-packages" in file or "dist-packages" in file:
            own = [layer for layer in layers(self._tool) if type(layer) is FunctionType][-1:]
            return package not in map(_package, own)
        return package == "swarm" or file.startswith(_STANDARD_LIBRARY)


def _are_agents(values: list[Any]) -> bool:
    return all(issubclass(kind, Agent) for kind in set(map(type, values)))


def _package(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def _known_locals(function: FunctionType, owner: Any) -> dict[str, Any]:
    """Its defaults, its closure and its `self`."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount]
    known = dict(zip(reversed(parameters), reversed(function.__defaults__ or ()), strict=False))
    known |= function.__kwdefaults__ or {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            known[name] = cell.cell_contents
    if owner is not None and code.co_varnames:  # Behind a decorator's *args, it goes by no name.
        known[code.co_varnames[0]] = owner
        if not parameters:
            known |= {name: MethodType(f, owner) for name, f in known.items() if type(f) is FunctionType}
    return known


def _loaded_module(name: str, package: str | None) -> Any:
    with suppress(ImportError):
        return sys.modules.get(resolve_name(name, package))
    return None


def _follow(value: Any, steps: tuple[str | _Key, ...]) -> Any:
    """As far along the path as is certain."""
    for step in steps:
        if type(value) in _ATOMS or type(value) is MethodType:
            break
        if isinstance(step, str):
            inner = _attribute(value, step)
        else:
            inner = dict.get(value, step.key) if issubclass(type(value), dict) else None
        if inner is None:
            # What is not there yet is no agent. What cannot be read statically may be any within.
            return None if type(value) is dict and type(step) is _Key else value
        value = inner
    return value


def _attribute(value: Any, name: str) -> Any:
    """What `getattr` would give, but a property's method and not its value. None if that is not known."""
    if name in (own := _own_attributes(value)) and not issubclass(type(value), type):
        return own[name]
    found = inspect.getattr_static(value, name, None)
    kind = type(found)
    if kind is MemberDescriptorType:  # A slot.
        with suppress(AttributeError, TypeError):
            return found.__get__(value)
    if kind is staticmethod:
        return found.__func__
    if holder := {property: "fget", functools.cached_property: "func", classmethod: "__func__"}.get(kind):
        found = getattr(found, holder)
    if type(found) is FunctionType:
        return MethodType(found, value)
    return None if hasattr(kind, "__get__") else found


def _own_attributes(value: Any) -> Mapping[str, Any]:
    try:
        own: Mapping[str, Any] = object.__getattribute__(value, "__dict__")
        if issubclass(type(value), BaseModel):
            return {**own, **(value.__pydantic_private__ or {}), **(value.__pydantic_extra__ or {})}
    except (AttributeError, TypeError):
        return {}
    return own


def _agents_among(variables: Mapping[str, Any]) -> list[Agent]:
    return [value for value in list(variables.values()) if issubclass(type(value), Agent)]


@functools.lru_cache(maxsize=4096)
def _paths(code: CodeType) -> tuple[list[_Path], frozenset[str]]:
    """What the code reads, and all the names in it. Nested functions are included."""
    paths: list[_Path] = []
    names = set(code.co_names)
    ops = [op for op in dis.get_instructions(code) if op.opname not in ("EXTENDED_ARG", "PRECALL")]
    for at, op in enumerate(ops):
        if op.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            paths.append(_Path("global", op.argval, _steps(ops, at + 1)))
        elif "LOAD_FAST" in op.opname or op.opname == "LOAD_DEREF":
            *before, last = op.argval if isinstance(op.argval, tuple) else [op.argval]  # It may load two.
            paths += [
                *(_Path("local", name, ()) for name in before),
                _Path("local", last, _steps(ops, at + 1)),
            ]
        elif op.opname == "IMPORT_NAME":  # Functions import their targets, to avoid import cycles.
            module, taken = "." * ops[at - 2].argval + op.argval, ops[at - 1].argval
            paths += [_Path("module", module, (name,)) for name in taken or ()] or [
                _Path("module", module, ())
            ]
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            paths += _paths(nested)[0]
            names |= _paths(nested)[1]
    return list(dict.fromkeys(paths)), frozenset(names)


def _steps(ops: list[dis.Instruction], at: int) -> tuple[str | _Key, ...]:
    """The run of `.name`, `["key"]` and `.get("key")` that starts here."""
    kinds = [op.opname.replace("METHOD", "ATTR") + "[]" * (op.argrepr == "[]") for op in ops[at : at + 3]]
    match kinds:
        case ["LOAD_ATTR", "LOAD_CONST", "CALL"] if ops[at].argval == "get":
            return _Key(ops[at + 1].argval), *_steps(ops, at + 3)
        case ["LOAD_ATTR", *_]:
            return ops[at].argval, *_steps(ops, at + 1)
        case ["LOAD_CONST", "BINARY_SUBSCR" | "BINARY_OP[]", *_]:
            return _Key(ops[at].argval), *_steps(ops, at + 2)
    return ()
