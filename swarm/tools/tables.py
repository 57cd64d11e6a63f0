"""Tables and arrays as plain data. Their `str` is for a screen: it drops rows, columns and the ends of cells.

Their libraries are never imported: a value is known by its class.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..base.foreign import lineage
from ..base.text import Json

Reader = Callable[[Any], Any]


def reader_for(value: Any) -> Reader | None:
    """What makes lists and dicts of such a value, if it is a table, an array or an element of one."""
    kind: type = type(value)
    return _reader(kind)


@lru_cache(maxsize=512)
def _reader(kind: type) -> Reader | None:
    for name in lineage(kind):
        if name in _READERS:
            return _READERS[name]
    if hasattr(kind, "__array__") and hasattr(kind, "tolist"):  # Tensors, indexes and columns.
        return lambda array: _cells(array.tolist())
    return None


def _table(columns: Any, rows: Any) -> Json:
    """Not a dict for each row, which would repeat every name, and lose a column whose name is taken."""
    return {"columns": _cells(list(columns)), "rows": _cells(list(rows))}


def _cells(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_cells(each) for each in value]
    if read := reader_for(value):
        return read(value)
    return None if isinstance(value, float) and value != value else value  # NaN stands for a missing value.


def _pandas_frame(frame: Any) -> Json:
    index, columns = frame.index, list(frame.columns)
    values = [column.tolist() for _, column in frame.items()]
    if _has_labels(index):
        columns[:0] = ["index" if name is None else name for name in index.names]
        values[:0] = [index.get_level_values(level).tolist() for level in range(index.nlevels)]
    return _table(columns, zip(*values, strict=True))


def _pandas_series(series: Any) -> Any:
    if not _has_labels(series.index):
        return _cells(series.tolist())
    return _pandas_frame(series.to_frame("value" if series.name is None else series.name))


def _has_labels(index: Any) -> bool:
    """Anything but the numbers that rows get by default."""
    if any(name is not None for name in index.names):
        return True
    return any(type(label) is not int or label != position for position, label in enumerate(index.tolist()))


def _numpy(array: Any) -> Any:
    if names := array.dtype.names:
        flat = array.reshape(-1)
        return _table(names, zip(*(_numpy(flat[name]) for name in names), strict=True))
    # `tolist` gives bare numbers for nanoseconds, and JSON has no complex ones.
    if array.dtype.kind in "mMc":
        return array.astype(str).tolist()
    if array.dtype.char == "g":  # `tolist` leaves a long double as it is.
        array = array.astype(float)
    return _cells(array.tolist())


def _arrow(table: Any) -> Json:
    return _table(table.column_names, zip(*(column.to_pylist() for column in table.columns), strict=True))


_READERS: dict[str, Reader] = {
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": _pandas_series,
    "pandas.NaTType": lambda missing: None,
    "pandas.NAType": lambda missing: None,
    "numpy.ndarray": _numpy,
    "numpy.generic": _numpy,
    "polars.DataFrame": lambda frame: _table(frame.columns, frame.rows()),
    "polars.Series": lambda series: _cells(series.to_list()),
    "pyarrow.Table": _arrow,
    "pyarrow.RecordBatch": _arrow,
    "pyarrow.ChunkedArray": lambda column: _cells(column.to_pylist()),
}
