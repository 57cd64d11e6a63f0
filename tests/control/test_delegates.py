"""Parallel delegates, `tool(...)` on a delegate, and `agent.run_async`."""

import asyncio
import threading
import time

import pytest

from swarm import Agent, AsyncSwarm, Swarm, tool
from swarm.errors import UsageError
from swarm.reports import Timeline
from swarm.testing import ScriptedClient, call
from tests.loopback import Status
from tests.modes import EVERYWHERE


def team(*functions):
    worker = Agent(name="Worker", instructions="worker", functions=list(functions))
    return Agent(name="Boss", instructions="boss", functions=[worker.as_tool(parallel=True)])


def play(*tasks):
    """The boss delegates each task. A worker calls the tool that its task begins with."""

    def reply(request):
        system, task, *later = (each["content"] for each in request["messages"])
        if system == "boss":
            return "All done." if later else [call("ask_worker", task=each) for each in tasks]
        if task == "fail":
            return Status(400)
        return f"Did {task}." if later else call(task.split()[0], item=task)

    return reply


@EVERYWHERE
def test_they_work_at_once_and_nothing_of_theirs_is_lost(mode, server, restart):
    together, tasks = threading.Barrier(4, timeout=20), [f"work {n}" for n in range(4)]

    def work(item: str, context_variables):
        together.wait()
        context_variables["done"][item] = True

    boss, server.default = team(work), play(*tasks)
    response = restart(boss).run(boss, "Go", {"done": {}}, conversation_id="c")
    assert [each["content"] for each in response.messages[1:5]] == [f"Did {task}." for task in tasks]
    stored = restart(boss).load("c")
    assert stored.usage.total_tokens == response.usage.total_tokens == 150
    assert stored.context_variables == {"done": dict.fromkeys(tasks, True)}
    assert [row.depth for row in Timeline.of_record(stored.record).rows] == [0, *[0, 1, 1, 1] * 4, 0]


@EVERYWHERE
def test_their_approvals_wait_together_while_the_others_finish(mode, server, restart):
    ran = []
    boss = team(
        tool("pay", approval=True)(lambda item: ran.append(item)), tool("work")(lambda item: ran.append(item))
    )
    server.default = play("pay 1", "work 2", "pay 3")
    first, second = restart(boss).run(boss, conversation_id="c").pending
    assert ran == ["work 2"] and len(mode.client.store.pending()) == 2
    assert restart(boss).resume("c", approve=[second.id]).pending == [first]
    assert restart(boss).resume("c", edit={first.id: {"item": "half"}}).text == "All done."
    assert sorted(ran) == ["half", "pay 3", "work 2"]


def test_what_runs_once_does_so_across_them(mode, server):
    ran = []
    server.default = play("pay 1", "pay 1", "pay 2")
    mode.run(team(tool("pay", once=True)(lambda item: time.sleep(0.05) or ran.append(item))))
    assert sorted(ran) == ["pay 1", "pay 2"]


def test_one_that_fails_does_not_cost_the_others_their_work(mode, server):
    ran = []
    server.default = play("fail", "work 1")
    with pytest.raises(Exception, match="scripted failure") as failed:
        mode.run(team(tool("work")(lambda item: ran.append(item))))
    server.default = "Fine."
    assert mode.resume(failed.value.response_so_far).text == "Fine." and ran == ["work 1"]


def test_a_delegation_can_need_approval(mode, server):
    delegate = tool(Agent(name="Worker").as_tool(), name="research", approval=lambda task: "costly" in task)
    server.script(call("research", task="costly"), "Found.", "Done.")
    paused = mode.run(Agent(functions=[delegate]))
    assert len(server.requests) == 1
    mode.resume(paused, edit={paused.pending[0].id: {"task": "cheap"}})
    assert server.requests[1]["messages"][-1]["content"] == "cheap"
    with pytest.raises(UsageError, match="no timeout"):
        tool(timeout=1)(delegate)


def test_run_async_gives_what_run_does(server):
    server.default = "Hello."
    for _ in range(2):  # The shared client must outlive a loop.
        assert asyncio.run(Agent().run_async("Hi")) == "Hello."
    client = AsyncSwarm(ScriptedClient(call("final_answer", value=4)))
    assert asyncio.run(Agent(output_type=int).run_async("2+2", client=client)) == 4
    with pytest.raises(UsageError, match="run_async an AsyncSwarm"):
        asyncio.run(Agent().run_async("Hi", client=Swarm()))
