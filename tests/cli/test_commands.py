import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from swarm import Agent, Swarm
from swarm.testing import call
from tests.loopback import Status

STORED = ("--store", "sqlite:///s.db", "--conversation", "c1")


def test_help_lists_the_commands_and_loads_nothing_heavy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "swarm", "--help"], capture_output=True, text=True
    )
    assert ran.returncode == 0 and {"chat", "run", "check", "graph"} <= set(ran.stdout.split())
    assert not {"openai", "pydantic", "rich"} & set(ran.stderr.split())


def test_run_writes_only_the_answer_into_a_pipe(swarm, server):
    server.script(["One moment.", call("whoami")], "You are **Ada**.\x1b[2J")
    ran = swarm("run", "app.py:triage", "Who am I?", "--context", '{"user": "Ada"}', "--model", "small")
    assert (ran.code, ran.out, ran.err) == (0, "You are **Ada**.\\x1b[2J\n", "looking it up\n")
    assert server.requests[1]["messages"][-1]["content"] == "Ada" and server.requests[1]["model"] == "small"


def test_run_reads_the_message_from_standard_input(swarm, server):
    server.script("OK")
    assert swarm("run", "app:triage", "--no-stream", "--base-url", server.url, stdin="a\nb\n").out == "OK\n"
    assert server.requests[0]["messages"][-1]["content"] == "a\nb" and not server.requests[0].get("stream")


def test_a_recorded_run_can_be_shown_even_if_it_failed(swarm, server):
    server.script(call("to_refunds"), Status(500, "down \x1b[2J"))
    ran = swarm("run", "app.py:triage", "Hi", "--record", "run.json")
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1) and "down" in ran.err
    assert json.loads(Path("run.json").read_text())["interactive"] is False
    assert "Triage → Refunds" in swarm("show", "run.json").out


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (call("refund", order="A-17"), 'needs a decision: refund(order="A-17")'),
        (call("nothing"), "max_turns"),
        ({"content": "Half", "finish_reason": "length"}, "length"),
    ],
)
def test_run_fails_without_a_whole_answer(swarm, server, reply, cause):
    server.script(reply)
    ran = swarm("run", "app.py:refunds", "Hi", "--max-turns", "1", stdin="y\n")
    assert ran.code == 1 and cause in ran.err and not Path("refunds.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "app.py:nobody", "Hi"], "no attribute 'nobody'"),
        (["run", "app.py:triage"], "Give a message"),
        (["run", "app.py:triage", "Hi", "--record", "no/run.json"], "no folder no"),
        (["chat", "app.py:triage", "--context", "user=Ada"], "not valid JSON"),
        (["chat", "app.py:triage", "--context", "[]"], "must be a JSON object"),
        (["chat", "app.py:triage", "--conversation", "c1"], "needs --store"),
        (["chat", "app.py:triage", "--provider", "nobody"], "nobody"),
        (["graph", "app.py"], "Its agents are"),
    ],
)
def test_bad_input_is_one_line_and_exit_2_before_any_request(swarm, server, arguments, cause):
    ran = swarm(*arguments)
    assert (ran.code, ran.err.count("\n"), server.requests) == (2, 1, []) and cause in ran.err


def test_with_no_model_chat_says_so_before_the_prompt(swarm):
    ran = swarm("chat", "app.py:triage")
    assert (ran.code, ran.out) == (2, "") and "SWARM_PROVIDER" in ran.err


def test_a_stored_call_waits_until_chat_approves_it(swarm, server):
    server.script(call("to_refunds"), call("refund", order="A-17"), "Done.", "Welcome.")
    ran = swarm("run", "app.py:triage", "Refund A-17", *STORED)
    assert ran.code == 1 and "--conversation c1" in ran.err
    assert "awaits a decision" in swarm("run", "app.py:triage", "Hello?", *STORED).err
    assert swarm("chat", "app.py:triage", *STORED).code == 0 and not Path("refunds.txt").exists()

    ran = swarm("chat", "app.py:triage", *STORED, stdin="y\nThanks\n")
    assert "Talking to Refunds" in ran.out and "Done." in ran.out and "Welcome." in ran.out
    assert Path("refunds.txt").read_text() == "A-17"
    said = [each["content"] for each in server.requests[-1]["messages"] if each["role"] == "user"]
    assert said == ["Refund A-17", "Thanks"]


def test_a_store_alone_starts_a_conversation_and_reset_another(swarm, server):
    server.default = "OK"
    out = swarm(
        "chat", "app.py:triage", "--store", "sqlite:///s.db", stdin="a\n/agent Sales\n/reset\nb\n"
    ).out
    with Swarm(store="sqlite:///s.db") as client:
        ids = [each.id for each in client.store.list()]
    assert len(ids) == 2 and all(each in out for each in ids)
    with Swarm(store="sqlite:///s.db") as client:
        assert client.peek(ids[1]).agent == "Sales"


def test_a_bad_handoff_becomes_a_failing_eval_in_two_commands(swarm, server):
    server.script(call("to_refunds"), "Which order?")
    out = swarm("chat", "app.py:triage", stdin="Do you sell kettles?\n/case Sales\n").out
    command = re.search(r"Run it with: swarm (.*)", out)[1].split()
    assert command == ["eval", "cases.yaml", "--agent", "app.py:triage"]

    server.script(call("to_refunds"), "Which order?")
    failed = swarm(*command)
    assert failed.code == 1 and "Sales" in failed.out and "Refunds" in failed.out
    server.script(call("transfer_to_sales"), "We do.")
    assert swarm(*command).code == 0


def test_graph_draws_a_tree_with_undeclared_handoffs(swarm):
    assert swarm("graph", "app.py:triage").out.splitlines() == [
        "Triage",
        "├── whoami",
        "├── → Refunds  by to_refunds",
        "│   └── refund (needs approval)",
        "└── → Sales",
        "    └── → Triage ↩",
    ]


def test_graph_keeps_names_as_text(swarm, project):
    project(
        "odd.py",
        """
        from swarm import Agent
        odd = Agent(name='[red]"<b>\\x1b')
        top = Agent(name="end", functions=[odd.as_tool("ask"), {"name": "go", "fn": lambda: odd}], handoffs=[odd])
        """,
    )
    assert '⇄ [red]"<b>\\x1b  delegate, by ask' in swarm("graph", "odd.py:top").out
    assert swarm("graph", "odd.py:top", "--mermaid").out.split("\n    ") == [
        "flowchart LR",
        'a0["end"]',
        'a1["#91;red#93;#34;#60;b#62;#27;"]',
        'a0 <-->|"ask"| a1',
        'a0 -.->|"go"| a1',
        "a0 --> a1\n",
    ]


def test_check_passes_a_tidy_app(swarm):
    ran = swarm("check", "app.py:triage")
    assert (ran.code, ran.out) == (0, "No problems in 3 agents.\n")


def test_check_sees_agents_in_the_modules_that_the_app_imports(swarm, project):
    project("desks.py", "from swarm import Agent\nlost = Agent(name='Lost')")
    project(
        "front.py", "import desks\nfrom swarm import Agent\ndef f(): ...\ntop = Agent(role=1, functions=[f])"
    )
    ran = swarm("check", "front.py:top")
    assert (ran.code, ran.err) == (1, "")
    assert "(front.py:3)" in ran.out and "role= is ignored" in ran.out and "Lost: No handoff" in ran.out
    assert "Lost:" not in swarm("check", "front.py:top", "desks.py:lost").out


def test_the_version_is_the_changelogs_latest(swarm):
    latest = re.search(r"^## (.*)", (Path(__file__).parents[2] / "CHANGELOG.md").read_text(), re.M)[1]
    assert (swarm("--version").out, swarm("--version").code) == (f"swarm {latest}\n", 0)


def test_list_shows_stored_conversations_by_page_and_by_filter(swarm, server):
    server.script("Hi", call("transfer_to_sales"), "Hi", call("to_refunds"), call("refund", order="A"))
    for id in ("ada/1", "ada/2", "bob 1"):
        swarm("run", "app.py:triage", "Hi", *STORED[:3], id)

    def listed(*options):
        return [
            line.split(maxsplit=4)[2:] for line in swarm("list", *STORED[:2], *options).out.splitlines()[1:]
        ]

    bob, sales, triage = ["1", "Refunds", "bob 1"], ["-", "Sales", "ada/2"], ["-", "Triage", "ada/1"]
    assert listed() == [bob, sales, triage]
    assert (listed("--pending"), listed("--agent", "Sales")) == ([bob], [sales])
    assert listed("--prefix", "ada/", "--offset", "1") == [triage]
    page = swarm("list", *STORED[:2], "--limit", "1", "--json")
    assert json.loads(page.out).items() >= {"id": "bob 1", "pending": 1}.items() and "--offset 1" in page.err
    assert swarm("list", *STORED[:2], "--prefix", "eve").err == "No conversation fits.\n"


def test_list_refuses_a_store_that_is_not_there_and_shows_names_as_text(swarm, server):
    ran = swarm("list", *STORED[:2])
    assert (ran.code, Path("s.db").exists()) == (2, False) and "Nothing has been stored" in ran.err
    server.script("Hi")
    with Swarm(store=STORED[1]) as client:
        client.run(Agent(name="A\x1b[2J\nB"), [{"role": "user", "content": "Hi"}], conversation_id="c")
    assert swarm("list", *STORED[:2]).out.splitlines()[1].endswith("A\\x1b[2J B  c")
