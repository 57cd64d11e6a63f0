"""A second story for the kill test: a queue of handoffs, parallel delegates, a summary and a takeover."""

from collections import Counter

from swarm import Agent, Human
from swarm.history import summary
from swarm.testing import call
from tests.store import shop

desk = Human("Desk")
clerk = Agent(name="Clerk", instructions="Clerk", functions=[shop.charge])
orders = Agent(name="Orders", instructions="Orders", functions=[clerk.as_tool(parallel=True)])
billing = Agent(name="Billing", instructions="Billing", handoffs=[desk], history=summary(50))
triage = Agent(name="Triage", instructions="Triage", handoffs=[orders, billing])

EFFECTS = ["a", "b", "c"]
EARLIER = [{"role": "user", "content": "word " * 100}, {"role": "assistant", "content": "Noted."}]


def reply(messages):
    speaker, last = messages[0]["content"], messages[-1]
    if speaker == "Clerk":
        return "Filed." if last["role"] == "tool" else call("charge", item=last["content"])
    if speaker == "Orders":
        return "Ordered." if last["role"] == "tool" else [call("ask_clerk", task=item) for item in EFFECTS]
    if speaker == "Triage":
        return (
            "All done."
            if "Thanks." in str(messages)
            else [call("transfer_to_orders"), call("transfer_to_billing")]
        )
    return call("transfer_to_desk") if speaker == "Billing" else "They wrote a lot."


def converse(client, name, context):
    stored = client.peek(name) if client.store.has(name) else None
    if stored:  # Wherever the kill came, the desk's queue is true.
        assert name in [each.id for each in client.store.list(agent=stored.agent)]
    if not (stored and any("by" in message for message in stored.messages)):
        messages = [*EARLIER, {"role": "user", "content": "Go."}]
        assert (
            client.run(triage, messages, context, conversation_id=name, run_id="first").stop_reason == "human"
        )
        client.update(name, messages=[{"role": "assistant", "content": "Sorted."}], agent=triage, by="Dana")
    client.run(
        triage, [{"role": "user", "content": "Thanks."}], context, conversation_id=name, run_id="second"
    )


def check(done):
    said = [
        message["content"] for message in done.messages if message["role"] != "tool" and message["content"]
    ]
    assert said[2:] == ["Go.", "Ordered.", "Sorted.", "Thanks.", "All done."] and done.agent is triage
    assert sum("summary" in message for message in done.messages) == 1
    steps = Counter(step.kind for step in done.record.steps if not step.aside)
    assert steps == {"model": 11, "tool": 9}
