"""The swarm whose conversations are in version_1.sql, and how commit 047d1c7 was made to write them:

PYTHONPATH=<a checkout of that commit> python tests/store/version_1.py > tests/store/version_1.sql
"""

import sqlite3
import tempfile

from swarm import Agent, Swarm, tool
from swarm.testing import ScriptedClient, call
from swarm.workers import Queue

CONTEXT = {"role": "guest", "profile": {"name": "Ada", "city": "Oslo"}, "cart": ["tea"]}


@tool(approval=True)
def refund(order: str):
    return f"Refunded {order}."


def log_in(context_variables):
    context_variables["role"] = "member"
    context_variables["profile"]["city"] = "Rome"
    context_variables["profile"]["tier"] = "gold"
    context_variables["cart"].append("jam")
    context_variables["visits"] = 1
    return "Welcome."


def to_sales():
    return sales


def to_billing():
    return billing


clerk = Agent(name="Clerk", instructions="File.", functions=[refund])
sales = Agent(name="Sales", instructions="Sell.")
billing = Agent(name="Billing", instructions="Bill.", functions=[refund, clerk.as_tool("ask_clerk")])
triage = Agent(name="Triage", instructions="Route.", functions=[log_in, to_sales, to_billing])

REPLIES = {
    "paused": [call("to_billing"), [call("refund", order="A"), call("refund", order="B")]],
    "delegate": [call("to_billing"), call("ask_clerk", task="Refund C."), call("refund", order="C")],
    "context": [call("log_in"), "You are in."],
    "lost": [[call("to_sales"), call("to_billing")], "Billing here."],
    "queued": ["Hello."],
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/swarm.db"
        for name, replies in REPLIES.items():
            with Swarm(ScriptedClient(*replies), store=url) as client:
                client.run(triage, [{"role": "user", "content": "Hi"}], CONTEXT, conversation_id=name)
        with Queue(url) as queue:
            queue.submit("queued", [{"role": "user", "content": "Still there?"}], {"n": 1}, run_id="2")
        for statement in sqlite3.connect(f"{folder}/swarm.db").iterdump():
            print(statement)
