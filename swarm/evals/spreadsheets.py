"""The rows of a CSV file, the way a spreadsheet or pandas saves them."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ..base.text import Json, clip
from .cases import Case, Expectations, unknown
from .rows import FREE_TEXT, INPUTS, field_name, is_ignored, read_cell

Table = Iterator[tuple[str, list[str]]]

_GAPS = {"NaN", "nan", "<NA>"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")


def read_table(text: str, most_rows: int) -> list[tuple[str, Json]]:
    columns, below = _below_header(text)
    table = [(place, _by_column(place, cells, columns)) for place, cells in islice(below, most_rows)]
    rows = [row for _, row in table]
    _empty_the_gaps(rows)
    for column in set(columns):
        if column in FREE_TEXT:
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
    strict = Case.model_fields.keys() - FREE_TEXT - {"description", "source"}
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
                row[column] = read_cell(cell)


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
        if is_ignored(column):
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
