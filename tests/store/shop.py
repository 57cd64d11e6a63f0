"""A swarm for tests that span processes. Its side effects are lines in a file, and its model keeps no state."""

import os
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from swarm import Agent, Result, tool
from swarm.testing import call
from swarm.testing.scripted import completion
from tests.loopback import check_request


def note(path, line):
    """One unbuffered write, so that a kill leaves all of it or none."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


def lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def charge(item: str, context_variables):
    note(context_variables["ledger"], item)
    return Result(value=f"done {item}", context_variables={f"did {item}": True})


@tool(approval=True)
def refund(item: str, context_variables):
    return charge(item, context_variables)


@tool(read_only=True)
def look_up(item: str):
    return f"found {item}"


clerk = Agent(name="Clerk", instructions="Clerk", functions=[charge])
billing = Agent(
    name="Billing", instructions="Billing", functions=[charge, refund, look_up, clerk.as_tool("ask_clerk")]
)
triage = Agent(name="Triage", instructions="Triage", functions=[charge], handoffs=[billing])

EFFECTS = ["a", "b", "c", "d", "e"]
PLANS = {
    "Triage": [call("charge", item="a"), call("transfer_to_billing")],
    "Clerk": [call("charge", item="e"), "Filed."],
    "Billing": [
        None,  # Triage's charge. Its handoff is not sent.
        [call("look_up", item="x"), call("look_up", item="y"), call("charge", item="b")],
        [call("refund", item="c"), call("charge", item="d")],
        call("ask_clerk", task="File it."),
        "All done.",
    ],
}


def model(reply_to):
    def create(**request):
        check_request(request)
        return completion(reply_to(request["messages"]), False, len(request["messages"]))

    return SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))


def by_plan(messages):
    return PLANS[messages[0]["content"]][sum(message["role"] == "assistant" for message in messages)]


def converse(client, name, context):
    response = client.run(
        triage, [{"role": "user", "content": "Go."}], context, conversation_id=name, run_id="only"
    )
    if response.pending:
        client.resume(response, approve=[call.id for call in response.pending])


def check(done):
    assert (done.messages[-1]["content"], done.agent.name) == ("All done.", "Billing")
    assert sum(message["role"] == "user" for message in done.messages) == 1
    assert Counter(step.kind for step in done.record.steps) == {"model": 8, "tool": 9}
