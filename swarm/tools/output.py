"""Typed output. It is asked for through a tool, because `response_format` switches other tools off."""

import re
import sys
from typing import Any

from ..base.text import Json
from ..errors import ArgumentError, UsageError
from .annotations import object_schema, shape_of
from .tool import Tool, parse_arguments, tool_schema

FINAL_ANSWER = "final_answer"
INSTRUCTION = f"When you have the final answer, give it by calling {FINAL_ANSWER}, not as text."
_FENCED = re.compile(r"```(?:json)?(.*)```", re.S)


def is_typed(output_type: Any) -> bool:
    return output_type is not None and output_type is not str and output_type != "final"


def type_name(output_type: Any) -> str:
    """As a store keeps it."""
    if isinstance(output_type, type):
        return f"{output_type.__module__}:{output_type.__qualname__}"
    return str(output_type)


def type_named(name: str | None) -> Any:
    """None if it cannot be found. It looks only in modules that are loaded: stored text causes no import."""
    if name in (None, "final"):
        return name
    module, _, attribute = str(name).partition(":")
    found = getattr(sys.modules.get(module), attribute, None)
    return found if isinstance(found, type) else None


class Output:
    def __init__(self, output_type: Any) -> None:
        if isinstance(output_type, str):
            raise UsageError(f'output_type must be "final" or a type, not {output_type!r}.')
        try:
            self.shape = shape_of(output_type)
        except Exception as error:
            raise UsageError(f"output_type {output_type!r} is not a type that pydantic knows.") from error
        self._boxed = "properties" not in self.shape.schema  # Arguments are always an object.
        parameters = (
            object_schema({"value": self.shape.schema}, ["value"]) if self._boxed else self.shape.schema
        )
        schema = tool_schema(FINAL_ANSWER, "Give the final answer. This ends your work.", parameters)
        self.tool = Tool(FINAL_ANSWER, schema, self._refuse)

    def from_call(self, arguments: str) -> Any:
        given = parse_arguments(arguments)
        if self._boxed and given.keys() != {"value"}:
            raise ArgumentError("Accepted arguments: value.")
        return self._convert(given["value"] if self._boxed else given)

    def from_text(self, text: str) -> Any:
        """For models that answer with the JSON itself."""
        fenced = _FENCED.fullmatch(text.strip())
        text = (fenced[1] if fenced else text).strip()
        try:
            return self._convert(parse_arguments(f'{{"value": {text}}}')["value"])
        except ArgumentError:
            if text.startswith(("{", "[")) and not self._boxed:
                raise
        try:
            return self.from_call(text) if text.startswith("{") else self._convert(text)
        except ArgumentError as error:
            raise ArgumentError(f"It is not JSON of the required type ({error}).") from None

    def _convert(self, value: Any) -> Any:
        try:
            return self.shape.convert(value, "answer")
        except ValueError as error:
            raise ArgumentError(str(error)) from None

    def _refuse(self, arguments: Json) -> Json:
        """Reached only by a call that did not become the answer."""
        self._convert(arguments.get("value") if self._boxed else arguments)
        raise ArgumentError(f"Call {FINAL_ANSWER} alone, once you have seen the other calls' results.")
