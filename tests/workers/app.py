"""What the workers of `takeover` run. Its side effects are lines in the file at $LEDGER."""

import os
import time

from swarm import Agent, tool
from swarm.testing import call
from tests.store.shop import note

STUCK = "c0:a"
"""This call takes effect and never returns, so its worker is sure to be killed before recording it."""


def charge(item: str, context_variables):
    effect = f"{context_variables['conversation']}:{item}"
    note(context_variables["ledger"], f"{effect}:{os.getpid()}")
    time.sleep(3600 if effect == STUCK else 0.2)
    return "done"


@tool(approval=True)
def refund(item: str, context_variables):
    return charge(item, context_variables)


billing = Agent(name="Billing", functions=[charge, refund])
triage = Agent(name="Triage", handoffs=[billing])


def context(conversation_id):
    return {"ledger": os.environ["LEDGER"], "conversation": conversation_id}


def reply(request):
    if request["tools"][0]["function"]["name"] == "transfer_to_billing":
        return call("transfer_to_billing")
    plan = [
        call("charge", item="a"),
        "Charged.",
        call("refund", item="b"),
        "Refunded.",
    ]
    return plan[sum(message["role"] == "assistant" for message in request["messages"])]
