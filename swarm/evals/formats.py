"""Files of cases: YAML, JSON, JSON Lines and CSV, and how much one may hold."""

import csv
import json
import re
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from ..base.text import Json
from ..errors import UsageError
from .cases import unknown
from .rows import (
    INPUTS,
    field_name,
    is_empty_row,
    not_json,
    read_float,
    read_json,
    read_row,
    read_table,
    unique,
    with_plain_numbers,
    with_shared,
)

Rows = Iterable[tuple[str, Any]]
"""Each case, after its place in the file."""

MAX_BYTES = 32 * 2**20
MAX_YAML_CHARACTERS = 4_000_000
"""Its parser is slow."""
MAX_CASES = 100_000
MAX_VALUES = 2_000_000
MAX_DEPTH = 50
TOO_DEEP = f"values are nested over {MAX_DEPTH} deep, or hold themselves."

_SHARED = {"start_agent": str, "context": dict, "tool_results": dict}


def read_file(path: Path) -> Rows:
    if not (reader := _READERS.get(path.suffix.lower())):
        raise UsageError(f"{path}: a file of cases must end in {', '.join(_READERS)}.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"its size is over {MAX_BYTES >> 20} MiB. Split it.")
        return _cases(*reader(path.read_text("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{place}: not YAML: {error.context or ''} {error.problem}") from None
    except RecursionError:
        raise UsageError(f"{path}: {TOO_DEEP}") from None
    except (ValueError, OverflowError, csv.Error, yaml.YAMLError) as error:
        raise UsageError(f"{path}, {error}") from None


def _cases(rows: Rows, shared: Json) -> Rows:
    allowance, cases = _Allowance(), list[tuple[str, Any]]()
    for count, (place, row) in enumerate(rows):
        if count == MAX_CASES:
            raise ValueError(f"{place}: there are over {MAX_CASES:,} cases. Split the file.")
        if is_empty_row(row):
            continue
        try:
            case = with_shared(shared, read_row(row)) if isinstance(row, dict) else row
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        allowance.spend(case, place)
        cases.append((place, case))
    return [(place, with_plain_numbers(case) if isinstance(case, dict) else case) for place, case in cases]


def numbered(rows: Iterable[Any]) -> Rows:
    return ((f"case {number}", row) for number, row in enumerate(rows, 1))


def _rows_and_shared(document: Any) -> tuple[list[Any], Json]:
    """A list of cases, `cases:` beside what they all share, or a table in another of pandas' shapes."""
    if document is None or isinstance(document, list):
        return document or [], {}
    if not isinstance(document, dict) or not isinstance(document.get("cases"), list):
        return _frame_rows(document), {}
    shared = {key: value for key, value in document.items() if key != "cases"}
    for key, value in shared.items():
        if key not in _SHARED:
            raise ValueError(f"top level: {unknown('field', key, _SHARED)}")
        if not isinstance(value, _SHARED[key]):
            raise ValueError(
                f"top level: field {key!r} must be a {_SHARED[key].__name__}, not {value!r:.60}."
            )
    return document["cases"], shared


def _frame_rows(document: Any) -> list[Any]:
    """The values of `orient` in `DataFrame.to_json` and `to_dict`."""
    match document:
        case {"schema": dict(), "data": list(rows)}:
            return rows
        case {"columns": list(titles), "data": list(rows)}:
            if all(isinstance(row, list) and len(row) == len(titles) for row in rows):
                return [unique(list(zip(map(str, titles), row, strict=True))) for row in rows]
        case dict() if all(isinstance(part, dict | list) for part in document.values()):
            if INPUTS.intersection(map(field_name, document)):
                return _transposed(document)
            if any(isinstance(row, dict) and INPUTS & set(map(field_name, row)) for row in document.values()):
                return list(document.values())
    raise ValueError("top level: must be a list of cases, or have one under `cases`.")


def _transposed(columns: Json) -> list[Json]:
    rows: dict[Any, Json] = {}
    for title, column in columns.items():
        for index, cell in column.items() if isinstance(column, dict) else enumerate(column):
            rows.setdefault(index, {})[title] = cell
    return list(rows.values())


class _Loader(yaml.SafeLoader):
    """Only what JSON would call a number or a truth value is one: `no`, `007` and `12:30` stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise ValueError(
                f"line {event.start_mark.line + 1}: cases are plain data, with no tag but !!str."
            )
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"line {key.start_mark.line + 1}: a key must be text.")
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: field {key.value!r} is given twice.")
            seen.add(key.value)
        return node

    def construct_float(self, node: yaml.ScalarNode) -> float:
        return read_float(node.value.removeprefix("."))


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+][0-9]+)?|\.(nan|NaN|NAN)",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})\\Z"), None)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_float)


def _yaml(text: str) -> tuple[Rows, Json]:
    if len(text) > MAX_YAML_CHARACTERS:
        raise ValueError(f"it has over {MAX_YAML_CHARACTERS:,} characters. Split it, or use JSON Lines.")
    loader = _Loader(text)
    if (node := loader.get_single_node()) is None:
        return [], {}
    _Allowance().spend(node, "as a whole")  # First, since a merge copies what its aliases name.
    rows, shared = _rows_and_shared(loader.construct_document(node))
    if isinstance(node, yaml.MappingNode):
        node = next((value for key, value in node.value if key.value == "cases"), None)
    if not isinstance(node, yaml.SequenceNode):
        return numbered(rows), shared
    places = (f"line {item.start_mark.line + 1}" for item in node.value)
    return zip(places, rows, strict=True), shared


def _json(text: str) -> tuple[Rows, Json]:
    rows, shared = _rows_and_shared(_parsed(text) if text.strip() else None)
    return numbered(rows), shared


def _json_lines(text: str) -> tuple[Rows, Json]:
    lines = ((f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return ((place, _parsed(line, place)) for place, line in lines), {}


def _parsed(text: str, place: str | None = None) -> Any:
    try:
        return read_json(text)
    except json.JSONDecodeError as error:
        place = place or f"line {error.lineno}"
        raise ValueError(f"{place}: {not_json(error)}") from None
    except ValueError as error:
        raise ValueError(f"{place or 'in one case'}: {error}") from None


def _csv(text: str) -> tuple[Rows, Json]:
    return read_table(text, MAX_CASES + 1), {}


_READERS: dict[str, Callable[[str], tuple[Rows, Json]]] = {
    ".yaml": _yaml,
    ".yml": _yaml,
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".csv": _csv,
    ".tsv": _csv,
}


class _Allowance:
    """An alias or a shared field counts each time that it is used."""

    def __init__(self) -> None:
        self._values, self._characters = MAX_VALUES, MAX_BYTES

    def spend(self, data: Any, place: str) -> None:
        """Plain data, or YAML's nodes. Each level is counted before it is made, so a refusal is quick."""
        level = [data]
        for _ in range(MAX_DEPTH):
            values = [each.value if isinstance(each, yaml.Node) else each for each in level]
            self._characters -= sum(len(each) for each in values if isinstance(each, str))
            self._values -= sum(len(each) for each in values if isinstance(each, list | dict))
            if min(self._values, self._characters) < 0:
                raise ValueError(
                    f"{place}: written out in full, the cases hold over {MAX_VALUES:,} values "
                    f"or {MAX_BYTES >> 20} MiB of text. Split the file."
                )
            if not (level := [*chain.from_iterable(map(_inside, level))]):
                return
        raise ValueError(f"{place}: {TOO_DEEP}")


def _inside(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return chain(value, value.values())
    if isinstance(value, yaml.MappingNode):
        return chain.from_iterable(value.value)
    items = value.value if isinstance(value, yaml.Node) else value
    return items if isinstance(items, list) else ()
