"""Gates, people, `--context FILE:NAME` and `check --store` on the command line."""

import pytest

from swarm.testing import call

BANK = '''
from swarm import Agent, Human, tool

def is_staff(context):
    return context["role"] == "staff"

@tool(enabled=is_staff)
def whoami(context_variables):
    """Say who the user is."""
    return context_variables["db"].name

def context(conversation_id):
    with open("db.txt", "a") as db:
        yield {"role": "staff", "db": db}
        db.write("closed ")

billing = Agent(name="Billing", enabled=is_staff)
triage = Agent(name="Triage", functions=[whoami], handoffs=[billing, Human("Desk")])
'''
STORE = ("--store", "sqlite:///s.db")


@pytest.fixture(autouse=True)
def bank(project):
    project("bank.py", BANK)


def test_graph_shows_gates_and_people(swarm):
    shown = swarm("graph", "bank.py:triage").out
    assert all(
        each in shown
        for each in ("whoami (only if is_staff)", "Billing (only if is_staff)", "Desk (a person)")
    )
    assert "only if is_staff" in swarm("graph", "bank.py:triage", "--mermaid").out


@pytest.mark.parametrize("stored", [(), STORE])
def test_you_can_play_the_person_and_see_the_gates(swarm, server, stored):
    server.script(call("transfer_to_desk"), "Back.")
    typed = "/agent\nHelp\nI am here.\nThanks\n/agent Triage\n/why\nHi\n"
    shown = " ".join(swarm("chat", "bank.py:triage", *stored, stdin=typed).out.split())
    assert (
        "whoami (only if is_staff: closed now)" in shown and "not enabled whoami (only if is_staff)" in shown
    )
    assert "Desk › I am here." in shown and "You › Thanks" in shown and "Back." in shown
    assert {"role": "assistant", "content": "I am here."} in server.requests[-1]["messages"]


@pytest.mark.parametrize("command", ["run", "chat", "eval"])
def test_context_may_be_a_function_that_opens_and_closes(swarm, server, project, tmp_path, command):
    project("cases.yaml", "- input: Who?\n  contains: db.txt\n")
    server.script(call("whoami"), lambda request: request["messages"][-1]["content"])
    arguments = ["cases.yaml", "--run-tool", "whoami", "--agent"] if command == "eval" else []
    ended = swarm(command, *arguments, "bank.py:triage", "--context", "bank.py:context", stdin="Who?\n")
    assert (ended.code, (tmp_path / "db.txt").read_text()) == (0, "closed "), ended
    assert server.requests[-1]["messages"][-1]["content"] == "db.txt"


def test_reset_opens_the_context_anew(swarm, server, tmp_path):
    swarm("chat", "bank.py:triage", "--context", "bank.py:context", stdin="/reset\n")
    assert (tmp_path / "db.txt").read_text() == "closed closed "


def test_a_context_that_is_neither_is_refused(swarm):
    for spec, problem in [
        ("bank.py:triage", "is neither"),
        ("os:getcwd", "one argument"),
        ("bank.py:nope", "no attribute"),
        ("{a:b}", "not valid JSON"),
    ]:
        ended = swarm("run", "bank.py:triage", "Hi", "--context", spec)
        assert ended.code == 2 and problem in ended.err


def test_check_reads_the_store(swarm, server):
    assert swarm("check", "bank.py:triage", *STORE).code == 2
    server.script(call("transfer_to_sales"), "Hi.")
    swarm("run", "app.py:triage", "Hi", "--conversation", "c1", *STORE)
    ended = swarm("check", "bank.py:triage", *STORE)
    assert ended.code == 1 and "former_names=['Sales']. It strands 'c1'." in ended.out
    assert swarm("check", "bank.py:triage", *STORE, "--prefix", "x").code == 0
