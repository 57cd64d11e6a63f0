"""How a stored turn grows with its conversation and with its swarm: `python -m benchmarks.stored_turns`.

A turn is a tool call and an answer, over loopback HTTP and in SQLite. The two sizes take turns, so that a
noisy moment hits both. The figure is the client's CPU, as a median.
"""

import sys
import tempfile
import time
from statistics import median

from swarm import Agent, Swarm
from swarm.history import last_exchanges, summary, token_cap
from swarm.testing import ScriptedClient, call

from .canned import canned_server

TEXT = "A sentence of the usual length in a support chat. " * 4
ASK = [{"role": "user", "content": TEXT}]
TURN = [call("look_up", order="A-17"), TEXT]
SAMPLES = 15


def look_up(order: str):
    return {"order": order, "status": "shipped", "note": TEXT}


def lengthen(store, name, messages):
    agent = Agent(functions=[look_up], history=last_exchanges(1))
    for _ in range(messages // 4):
        Swarm(ScriptedClient(*TURN), store=store).run(agent, ASK, conversation_id=name)


def routers(count):
    """Each agent has a function of its own that may return any of the others."""
    agents = {}

    def add(name):
        def route(to: str):
            return agents.get(to, f"{name} knows no {to}.")

        agents[name] = Agent(name=name, functions=[route])

    for number in range(count):
        add(f"Desk {number}")
    return agents["Desk 0"]


def row(label, turn, sizes):
    samples = [[turn(size) for size in sizes] for _ in range(SAMPLES)]
    small, large = map(median, zip(*samples, strict=True))
    print(
        f"| {sizes[0]:,} / {sizes[1]:,} {label} | {small:.1f} | {large:.1f} | {large / small:.1f} |",
        flush=True,
    )


def measure(client, server, parts):
    def timed(agent, name, replies):
        server.script(replies)
        start = time.process_time()
        response = client.run(agent, ASK, conversation_id=name)
        spent = time.process_time() - start
        assert response.text == TEXT and not any(step.error for step in response.record.steps)
        return spent * 1000

    def after(history):
        agent = Agent(functions=[look_up], history=history)
        return lambda size: timed(agent, str(size), TURN)

    def first_in_this_process(size):
        client.store.close()
        client.store.has(str(size))  # To connect.
        return after(token_cap(4000))(size)

    def handed_on(size):
        return timed(swarms[size], f"{size} agents", [call("route", to=f"Desk {size - 1}"), TEXT])

    print("| ms of CPU for a stored turn | Small | Large | Ratio |\n|---|--:|--:|--:|")
    if "messages" in parts:
        lengths = 500, 5000
        for length in lengths:
            lengthen(client.store, str(length), length)
        row("messages, `token_cap(4000)`", after(token_cap(4000)), lengths)
        brief = Agent(provider=ScriptedClient(*[TEXT] * 1000))
        row("messages, `summary(4000)`", after(summary(4000, brief)), lengths)
        row("messages, all of them sent", after(None), lengths)
        row("messages, `token_cap(4000)`, not in memory", first_in_this_process, lengths)
    if "agents" in parts:
        swarms = {size: routers(size) for size in (50, 500)}
        row("agents whose routers share a dict", handed_on, list(swarms))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        canned_server() as server,
        Swarm(base_url=server.url, api_key="none", store=f"sqlite:///{folder}/bench.db") as client,
    ):
        measure(client, server, sys.argv[1:] or ["messages", "agents"])
