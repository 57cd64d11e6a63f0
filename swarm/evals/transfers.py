"""What a function that mentions agents would do, read from its code."""

import ast
import dis
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import resolve_name
from types import FunctionType, MethodType
from typing import Any

from ..agent import Agent
from ..base.text import Json
from ..errors import ToolError
from ..tools.signature import layers
from ..tools.tool import CONTEXT
from ..types import Result

# Instructions that look things up, compare, branch and build values. Any other may change something.
_ONLY_READS = re.compile(
    r"(LOAD|BUILD|POP|JUMP|RETURN|COPY|FORMAT|UNARY|STORE_FAST)(_.*)?|(COMPARE|CONTAINS|IS)_OP|BINARY_SUBSCR"
    r"|RESUME|NOP|NOT_TAKEN|SWAP|TO_BOOL|PUSH_NULL|PRECALL|KW_NAMES|EXTENDED_ARG|RAISE_VARARGS|CONVERT_VALUE"
)
_TEXT_METHODS = {"lower", "upper", "casefold", "strip", "startswith", "endswith"}


@dataclass(frozen=True)
class Transfer:
    """What the function returns, as far as is known without running it."""

    result: Result
    hides_context: bool
    """Its body may set context variables that the result lacks."""


def is_harmless(function: Any) -> bool:
    """Whether it only chooses: it stores nothing, and its only calls look up a key or build the result."""
    functions = [layer for layer in layers(function) if inspect.isfunction(layer)]
    return bool(functions) and all(map(_only_reads, functions))


def _only_reads(function: FunctionType) -> bool:
    allowed_calls, after_dict = 0, False
    for step in dis.get_instructions(function):
        named = function.__globals__.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
        if step.opname in ("CALL", "CALL_KW"):
            allowed_calls -= 1
        elif step.opname in ("LOAD_METHOD", "LOAD_ATTR"):
            allowed_calls += step.argval in _TEXT_METHODS or (step.argval == "get" and after_dict)
        elif not (_ONLY_READS.fullmatch(step.opname) or (step.opname, step.argrepr) == ("BINARY_OP", "[]")):
            return False
        allowed_calls += named is Result or named is ToolError
        after_dict = type(named) is dict or (step.opname.startswith("LOAD_FAST") and step.argval == CONTEXT)
    return allowed_calls == 0


def known_transfer(function: Any) -> Transfer | None:
    """The handoff, if every way out of the function returns one and the same agent."""
    functions = [layer for layer in layers(function) if inspect.isfunction(layer)]
    if not functions or not (definition := _definition(inner := functions[-1])):
        return None
    wrappers = [each for each in functions if each.__code__ is not inner.__code__]
    if any("_IF_" in step.opname for each in wrappers for step in dis.get_instructions(each)):
        return None  # A decorator that branches may refuse the call.
    scope, exits = _scope(function, inner, definition), list(_exits(definition))
    found = [
        known for each in exits if isinstance(each, ast.Return) and (known := _returned(each.value, scope))
    ]
    if len(found) < len(exits) or not _always_returns(definition.body):
        return None
    first = found[0]
    if any(
        each.result.agent is not first.result.agent or each.result.final != first.result.final
        for each in found
    ):
        return None
    if any(each != first for each in found):
        return Transfer(Result(agent=first.result.agent, final=first.result.final), True)
    uses_context = any(isinstance(each, ast.Name) and each.id == CONTEXT for each in ast.walk(definition))
    return Transfer(first.result, first.hides_context or uses_context)


def _definition(function: FunctionType) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    with suppress(OSError, SyntaxError):  # It has no source, or is a lambda in mid-expression.
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        if (
            isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and node.name == function.__code__.co_name
        ):
            return node
    return None


def _exits(node: ast.AST) -> Iterator[Any]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return | ast.Raise | ast.Assert | ast.Yield):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield from _exits(child)


def _always_returns(body: list[ast.stmt]) -> bool:
    match body[-1:]:
        case [ast.If(body=then, orelse=otherwise)]:
            return _always_returns(then) and _always_returns(otherwise)
        case [ast.With(body=inner) | ast.AsyncWith(body=inner)]:
            return _always_returns(inner)
        case [ast.Try(body=inner, handlers=handlers)]:
            return all(map(_always_returns, [inner, *(each.body for each in handlers)]))
    return bool(body) and isinstance(body[-1], ast.Return)


def _scope(tool: Any, function: FunctionType, definition: ast.AST) -> Json:
    """The names whose values are settled before the call."""
    code = function.__code__
    scope = {name: function.__globals__.get(name) for name in code.co_names}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            scope[name] = cell.cell_contents
    for name in (*code.co_varnames, *code.co_cellvars):
        scope.pop(name, None)
    for layer in layers(tool):
        if isinstance(layer, MethodType) and code.co_argcount:
            scope[code.co_varnames[0]] = layer.__self__
    for node in ast.iter_child_nodes(definition):  # A late import avoids a cycle between agents' modules.
        if isinstance(node, ast.ImportFrom):
            name = resolve_name(
                "." * node.level + (node.module or ""), function.__globals__.get("__package__")
            )
            for alias in node.names:
                scope[alias.asname or alias.name] = getattr(sys.modules.get(name), alias.name, None)
    for node in ast.walk(definition):  # What the body reassigns is not settled.
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            scope[ast.unparse(node)] = None
    return scope


def _value(node: ast.expr | None, scope: Json) -> Any:
    if node is None or ast.unparse(node) in scope:
        return node and scope[ast.unparse(node)]
    match node:
        case ast.Attribute(value=owner, attr=name):
            return inspect.getattr_static(_value(owner, scope), name, None)
        case ast.Subscript(value=table, slice=ast.Constant(value=key)):
            return found.get(key) if type(found := _value(table, scope)) is dict else None
    return None


def _returned(node: ast.expr | None, scope: Json) -> Transfer | None:
    if isinstance(agent := _value(node, scope), Agent):
        return Transfer(Result(agent=agent), False)
    if not isinstance(node, ast.Call) or _value(node.func, scope) is not Result:
        return None
    given = {each.arg: each.value for each in node.keywords}
    if not isinstance(agent := _value(given.pop("agent", None), scope), Agent):
        return None
    literal: dict[Any, Any] = {}
    for name, value in given.items():
        with suppress(ValueError, TypeError):
            literal[name] = ast.literal_eval(value)
    computed = given.keys() - literal.keys()
    if None in given or "final" in computed:
        return None
    return Transfer(Result(agent=agent, **literal), CONTEXT in computed)
