"""Reports hide secrets by name and by value. Grading, baselines and replays still go by the real ones."""

import sys
from pathlib import Path

import pytest

from swarm import Agent, Swarm
from swarm.evals import describe, evaluate, to_json, to_junit
from swarm.evals.baseline import load_report
from swarm.loading import load_agent
from swarm.reports import eval_html
from swarm.testing import ScriptedClient, call, record, replay

EARLIER = Path(__file__).with_name("earlier")
SECRET = "zq7-'-0123456789-zq7"


def log_in(user: str, password: str): ...


def everything(report):
    return "\n".join(render(report) for render in (describe, to_json, to_junit, eval_html))


@pytest.mark.parametrize("padding", ["", "x" * 65, "x" * 185], ids=["whole", "name is cut", "answer is cut"])
@pytest.mark.parametrize("named_by", ["context", "environment", "call", "result", "expectation", "client"])
def test_no_report_holds_a_secret_or_a_part_of_one(named_by, padding, monkeypatch):
    said = f"{padding} {SECRET}"
    case = {
        "input": said,
        "contains": f"{SECRET}!",
        "not_contains": SECRET,
        "matches": f"^{SECRET}",
        "context": {"shop": {"apiKey": SECRET}} if named_by == "context" else {},
        "tool_results": {"log_in": {"session_token": SECRET} if named_by == "result" else "OK"},
        "calls": {"log_in": {"password": SECRET if named_by == "expectation" else "other", "user": "Bo"}},
    }
    if named_by == "environment":
        monkeypatch.setenv("SHOP_TOKEN", SECRET)
    model = ScriptedClient(call("log_in", user=said, password=SECRET if named_by == "call" else "a"), said)
    model.api_key = SECRET if named_by == "client" else None
    report = evaluate([case], Agent(instructions=said, functions=[log_in]), client=model)
    assert len(report.cases[0].problems) == 5 and "zq7" not in everything(report)


def test_a_secret_that_one_case_names_is_hidden_in_the_others():
    cases = [{"input": SECRET, "contains": "x"}, {"input": "Hi", "tool": "log_in"}]
    model = ScriptedClient(SECRET, call("log_in", user="Ann", password=SECRET))
    assert "zq7" not in everything(evaluate(cases, Agent(functions=[log_in]), client=model, concurrency=1))


def test_a_tools_name_does_not_make_its_arguments_secret():
    def reset_password(user: str): ...

    case = {
        "input": "Hi",
        "calls": {"reset_password": {"user": "Annabel"}},
        "tool_results": {"reset_password": "Hi"},
    }
    model = ScriptedClient(call("reset_password", user="Bartholomew"), "Done")
    [result] = evaluate([case], Agent(functions=[reset_password]), client=model).cases
    assert result.problems == ['reset_password.user is "Bartholomew", not "Annabel".']


@pytest.mark.parametrize(("passed_on", "status"), [("hunter2222", "pass"), ("hunter3333", "fail")])
def test_grading_tells_hidden_values_apart_also_in_a_replay(tmp_path, passed_on, status):
    case = {
        "input": "It is hunter2222, not hunter3333",
        "tool": "log_in",
        "arguments": {"password": "hunter2222"},
    }
    agent = Agent(functions=[log_in])
    with record(tmp_path / "r.jsonl"):
        live = evaluate([case], agent, client=ScriptedClient(call("log_in", user="Ann", password=passed_on)))
    with replay(tmp_path / "r.jsonl"):
        again = evaluate([case], agent, client=Swarm())
    assert live.cases[0].status == again.cases[0].status == status
    assert passed_on not in (tmp_path / "r.jsonl").read_text()


def test_a_baseline_matches_its_cases_whatever_each_run_hid(tmp_path):
    passwords = [f"hunter{number}000" for number in range(6)]
    cases = [{"input": f"My password is {each}", "tool": "log_in"} for each in passwords]
    agent, model = (
        Agent(functions=[log_in]),
        ScriptedClient(*(call("log_in", password=each) for each in passwords)),
    )
    (tmp_path / "b.json").write_text(text := to_json(evaluate(cases, agent, client=model, concurrency=1)))
    now = evaluate(cases, agent, client=ScriptedClient(*["No"] * 6), baseline=tmp_path / "b.json")
    assert "hunter" not in text
    assert (now.comparison.verdict, len(now.comparison.changes), now.comparison.unmatched) == (
        "regression",
        6,
        [],
    )


def test_an_earlier_versions_recording_and_report_still_serve(monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    shop = load_agent(f"{EARLIER / 'app.py'}:shop")
    sys.modules.pop("app", None)  # Other tests have an app.py too.
    with replay(EARLIER / "recording.jsonl"):
        report = evaluate(EARLIER / "cases.yaml", shop, client=Swarm(), baseline=EARLIER / "report.json")
    assert [case.status for case in report.cases] == ["pass", "fail"]
    assert (report.comparison.verdict, report.comparison.unmatched) == ("same", [])
    assert not any(each in everything(report) for each in ("tok-1234567890", "sess-0987654321", "hunter2222"))
    assert "my link?" in everything(load_report(EARLIER / "report.json"))
