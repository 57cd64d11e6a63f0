"""The ways in which models write a tool call as text: where one begins, and what it says.

A call is a run of marks, and then either JSON that holds the name, or the name and its arguments.
"""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from ..base.text import Json, parse_json
from .repairs import tool_meant, with_escapes

# These mean a call, so a tool's name may follow them.
_SURE_MARKS = (
    *("<tool_call>", "<tool_calls>", "<function=", "<function_call>", "<tool_use>"),  # Qwen, Hermes, GLM
    *("[TOOL_CALLS]", "[TOOL_REQUEST]"),  # Mistral, LM Studio
    *("<TOOLCALL>", "<|tool_call|>"),  # Nemotron, Granite
    *("<|python_tag|>", "<|python_start|>", "<function>"),  # Llama
    *("```tool_code", "```tool_call", "<tool_code>"),  # Gemma, Gemini
    *("<function_calls>", "<minimax:tool_call>", '<invoke name="'),  # Claude, MiniMax
    *("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),  # Kimi
    *("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>", "function<｜tool▁sep｜>"),  # DeepSeek
    *("<|start|>assistant", "<|channel|>commentary to=", "<|channel|>analysis to="),  # gpt-oss
)
_MARKS = (*_SURE_MARKS, "```json", "```JSON", "```xml", "```", "print(", "[")
_HALF_MARKS = frozenset(mark[:size] for mark in _MARKS for size in range(len(mark)))
_LONGEST_MARK, _MOST_MARKS = max(map(len, _MARKS)), 8
_DEEPEST = 32
_MARK = re.compile(f"({'|'.join(map(re.escape, _MARKS))})\\s*")
_OPENER = re.compile(r"[<\[{`]")

_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
_WRAPPER_KEYS = ("function", "function_call", "tool_call", "tool_calls")
_LABEL_KEYS = ("type", "id", "index", "call_id", "thought")
_KEYS = frozenset(_NAME_KEYS + _ARGUMENT_KEYS + _WRAPPER_KEYS + _LABEL_KEYS)

_NAME = re.compile(r"[\w.:/-]{1,100}")
_FIRST_KEY = re.compile(r"""\{\s*+(?:["'](\w{0,20})(?:["']\s*+(:)?)?)?""")
_NAMING = re.compile(rf"""["']({"|".join(_NAME_KEYS)})["']\s*:\s*["']([^"'\n]{{1,200}})["']""")
_HAS_ARGUMENTS = re.compile(rf"""["'](?:{"|".join(_ARGUMENT_KEYS)})["']\s*:""")
_IS_SCHEMA = re.compile(r"""["']parameters["']\s*:\s*\{\s*["'](?:type["']\s*:\s*["']object|properties)["']""")
_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[\[\](){}]""", re.S)
_AFTER_NAME = re.compile(r"""(?:\s|"?>|\[ARGS\]|\[CALL_ID\]\w+|<[|｜][\w▁]+[|｜]>|json|```(?=json))*+""")
_PARAMETER = re.compile(
    r"""\s*(?:<parameter(?:=| name=")([\w-]+)"?>\n?(.*?)\n?</parameter>"""
    r"""|<arg_key>([\w-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>)""",
    re.S,
)
_CLOSER = re.compile(
    r"[\s,;]+|</[\w:]+>|\[/?(?:END_)?TOOL_\w+\]|[\])]|```(?!\w)|<[|｜][\w▁]*(?:end|call|eo[mt]_id)[|｜]>"
)


class Start(NamedTuple):
    at: int
    is_certain: bool
    """If not, only more text can tell."""


class Written(NamedTuple):
    name: str
    arguments: Json
    keys: frozenset[str] = frozenset()
    """Of the JSON object that it was written as."""


def has_opener(text: str) -> bool:
    """No call begins with another character. Each chunk is asked this, and `_OPENER` would take twice as long."""
    return "{" in text or "<" in text or "[" in text or "`" in text


def find_call(text: str, offered: Collection[str], *, ended: bool) -> Start | None:
    """Where the first call to an offered tool begins, or may yet."""
    for opener in _OPENER.finditer(text):
        verdict = _opens_call(text, opener.start(), offered, ended)
        if verdict or (verdict is None and not ended):
            return Start(opener.start(), bool(verdict))
    return None


def is_unfinished_call(text: str, offered: Collection[str]) -> bool:
    """Whether the text is the markup of a call that stops before it names anything."""
    text = text.strip()
    return text.startswith(_SURE_MARKS) and _opens_call(text, 0, offered, False) is None


def _opens_call(text: str, at: int, offered: Collection[str], ended: bool) -> bool | None:
    """None if the text ends too soon to tell."""
    marks: list[str] = []
    while len(marks) < _MOST_MARKS:
        if text[at : at + _LONGEST_MARK] in _HALF_MARKS:
            return None
        if not (mark := _MARK.match(text, at)):
            break
        marks.append(mark[1])
        at = mark.end()
    is_marked = any(mark in _SURE_MARKS for mark in marks)
    if text.startswith("{", at):
        return _opens_json_call(text, at, offered, ended, is_marked)
    name = _NAME.match(text, at)
    if not name or not (is_marked or marks[-1:] == ["["]):
        return False
    if name.end() == len(text) and not ended:
        return None
    return (is_marked or text.startswith("(", name.end())) and bool(tool_meant(name[0], offered))


def _opens_json_call(
    text: str, at: int, offered: Collection[str], ended: bool, is_marked: bool
) -> bool | None:
    key = _FIRST_KEY.match(text, at)
    assert key
    if not key[2] and key.end() == len(text):
        return None
    if not is_marked and not (key[2] and key[1] in _KEYS):
        return False
    first = _NAMING.match(text, key.start(1) - 1) if key[2] else None
    if first and first[1] == "name" and not tool_meant(first[2], offered):
        return False
    end = _end_of_value(text, at)
    if end is None and not ended:
        return None
    value = text[at:end]
    if not any(tool_meant(naming[2], offered) for naming in _NAMING.finditer(value)):
        return False
    return is_marked or bool(_HAS_ARGUMENTS.search(value) and not _IS_SCHEMA.search(value))


def _end_of_value(text: str, at: int) -> int | None:
    """Past the bracket that closes the one at `at`. Deep nesting ends it early, or a search would be quadratic."""
    depth = 0
    for token in _TOKEN.finditer(text, at):
        depth += (token[0] in "[({") - (token[0] in "])}")
        if depth in (0, _DEEPEST):
            return token.end()
    return None


def read_calls(text: str, schemas: Json) -> list[Written] | None:
    """The calls, if the text holds nothing but whole calls to these tools, which are given by name."""
    calls: list[Written] = []
    at = brackets = 0
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # As `ast` may raise.
        while at < len(text):
            if filler := _CLOSER.match(text, at) or _MARK.match(text, at):
                brackets += (filler[0].strip() == "[") - (filler[0] == "]")
                at = filler.end()
            elif text[at] == "{":
                value, at = _value(text, at)
                calls += _json_calls(value, schemas)
            else:
                call, at = _named_call(text, at, schemas)
                calls.append(call)
        if brackets == 0:  # Otherwise they are a part of some list, or more were to come.
            return calls or None
    return None


def _value(text: str, at: int) -> tuple[Any, int]:
    end = _end_of_value(text, at)
    if end is None:
        raise ValueError("It is not closed.")
    try:
        return parse_json(with_escapes(text[at:end])), end
    except ValueError:  # Templates that print tools as Python's dicts get such dicts back.
        return _literal(text[at:end]), end


def _literal(source: str | ast.expr) -> Any:
    return parse_json(json.dumps(ast.literal_eval(source), allow_nan=False))


def _json_calls(value: Any, schemas: Json) -> list[Written]:
    if isinstance(value, list):
        return [call for each in value for call in _json_calls(each, schemas)]
    if not isinstance(value, dict):
        raise ValueError("It is no object.")
    fields = {key: item for key, item in value.items() if key not in _LABEL_KEYS}
    if len(fields) == 1 and (key := min(fields)) in _WRAPPER_KEYS and not isinstance(fields[key], str):
        return _json_calls(fields[key], schemas)
    [name] = [fields.pop(key) for key in _NAME_KEYS if key in fields]
    [arguments] = [fields.pop(key) for key in _ARGUMENT_KEYS if key in fields] or [None]
    if isinstance(arguments, str):
        arguments = parse_json(with_escapes(arguments) or "{}")
    if fields or not isinstance(arguments, dict | None):
        raise ValueError("It holds more than a call, or less.")
    return [Written(_offered(name, schemas), arguments or {}, frozenset(value))]


def _named_call(text: str, at: int, schemas: Json) -> tuple[Written, int]:
    written = _NAME.match(text, at)
    if not written:
        raise ValueError("It has no name.")
    name, at = _offered(written[0], schemas), written.end()
    if text.startswith("(", at):
        end = _end_of_value(text, at)
        return Written(name, _keywords(text[at:end])), end or len(text)
    filler = _AFTER_NAME.match(text, at)
    assert filler
    at = filler.end()
    if text.startswith("{", at):
        value, at = _value(text, at)
        return Written(name, dict(value)), at
    arguments, properties = {}, (schemas[name] or {}).get("properties") or {}
    while parameter := _PARAMETER.match(text, at):
        key, value = (group for group in parameter.groups() if group is not None)
        arguments[key], at = _typed(value, properties.get(key)), parameter.end()
    if not text[at:].lstrip().startswith("</"):
        raise ValueError("More arguments may have been to come.")
    return Written(name, arguments), at


def _offered(name: Any, schemas: Json) -> str:
    if not (isinstance(name, str) and (meant := tool_meant(name, schemas))):
        raise ValueError("It is not offered.")
    return meant


def _keywords(brackets: str) -> Json:
    """Only literals are read. Nothing is evaluated."""
    call = ast.parse(f"f{brackets}", mode="eval").body
    if not isinstance(call, ast.Call) or call.args or not all(each.arg for each in call.keywords):
        raise ValueError("Its arguments are not named.")
    return {str(each.arg): _literal(each.value) for each in call.keywords}


def _typed(value: str, schema: Any) -> Any:
    """Between tags a string has no quotes, so only the schema tells 7 from "7"."""
    choices = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    if any("string" in each.get("type", ()) for each in choices if isinstance(each, dict)):
        return value
    try:
        return parse_json(value)
    except ValueError:
        return value
