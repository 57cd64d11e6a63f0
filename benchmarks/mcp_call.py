"""What a warm MCP call costs, against the mcp client's own: `python -m benchmarks.mcp_call`.

Ours includes what a run does for each call: getting the agent's tools, checking the arguments, crossing to
the MCP thread and back, and converting the result. Neither side checks the result against its output schema.
The second row is the mcp client with nothing added but that crossing, so it is the least that ours could cost.
"""

import asyncio
import random
import sys
import time
from functools import partial
from statistics import median

import mcp

from examples import mcp_server
from swarm.base.effects import Do, finish, finish_async
from swarm.mcp import McpServers
from swarm.schemas import MCPConnection

SERVER = {"command": sys.executable, "args": [mcp_server.__file__]}
ARGUMENTS = {"words": "middle"}
CALLS, ROUNDS = 50, 60


def ours(servers, connections):
    for _ in range(CALLS):
        search, _ = yield from servers.tools(connections, set())
        result = yield Do(partial(search.function, **search.check(ARGUMENTS)), inline=True)
        assert "Middlemarch" in result


async def theirs(client):
    for _ in range(CALLS):
        result = await client.call_tool("search_books", ARGUMENTS)
        assert "Middlemarch" in result.content[0].text


def theirs_from_a_thread(client, loop):
    for _ in range(CALLS):
        result = asyncio.run_coroutine_threadsafe(client.call_tool("search_books", ARGUMENTS), loop).result()
        assert "Middlemarch" in result.content[0].text


async def main():
    servers, connections = McpServers(), [MCPConnection(**SERVER)]

    async def blocking():
        finish(ours(servers, connections))

    async with mcp.Client(mcp.StdioServerParameters(**SERVER), validate_tool_results=False) as client:
        ways = {
            "mcp.Client": partial(theirs, client),
            "mcp.Client, from another thread": partial(
                asyncio.to_thread, theirs_from_a_thread, client, asyncio.get_running_loop()
            ),
            "Swarm": blocking,
            "AsyncSwarm": lambda: finish_async(ours(servers, connections)),
        }
        samples = {name: [] for name in ways}
        for _ in range(ROUNDS + 1):
            for name, way in random.sample(list(ways.items()), len(ways)):  # No row always follows another.
                wall, cpu = time.perf_counter(), time.process_time()
                await way()
                samples[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    servers.close()
    costs = {
        name: [median(kind) / CALLS * 1e6 for kind in zip(*s[1:], strict=True)] for name, s in samples.items()
    }
    print("| One call over stdio | wall µs | client CPU µs |\n| --- | --: | --: |")
    for name, cost in costs.items():
        cells = [
            f"{value:.0f} ({value / base:.2f}x)"
            for value, base in zip(cost, costs["mcp.Client"], strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    asyncio.run(main())
