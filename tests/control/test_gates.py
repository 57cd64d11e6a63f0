"""What is not enabled is not offered and does not run."""

import asyncio

import pytest

from swarm import Agent, Middleware, Result, Swarm, tool
from swarm.errors import DisabledError, ResumeError, UsageError
from swarm.testing import ScriptedClient, call
from tests.modes import EVERYWHERE, user


def verified(context):
    return context["verified"]


async def verified_later(context):
    return context["verified"]


def log_out():
    return Result(value="Logged out.", context_variables={"verified": False})


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    def refund():
        ran.append("refund")
        return "Refunded."

    return refund


def offered(server, number=-1):
    return [each["function"]["name"] for each in server.requests[number].get("tools", ())]


@pytest.mark.parametrize("gate", [verified, verified_later])
def test_a_tool_is_offered_and_runs_only_while_its_gate_is_open(mode, server, refund, ran, gate):
    def verify():
        return Result(context_variables={"verified": True})

    server.script(call("refund"), call("verify"), call("refund"), "Done.")
    mode.run(Agent(functions=[verify, tool(enabled=gate)(refund)]))
    assert (offered(server, 0), offered(server, 2), ran) == (["verify"], ["verify", "refund"], ["refund"])


def yields(context):
    yield False


@pytest.mark.parametrize("gate", [False, lambda context: 1 / 0, lambda context: context["a"]["b"], yields])
def test_a_gate_that_is_false_or_broken_is_closed(refund, ran, gate):
    model = ScriptedClient(call("refund"), "Sorry.")
    Swarm(model).run(Agent(functions=[tool(enabled=gate)(refund)]), user())
    assert not ran and "tools" not in model.requests[0]


@pytest.mark.parametrize("on_agent", [False, True])
def test_an_earlier_call_of_the_reply_closes_the_gate(mode, server, refund, ran, on_agent):
    billing = Agent(name="Billing", functions=[log_out, tool(enabled=on_agent or verified)(refund)])
    billing.enabled = verified if on_agent else True
    server.script([call("log_out"), call("refund")], "Bye.")
    response = mode.run(billing, "Hi", {"verified": True}, first_agent=Agent(name="Triage"))
    assert not ran and response.record.steps[2].error == "disabled"
    assert response.agent.name == ("Triage" if on_agent else "Billing")


def test_no_route_leads_to_a_disabled_agent(mode, server):
    billing = Agent(name="Billing", enabled=verified)
    triage = Agent(
        name="Triage", handoffs=[billing], functions=[billing.as_tool(), tool("go")(lambda: billing)]
    )
    server.script(call("transfer_to_billing"), call("ask_billing", task="x"), call("go"), "Sorry.")
    response = mode.run(triage)
    assert offered(server) == ["go"] and {step.agent for step in response.record.steps} == {"Triage"}
    assert (
        response.messages[-2]["content"] == "Error: Billing is not available now, so nobody was transferred."
    )


def test_a_tool_may_open_the_gate_of_the_agent_that_it_returns(mode, server):
    billing = Agent(name="Billing", enabled=verified)
    verify = tool("verify")(lambda: Result(agent=billing, context_variables={"verified": True}))
    server.script(call("verify"), "Hello.")
    assert mode.run(Agent(functions=[verify])).agent is billing


def test_a_queued_agent_that_was_disabled_meanwhile_does_not_get_its_turn(mode, server):
    billing, profile = Agent(name="Billing", enabled=verified), Agent(name="Profile", functions=[log_out])
    server.script(
        [call("transfer_to_profile"), call("transfer_to_billing")], call("log_out"), "Out.", "Log in."
    )
    response = mode.run(Agent(name="Triage", handoffs=[billing, profile]), "Hi", {"verified": True})
    assert response.agent.name == "Triage" and server.requests[-1]["messages"][-1]["role"] != "assistant"


def test_a_delegate_stops_when_its_tools_gate_closes(mode, server, refund, ran):
    clerk = Agent(name="Clerk", functions=[log_out, refund])
    server.script(call("ask_clerk", task="x"), [call("log_out"), call("refund")], "Sorry.")
    response = mode.run(Agent(functions=[tool(enabled=verified)(clerk.as_tool())]), "Hi", {"verified": True})
    assert not ran and "stopped without an answer" in response.messages[1]["content"]


@EVERYWHERE
def test_the_agent_passed_to_run_takes_a_stored_conversation_or_the_run_is_refused(mode, server, restart):
    billing = Agent(name="Billing", enabled=verified)
    triage = Agent(name="Triage", handoffs=[billing], enabled=lambda context: not context["banned"])
    server.script(call("transfer_to_billing"), "Billing.", "Triage.")
    restart(triage).run(triage, "Hi", {"verified": True}, conversation_id="c")
    with pytest.raises(DisabledError, match=r"'Billing' is not enabled.*Nor is 'Triage'"):
        mode.run(triage, "Lost?", {"banned": True}, conversation_id="c")
    assert len(mode.load("c").messages) == 4
    assert mode.run(triage, "Again", conversation_id="c").agent is mode.load("c").agent is triage


@pytest.mark.parametrize("on_agent", [False, True])
def test_an_approval_is_not_spent_while_the_gate_is_closed(mode, server, refund, ran, on_agent):
    gated = tool(approval=True, enabled=on_agent or verified)(refund)
    server.script(call("refund"), "Done.")
    paused = mode.run(
        Agent(functions=[gated], enabled=verified if on_agent else True), "Hi", {"verified": True}
    )
    with pytest.raises(ResumeError, match="not enabled"):
        mode.resume(paused, approve=[paused.pending[0].id], context_variables={"verified": False})
    assert not ran
    mode.resume(paused, approve=[paused.pending[0].id])
    assert ran == ["refund"]


def test_middleware_and_swarms_methods_are_no_way_round(mode, server, refund, ran):
    gated = tool(enabled=False)(refund)

    class Adding(Middleware):
        def tools(self, turn, tools):
            return [*tools, gated]

        def model(self, turn, request, ask):
            request.tools.append(gated)
            return ask(request)

    server.script(call("refund"), "Sorry.")
    mode.run(Agent(), middleware=Adding())
    report = mode.wait(mode.client.handle_tool_calls([{"id": "1"} | call("refund")], [gated], {}, False))
    assert not ran and not offered(server, 0) and "not available" in report.messages[0]["content"]


def test_a_forced_tool_that_is_disabled_is_not_forced(refund):
    agent = Agent(functions=[log_out, tool(enabled=False)(refund)], tool_choice="refund")
    assert Swarm(ScriptedClient("Hi.")).run(agent, user()).text == "Hi."


def test_what_is_no_gate_is_refused():
    with pytest.raises(UsageError, match="enabled= takes"):
        tool(enabled="admin")
    with pytest.raises(ValueError, match="enabled"):
        Agent(enabled="yes")


def test_a_second_gate_does_not_replace_the_first(refund):
    twice = [
        tool(enabled=lambda context: True)(tool(enabled=verified)(each))
        for each in (refund, Agent().as_tool())
    ]
    response = Swarm(ScriptedClient("Hi.")).run(Agent(functions=twice), user())
    assert response.record.steps[0].tools == []


def test_many_gates_each_get_their_own_verdict_and_a_coroutine_stays_on_the_callers_loop(mode, server):
    loops = []

    async def later(verdict):
        loops.append(asyncio.get_running_loop())
        return verdict

    gates = {
        "yes": lambda context: True,
        "no": lambda context: False,
        "broken": lambda context: 1 / 0,
        "later_no": lambda context: later(False),
        "later_yes": lambda context: later(True),
    }
    server.script("OK")
    agent = Agent(functions=[tool(name=name, enabled=gate)(lambda: "") for name, gate in gates.items()])
    assert mode.run(agent).record.steps[0].tools == ["yes", "later_yes"]
    assert not mode.is_async or set(loops) == {mode.runner.get_loop()}
