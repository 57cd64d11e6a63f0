"""Tools' schemas, loosened to what a provider takes.

What is taken out is told to the model in a description. Arguments are still checked against the whole schema.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..base.text import Json, json_bytes, parse_json

_NOT_AT_ROOT = frozenset({"anyOf", "oneOf", "allOf", "not", "enum", "$ref"})
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_INNER_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_TYPES = {bool: "boolean", int: "integer", float: "number"}


def fitted(tool: Json, rules: tuple[str, ...]) -> Json:
    """The tool itself, if it keeps the rules."""
    parameters = given = tool["function"].get("parameters")
    for rule in rules if given else ():
        parameters = RULES[rule](parameters)
    return tool if parameters is given else tool | {"function": tool["function"] | {"parameters": parameters}}


def _with_plain_root(schema: Json) -> Json:
    if _NOT_AT_ROOT.isdisjoint(schema):
        return schema
    properties, required = _fields(schema, schema, ())
    plain = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    plain |= {"type": "object", "properties": properties, "required": required}
    rule = {key: value for key, value in schema.items() if key in _NOT_AT_ROOT}
    return _described(plain, f"The arguments must also fit this schema: {json_bytes(rule).decode()}")


def _fields(schema: Any, root: Json, followed: tuple[str, ...]) -> tuple[Json, list[str]]:
    """The properties that any of its branches has, and the names that all of them require."""
    if not isinstance(schema, dict):
        return {}, []
    properties, required = dict(schema.get("properties") or {}), list(schema.get("required") or ())
    certain = [_fields(part, root, followed) for part in schema.get("allOf", ())]
    if (reference := schema.get("$ref")) and reference not in followed:
        certain.append(_fields(_target(reference, root), root, (*followed, reference)))
    for key in ("anyOf", "oneOf"):
        if branches := [_fields(branch, root, followed) for branch in schema.get(key, ())]:
            certain.append(_either(branches))
    for more, needed in certain:
        properties |= {name: each for name, each in more.items() if name not in properties}
        required += needed
    return properties, list(dict.fromkeys(required))


def _either(branches: list[tuple[Json, list[str]]]) -> tuple[Json, list[str]]:
    forms: dict[str, list[Any]] = {}
    for properties, _ in branches:
        for name, form in properties.items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    required = [name for name in branches[0][1] if all(name in needed for _, needed in branches)]
    return {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}, required


def _target(reference: str, root: Json) -> Any:
    found: Any = root
    for step in reference.split("/")[1:]:
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def _with_string_enums(schema: Json) -> Json:
    return _loosened_once(json_bytes(schema)) or schema


@lru_cache(maxsize=2048)
def _loosened_once(written: bytes) -> Json | None:
    """None if nothing had to change."""
    schema = parse_json(written)
    loosened: Json = _loosened(schema)
    return None if loosened == schema else loosened


def _loosened(schema: Any) -> Any:
    """The members keep their type. Spelt as strings, they would have to be converted back."""
    if isinstance(schema, list):
        return [_loosened(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = schema | {key: _loosened(schema[key]) for key in _INNER_SCHEMAS if key in schema}
    for key in _NAMED_SCHEMAS:
        if key in schema:
            schema[key] = {name: _loosened(each) for name, each in schema[key].items()}
    members = [schema["const"]] if "const" in schema else schema.get("enum", ())
    if all(isinstance(member, str) for member in members):
        return schema
    schema = {key: value for key, value in schema.items() if key not in ("enum", "const")}
    kinds = {_TYPES.get(type(member)) for member in members}
    if len(kinds) == 1 and None not in kinds:
        schema.setdefault("type", *kinds)
    return _described(schema, f"One of: {', '.join(json_bytes(member).decode() for member in members)}.")


def _described(schema: Json, sentence: str) -> Json:
    return schema | {"description": f"{schema.get('description') or ''} {sentence}".lstrip()}


RULES: dict[str, Callable[[Json], Json]] = {
    "plain_root": _with_plain_root,
    "string_enums": _with_string_enums,
}
"""By the names that a provider's row gives as its `schema_rules`."""
