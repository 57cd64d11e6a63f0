"""One table means the same in every format. The files in frames/ were written by pandas 3.1."""

import json
from pathlib import Path

import pytest

from swarm import Agent
from swarm.errors import UsageError
from swarm.evals import evaluate, load_cases
from swarm.testing import ScriptedClient

FRAMES = sorted(Path(__file__).with_name("frames").glob("table*"))
TABLE = [
    {
        "name": "1",
        "input": "Refund",
        "tool": "refund",
        "arguments": {"id": "A", "n": 2, "ok": True, "x": None},
    },
    {
        "name": "Café?",
        "input": "Café?",
        "contains": ["it's", "b"],
        "path": ["A", "B"],
        "context": {"vip": True},
    },
    {"name": "3", "input": "Bye", "tool": None, "not_contains": ["89"]},
    {"name": "Buy", "turns": [{"input": "Hi"}, {"input": "Buy", "agent": "B"}], "not_contains": ["4.5"]},
]


def dumped(source):
    return [case.model_dump(exclude_unset=True, exclude={"source"}) for case in load_cases(source)]


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return load_cases(tmp_path / name)

    return read


@pytest.mark.parametrize("path", FRAMES, ids=lambda path: path.name)
def test_each_way_to_save_a_frame_gives_the_same_cases(path):
    assert dumped(path) == TABLE


def test_a_frames_records_can_be_passed_as_they_are():
    rows = [
        {"index": 0, "Input": "Hi", "tool": float("nan"), "contains": 17.0, "context": None, "Notes": "x"}
    ]
    assert dumped([*rows, {"index": 1, "Input": None}]) == [{"name": "Hi", "input": "Hi", "contains": ["17"]}]


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        (["17.0", "2.5"], [["17"], ["2.5"]]),
        (["2.0", "beta"], [["2.0"], ["beta"]]),
        (["5.00", "[see above]"], [["5.00"], ["[see above]"]]),
        (["NaN", '"[17, 18]"'], [["NaN"], ["17", "18"]]),
        (["['a' 'b']", "\"[np.str_('a'), np.int64(2)]\""], [["a", "b"], ["a", "2"]]),
    ],
)
def test_text_in_a_cell_is_changed_only_where_pandas_changed_it(read, cells, texts):
    cases = read("a.csv", "input,contains\n" + "".join(f"Hi,{cell}\n" for cell in cells))
    assert [case.contains for case in cases] == texts


def test_a_gap_leaves_what_the_cases_share(read):
    [case] = read(
        "a.yaml",
        "context: {a: 1.10}\nstart_agent: B\ncases:\n- {input: a, agent: A, context: , start_agent: }",
    )
    assert (case.context, type(case.context["a"]), case.start_agent) == ({"a": 1.1}, float, "B")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.jsonl", '{"input": "a", "agent": "A", "contians": null}', "no field 'contians'"),
        ("a.jsonl", '{"input": "a", "contains": 5.00}', "Put it in quotes"),
        ("a.jsonl", '{"input": "a", "Agent": "A", "agent": "B"}', "given twice"),
        ("a.jsonl", '{"input": "a", "stop_reason": "paused"}', "field 'stop_reason'"),
        ("a.csv", ",input,agent\n0,a,\n", "row 2: field 'agent': is empty, so it expects nothing"),
        ("a.csv", "input,not_contains\na,['b\n", "row 2: field 'not_contains': not JSON"),
        ("a.csv", "input,output\na,\"{'n': 1, 'n': 2}\"\n", "given twice"),
        ("a.csv", "input,output\na,{'n': print(1)}\n", "not JSON"),
    ],
)
def test_what_is_unclear_is_still_refused(read, name, text, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(name, text)


@pytest.mark.parametrize(
    "beside",
    [
        {"agent": "Sales"},
        {"path": ["Triage", "Sales"]},
        {"calls": {"refund": {}}},
        {"arguments": {"n": 1}},
        {"stop_reason": "pending"},
        {"final_context": {"paid": True}},
    ],
)
def test_a_null_tool_is_ambiguous_beside_what_needs_a_call(read, beside):
    with pytest.raises(UsageError, match=f"line 1: field 'tool' is null, .* beside '{min(beside)}'"):
        read("a.jsonl", json.dumps({"input": "Hi", "tool": None} | beside))


@pytest.mark.parametrize(
    "case",
    [
        {"input": "Hi", "contains": "hello"},
        {"input": "Hi", "agent": "Triage", "path": ["Triage"]},
        {"input": "Hi", "start_agent": "Sales", "agent": "Sales"},
        {"input": "Hi", "context": {"a": 1}, "final_context": {"a": 1}},
        {"turns": ["Hi", "Thanks"], "agent": "Triage"},
    ],
)
def test_a_null_tool_otherwise_means_no_call(case):
    triage = Agent(name="Triage", handoffs=[Agent(name="Sales")])
    report = evaluate([case | {"tool": None}], triage, client=ScriptedClient("Hello", "Hello"))
    assert report.passed and report.cases[0].expected["tool"] is None
