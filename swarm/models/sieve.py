"""A reply's text, parted into reasoning, what the user may see, and any call that was left in it."""

import re
from functools import cached_property
from typing import Any

from ..base.text import Json, parse_json, well_formed
from ..tools.output import FINAL_ANSWER
from .call_formats import Written, find_call, has_opener, is_unfinished_call, read_calls
from .endings import QUOTED_CALL, UNWANTED_CALL, WRITTEN_CALL, Fault
from .quoting import may_be_quoted
from .request import Request
from .thinking import FIRST_CHARACTERS, Thinking

_FENCED = re.compile(r"```(?:json)?(.*)```", re.S)


def is_plain(text: str, request: Request) -> bool:
    """Whether a whole text has nothing to be sifted out. Most have not."""
    if text.lstrip()[:1] in FIRST_CHARACTERS:
        return False
    return not (request.tools and has_opener(text))


class Sieve:
    """While it `is_idle`, only a piece that `has_opener` needs to be fed to it."""

    def __init__(self, request: Request) -> None:
        self.is_idle = False
        self.call_text = ""
        """Once it has ended: all from the first call on."""
        self._request, self._thinking = request, Thinking()
        self._held: list[str] = []
        self._size = self._next_look = 0
        self._holds_call = False

    def feed(self, piece: str) -> tuple[str, str]:
        """The reasoning and the text that can be shown now."""
        thought = ""
        if not self._thinking.is_over:
            thought, piece = self._thinking.feed(piece)
        if self._request.tools and piece:
            piece = self._before_any_call(piece)
        self.is_idle = self._thinking.is_over and not self._held
        return thought, piece

    def end(self, whole: str) -> tuple[str, str]:
        """The rest of the reasoning and of the text. `whole` is all that the model wrote."""
        thought, rest = ("", "") if self._thinking.is_over else self._thinking.end()
        rest = "".join(self._held) + rest
        if not (self._request.tools and rest):
            return thought, rest
        answer = Thinking().feed(whole)[1]
        start = find_call(rest, self._schemas, ended=True)
        if start and not self._is_typed_answer(answer):
            self.call_text, rest = rest[start.at :], rest[: start.at]
        elif is_unfinished_call(answer, self._schemas):
            self.call_text, rest = rest, ""
        is_only_a_call = self.call_text and answer.strip() == self.call_text.strip()
        return thought, "" if is_only_a_call else rest

    def calls(self, prose: str) -> list[Written] | Fault:
        """Those of `call_text`, if they are plainly the model's own last words."""
        request = self._request
        if request.tool_choice == "none":
            return UNWANTED_CALL
        calls = read_calls(well_formed(self.call_text), self._schemas)
        # Even an unclear call is checked, or the model would be told to make what it only quoted.
        named = calls or [Written(name, {}) for name in self._schemas if name in self.call_text]
        is_set_off = prose.endswith("`") or prose.rpartition("\n")[2].lstrip().startswith(">")
        for name, arguments, _ in named:
            runs = name != FINAL_ANSWER
            if runs and (is_set_off or may_be_quoted(name, arguments, request.instructions, request.history)):
                return QUOTED_CALL
        return calls or WRITTEN_CALL

    def _before_any_call(self, piece: str) -> str:
        self._held.append(piece)
        self._size += len(piece)
        if self._holds_call or self._size < self._next_look:
            return ""
        text = "".join(self._held)
        start = find_call(text, self._schemas, ended=False)
        at = len(text) if start is None else start.at
        if start and text[:at].isspace():  # Blanks alone would begin a message.
            at = 0
        self._held, self._size = [text[at:]] if start else [], len(text) - at
        self._holds_call = bool(start and start.is_certain)
        # Looking at a long value anew for each piece would take quadratic time.
        self._next_look = self._size * 9 // 8 if self._size > 256 else 0
        return text[:at]

    def _is_typed_answer(self, answer: str) -> bool:
        """JSON that was asked for may hold anything, and its type may even have the fields of a call."""
        asked = [self._schemas.get(FINAL_ANSWER), self._request.setting("response_format")]
        asked = [form for form in asked if form and form != {"type": "text"}]
        fenced = _FENCED.fullmatch(answer.strip())
        try:
            parse_json(fenced[1] if fenced else answer)
        except ValueError:
            return False
        calls = read_calls(answer, self._schemas) or []
        return any(all(_has_fields(form, call.keys, {}) for call in calls) for form in asked)

    @cached_property
    def _schemas(self) -> Json:
        return {tool.name: tool.schema["function"].get("parameters") for tool in self._request.tools}


def _has_fields(schema: Any, keys: frozenset[str], definitions: Json) -> bool:
    """Whether the type that was asked for, or each item of it, is an object with these fields."""
    if not isinstance(schema, dict):
        return False
    definitions = schema.get("$defs") or definitions
    if isinstance(reference := schema.get("$ref"), str):
        return _has_fields(definitions.get(reference.rpartition("/")[2]), keys, {})
    properties = schema.get("properties") or {}
    inner = [
        properties.get("value"),
        *map(schema.get, ("items", "json_schema", "schema")),
        *schema.get("anyOf", ()),
    ]
    return keys <= properties.keys() or any(_has_fields(each, keys, definitions) for each in inner)
