"""Tables and arrays reach the model whole."""

import json
from dataclasses import dataclass
from typing import Any

import pytest

from swarm import Agent, Result, Swarm, tool
from swarm.testing import ScriptedClient, call
from tests.modes import user

NOTE = "The parcel was left with a neighbour at number 12 and the collection code is ZX-4471."


@pytest.fixture
def np():
    return pytest.importorskip("numpy")


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@dataclass
class Report:
    data: Any


def sent(value):
    client = Swarm(ScriptedClient(call("it"), "Done"))
    return json.loads(client.run(Agent(functions=[tool("it")(lambda: value)]), user()).messages[1]["content"])


def table(columns, *rows):
    return {"columns": columns, "rows": list(rows)}


def test_anything_with_the_array_protocol_is_a_list_wherever_it_stands():
    class Tensor:
        def __array__(self):
            raise AssertionError("This would need NumPy.")

        def tolist(self):
            return [[1, float("nan")]]

    assert sent(Tensor()) == sent(Result(value=Tensor())) == [[1, None]]
    assert sent({"a": [Tensor()], "b": Report(Tensor())}) == {"a": [[[1, None]]], "b": {"data": [[1, None]]}}


def test_a_frame_keeps_every_row_column_and_character(pd):
    columns, rows = [f"c{n}" for n in range(30)], [[NOTE, *range(n, n + 29)] for n in range(100)]
    frame, whole = pd.DataFrame(rows, columns=columns), table(columns, *rows)
    assert sent(frame) == sent(Result(value=frame)) == whole
    assert sent({"found": frame, "report": Report(frame)}) == {"found": whole, "report": {"data": whole}}
    assert sent(frame[:0]) == table(columns)


def test_labels_are_kept_even_where_they_clash(pd):
    frame = pd.DataFrame({"city": ["Oslo", "Oslo", "Rome"], "n": [1, 2, 3]})
    assert sent(frame.groupby("city").sum()) == table(["city", "n"], ["Oslo", 3], ["Rome", 3])
    assert sent(frame[2:]) == table(["index", "city", "n"], [2, "Rome", 3])
    assert sent(frame[:1].set_index(["city", "n"], drop=False)) == table(["city", "n"] * 2, ["Oslo", 1] * 2)
    assert sent(frame.groupby("city").agg(["max"]))["columns"] == ["city", ["n", "max"]]
    assert sent(frame["n"]) == [1, 2, 3] and sent(frame.columns) == ["city", "n"]
    assert sent(frame.iloc[0].rename(None)) == table(["index", "value"], ["city", "Oslo"], ["n", 1])


def test_cells_keep_their_types_and_missing_ones_are_null(pd):
    frame = pd.DataFrame(
        {
            "id": pd.array([2**60 + 1, None], dtype="Int64"),
            "price": [0.1234567890123, None],
            "at": pd.to_datetime(["2027-01-02 03:04", None]),
            "wait": pd.to_timedelta(["1h", None]),
            "size": pd.Categorical(["S", None]),
        }
    )
    whole = [[2**60 + 1, 0.1234567890123, "2027-01-02T03:04:00", "PT1H", "S"], [None] * 5]
    assert sent(frame)["rows"] == sent(Report(frame))["data"]["rows"] == whole
    assert sent({pd.Timestamp("2027-01-02").date(): frame}) == {"2027-01-02": table(list(frame), *whole)}


def test_arrays_are_whole_and_their_numbers_are_numbers(np):
    assert sent(np.arange(2000).reshape(2, -1)) == [list(range(1000)), list(range(1000, 2000))]
    assert sent({"n": np.int64(3), "ok": np.bool_(True), np.int64(1): 2}) == {"n": 3, "ok": True, "1": 2}
    assert sent(np.float32(0.1)) == 0.1
    assert sent(np.array([1.5, np.nan], dtype=np.longdouble)) == [1.5, None]
    assert sent(np.ma.array([1, 2], mask=[False, True])) == [1, None]
    assert sent(np.array(["2027-01-02"], dtype="datetime64[ns]")) == ["2027-01-02T00:00:00.000000000"]
    assert sent(np.array([(1, "a")], dtype=[("n", int), ("s", "U1")])) == table(["n", "s"], [1, "a"])


@pytest.mark.parametrize(("library", "maker"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_other_libraries_tables_are_whole(library, maker):
    frame = getattr(pytest.importorskip(library), maker)({"n": list(range(100)), "note": [NOTE] * 100})
    assert sent(frame) == table(["n", "note"], *([n, NOTE] for n in range(100)))
    assert sent(frame["note"]) == [NOTE] * 100
