"""What a case is. Unknown fields are refused, so that a misspelt expectation cannot pass."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)
from pydantic_core import to_jsonable_python

from ..agent import as_list
from ..base.messages import read_messages
from ..base.text import Json, clip, content_text
from ..types import StopReason

ANY_TOOL = "*"
ALIASES = {"function": "tool", "messages": "conversation"}


def unknown(kind: str, name: Any, known: Iterable[str]) -> str:
    known = list(known)
    close = get_close_matches(str(name).lower(), known, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {clip(', '.join(known), 400) or 'none'}."
    return f"there is no {kind} {clip(repr(name), 80)}. {hint}"


def default_name(last_input: str) -> str:
    return clip(" ".join(last_input.split()), 80) or "case"


class RespeltFloat(float):
    """Python would not write it as its file does: 1.10, say. As text it would expect something else."""


def _text(value: Any) -> Any:
    if isinstance(value, bool | RespeltFloat):
        raise ValueError("must be text. Put it in quotes")
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty")
    if isinstance(value, int | float):  # In a column with a gap, pandas makes 17.0 of 17.
        return str(value).removesuffix(".0")
    return value


Text = Annotated[str, BeforeValidator(_text)]
Name = Annotated[Text, AfterValidator(str.strip)]
Names = Annotated[list[Name], BeforeValidator(as_list), Field(min_length=1)]
Values = Annotated[Json, Field(min_length=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"must be a mapping of fields, not {clip(repr(given), 60)}")
        fields = {}
        for key, value in given.items():
            name = ALIASES.get(key, key)
            if name not in cls.model_fields:
                raise ValueError(unknown("field", key, cls.model_fields))
            if name in fields:
                raise ValueError(f"field {name!r} is given twice, under two spellings")
            fields[name] = value
        return fields


class Expectations(_Strict):
    """Of one turn. A field that is not given is not checked; one that is given must say something."""

    tool: Name | None = None
    arguments: Values = {}
    calls: Annotated[dict[str, Json], Field(min_length=1)] = {}
    never_calls: Names = []
    agent: Name = ""
    path: Names = []
    final_context: Values = {}
    contains: Names = []
    not_contains: Names = []
    matches: Text = ""
    output: Any = None
    stop_reason: StopReason | None = None
    check: Name | Callable[..., Any] = ""
    judge: Text = ""

    @field_validator("tool")
    @classmethod
    def _no_tool(cls, tool: str | None) -> str | None:
        return None if tool is None or tool.lower() == "none" else tool

    @field_validator("matches")
    @classmethod
    def _regular_expression(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"is not a regular expression ({error})") from None
        return pattern

    @field_validator("arguments", "calls", "final_context", "output")
    @classmethod
    def _fits_a_report(cls, value: Any) -> Any:
        to_jsonable_python(value, fallback=repr)
        return value

    @field_validator("output")
    @classmethod
    def _some_output(cls, output: Any) -> Any:
        if output is None or output == {}:
            raise ValueError("is empty")
        return output

    @property
    def expected(self) -> Json:
        return {key: getattr(self, key) for key in Expectations.model_fields if key in self.model_fields_set}


class CaseTurn(Expectations):
    input: Text

    @model_validator(mode="before")
    @classmethod
    def _only_a_message(cls, given: Any) -> Any:
        return {"input": given} if isinstance(given, str | int) else given


class Handoff(_Strict):
    """`Result`, with the agent by name."""

    value: Any = ""
    agent: Name | None = None
    context_variables: Json = {}
    final: bool = False


def _tool_result(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"Result"}:
        return Handoff.model_validate(value["Result"])
    return value


class Case(Expectations):
    name: Name = ""
    description: Any = None
    source: str = ""
    input: Text = ""
    turns: list[CaseTurn] = []
    conversation: list[Any] = []
    start_agent: Name = ""
    context: Json = {}
    tool_results: dict[str, Annotated[Any, AfterValidator(_tool_result)]] = {}

    @field_validator("conversation")
    @classmethod
    def _messages(cls, messages: list[Any]) -> list[Json]:
        read = read_messages(messages)
        for position, message in enumerate(read):
            content = message.get("content")
            may_be_empty = message["role"] in ("assistant", "tool")
            has_text = isinstance(content, str | list) and (content or may_be_empty)
            if not has_text and not message.get("tool_calls"):
                raise ValueError(f"messages[{position}] needs a `content` that is text")
            if strays := message.keys() & {*Expectations.model_fields, "function"}:
                raise ValueError(f"{min(strays)!r} is inside messages[{position}], and belongs to the case")
        return read

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.input and self.turns:
            raise ValueError("give `input` or `turns`, not both")
        if not (self.input or self.turns or self.conversation):
            raise ValueError("field 'input' is missing (or give `turns` or `conversation`)")
        if self.turns and (twice := self.expected.keys() & self.turns[-1].expected.keys()):
            raise ValueError(f"field {min(twice)!r} is given both for the case and for its last turn")
        if not any(expected for _, expected in self.script):
            raise ValueError(f"it expects nothing. Give one of: {', '.join(Expectations.model_fields)}")
        if any("arguments" in expected and not expected.get("tool") for _, expected in self.script):
            raise ValueError("field 'arguments' needs a `tool` beside it")
        return self

    @property
    def script(self) -> list[tuple[str, Json]]:
        """Each user message with what is expected of the reply. The case's own fields are the last turn's."""
        if not self.turns:
            return [(self.input, self.expected)]
        *earlier, last = self.turns
        return [
            *((turn.input, turn.expected) for turn in earlier),
            (last.input, last.expected | self.expected),
        ]

    @property
    def last_input(self) -> str:
        said = (content_text(each["content"]) for each in self.conversation[::-1] if each["role"] == "user")
        return self.script[-1][0] or next(said, "")
