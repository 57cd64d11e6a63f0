"""The core's features at a usual size and at ten times that, through each interface, over loopback HTTP.

Run with `python -m benchmarks.features [name ...]`. The figure is the client's CPU, as the median of five.
"""

import asyncio
import gc
import statistics
import sys
import time
import tracemalloc
from datetime import date

from pydantic import BaseModel

from swarm import Agent, AsyncSwarm, Provider, Swarm, tool
from swarm.guards import check_input, check_output
from swarm.history import token_cap
from swarm.testing import ScriptedClient, call
from swarm.tools.toolbox import toolbox

from .canned import canned_server

ASK = [{"role": "user", "content": "Go"}]


class Line(BaseModel):
    sku: str
    day: date


def fresh_tool(number):
    def find(query: str, limit: int = 10, lines: list[Line] | None = None):
        return "found"

    find.__name__ = f"find_{number}"
    find.__doc__ = (
        f"Search shelf {number} at {time.time_ns()}.\n\nArgs:\n    query: Words.\n    limit: At most."
    )
    return find


def history(size):
    sent = call("find_0", query="x" * 40)
    return [
        message
        for n in range(size // 4)
        for message in (
            {"role": "user", "content": f"Frage {n}: " + "größer " * 20},
            {"role": "assistant", "content": None, "tool_calls": [sent | {"id": f"c{n}"}], "sender": "Agent"},
            {"role": "tool", "tool_call_id": f"c{n}", "content": "row " * 50},
            {"role": "assistant", "content": "Antwort " * 20, "sender": "Agent"},
        )
    ] + ASK


def one_tool(function, arguments=None, **options):
    """An agent, its replies, and the run's options."""
    return Agent(functions=[function]), [call(function.__name__, arguments), "Done"], options


def many_tools(size):
    return Agent(functions=[fresh_tool(n) for n in range(size)]), [call("find_0", query="x"), "Done"], {}


def long_history(size):
    return one_tool(fresh_tool(0), {"query": "x"}, messages=history(size))


def filtered_history(size):
    agent, replies, options = long_history(size)
    agent.history = token_cap(4000)
    return agent, replies, options


def responses_wire(size):
    agent, _, options = long_history(size)
    agent.provider = "responses"
    return agent, ["Done"], options


def messages_wire(size):
    agent, replies, options = responses_wire(size)
    agent.provider = "messages"
    return agent, replies, options


def guarded_history(size):
    agent, replies, options = long_history(size)
    return agent, replies, options | {"middleware": [check_input(accept), check_output(accept)]}


def accept(text):
    return None


def gated_tools(size):
    agent, replies, options = many_tools(size)
    agent.functions = [tool(enabled=lambda context: True)(function) for function in agent.functions]
    return agent, replies, options


def queued_handoffs(size):
    desks = [Agent(name=f"d{n}") for n in range(size)]
    return Agent(handoffs=desks), [[call(f"transfer_to_d{n}") for n in range(size)], *["Done"] * size], {}


def parallel_delegates(size):
    asking = [call("ask_clerk", task=str(n)) for n in range(size)]
    return Agent(functions=[Agent(name="clerk").as_tool(parallel=True)]), [asking, *["Done"] * (size + 1)], {}


def text_result(size):
    text = "Zeile für Zeile\n" * (size // 17)

    def read():
        return text

    return one_tool(read)


def rows_result(size):
    rows = [{"id": n, "name": f"Row {n}", "day": date(2027, 1, 2)} for n in range(size)]

    def query():
        return rows

    return one_tool(query)


def large_context(size):
    def visit(context_variables):
        context_variables["visits"] += 1

    users = {f"user{n}": {"name": "Ada", "tags": ["a", "b"]} for n in range(size)}
    return one_tool(visit, context_variables={"users": users, "visits": 0})


def typed_output(size):
    lines = [{"sku": f"S{n}", "day": "2027-01-02"} for n in range(size)]
    return Agent(output_type=list[Line]), [call("final_answer", value=lines)], {}


def many_calls(size):
    return Agent(functions=[fresh_tool(0)]), [[call("find_0", query=str(n)) for n in range(size)], "Done"], {}


RUNS = {
    "tools offered": (many_tools, 50),
    "messages": (long_history, 500),
    "messages, token cap": (filtered_history, 500),
    "messages, Responses wire": (responses_wire, 500),
    "messages, Messages wire": (messages_wire, 500),
    "messages, two guards": (guarded_history, 500),
    "gated tools": (gated_tools, 50),
    "handoffs in one reply": (queued_handoffs, 3),
    "parallel delegates": (parallel_delegates, 4),
    "bytes of tool result": (text_result, 1_000_000),
    "rows of tool result": (rows_result, 2000),
    "context entries": (large_context, 1000),
    "items of typed output": (typed_output, 200),
    "calls in one reply": (many_calls, 50),
}


def milliseconds(work, prepare=lambda: None):
    samples = []
    for _ in range(6):
        prepare()
        start = time.process_time()
        work()
        samples.append(time.process_time() - start)
    return statistics.median(samples[1:]) * 1000


def through_each_interface(make, size, server):
    agent, replies, options = make(size)
    if agent.provider:
        agent.provider = Provider("wire", server.url, needs_key=False, wire=agent.provider)
    options = {"messages": ASK} | options
    client, later = (
        Swarm(base_url=server.url, api_key="none"),
        AsyncSwarm(base_url=server.url, api_key="none"),
    )

    async def streamed_later():
        return [chunk async for chunk in await later.run(agent, stream=True, **options)][-1]["response"]

    def checked(run):
        response = run()
        assert response.stop_reason == "answer" and not any(step.error for step in response.record.steps)

    with asyncio.Runner() as runner:
        ways = (
            lambda: client.run(agent, **options),
            lambda: list(client.run(agent, stream=True, **options))[-1]["response"],
            lambda: runner.run(later.run(agent, **options)),
            lambda: runner.run(streamed_later()),
        )
        return [milliseconds(lambda way=way: checked(way), lambda: server.script(replies)) for way in ways]


def on_a_new_client(server):
    """As programs for OpenAI's Swarm often make one for each request."""
    return milliseconds(
        lambda: Swarm(base_url=server.url, api_key="none").run(Agent(), ASK), lambda: server.script(["Done"])
    )


def long_record(steps):
    """Always ten turns: each turn sends the whole history, which would hide what the record costs."""
    agent = Agent(instructions="Rule. " * 2000, functions=[fresh_tool(0)])
    model = ScriptedClient(
        *([call("find_0", query=f"{turn} {n}") for n in range(steps // 10 - 1)] for turn in range(10))
    )
    return Swarm(model).run(agent, ASK, max_turns=10).record


def main(names):
    def row(label, small, large):
        print(
            f"| {label} | "
            + " | ".join(f"{a:.1f} / {b:.1f}" for a, b in zip(small, large, strict=True))
            + " |"
        )

    print("| ms of CPU, small / large | sync | streamed | async | async streamed |\n|---|---|---|---|---|")
    with canned_server() as server:
        for name, (make, size) in RUNS.items():
            if not names or name in names:
                small, large = (through_each_interface(make, each, server) for each in (size, size * 10))
                row(f"{size:,} / {size * 10:,} {name}", small, large)
        print(f"\na run on a client of its own: {on_a_new_client(server):.1f} ms")
    for size in (50, 500):
        defining = milliseconds(lambda size=size: [Agent(name=f"A{n}") for n in range(size)])
        compiling = milliseconds(
            lambda size=size: toolbox(Agent(functions=list(map(fresh_tool, range(size)))))
        )
        print(f"defining {size} agents: {defining:.2f} ms; compiling {size} new tools: {compiling:.1f} ms")
    for steps in (200, 2000):
        spent = milliseconds(lambda steps=steps: long_record(steps))
        tracemalloc.start()
        record = long_record(steps)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print(f"a run of {len(record.steps)} steps: {spent:.0f} ms, and its record holds {held / 1e6:.2f} MB")


if __name__ == "__main__":
    main(sys.argv[1:])
