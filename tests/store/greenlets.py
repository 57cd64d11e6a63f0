"""`python -m tests.store.greenlets WHEN URL...` patches its process with gevent, so a test cannot import it."""

# ruff: noqa: E402

import sys

from gevent import monkey

if sys.argv[1] == "late":  # As under gunicorn's --preload.
    import swarm.store  # noqa: F401
monkey.patch_all()

import asyncio
import logging
import os
import threading
import time
from contextlib import suppress

import gevent
import psutil
from gevent.event import Event

from swarm import Agent, Swarm, tool
from swarm.schemas.mcp import MCPConnection
from swarm.testing import ScriptedClient, call
from tests.modes import user

CROWD = 20
logging.getLogger("swarm").disabled = True  # It tells of each timeout.


def results(functions, *calls, stream=False, store=None, name=None):
    client = Swarm(ScriptedClient(list(calls), "OK"), store=store)
    response = client.run(Agent(functions=functions), user(), stream=stream, conversation_id=name)
    response = list(response)[-1]["response"] if stream else response
    return [message["content"] for message in response.messages if message["role"] == "tool"]


def crowd(action):
    runs = [gevent.spawn(action, number) for number in range(CROWD)]
    gevent.joinall(runs, timeout=60, raise_error=True)
    return [run.get(block=False) for run in runs]


def parallel_tools_take_a_thread_each_and_see_no_loop():
    everyone, counts = threading.Barrier(2 * CROWD, timeout=30), []

    @tool(read_only=True)
    def look(n: int):
        everyone.wait()
        counts.append((threading.active_count(), psutil.Process().num_fds()))
        return asyncio._get_running_loop() is None

    seen = crowd(lambda n: results([look], call("look", n=1), call("look", n=2), stream=n % 2))
    assert seen == [["True", "True"]] * CROWD, seen
    assert max(counts)[0] <= 2 * CROWD + 5 and max(counts)[1] < CROWD, counts


def async_tools_run_together_and_nest():
    everyone = asyncio.Barrier(CROWD)

    async def leaf():
        await asyncio.sleep(0.001)
        return "leaf"

    async def meet():
        await everyone.wait()
        return results([leaf], call("leaf"))[0]

    assert crowd(lambda n: results([meet], call("meet"))) == [["leaf"]] * CROWD


def timeouts_end_tools():
    gate = Event()

    @tool(timeout=0.02)
    async def sleep():
        await asyncio.sleep(60)

    block = tool("block", read_only=True, timeout=0.02)(lambda: gate.wait(60))
    for texts in crowd(lambda n: results([sleep, block], call("sleep"), call("block"))):
        assert ["timed out" in text for text in texts] == [True, True], texts
    gate.set()


def an_exit_or_a_kill_ends_only_its_own_run():
    inside, ended = Event(), []

    async def stay():
        try:
            inside.set()
            await asyncio.sleep(60)
        finally:
            ended.append("stay")

    async def leave():
        raise SystemExit

    staying = gevent.spawn(results, [stay], call("stay"))
    inside.wait()
    with suppress(SystemExit):
        results([leave], call("leave"))
        raise AssertionError("It did not exit.")
    assert not ended
    staying.kill()
    assert ended == ["stay"]


def stored_runs_share_a_store_and_let_go_when_killed(url):
    store = Swarm(store=url).store
    look = tool("look", read_only=True)(lambda n: time.sleep(0.01))

    def converse(number):
        return results([look], call("look", n=1), call("look", n=2), store=store, name=str(number))

    assert crowd(converse) == [["None", "None"]] * CROWD
    for number in range(10):
        with gevent.Timeout(number / 500, False):
            converse(number)
        assert converse(number) == ["None", "None"]
    store.close()


def an_mcp_server_answers():
    server = MCPConnection(command=sys.executable, args=["tests/tools/mcp_servers/unruly.py", os.devnull])
    with Swarm(ScriptedClient(call("pid"), "OK")) as client:
        assert client.run(Agent(mcp_connections=[server]), user()).messages[1]["content"].isdigit()
    assert asyncio._get_running_loop() is None


def a_fork_leaves_its_parent_working():
    if not (child := os.fork()):
        timeouts_end_tools()
        os._exit(0)
    async_tools_run_together_and_nest()
    assert os.waitpid(child, 0)[1] == 0


parallel_tools_take_a_thread_each_and_see_no_loop()
async_tools_run_together_and_nest()
timeouts_end_tools()
an_exit_or_a_kill_ends_only_its_own_run()
a_fork_leaves_its_parent_working()
if sys.argv[1] == "early":  # Its SDK is slow to import.
    an_mcp_server_answers()
for each in sys.argv[2:]:
    stored_runs_share_a_store_and_let_go_when_killed(each)
