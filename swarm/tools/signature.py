"""A function's parameters: which the model sees, and how its arguments become the function's."""

import functools
import inspect
import sys
import typing
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any

from pydantic.fields import FieldInfo

from ..base.text import Json, clip
from ..errors import ArgumentError
from ..types import CallId
from .annotations import Shape, object_schema, shape_of
from .tool import CONTEXT


@dataclass(slots=True)
class Argument:
    shape: Shape | None
    """None accepts anything."""
    default: Any

    @property
    def required(self) -> bool:
        return (
            self.default.is_required()
            if isinstance(self.default, FieldInfo)
            else self.default is Parameter.empty
        )

    def convert(self, value: Any, name: str) -> Any:
        if self.shape:
            return self.shape.convert(value, name)
        if isinstance(self.default, bool) and isinstance(value, str):  # "false" would count as true.
            return shape_of(bool).convert(value or False, name)
        return value


class Signature:
    """Holds no reference to its function, so that it can be cached for as long as the function lives."""

    def __init__(self, function: Any, name: str) -> None:
        stack = list(layers(function))
        parameters = inspect.signature(function).parameters
        self.takes_context = CONTEXT in parameters
        self.takes_extras = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
        self.positional = {
            key: p.default for key, p in parameters.items() if p.kind is Parameter.POSITIONAL_ONLY
        }
        self.bound = {key for each in stack if isinstance(each, functools.partial) for key in each.keywords}
        self.id_parameter: str | None = None
        self.arguments: dict[str, Argument] = {}
        for key, parameter in parameters.items():
            if (
                key == CONTEXT
                or key in self.bound
                or parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
            ):
                continue
            default = parameter.default
            try:
                annotation = _resolve(parameter.annotation, stack[-1])
                if annotation is CallId or CallId in typing.get_args(annotation):
                    self.id_parameter = key
                    continue
                shape = _shape(annotation, default)
                if default is Parameter.empty and typing.get_origin(annotation) is Annotated:
                    default = FieldInfo.from_annotation(annotation)  # It may hold a `Field(default=...)`.
            except Exception as error:
                cause = clip(str(error).partition("\n")[0], 120)
                warnings.warn(
                    f"Parameter {key!r} of tool {name!r} is shown as a string: {cause}", stacklevel=2
                )
                shape = None
            self.arguments[key] = Argument(shape, default)

    def schema(self, descriptions: dict[str, str]) -> Json:
        properties = {}
        for key, argument in self.arguments.items():
            properties[key] = dict(argument.shape.schema) if argument.shape else {"type": "string"}
            if descriptions.get(key):
                properties[key]["description"] = descriptions[key]
        return object_schema(properties, [key for key, each in self.arguments.items() if each.required])

    def check(self, given: Json) -> Json:
        checked, problems = {}, []
        for key, value in given.items():
            if argument := self.arguments.get(key):
                try:
                    checked[key] = argument.convert(value, key)
                except ValueError as error:
                    if value is not None or argument.required:  # Otherwise null means "the default".
                        problems.append(str(error))
            elif key in (CONTEXT, self.id_parameter):
                continue
            elif self.takes_extras and key not in self.bound:
                checked[key] = value
            else:
                problems.append(f"{clip(key, 80)}: unknown argument")
        for key, argument in self.arguments.items():
            if key in checked:
                continue
            if argument.required and key not in given:
                problems.append(f"{key}: missing")
            elif not argument.required and isinstance(argument.default, FieldInfo):
                checked[key] = argument.default.get_default(call_default_factory=True)
        if problems:
            accepted = ", ".join(
                key + ("" if each.required else " (optional)") for key, each in self.arguments.items()
            )
            raise ArgumentError(f"{'; '.join(problems[:20])}. Accepted arguments: {accepted or 'none'}.")
        return checked


def _resolve(annotation: Any, function: Any) -> Any:
    """Each annotation is resolved alone, so that a typing-only import spoils no other parameter."""
    if annotation is Parameter.empty or isinstance(annotation, type):
        return annotation
    scope = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, scope, include_extras=True)["it"]
    except NameError:  # A class that is local to the enclosing function, if the body uses it too.
        nearby = dict(inspect.getclosurevars(function).nonlocals)
        return typing.get_type_hints(holder, scope, nearby, include_extras=True)["it"]


def _shape(annotation: Any, default: Any) -> Shape | None:
    unannotated = annotation is Parameter.empty
    if isinstance(default, FieldInfo):
        return shape_of(Annotated[Any if unannotated else annotation, default])
    return None if unannotated else shape_of(annotation)


def layers(function: Any) -> Iterator[Any]:
    """A callable and all that it wraps, outermost first."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif inspect.isroutine(function) or inspect.isclass(function) or hasattr(function, "__wrapped__"):
            function = getattr(function, "__wrapped__", None)
        else:
            function = type(function).__call__
