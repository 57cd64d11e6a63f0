"""Any Python callable as a tool, compiled once, and the settings that `@tool` gives it."""

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, overload

from ..agent import Delegate, as_list, not_a_tool
from ..base.effects import is_async
from ..base.foreign import hides_its_parameters
from ..base.gates import Gate
from ..base.text import Json, legal_name
from ..errors import UsageError
from .docstrings import read_docstring
from .signature import Signature, layers
from .tool import Tool, tool_schema

LAMBDA = "unnamed_tool"


class _Compiled(NamedTuple):
    label: tuple[Any, ...]
    name: str
    schema: Json
    signature: Signature
    settings: Json


# By identity, as closures share their code and callable objects need not be hashable.
_compiled: dict[int, _Compiled] = {}


def function_tool(function: Callable[..., Any]) -> Tool:
    bound = type(function) is MethodType
    owner = function.__func__ if bound else function  # type: ignore[attr-defined]
    label = (getattr(function, "__name__", None), function.__doc__, bound)  # Programs set these late.
    compiled = _compiled.get(id(owner))
    if compiled is None or compiled.label != label:
        compiled = _compile(function, label)
        with suppress(TypeError):  # What has no weak references is not cached.
            weakref.finalize(owner, _compiled.pop, id(owner), None).atexit = False
            _compiled[id(owner)] = compiled
    _, name, schema, signature, settings = compiled
    if signature.positional:
        by_position = functools.partial(_call_positionally, function, signature.positional)
        function = functools.update_wrapper(by_position, function)
    return Tool(
        name, schema, signature.check, function, signature.takes_context, signature.id_parameter, **settings
    )


def _compile(function: Any, label: tuple[Any, ...]) -> _Compiled:
    if hides_its_parameters(function):
        raise not_a_tool(function)
    settings = settings_of(function)
    name = settings.pop("name", None) or _name(function)
    name = LAMBDA if name == "<lambda>" else legal_name(name)
    try:
        signature = Signature(function, name)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Tool {name!r} has no readable signature ({error}). Wrap it in a function."
        ) from None
    docstrings = [read_docstring(each) for each in _docstrings(function)]
    description = settings.pop("description", None) or next((text for text, _ in docstrings if text), "")
    parameters = {key: text for _, each in reversed(docstrings) for key, text in each.items()}
    # Entries for `**kwargs`, or a rule that was indented like a parameter, must still reach the model.
    known = inspect.signature(function).parameters.keys() | signature.bound
    others = [f"{key}: {text}" for key, text in parameters.items() if key not in known and text]
    description = "\n".join([description, *others]).strip()
    return _Compiled(
        label, name, tool_schema(name, description, signature.schema(parameters)), signature, settings
    )


def _name(function: Any) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _docstrings(function: Any) -> list[str]:
    return [
        layer.__doc__
        for layer in layers(function)
        if isinstance(layer.__doc__, str)
        and layer.__doc__ != functools.partial.__doc__
        and not inspect.ismethoddescriptor(layer)
    ]


def _call_positionally(function: Callable[..., Any], defaults: Json, /, **arguments: Any) -> Any:
    return function(*[arguments.pop(key, default) for key, default in defaults.items()], **arguments)


F = TypeVar("F", bound=Callable[..., Any] | Delegate)
_SETTINGS = "__swarm_tool__"


@overload
def tool(
    function: F,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: bool | Callable[..., Any] | None = None,
    read_only: bool | None = None,
    timeout: float | None = None,
    repeatable: bool | None = None,
    once: bool | None = None,
    enabled: Gate | None = None,
    former_names: Iterable[str] | None = None,
) -> F: ...
@overload
def tool(
    name: str | None = None,
    description: str | None = None,
    approval: bool | Callable[..., Any] | None = None,
    read_only: bool | None = None,
    timeout: float | None = None,
    *,
    repeatable: bool | None = None,
    once: bool | None = None,
    enabled: Gate | None = None,
    former_names: Iterable[str] | None = None,
) -> Callable[[F], F]: ...
def tool(  # type: ignore[misc]
    first: Any = None,
    description: str | None = None,
    approval: bool | Callable[..., Any] | None = None,
    read_only: bool | None = None,
    timeout: float | None = None,
    *,
    name: str | None = None,
    repeatable: bool | None = None,
    once: bool | None = None,
    enabled: Gate | None = None,
    former_names: Iterable[str] | None = None,
) -> Any:
    """Give a function a name or description, or say how it may run. It stays callable as it was.

    Args:
        approval: True, or a predicate on the arguments: the call then waits for `resume`.
        read_only: It changes nothing, so it may run beside others, and again after a crash.
        timeout: In seconds, for async and read-only tools.
        repeatable: It may give one result any number of times, as when it is polled.
        once: Equal arguments run once in a conversation, and get the first result again after that.
        enabled: A function of the context. While it does not hold, the tool is not offered and does not run.
        former_names: What stored conversations may still call it.
    """
    is_applied = not isinstance(first, str | None)
    name = name or (None if is_applied else first)
    if not (isinstance(enabled, bool | None) or callable(enabled)):
        raise UsageError(
            f"enabled= takes a function of the context, or a bool, not {type(enabled).__name__}."
        )
    former = None if former_names is None else tuple(map(legal_name, as_list(former_names)))
    given: Json = {"name": name, "description": description, "approval": approval, "read_only": read_only}
    given |= {"timeout": timeout, "repeatable": repeatable, "once": once, "former_names": former}
    given = {key: value for key, value in given.items() if value is not None}

    def decorate(function: Any) -> Any:
        is_tool = callable(function) or isinstance(function, Delegate | classmethod)
        if not is_tool or hides_its_parameters(function):
            raise not_a_tool(function)
        settings = (
            dict(function.settings if isinstance(function, Delegate) else settings_of(function)) | given
        )
        if enabled not in (None, True):  # It adds to any gate that is there.
            settings["own_gates"] = (*settings.get("own_gates", ()), enabled)
        if isinstance(function, Delegate):
            return _delegate_with(function, settings)
        if timeout is not None and not (settings.get("read_only") or any(map(is_async, layers(function)))):
            raise UsageError(
                f"{getattr(function, '__name__', 'A tool')} has a timeout, but a blocking function cannot be "
                "stopped. Make it async, or mark it read_only=True if it changes nothing."
            )
        marked = _twin(function)
        setattr(marked, _SETTINGS, settings)
        if name:  # Code written for Swarm looks functions up by it.
            marked.__name__ = name
        return marked

    return decorate(first) if is_applied else decorate


def _delegate_with(delegate: Delegate, settings: Json) -> Delegate:
    if "timeout" in settings:
        raise UsageError("A delegate takes no timeout. Limit its agent's max_loops, or give its tools one.")
    name, description = settings.pop("name", delegate.name), settings.pop("description", delegate.description)
    return Delegate(delegate.agent, name, description, settings)


def settings_of(function: Any) -> Json:
    """Looks through every wrapper, so that wrapping a tool never drops its need for approval."""
    for layer in layers(function):
        if settings := getattr(layer, "__dict__", {}).get(_SETTINGS):
            return dict(settings)
    return {}


def _twin(function: Any) -> Any:
    """A stand-in to carry the settings, since one function may serve as two different tools."""
    if isinstance(function, staticmethod | classmethod):
        raise UsageError("Put @tool below @staticmethod or @classmethod.")
    if not isinstance(function, FunctionType):
        return functools.partial(function)
    twin = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(twin, function)
