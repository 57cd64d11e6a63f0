"""What one row of a table of cases means, whichever format it was saved in.

Spreadsheets and pandas add an index, fill gaps with null or NaN, and write lists and dicts as text.
"""

import ast
import json
import math
import re
from collections import Counter
from typing import Any

from ..base.text import Json, clip
from .cases import ALIASES, Case, Expectations, RespeltFloat

INPUTS = {"input", "turns", "conversation"}
FREE_TEXT = {"input", "name", "contains", "not_contains", "matches", "judge"}
NOTES = re.compile(r"#.*|id|notes?|comments?|remarks?")
INDEX = re.compile(r"|index|level_\d+|unnamed:_[\d.]+")

_STRUCTURES = {"arguments", "calls", "final_context", "turns", "conversation", "context", "tool_results"}
_LISTS = {"path", "contains", "not_contains", "never_calls"}
_LIST_OF_TEXTS = re.compile(r"""\[\s*(['"]|np\.)""")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""")


def field_name(title: Any) -> str:
    name = "_".join(str(title).lower().split())
    return ALIASES.get(name, name)


def is_ignored(name: str) -> bool:
    return bool(NOTES.fullmatch(name) or INDEX.fullmatch(name))


def is_gap(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def is_empty_row(row: Any) -> bool:
    if not row or not isinstance(row, dict):
        return False
    return all(is_gap(value) or INDEX.fullmatch(field_name(title)) for title, value in row.items())


def read_row(row: Json) -> Json:
    """The fields of a case. Raises ValueError."""
    fields = _filled_fields(row)
    if isinstance(fields.get("turns"), list):
        fields["turns"] = [
            _filled_fields(turn) if isinstance(turn, dict) else turn for turn in fields["turns"]
        ]
    elif fields.keys() <= Case.model_fields.keys() - Expectations.model_fields.keys():
        for name in map(field_name, row):
            if name in Expectations.model_fields:
                raise ValueError(f"field {name!r}: is empty, so it expects nothing")
    return fields


def _filled_fields(row: Json) -> Json:
    fields: Json = {}
    for title, value in row.items():
        name = field_name(title)
        means_no_call = name == "tool" and value is None
        if is_ignored(name) or (name in Case.model_fields and is_gap(value) and not means_no_call):
            continue
        if name in fields:
            raise ValueError(f"field {name!r} is given twice, under two spellings")
        try:
            fields[name] = _from_text(name, value) if isinstance(value, str) else value
        except ValueError as error:
            raise ValueError(f"field {name!r}: {error}") from None
    return fields


def _from_text(name: str, text: str) -> Any:
    """Not only for CSV: a table that has been through that format keeps its lists and dicts as text."""
    if name in _STRUCTURES or (name in _LISTS and _LIST_OF_TEXTS.match(text)):
        return read_cell(text)
    if name == "output" and text.startswith(("{", "[")):
        return read_cell(text)
    return re.split("-?>", text) if name == "path" else text


def read_cell(text: str) -> Any:
    """JSON, or a value as Python prints it. Raises ValueError."""
    try:
        return read_json(text)
    except json.JSONDecodeError as error:
        complaint = not_json(error)
    # numpy prints ['a' 'b'], which Python would read as the one text 'ab'.
    source = _QUOTED.sub(lambda found: found[1] + ("," if found[2] else ""), text.strip())
    try:
        return _literal(ast.parse(source, mode="eval").body)
    except (SyntaxError, TypeError, MemoryError):
        raise ValueError(complaint) from None


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=number):
            return -_literal(number)
        case ast.Name(id="nan"):
            return None
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return unique([(_literal(key), _literal(item)) for key, item in zip(keys, values, strict=True)])
        case ast.Attribute(value=ast.Name(id="np"), attr="True_" | "False_" as truth):
            return truth == "True_"
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np")) | ast.Name(id="array"), args=[inner]):
            return _literal(inner)
    raise SyntaxError


def read_json(text: str) -> Any:
    """A key that is given twice is refused: the parser would drop one expectation without a word."""
    return json.loads(text, object_pairs_hook=unique, parse_float=read_float)


def read_float(written: str) -> float:
    number = float(written)
    return number if repr(number) == written else RespeltFloat(number)


def not_json(error: json.JSONDecodeError) -> str:
    near = error.doc[max(0, error.pos - 20) : error.pos + 20]
    return f"not JSON ({error.msg}, at column {error.colno}, near {near!r})."


def unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(mapping := dict(pairs)) < len(pairs):
        [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"field {twice!r} is given twice in {clip(json.dumps(mapping), 80)}")
    return mapping


def with_plain_numbers(fields: Json) -> Json:
    """Inside data, NaN is null, as pandas writes it in JSON, and a number's spelling does not matter."""
    plain = {name: value if name in FREE_TEXT else _plain(value) for name, value in fields.items()}
    if isinstance(turns := fields.get("turns"), list):
        plain["turns"] = [with_plain_numbers(turn) if isinstance(turn, dict) else turn for turn in turns]
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    return value


def with_shared(shared: Json, fields: Json) -> Json:
    """The case's own value wins, key by key in a mapping."""
    merged = shared | fields
    for name, value in shared.items():
        if isinstance(value, dict) and isinstance(fields.get(name), dict):
            merged[name] = value | fields[name]
    return merged
