"""A table of cases: what a row means, whichever format it was saved in, and the rows of a CSV file.

Spreadsheets and pandas add an index, fill gaps with null or NaN, and write lists and dicts as text.
"""

import ast
import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ..base.text import Json, clip
from .cases import ALIASES, Case, Expectations, RespeltFloat, unknown

Table = Iterator[tuple[str, list[str]]]

INPUTS = {"input", "turns", "conversation"}
_FREE_TEXT = {"input", "name", "contains", "not_contains", "matches", "judge"}
_NOTES = re.compile(r"#.*|id|notes?|comments?|remarks?")
_INDEX = re.compile(r"|index|level_\d+|unnamed:_[\d.]+")

_STRUCTURES = {"arguments", "calls", "final_context", "turns", "conversation", "context", "tool_results"}
_LISTS = {"path", "contains", "not_contains", "never_calls"}
_LIST_OF_TEXTS = re.compile(r"""\[\s*(['"]|np\.)""")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""")
_GAPS = {"NaN", "nan", "<NA>"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")


def field_name(title: Any) -> str:
    name = "_".join(str(title).lower().split())
    return ALIASES.get(name, name)


def _is_ignored(name: str) -> bool:
    return bool(_NOTES.fullmatch(name) or _INDEX.fullmatch(name))


def _is_gap(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def is_empty_row(row: Any) -> bool:
    if not row or not isinstance(row, dict):
        return False
    return all(_is_gap(value) or _INDEX.fullmatch(field_name(title)) for title, value in row.items())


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
        if _is_ignored(name) or (name in Case.model_fields and _is_gap(value) and not means_no_call):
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
        return _read_cell(text)
    if name == "output" and text.startswith(("{", "[")):
        return _read_cell(text)
    return re.split("-?>", text) if name == "path" else text


def _read_cell(text: str) -> Any:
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
    plain = {name: value if name in _FREE_TEXT else _plain(value) for name, value in fields.items()}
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


def read_table(text: str, most_rows: int) -> list[tuple[str, Json]]:
    columns, below = _below_header(text)
    table = [(place, _by_column(place, cells, columns)) for place, cells in islice(below, most_rows)]
    rows = [row for _, row in table]
    _empty_the_gaps(rows)
    for column in set(columns):
        if column in _FREE_TEXT:
            _restore_whole_numbers(rows, column)
        if column in ("output", "contains", "not_contains"):
            _restore_values(rows, column)
    return table


def _by_column(place: str, cells: list[str], columns: list[str]) -> Json:
    """Unnamed columns in front of the others are an index. Any other holds text that has spilt over."""
    first_named = next(at for at, column in enumerate(columns) if column)
    row = {}
    for at, cell in enumerate(cells[first_named:], first_named):
        if at < len(columns) and columns[at]:
            row[columns[at]] = cell
        elif cell:
            raise ValueError(
                f"{place}: cell {at + 1}, {clip(cell, 40)!r}, has no column name. "
                "Put text that holds the separator in quotes."
            )
    return row or {columns[first_named]: ""}


def _empty_the_gaps(rows: list[Json]) -> None:
    """An answer may be tested for the word NaN. It marks gaps only if it also stands where no text can."""
    strict = Case.model_fields.keys() - _FREE_TEXT - {"description", "source"}
    marks = _GAPS.intersection(row[column] for row in rows for column in row.keys() & strict)
    for row in rows:
        row.update({column: "" for column, cell in row.items() if cell in marks})


def _restore_whole_numbers(rows: list[Json], column: str) -> None:
    """pandas writes 17 as 17.0 if its column has a gap, but only in a column of nothing but numbers."""
    filled = [row for row in rows if row.get(column)]
    if all(_NUMBER.fullmatch(row[column]) for row in filled):
        for row in filled:
            row[column] = row[column].removesuffix(".0")


def _restore_values(rows: list[Json], column: str) -> None:
    """Those that the other formats tell from text by their quotes, such as [17, 18] and True."""
    for row in rows:
        cell: Any = row.get(column, "")
        if cell.startswith("[") or (cell and column == "output"):
            with suppress(ValueError):
                row[column] = _read_cell(cell)


def _below_header(text: str) -> tuple[list[str], Table]:
    """The header is the first row that names an input column, which also tells the separator."""
    for separator in ",;\t|":
        rows, above = _rows(text, separator), list[tuple[str, list[str]]]()
        with suppress(csv.Error):  # Quotes look misplaced with the wrong separator.
            for place, titles in rows:
                columns = [field_name(title) for title in titles]
                if INPUTS.intersection(columns):
                    _check_header(place, columns)
                    _check_above(above, columns)
                    return columns, rows
                above.append((place, titles))
    raise ValueError("row 1: there is no header with the column 'input', such as: input,tool,agent")


def _check_above(rows: list[tuple[str, list[str]]], columns: list[str]) -> None:
    """Titles are skipped. But sorting a sheet can move its header down, and no case may be lost by that."""
    for place, cells in rows:
        filled = {column for column, cell in zip(columns, cells, strict=False) if cell}
        if filled & INPUTS and filled & Expectations.model_fields.keys() and not cells[0].startswith("#"):
            raise ValueError(
                f"{place}: this looks like a case, but is above the header. "
                "Move the header up, or begin the row with #."
            )


def _check_header(place: str, columns: list[str]) -> None:
    for column in columns:
        if _is_ignored(column):
            continue
        if column not in Case.model_fields:
            complaint = unknown("column", column, Case.model_fields)
            raise ValueError(f"{place}: {complaint} To have a column ignored, begin its name with #.")
        if columns.count(column) > 1:
            raise ValueError(f"{place}: column {column!r} is there twice.")


def _rows(text: str, separator: str) -> Table:
    """Those that hold something, numbered as a spreadsheet shows them."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            if any(cells := [cell.strip() for cell in row]):
                yield f"row {number}", cells
    except csv.Error as error:
        too_long = f"a cell is over {csv.field_size_limit():,} characters"
        why = too_long if "field limit" in str(error) else f"not CSV ({error})"
        raise csv.Error(f"row {number + 1}: {why}. Check its quotes.") from None
