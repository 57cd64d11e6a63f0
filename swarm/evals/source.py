"""What a handoff or an approval predicate would return, read from its source. None of it is ever run.

Only a function that is one `return` is read. Objects are known by `type(value)` and static lookups, since
even `isinstance` wakes a lazy proxy.
"""

import ast
import inspect
import linecache
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from importlib.util import resolve_name
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, WrapperDescriptorType
from typing import Any

from ..agent import Agent
from ..base.text import Json
from ..types import Result

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class _UnreadableError(Exception):
    """Only running it would tell."""


_FAILURES = (
    _UnreadableError,
    LookupError,
    AttributeError,
    TypeError,
    ValueError,
    ImportError,
    RecursionError,
)


def read_handoff(function: Any) -> Agent | Result | None:
    """None unless it does no more than return one agent, or a `Result` of one agent and literals."""
    with suppress(*_FAILURES):
        match _returned(function):
            case ast.Call(func=callee, args=[], keywords=keywords), names if (
                _look_up(callee, names) is Result
            ):
                given = {str(keyword.arg): keyword.value for keyword in keywords}
                agent = _agent(given.pop("agent"), names)
                return Result(agent=agent, **{name: ast.literal_eval(node) for name, node in given.items()})
            case node, names:
                return _agent(node, names)
    return None


def read_approval(predicate: Any, arguments: Json) -> bool | None:
    """None unless it does no more than compare plain data."""
    with suppress(*_FAILURES):
        call = inspect.signature(predicate).bind(**arguments)
        call.apply_defaults()
        node, names = _returned(predicate)
        return bool(_condition(node, names | call.arguments))
    return None


def _agent(node: ast.expr, names: Json) -> Agent:
    found: Agent = _look_up(node, names)
    if not issubclass(type(found), Agent):
        raise _UnreadableError
    return found


def _condition(node: ast.expr, names: Json) -> Any:
    match node:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _condition(operand, names)
        case ast.BoolOp(op=kind, values=parts):
            for part in parts:
                if bool(value := _condition(part, names)) == isinstance(kind, ast.Or):
                    break
            return value
        case ast.Compare(left=left, ops=kinds, comparators=others):
            values = [_condition(part, names) for part in (left, *others)]
            return all(_COMPARISONS[type(kind)](*values[at : at + 2]) for at, kind in enumerate(kinds))
        case ast.Call(func=ast.Attribute(value=owner, attr="get"), args=arguments, keywords=[]):
            return _plain(
                _item(_look_up(owner, names), "get", *(_condition(each, names) for each in arguments))
            )
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return _plain(_look_up(node, names))
    return ast.literal_eval(node)


def _plain(value: Any) -> Any:
    """To compare anything else would call its methods."""
    if type(value) in (list, tuple, set, frozenset, dict):
        for item in value.items() if type(value) is dict else value:
            _plain(item)
    elif type(value) not in (str, int, float, bool, type(None)):
        raise _UnreadableError
    return value


def _look_up(node: ast.expr, names: Json) -> Any:
    match node:
        case ast.Name(id=name):
            return names[name]
        case ast.Attribute(value=owner, attr=name):
            return _attribute(_look_up(owner, names), name)
        case ast.Subscript(value=table, slice=ast.Constant(value=key)):
            return _item(_look_up(table, names), "__getitem__", key)
    raise _UnreadableError


def _item(table: Any, method: str, *arguments: Any) -> Any:
    if type(table) not in (dict, list, tuple):
        raise _UnreadableError
    return getattr(table, method)(*arguments)


def _attribute(owner: Any, name: str) -> Any:
    if type(_of_class(owner, "__getattribute__")) is not WrapperDescriptorType:
        raise _UnreadableError
    found = inspect.getattr_static(owner, name)
    if type(found) is MemberDescriptorType:  # A slot.
        return found.__get__(owner)
    if _of_class(found, "__get__") is not None:  # A property, or the like.
        raise _UnreadableError
    return found


def _of_class(value: Any, name: str) -> Any:
    return next((vars(each)[name] for each in type(value).__mro__ if name in vars(each)), None)


def _returned(function: Any) -> tuple[ast.expr, Json]:
    """The expression that is its whole body, and the names whose values are settled before the call."""
    function, bound = _unbound(function)
    code = function.__code__
    names = {name: value for name, value in function.__globals__.copy().items() if name in code.co_names}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        names[name] = cell.cell_contents
    names = {name: value for name, value in names.items() if name not in code.co_varnames} | bound
    if name := _only_name(code):
        return ast.Name(name), names
    definition = _definition(function)
    if isinstance(definition, ast.Lambda):
        return definition.body, names
    for statement in definition.body:
        match statement:
            case ast.Return(value=ast.expr() as node):
                return node, names
            case ast.Expr(value=ast.Constant()):  # The docstring.
                continue
            case ast.ImportFrom():  # A late import avoids a cycle between agents' modules.
                names |= _imported(statement, function.__globals__.get("__package__"))
            case _:
                break
    raise _UnreadableError


def _unbound(function: Any) -> tuple[FunctionType, Json]:
    """With the values that a partial or a method gives it. A decorator's wrapper is read as itself."""
    positional: tuple[Any, ...] = ()
    keywords: Json = {}
    while type(function) is not FunctionType:
        if type(function) is partial:
            positional, keywords = (*function.args, *positional), function.keywords | keywords
            function = function.func
        elif type(function) is MethodType:
            positional, function = (function.__self__, *positional), function.__func__
        elif type(method := _of_class(function, "__call__")) is FunctionType:
            positional, function = (function, *positional), method
        else:
            raise _UnreadableError
    code = function.__code__
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
        raise _UnreadableError
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    bound = {name: value for name, value in keywords.items() if name in parameters}
    return function, bound | dict(zip(parameters[: code.co_argcount], positional, strict=False))


def _imported(statement: ast.ImportFrom, package: str | None) -> Json:
    """Only from a module that is loaded already, as loading one runs it."""
    module = sys.modules[resolve_name("." * statement.level + (statement.module or ""), package)]
    return {alias.asname or alias.name: _attribute(module, alias.name) for alias in statement.names}


def _only_name(code: CodeType) -> str | None:
    """`return sales` needs no source, which a function that was typed at a prompt lacks."""
    if code.co_code == (lambda: Agent).__code__.co_code:
        return code.co_names[0]
    if code.co_code == (lambda: code).__code__.co_code:
        return code.co_freevars[0]
    return None


def _definition(function: FunctionType) -> Definition:
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    definitions, compiled = _parsed(source)
    if _identity(code) not in compiled:  # The file has changed since it was imported.
        raise _UnreadableError
    positions = set(code.co_positions())
    for definition in definitions.get((code.co_name, code.co_firstlineno), ()):
        if not isinstance(definition, ast.Lambda):
            return definition
        body = definition.body  # One line may hold several lambdas.
        if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in positions:
            return definition
    raise _UnreadableError


@lru_cache(maxsize=64)
def _parsed(source: str) -> tuple[dict[tuple[str, int], list[Definition]], set[Any]]:
    """A file's functions by name and first line, and what they compile to."""
    try:
        tree = ast.parse(source)
        module = compile(tree, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return {}, set()
    definitions: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            definitions.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(each.lineno for each in (node, *node.decorator_list))
            definitions[node.name, first] = [node]
    return definitions, set(map(_identity, _nested(module)))


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _identity(code: CodeType) -> tuple[Any, ...]:
    names = code.co_names, code.co_freevars, code.co_varnames
    return code.co_firstlineno, code.co_code, code.co_consts, names
