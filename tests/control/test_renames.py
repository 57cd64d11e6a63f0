"""Stored conversations and waiting calls outlive a deploy."""

import pytest

from swarm import Agent, Swarm, tool
from swarm.check import check
from swarm.errors import UsageError
from swarm.stranded import stranded
from swarm.testing import ScriptedClient, call
from tests.modes import EVERYWHERE, user


def version(ran, desk="Billing", clerk="Clerk", name="refund", follows=False, kind=int):
    def former(old, new):
        return [old] if follows and old != new else []

    def work(amount: kind):
        ran.append(amount)
        return "Refunded."

    refund = tool(name, approval=True, once=True, former_names=former("refund", name))(work)
    inner = Agent(name=clerk, functions=[refund], former_names=former("Clerk", clerk))
    billing = Agent(name=desk, functions=[refund, inner.as_tool()], former_names=former("Billing", desk))
    return Agent(name="Triage", handoffs=[billing])


RENAMED = {"desk": "Payments", "clerk": "Filer", "name": "issue_refund"}
TO_BILLING, REFUND = call("transfer_to_billing"), call("refund", amount=5)


@EVERYWHERE
@pytest.mark.parametrize("delegated", [False, True])
def test_a_waiting_call_follows_its_agent_tool_and_delegate(mode, server, restart, delegated):
    ran = []
    server.script(TO_BILLING, *[call("ask_clerk", task="x")] * delegated, REFUND)
    key = restart().run(version(ran), conversation_id="c").pending[0].id
    server.default = "Done."
    response = restart(version(ran, **RENAMED, follows=True)).resume("c", approve=[key])
    assert (ran, response.agent.name, response.stop_reason) == ([5], "Payments", "answer")


def test_what_ran_once_does_not_run_again_under_its_new_name(store):
    ran = []
    client = Swarm(
        ScriptedClient(TO_BILLING, REFUND, "Done.", call("issue_refund", amount=5), "Done."), store=store
    )
    client.resume(
        paused := client.run(version(ran), user(), conversation_id="c"), approve=[paused.pending[0].id]
    )
    new = version(ran, **RENAMED, follows=True)
    assert [each.id for each in store.list(agent=new.handoffs[0])] == ["c"]
    assert not client.run(new, user(), conversation_id="c").pending and ran == [5]


def test_check_lists_what_a_version_would_strand_and_update_rescues_it(store):
    model = ScriptedClient(
        TO_BILLING, "Idle.", TO_BILLING, REFUND, TO_BILLING, call("ask_clerk", task="x"), REFUND
    )
    for name in ("idle", "waits", "inner"):
        Swarm(model, store=store).run(version([]), user(), conversation_id=name)

    def problems(**changes):
        return [f"{each.agent}: {each.problem}" for each in stranded(store, [version([], **changes)])]

    assert problems() == problems(**RENAMED, follows=True) == []
    [gone] = problems(desk="Payments")
    assert "former_names=['Billing']" in gone and gone.endswith("'idle', 'inner', 'waits'.")
    assert [each[-8:] for each in problems(name="issue_refund")] == ["'waits'.", "'inner'."]
    assert all("no longer fit" in each for each in problems(kind=list)) and len(problems(clerk="Filer")) == 2
    client = Swarm(ScriptedClient(), store=store, agents=[version([], desk="Payments")])
    assert client.update("idle", agent="Payments").agent.name == "Payments"


def test_a_former_name_that_another_agent_has_taken_is_never_guessed(store):
    Swarm(ScriptedClient(TO_BILLING, "Hi."), store=store).run(version([]), user(), conversation_id="c")
    new = version([], desk="Payments", follows=True)
    new.handoffs.append(Agent(name="Billing"))
    with pytest.raises(UsageError, match="Two agents are named 'Billing'"):
        Swarm(ScriptedClient(), store=store).run(new, user(), conversation_id="c")
    assert any("2 agents have this name" in each.problem for each in check(new))
