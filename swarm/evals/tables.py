"""Cases as the rows of a CSV file, the way a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..base.text import Json, clip
from .cases import ALIASES, Case, Expectations, parse_json, unknown

_INPUTS = {"input", "turns", "conversation"}
_NOTES = re.compile(r"#.*|id|notes?|comments?|remarks?")
_JSON = {"arguments", "calls", "final_context", "output", "turns", "conversation", "context", "tool_results"}
_LISTS = {"path", "contains", "never_calls"}

Table = Iterator[tuple[str, list[str]]]


def read_table(text: str) -> Iterator[tuple[str, Json]]:
    columns, rows = _below_header(text)
    for place, cells in rows:
        case = {}
        for at, cell in enumerate(cells):
            if cell and not (at < len(columns) and columns[at]):
                raise ValueError(
                    f"{place}: cell {at + 1}, {clip(cell, 40)!r}, has no column name. "
                    "Put text that holds the separator in quotes."
                )
            if cell and not _NOTES.fullmatch(columns[at]):
                case[columns[at]] = _cell(columns[at], cell, place)
        yield place, case


def _below_header(text: str) -> tuple[list[str], Table]:
    """The header is the first row that names an input column, which also tells the separator."""
    for separator in ",;\t|":
        rows, above = _rows(text, separator), list[tuple[str, list[str]]]()
        with suppress(csv.Error):  # Quotes look misplaced with the wrong separator.
            for place, titles in rows:
                columns = [ALIASES.get(name := "_".join(each.lower().split()), name) for each in titles]
                if _INPUTS.intersection(columns):
                    _check_header(place, columns)
                    _check_above(above, columns)
                    return columns, rows
                above.append((place, titles))
    raise ValueError("row 1: there is no header with the column 'input', such as: input,tool,agent")


def _check_above(rows: list[tuple[str, list[str]]], columns: list[str]) -> None:
    """Titles are skipped. But sorting a sheet can move its header down, and no case may be lost by that."""
    for place, cells in rows:
        filled = {column for column, cell in zip(columns, cells, strict=False) if cell}
        if filled & _INPUTS and filled & Expectations.model_fields.keys() and not cells[0].startswith("#"):
            raise ValueError(
                f"{place}: this looks like a case, but is above the header. "
                "Move the header up, or begin the row with #."
            )


def _check_header(place: str, columns: list[str]) -> None:
    for column in columns:
        if not column or _NOTES.fullmatch(column):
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


def _cell(column: str, cell: str, place: str) -> Any:
    if column in _JSON or (column in _LISTS and cell.startswith("[")):
        return parse_json(cell, f"{place}: field {column!r}")
    return re.split("-?>", cell) if column == "path" else cell
