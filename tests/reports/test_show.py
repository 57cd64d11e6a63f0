"""`swarm show`, and the timeline under it."""

import gc
import io
import json
import re

import pytest
from rich.cells import cell_len
from rich.console import Console

from swarm import Agent, Swarm, tool
from swarm.cli import main
from swarm.reports import Timeline, print_timeline
from swarm.schemas import ManySteps, Step
from swarm.store import Store
from swarm.testing import ScriptedClient, call
from tests.modes import user
from tests.reports.runs import desk, refund, refund_record, script


@pytest.fixture
def show(capsys, tmp_path, monkeypatch):
    """Returns the exit code, and the output with its spacing evened out."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")

    def show(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["show", *map(str, arguments)])
        return ending.value.code, re.sub(" +", " ", "".join(capsys.readouterr()))

    return show


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/swarm.db"


def saved(tmp_path, record, encoding="utf-8"):
    (tmp_path / "run.json").write_text(record.model_dump_json(), encoding)
    return "run.json"


def assert_in_order(output, *parts):
    assert re.search(".*".join(map(re.escape, parts)), output, re.S), output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_record_shows_what_each_step_was_told_and_chose(show, tmp_path, encoding):
    code, output = show(saved(tmp_path, refund_record(), encoding))
    assert code == 0 and "sk-1" not in output
    assert_in_order(
        output,
        "Triage → Refunds",
        "tokens: 6,150",
        "Refund A-17",
        "1. model gpt-4o 1,200 in, 30 out",
        "offered transfer_to_refunds, transfer_to_sales",
        "chose transfer_to_refunds",
        "handoff → Refunds",
        "instructions Be kind.",
        "4. tool ask",
        "Clerk (delegate)",
        'context refunded = "A-17"',
        "instructions as in step 3",
        "said Done.",
    )


def test_markup_and_control_characters_stay_text_in_the_terminal(show, tmp_path):
    _, output = show(saved(tmp_path, refund_record("[/b]:smile:\x1b[2J")))
    assert "\x1b" not in output and r"Done.[/b]:smile:\x1b[2J" in output


def printed(*steps, **options):
    console = Console(file=io.StringIO(), width=50, **options)
    print_timeline(Timeline.of_record(ManySteps(steps=list(steps))), console)
    return console.file.getvalue()


@pytest.mark.parametrize(
    "text", ["word " * 40, "x" * 99, "銀行口座" * 30, "né 👩‍👧 " * 30, "a\tb\n\n" + " " * 70 + "c"]
)
def test_long_text_is_wrapped_beside_its_label_and_none_is_lost(text):
    lines = printed(Step(kind="tool", tool="look", result=text)).rpartition("<1 ms\n")[2].splitlines()
    assert [line[:18].strip() for line in lines] == ["result"] + [""] * (len(lines) - 1)
    assert max(map(cell_len, lines)) <= 50
    assert "".join("".join(line[18:] for line in lines).split()) == "".join(text.split())


def test_words_are_kept_whole_and_lines_are_filled():
    output = printed(Step(kind="tool", tool="look", result="ten-letter " * 4))
    assert output.endswith(f"result        ten-letter ten-letter ten-letter\n{' ' * 18}ten-letter\n")


def test_a_line_break_in_a_name_cannot_pass_for_a_step():
    output = printed(Step(kind="tool", tool="look\n  2. tool refund\x1b[2J"), force_terminal=True)
    assert "\n  2. tool" not in output and "\x1b[2J" not in output


def test_a_long_run_is_printed_whole_and_its_costs_add_up():
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    output = printed(
        *(Step(model="m", usage=usage, known_cost=0.5) for _ in range(300)), Step(error="Outage")
    )
    assert re.findall(r"(\d+)\. model m  1 in, 1 out · \$0.5000", output) == [str(n) for n in range(1, 301)]
    assert "$150.00" in output


def test_cached_tokens_are_shown_since_they_explain_a_cost():
    usage = {"prompt_tokens": 5010, "completion_tokens": 50, "cached_tokens": 5000}
    assert "5,010 in (5,000 cached), 50 out" in printed(Step(model="m", usage=usage))


def test_garbage_is_collected_again_after_a_failure(show):
    assert show("missing.json")[0] == 2 and gc.isenabled()


def test_a_stored_conversation_and_its_export_show_without_the_agents(show, url, tmp_path):
    with Swarm(ScriptedClient(*script(), "Welcome."), store=url) as client:
        for text in ("Refund A-17", "Thanks"):
            client.run(desk(), user(text), conversation_id="c1")
        (tmp_path / "c1.json").write_text(json.dumps(client.store.export("c1")))
    code, output = show("c1", "--store", url)
    assert (code, output) == show("c1.json") and code == 0 and "status" not in output
    assert_in_order(
        output, "Conversation c1", "Refund A-17", "Done.", "user\n Thanks", "9. model", "Welcome."
    )


def test_a_pause_is_shown(show, url, tmp_path):
    agent = Agent(functions=[tool(approval=True)(refund)])
    with Swarm(ScriptedClient(call("refund", order_id="A-17")), store=url) as client:
        record = client.run(agent, user(), conversation_id="c1").record
    assert 'Awaits approval: refund({"order_id": "A-17"})' in show("c1", "--store", url)[1]
    assert "no result for: refund" in show(saved(tmp_path, record))[1]


def test_failures_and_limits_are_shown(show, url):
    with Swarm(ScriptedClient(ConnectionError(), call("nothing")), store=url) as client:
        with pytest.raises(ConnectionError):
            client.run(Agent(), user(), conversation_id="c1")
        client.run(Agent(), user("Again"), conversation_id="c1", max_turns=1)
    output = show("c1", "--store", url)[1]
    assert_in_order(output, "error ConnectionError", "Again", "error unknown tool", "Stopped by max_turns")


@pytest.mark.parametrize(("verb", "path"), [("go", ["Refunds"]), ("transfer", ["Sales", "Refunds"])])
def test_only_handoffs_that_were_taken_are_on_the_path(url, verb, path):
    triage = desk()
    refunds, sales = triage.handoffs
    triage.functions = [tool("go_to_sales")(lambda: sales), tool("go_to_refunds")(lambda: refunds)]
    model = ScriptedClient([call(f"{verb}_to_sales"), call(f"{verb}_to_refunds")], *["Hello"] * len(path))
    with Swarm(model, store=url) as client:
        client.run(triage, user(), conversation_id="c1")
    timeline = Timeline.of_conversation("c1", *Store(url).read("c1"))
    assert (timeline.path, timeline.totals["handoffs"]) == (["Triage", *path], str(len(path)))


def test_idle_time_is_left_out_and_concurrent_steps_overlap():
    times = [(1000, 2), (1002, 3), (1002, 1), (90_000, 1)]
    timeline = Timeline.of_record(ManySteps(steps=[Step(started=at, time=length) for at, length in times]))
    assert ([row.offset for row in timeline.rows], timeline.seconds) == ([0, 2, 2, 5], 6)


def test_html_is_written_and_never_over_the_source(show, tmp_path):
    source = saved(tmp_path, refund_record("é"))
    assert show(source, "--html", source)[0] == 2
    assert show(source, "--html", "out/run.html") == (0, "Wrote out/run.html\n")
    assert "Done.é" in (tmp_path / "out/run.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1 column 1"),
        ("[]", "it has no steps"),
        ('{"cases": []}', "it has no steps"),
        ('{"steps": [{}, {"time": "soon"}]}', "steps[1].time"),
        ('{"steps": [], "entries": [{"kind": "start"}], "id": "c1"}', "messages"),
        pytest.param("[" * 100_000, "recursion", id="deep"),
    ],
)
def test_another_file_is_refused_with_the_cause(show, tmp_path, text, cause):
    (tmp_path / "other.json").write_text(text)
    code, output = show("other.json")
    assert code == 2 and "other.json is not a saved record" in output and cause in output


def test_a_missing_source_is_named(show, url):
    assert show("c1") == (2, "Error: There is no file c1. To show a stored conversation, add --store URL.\n")
    with Swarm(ScriptedClient("Hi"), store=url) as client:
        client.run(Agent(), user(), conversation_id="c1")
    assert show("c2", "--store", url) == (2, "Error: There is no conversation 'c2' in the store.\n")


def test_a_typed_answer_is_not_shown_as_unfinished():
    response = Swarm(ScriptedClient(call("final_answer", value=1))).run(Agent(output_type=int), user())
    assert [type(block).__name__ for block in Timeline.of_record(response.record).blocks] == [
        "Message",
        "Stretch",
    ]
