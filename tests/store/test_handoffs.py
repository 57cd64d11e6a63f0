"""The queue, `then` and `once` hold across processes."""

import pytest

from swarm import Agent, tool
from swarm.testing import call
from tests.loopback import Status
from tests.modes import EVERYWHERE

pytestmark = EVERYWHERE
C = {"conversation_id": "c"}


class Killed(BaseException):
    pass


def test_the_queue_survives_a_pause_and_a_failure(restart, server):
    orders = Agent(name="Orders", functions=[tool("cancel", approval=True)(lambda: "Cancelled.")])
    billing = Agent(name="Billing")
    triage = Agent(name="Triage", handoffs=[orders, billing])
    both = [call("transfer_to_orders"), call("transfer_to_billing")]
    server.script(both, call("cancel"), "One.", Status(401), "Two.")
    paused = restart().run(triage, **C)
    with pytest.raises(Exception, match="401"):
        restart(triage).resume("c", approve=[paused.pending[0].id])
    assert restart(triage).resume("c").agent is billing
    assert restart(triage).load("c").text == "One.\n\nTwo."


def test_then_gets_the_next_stored_message(restart, server):
    billing = Agent(name="Billing", instructions="billing")
    billing.then = triage = Agent(name="Triage", instructions="triage", handoffs=[billing])
    server.script(call("transfer_to_billing"), "Done.", lambda request: request["messages"][0]["content"])
    restart().run(triage, **C)
    assert restart(triage).load("c").agent is triage
    assert restart().run(triage, **C).text == "triage"


def test_once_holds_for_the_whole_conversation_and_for_an_unknown_outcome(restart, server):
    ran = []

    @tool(once=True)
    def pay(amount: int):
        ran.append(amount)
        if amount == 6:
            raise Killed
        return "Paid."

    agent = Agent(functions=[pay])
    server.script(call("pay", amount=5), call("pay", amount=6))
    with pytest.raises(Killed):
        restart().run(agent, **C)
    server.script([call("pay", amount=5), call("pay", amount=6)], "Done.")
    first, second = restart().run(agent, **C).messages[1:3]
    assert ran == [5, 6] and first["content"] == "Paid." and "outcome unknown" in second["content"]


def test_a_typed_answer_is_read_back_though_then_has_the_conversation(restart, server):
    agent = Agent(name="Counter", output_type=list[int], then=Agent(name="Triage"))
    server.script("[1, 2]")
    outputs = [restart().run(agent, run_id="r", **C).output for _ in range(2)]
    assert [*outputs, restart(agent).load("c").output] == [[1, 2]] * 3
