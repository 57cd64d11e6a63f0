"""What a case is. Unknown fields are refused, so that a misspelt expectation cannot pass."""

import json
import re
from collections import Counter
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

ANY_TOOL = "*"
ALIASES = {"function": "tool", "messages": "conversation"}


def unknown(kind: str, name: Any, known: Iterable[str]) -> str:
    known = list(known)
    close = get_close_matches(str(name).lower(), known, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {clip(', '.join(known), 400) or 'none'}."
    return f"there is no {kind} {clip(repr(name), 80)}. {hint}"


def parse_json(text: str, place: str | None = None) -> Any:
    """A key that is given twice is refused: the parser would drop one expectation without a word."""
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        where = place or f"line {error.lineno}"
        found = text[max(0, error.pos - 20) : error.pos + 20]
        raise ValueError(
            f"{where}: not JSON ({error.msg}, at column {error.colno}, near {found!r})."
        ) from None
    except ValueError as error:
        raise ValueError(f"{place or 'in one case'}: {error}") from None


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(mapping := dict(pairs)) < len(pairs):
        [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"field {twice!r} is given twice in {clip(json.dumps(mapping), 80)}")
    return mapping


def _text(value: Any) -> Any:
    if isinstance(value, bool | float):  # 1.10 has already become 1.1.
        raise ValueError("must be text. Put it in quotes")
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty")
    return str(value) if isinstance(value, int) else value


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
    matches: Text = ""
    output: Any = None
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


class Turn(Expectations):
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
    turns: list[Turn] = []
    conversation: list[Any] = []
    start_agent: Name = ""
    context: Json = {}
    tool_results: dict[str, Annotated[Any, AfterValidator(_tool_result)]] = {}

    @field_validator("conversation")
    @classmethod
    def _messages(cls, messages: list[Any]) -> list[Json]:
        read = read_messages(messages)
        for position, message in enumerate(read):
            content, may_be_empty = message.get("content"), message["role"] in ("assistant", "tool")
            if not (isinstance(content, str | list) and (content or may_be_empty)) and not message.get(
                "tool_calls"
            ):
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
        *earlier, (said, expected) = [(turn.input, turn.expected) for turn in self.turns] or [
            (self.input, {})
        ]
        return [*earlier, (said, expected | self.expected)]

    @property
    def last_input(self) -> str:
        said = (content_text(each["content"]) for each in self.conversation[::-1] if each["role"] == "user")
        return self.script[-1][0] or next(said, "")
