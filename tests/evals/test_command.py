import json
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from swarm.cli import main
from swarm.testing import call

AGENT = "--agent", "examples.support:triage"
SALES, REFUNDS = call("transfer_to_sales"), call("transfer_to_refunds")


@pytest.fixture
def run(tmp_path, monkeypatch, server, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("input,tool\nBuy,transfer_to_sales\nRefund,transfer_to_refunds\n")

    def run(*options, cases="a.csv"):
        with pytest.raises(SystemExit) as ended:
            main(["eval", cases, *AGENT, "--concurrency", "1", *options])
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("second", "options", "code"), [(REFUNDS, [], 0), (SALES, [], 1), (SALES, ["--threshold", ".5"], 0)]
)
def test_the_exit_code_follows_the_threshold(run, server, second, options, code):
    server.script(SALES, second)
    assert run(*options)[0] == code


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--baseline", "a.csv"], "not an eval's JSON report"),
        (["--json", "a.csv"], "would be overwritten"),
        (["--junit", "a.csv/x.xml"], "cannot be written"),
        (["--run-tool", "refund"], "no tool 'refund'"),
        (["--tool-result", "OK"], "TOOL=TEXT"),
        (["--threshold", "90"], "--threshold"),
    ],
)
def test_bad_input_exits_with_2_before_any_model_call(run, server, options, complaint):
    code, shown = run(*options)
    assert (code, server.requests) == (2, []) and complaint in shown


def test_a_csv_of_inputs_and_agents_needs_no_tool_results(run, server):
    Path("a.csv").write_text("input,agent\nPrices?,Sales\nWhere is B-20?,Refunds\nRefund A-17,Refunds\n")
    server.script(
        SALES, call("list_products"), REFUNDS, call("look_up_order", order_id="B-20"), SALES, "Buy!"
    )
    code, shown = run()
    assert code == 1 and "2 passed, 1 failed, 0 inconclusive" in shown


def test_an_interrupted_eval_keeps_the_old_recording(run, server):
    server.script(SALES, REFUNDS, REFUNDS, "Hello")
    run("--record", "r.jsonl")
    old = Path("r.jsonl").read_text()
    Path("stopping.py").write_text("def check(response): raise KeyboardInterrupt")
    Path("a.csv").write_text("input,tool,check\nBuy,none,\nRefund,,stopping.py:check\n")
    assert run("--record", "r.jsonl")[0] == 130
    assert Path("r.jsonl").read_text() == old and Path("r.partial.jsonl").exists()


def test_a_csv_suite_gets_tool_results_from_the_command_line(run, server):
    Path("a.csv").write_text("input,agent,contains\nPrices?,Sales,cheap\n")
    server.script(SALES, call("list_products"), SALES, call("list_products"), "Cheap")
    code, shown = run()
    assert code == 1 and "INCONCLUSIVE Prices?" in shown
    assert run("--tool-result", "*=OK")[0] == 0


def test_a_check_is_found_beside_the_cases(run, server):
    Path("suite").mkdir()
    Path("suite/brevity.py").write_text("def short(response): return len(response.messages) == 1")
    Path("suite/a.yaml").write_text("- {input: Hi, check: 'brevity.py:short'}")
    server.script("Hello")
    assert run(cases="suite/a.yaml")[0] == 0


def test_reports_hold_odd_text_as_text(run, server):
    odd = "<b>&]]>\x1b[2J\x00\uffff[red]"
    Path("a.json").write_text(json.dumps([{"input": odd, "contains": "x"}, {"input": "b", "tool": None}]))
    server.script(odd + "\ud83d", "Hi")
    code, shown = run("--json", "out/r.json", "--junit", "r.xml", "--html", "r.html", cases="a.json")
    assert code == 1 and "\x1b" not in shown and "[red]" in shown
    assert json.loads(Path("out/r.json").read_bytes())["cases"][0]["input"] == odd
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    assert suite[0].get("name").startswith("<b>&]]>") and "lacks 'x'" in suite[0][0].get("message")
    assert b"&lt;b&gt;&amp;" in Path("r.html").read_bytes()


def test_a_saved_report_is_a_baseline(run, server):
    server.script(*[SALES, REFUNDS] * 5, *[SALES] * 10)
    assert run("--repeats", "5", "--json", "base.json")[0] == 0
    code, shown = run("--repeats", "5", "--baseline", "base.json", "--threshold", "0")
    assert code == 1 and "5/5 -> 0/5  Refund  [regression]" in shown


def test_a_recording_replays_without_the_server(run, server):
    server.script(SALES, REFUNDS)
    assert [run(option, "r.jsonl")[0] for option in ("--record", "--replay")] == [0, 0]
    assert len(server.requests) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_a_stopped_eval_writes_what_it_has_without_waiting_for_the_model(server, tmp_path):
    both_waiting, release = threading.Barrier(3, timeout=60), threading.Event()

    def hang(request):
        both_waiting.wait()
        release.wait()
        return "Late"

    (tmp_path / "a.csv").write_text("input,tool\n" + "Hi,None\n" * 9)
    server.script("Hi", "Hi", "Hi", hang, hang)
    command = ["eval", tmp_path / "a.csv", *AGENT, "--concurrency", "2", "--json", tmp_path / "r.json"]
    with subprocess.Popen([sys.executable, "-c", "from swarm.cli import main; main()", *command]) as child:
        try:
            both_waiting.wait()
            child.send_signal(signal.SIGTERM)
            assert child.wait(60) == 130
        finally:
            release.set()
    report = json.loads((tmp_path / "r.json").read_bytes())
    assert report["interrupted"] and report["summary"]["counts"]["pass"] == 3


@pytest.mark.parametrize("option", ["--json", "--junit", "--html", "--record"])
@pytest.mark.parametrize("spelling", ["base.json", "sub/../base.json", "soft", "hard", "here/base.json"])
def test_a_baseline_is_not_overwritten_by_the_run_that_it_judges(run, server, option, spelling):
    server.script(SALES, REFUNDS)
    run("--json", "base.json")
    before = Path("base.json").read_bytes()
    Path("soft").symlink_to("base.json")
    Path("hard").hardlink_to("base.json")
    Path("here").symlink_to(".")
    code, shown = run("--baseline", "base.json", option, spelling)
    assert (code, len(server.requests), Path("base.json").read_bytes()) == (2, 2, before)
    assert "base.json is named twice" in shown


def test_a_baseline_is_not_where_a_partial_recording_would_go(run):
    Path("r.partial.json").write_text("{}")
    assert "named twice" in run("--baseline", "r.partial.json", "--record", "r.json")[1]


def test_two_reports_cannot_share_a_new_file(run):
    assert run("--json", "r", "--html", "./r")[0] == 2 and not Path("r").exists()
