"""A type annotation as a JSON Schema that every provider takes, and as a converter for what is sent."""

import dataclasses
import math
import re
import sys
import typing
from datetime import date
from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typing_extensions
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from ..base.text import Json, clip

_CONFIG = ConfigDict(coerce_numbers_to_str=True)
_MAYBE_NOT_FINITE = re.compile(rb'(?i)nan"|inf(?:inity)?["\],}]|\de\+?\d{3}')
_MAX_PROBLEMS = 10


class Shape:
    def __init__(self, annotation: Any) -> None:
        # Inside a tuple any type takes a config, which TypeAdapter refuses for a bare model.
        boxed: Any = tuple[_portable(annotation, {})]  # type: ignore[misc]
        self._adapter: TypeAdapter[tuple[Any]] = TypeAdapter(boxed, config=_CONFIG)
        outer = tidy(self._adapter.json_schema())
        self.schema = outer["prefixItems"][0] | ({"$defs": outer["$defs"]} if "$defs" in outer else {})
        if get_origin(annotation) is Annotated:
            for note in get_args(annotation)[1:]:
                if isinstance(note, str):
                    self.schema["description"] = note

    def convert(self, value: Any, name: str) -> Any:
        """Build the annotated type from a JSON value. Raises ValueError, saying what is wrong."""
        while True:
            try:
                sent = to_json([value])
                built = self._adapter.validate_json(sent)[0]
                break
            except ValidationError as error:
                problems = error.errors(include_url=False)
            # Models often send a nested value as JSON text. Only text that was refused is decoded.
            refused = {each["input"] for each in problems if isinstance(each["input"], str)}
            if (decoded := _decode(value, refused)) == value:
                lines = (
                    f"{'.'.join(map(str, (name, *each['loc'][1:])))}: {each['msg']}" for each in problems
                )
                raise ValueError("; ".join(clip(line, 300) for line in list(lines)[:_MAX_PROBLEMS]))
            value = decoded
        # NaN passes every `amount > limit` check.
        if _MAYBE_NOT_FINITE.search(sent) and not _is_finite(built):
            raise ValueError(f"{name}: numbers must be finite")
        if isinstance(built, date) and isinstance(value, str) and value.isdigit():  # Read as Unix time.
            raise ValueError(f"{name}: write dates in ISO 8601 form, such as 2027-01-31")
        return built

    def dump(self, value: Any) -> str:
        return self._adapter.dump_json((value,), by_alias=True, round_trip=True)[1:-1].decode()


def shape_of(annotation: Any) -> Shape:
    """Shared between tools, so that 500 tools compile `str` once."""
    try:
        hash(annotation)
    except TypeError:
        return Shape(annotation)
    return _cached_shape(annotation, repr(annotation))


@lru_cache(maxsize=2048)
def _cached_shape(annotation: Any, spelling: str) -> Shape:
    return Shape(annotation)  # `spelling` tells apart unions that are equal but differ in order.


def _is_finite(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    return not isinstance(value, list | tuple | set | frozenset) or all(map(_is_finite, value))


def _decode(value: Any, refused: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _decode(item, refused) for key, item in value.items()}
    if isinstance(value, list):
        return [_decode(item, refused) for item in value]
    if isinstance(value, str) and value in refused:
        try:
            return from_json(value, allow_inf_nan=False)
        except ValueError:
            pass
    return value


def _portable(annotation: Any, made: dict[Any, Any]) -> Any:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so rebuild those on typing_extensions'."""
    if sys.version_info >= (3, 12):
        return annotation
    if typing.is_typeddict(annotation):
        if annotation not in made:
            hints = typing.get_type_hints(
                annotation,
                {**vars(sys.modules[annotation.__module__]), annotation.__name__: annotation},
                include_extras=True,
            )
            factory: Any = typing_extensions.TypedDict
            twin = made[annotation] = factory(annotation.__name__, hints)
            twin.__required_keys__, twin.__doc__ = annotation.__required_keys__, annotation.__doc__
            twin.__annotations__.update({key: _portable(hint, made) for key, hint in hints.items()})
        return made[annotation]
    origin, arguments = get_origin(annotation), get_args(annotation)
    ported = tuple(_portable(each, made) for each in arguments)
    if all(new is old for new, old in zip(ported, arguments, strict=True)):
        return annotation
    return (Union if origin is UnionType else origin)[ported if len(ported) > 1 else ported[0]]


_ONE = {"items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems"}
_NAMED = {"properties", "patternProperties"}
_NOISE = {"title", "default", "discriminator", "$defs"}
_LOCAL = "#/$defs/"


def tidy(schema: Json) -> Json:
    """Drop titles and defaults, give every array `items`, and inline all references but recursive ones."""
    definitions = schema.get("$defs", {})
    recursive: list[str] = []

    # Walks by position: a key under `properties` is a name, even if it is spelt "title".
    def walk(node: Any, inside: tuple[str, ...]) -> Any:
        if not isinstance(node, dict):
            return node
        tidied: Json = {}
        for key, value in node.items():
            if key == "$ref" and (name := value.removeprefix(_LOCAL)) in definitions:
                if name not in inside:
                    tidied = walk(definitions[name], (*inside, name)) | tidied
                    continue
                if name not in recursive:
                    recursive.append(name)
            if key in _NAMED:
                tidied[key] = {name: walk(each, inside) for name, each in value.items()}
            elif key in _MANY:
                tidied[key] = [walk(each, inside) for each in value]
            elif key not in _NOISE and (key, value) != ("additionalProperties", True):
                tidied[key] = walk(value, inside) if key in _ONE else value
        kind = tidied.get("type")
        if kind == "array" or (isinstance(kind, list) and "array" in kind):
            tidied.setdefault("items", {})
        return tidied

    result: Json = walk(schema, ())
    for name in recursive:  # Grows while it is walked.
        result.setdefault("$defs", {})[name] = walk(definitions[name], (name,))
    return result


def object_schema(properties: dict[str, Json], required: list[str]) -> Json:
    """An object of tidied schemas. Their definitions move to the top, where references look for them."""
    schema: Json = {"type": "object", "properties": {}, "required": required}
    for name, each in properties.items():
        schema["properties"][name] = {key: value for key, value in each.items() if key != "$defs"}
        if "$defs" in each:
            schema.setdefault("$defs", {}).update(each["$defs"])
    return schema
