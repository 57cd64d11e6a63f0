"""Threads, event loops, cancellation and abandoned streams."""

import asyncio
import contextvars
import gc
import threading
import time

import pytest

from swarm import Agent, AsyncSwarm, Result, Swarm, tool
from swarm.testing import call
from tests.modes import user


def results(response):
    return [message["content"] for message in response.messages if message["role"] == "tool"]


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_async_tools_share_one_loop_and_see_context_vars(mode, server):
    loops, variable = [], contextvars.ContextVar("variable")
    variable.set("seen")

    async def look():
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())
        return variable.get()

    server.script([call("look"), call("awaitable"), call("blocking")], "Done")
    agent = Agent(
        functions=[look, tool("awaitable")(lambda: look()), tool("blocking")(lambda: variable.get())]
    )
    assert results(mode.run(agent)) == ["seen"] * 3
    assert loops[0] is loops[1]


def test_a_sync_run_has_no_loop_underneath(server):
    async def inner():
        return threading.get_ident()

    server.script(call("own_loop"), "Done")
    response = Swarm().run(Agent(functions=[tool("own_loop")(lambda: asyncio.run(inner()))]), user())
    assert results(response) == [str(threading.get_ident())]


def test_a_sync_run_works_under_a_running_loop_and_nests(server):
    async def leaf():
        return "leaf"

    async def branch():
        return results(Swarm().run(Agent(functions=[leaf]), user()))[0]

    async def notebook():
        return Swarm().run(Agent(functions=[branch]), user())

    server.script(call("branch"), call("leaf"), "Inner", "Outer")
    assert results(asyncio.run(notebook())) == ["leaf"]


def test_a_blocking_tool_does_not_freeze_the_loop(server):
    released = threading.Event()

    async def main():
        def block():
            loop.call_soon_threadsafe(released.set)
            return released.wait(10)

        loop = asyncio.get_running_loop()
        return await AsyncSwarm().run(Agent(functions=[block]), user())

    server.script(call("block"), "Done")
    assert results(asyncio.run(main())) == ["True"]


def test_500_calls_run_in_order(mode, server):
    seen = []
    server.script([call("note", n=n) for n in range(500)], "Done")
    mode.run(Agent(functions=[tool("note")(lambda n: seen.append(n))]))
    assert seen == list(range(500))


def test_read_only_calls_run_together_capped_and_merge_in_order(mode, server):
    barrier, threads = threading.Barrier(16, timeout=20), []

    @tool(read_only=True)
    def look(n: int):
        threads.append(n)
        assert len(threads) <= 16
        barrier.wait()
        threads.remove(n)
        return Result(value=n, context_variables={"last": n})

    server.script([call("look", n=n) for n in range(32)], "Done")
    response = mode.run(Agent(functions=[look]))
    assert (results(response), response.context_variables) == ([str(n) for n in range(32)], {"last": 31})


def test_siblings_finish_before_a_failure_is_raised(mode, server):
    finished = []

    @tool(read_only=True)
    def look(n: int):
        time.sleep(0.05 * n)
        finished.append(1 / n)

    server.script([call("look", n=0), call("look", n=1)])
    with pytest.raises(ZeroDivisionError) as raised:
        mode.using(on_tool_error="raise").run(Agent(functions=[look]))
    assert finished == [1] and results(raised.value.response_so_far)[1] == "None"


def test_timeouts_are_told_to_the_model(mode, server):
    @tool(timeout=0.02)
    async def pay():
        await asyncio.sleep(30)

    release = threading.Event()
    server.script([call("pay"), call("look")], "Sorry")
    look = tool("look", read_only=True, timeout=0.02)(lambda: release.wait(30))
    assert results(mode.run(Agent(functions=[pay, look]))) == [
        "Error: pay timed out after 0.02 seconds. Its outcome is unknown.",
        "Error: look timed out after 0.02 seconds.",
    ]
    release.set()


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_passes_and_leaves_a_valid_history(mode, server, kind):
    def stop():
        raise kind

    agent = Agent(functions=[tool("ping")(lambda: "pong"), stop])
    server.script([call("ping"), call("stop"), call("ping")], "OK")
    with pytest.raises(kind) as raised:
        mode.run(agent)
    first, second, third = results(raised.value.response_so_far)
    assert first == "pong" and "outcome unknown" in second and "interrupted" in third
    assert mode.run(agent, user() + raised.value.response_so_far.messages + user()).stop_reason == "answer"


def test_a_timeout_on_a_stream_cancels_its_tool(server):
    events = []

    async def slow():
        try:
            await asyncio.sleep(30)
        finally:
            events.append("cancelled")

    async def main():
        stream = await AsyncSwarm().run(Agent(functions=[slow]), user(), stream=True)
        while await anext(stream) != {"delim": "end"}:
            pass
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.05)
        assert [chunk async for chunk in stream] == []

    server.script([call("slow"), call("slow")])
    asyncio.run(main())
    assert (events, len(server.requests)) == (["cancelled"], 1)


def test_an_abandoned_stream_runs_no_tool_and_keeps_no_connection(server):
    ran = []
    agent = Agent(functions=[tool("work")(lambda: ran.append(1))])
    server.default = ["word " * 30_000, call("work")]

    async def abandon(client):
        async for _ in await client.run(agent, user(), stream=True):
            break
        assert await asyncio.to_thread(eventually, lambda: not server.connections)

    client = Swarm()
    for _ in client.run(agent, user(), stream=True):
        break
    assert eventually(lambda: not server.connections)
    asyncio.run(abandon(AsyncSwarm()))
    assert ran == []


def test_a_stream_can_stop_after_this_turn(server):
    server.default = call("ping")
    stream = Swarm().run(Agent(functions=[tool("ping")(lambda: "pong")]), user(), stream=True)
    next(stream)
    stream.stop()
    response = list(stream)[-1]["response"]
    assert (results(response), response.stop_reason) == (["pong"], "stopped")


def test_clients_clean_up_by_themselves(server, recwarn):
    server.default = "OK"
    Swarm().run(Agent(), user())
    kept = AsyncSwarm()
    for _ in range(2):
        assert asyncio.run(kept.run(Agent(), user())).stop_reason == "answer"
    gc.collect()
    assert eventually(lambda: not server.connections)
    assert [str(each.message) for each in recwarn if "nclosed" in str(each.message)] == []
