"""A stored conversation goes on with the very agent that it was handed to, and approvals are not wasted."""

import pytest

from swarm import Agent, Middleware, Result, tool
from swarm.errors import ResumeError, UsageError
from swarm.testing import call
from tests.modes import EVERYWHERE

pytestmark = EVERYWHERE
C = {"conversation_id": "c"}
FULL = Agent(name="Account", instructions="full")


def instructions(request):
    return request["messages"][0]["content"]


def paying(ran, name="pay"):
    def pay(amount: int):
        ran.append(amount)

    return tool(name=name, approval=True)(pay)


def ids(response):
    return [each.id for each in response.pending]


def test_a_handoff_whose_name_would_not_lead_back_is_refused_and_the_conversation_goes_on(restart, server):
    twin, cache = Agent(name="Account", instructions="twin"), {}
    makers = {
        "Two agents are named 'Account'": [
            lambda: FULL.model_copy(update={"instructions": "less"}),
            lambda: [twin, FULL][0],
        ],
        "knows no agent named 'New'": [
            lambda: Agent(name="New"),
            lambda: cache.setdefault("it", Agent(name="New")),
        ],
    }
    for cause, functions in makers.items():
        for function in functions:
            triage = Agent(name="Triage", instructions="triage", functions=[tool("go")(function)])
            server.script(call("go"), instructions)
            with pytest.raises(UsageError, match=rf"{cause}.*Swarm\(agents="):
                restart().run(triage, **C)
            assert restart().run(triage, **C).messages[-1]["content"] == "triage"
            assert "was not made" in server.requests[-1]["messages"][-2]["content"]


def test_the_work_of_a_tool_whose_handoff_is_refused_is_kept(restart, server):
    agent = Agent(
        functions=[
            tool("go")(lambda: Result(value="Booked.", agent=Agent(name="New"), context_variables={"n": 1}))
        ]
    )
    server.script(call("go"))
    with pytest.raises(UsageError):
        restart().run(agent, **C)
    whole = restart(agent).load("c")
    assert whole.messages[-1]["content"].startswith("Booked.\nError") and whole.context_variables == {"n": 1}
    assert (whole.agent, whole.record.steps[-1].handoff, whole.record.steps[-1].error) == (
        agent,
        None,
        "handoff refused",
    )


def test_a_shared_name_is_no_error_until_it_is_looked_up(restart, server):
    helper = Agent()
    agent = Agent(instructions="own", functions=[tool("look")(lambda: helper.name)])
    server.default = instructions
    assert [restart().run(agent, **C).agent for _ in range(2)] == [agent] * 2
    assert restart(agent).load("c").agent is agent


def test_a_paused_delegate_goes_on_as_itself_even_if_it_shares_a_name(restart, server):
    ran = []
    clerk = Agent(instructions="clerk", functions=[paying(ran)])
    boss = Agent(instructions="boss", functions=[clerk.as_tool("ask")])
    server.script(call("ask", task="Pay"), call("pay", amount=5), instructions, "Done")
    paused = restart().run(boss, **C)
    assert restart(boss).resume("c", approve=ids(paused)).messages[0]["content"] == "clerk" and ran == [5]


def test_an_agent_built_for_one_request_is_never_swapped_for_the_registered_one(restart, server):
    ran = []

    def build(role):
        return Agent(
            name="Triage", handoffs=[Agent(name="Account", instructions=role, functions=[paying(ran)])]
        )

    server.script(call("transfer_to_account"), call("pay", amount=5), instructions, instructions)
    paused = restart(build("admin")).run(build("guest"), **C)
    mode = restart(build("admin"))
    for attempt in (
        lambda: mode.load("c"),
        lambda: mode.resume("c", approve=ids(paused)),
        lambda: mode.run(Agent(), **C),
    ):
        with pytest.raises(UsageError, match="Pass agent="):
            attempt()
    assert mode.wait(mode.client.load("c", agent=build("guest"))).agent.instructions == "guest"
    assert mode.resume("c", approve=ids(paused), agent=build("guest")).messages[-1]["content"] == "guest"
    assert mode.run(build("guest"), **C).messages[-1]["content"] == "guest"


def test_an_equal_agent_is_as_good_as_the_registered_one(restart, server):
    server.script("OK")
    restart(Agent(name="A")).run(Agent(name="A"), **C)
    assert restart(Agent(name="A")).load("c").agent.name == "A"


@pytest.mark.parametrize("delegated", [False, True])
def test_an_approval_is_not_spent_on_a_call_that_can_no_longer_run(restart, server, store, delegated):
    def desk(function):
        agent = Agent(name="Billing", functions=[function])
        return Agent(functions=[agent.as_tool("ask")]) if delegated else agent

    ran = []
    server.script(*[call("ask", task="Pay")] * delegated, call("pay", amount=5))
    server.default = "Done"
    paused = restart().run(desk(paying(ran)), **C)
    before = store.export("c")
    schema_only = {"type": "function", "function": {"name": "pay"}}
    for changed in (paying(ran, "send"), tool("pay")(lambda amount, currency: 1), schema_only):
        with pytest.raises(ResumeError, match="pay can no longer run"):
            restart(desk(changed)).resume("c", approve=ids(paused))
    assert (
        ids(restart(Agent(name=desk(print).name)).resume("c")) == ids(paused) and store.export("c") == before
    )
    restart(desk(paying(ran))).resume("c", approve=ids(paused))
    assert ran == [5]


def test_an_earlier_approval_waits_again_if_its_tool_goes_before_it_runs(restart, server, store):
    ran = []
    both = Agent(functions=[paying(ran), paying(ran, "send")])
    server.script([call("pay", amount=1), call("send", amount=2)], "Done")
    first, second = ids(restart().run(both, **C))
    restart(both).resume("c", approve=[first])
    again = restart(Agent(functions=[paying(ran, "send")])).resume("c", approve=[second])
    assert (ids(again), ran, store.list()[0].pending) == ([first], [], 1)
    restart(both).resume("c", approve=[first])
    assert (ran, store.list()[0].pending) == ([1, 2], 0)


def test_a_waiting_call_can_be_seen_without_its_agent(restart, server):
    server.script(call("pay", amount=5))
    paused = restart().run(Agent(name="Billing", functions=[paying([])]), **C)
    mode = restart()
    seen = mode.wait(mode.client.peek("c"))
    assert (seen.agent, seen.stop_reason, seen.pending) == ("Billing", "pending", paused.pending)


def test_a_namesake_behind_another_first_agent_is_refused_even_if_it_was_not_known_then(restart, server):
    ran = []
    guest = Agent(name="Guest", handoffs=[Agent(name="Account", functions=[paying([])])])
    admin = Agent(name="Admin", handoffs=[Agent(name="Account", instructions="all", functions=[paying(ran)])])
    server.script(call("transfer_to_account"), call("pay", amount=5))
    paused = restart().run(guest, **C)
    with pytest.raises(UsageError, match="went from 'Guest'"):
        restart(admin).resume("c", approve=ids(paused))
    with pytest.raises(UsageError, match="went from 'Guest'"):
        restart().run(admin, **C)
    assert ran == [] and restart(guest).load("c").pending == paused.pending


def test_a_deployment_may_change_the_holder_or_rename_the_first_agent(restart, server):
    def first(name, instructions):
        return Agent(name=name, handoffs=[Agent(name="Account", instructions=instructions)])

    server.script(call("transfer_to_account"), "Hello.")
    restart().run(first("Triage", "old"), **C)
    for root in (first("Triage", "new"), first("Front", "old")):
        assert restart(root).load("c").agent is root.handoffs[0]
    both_changed = first("Front", "new")
    assert restart(both_changed, *both_changed.handoffs).load("c").agent is both_changed.handoffs[0]


def test_a_resume_by_id_needs_the_runs_own_rules_again(restart, server):
    class Gate(Middleware):
        def call(self, turn, call, run):
            return "Refused."

    ran = []
    agent = Agent(functions=[paying(ran)])
    server.script(call("pay", amount=5), "Done.")
    paused = restart().run(agent, middleware=[Gate()], **C)
    with pytest.raises(ResumeError, match="missing now: Gate"):
        restart(agent).resume("c", approve=ids(paused))
    response = restart(agent).resume("c", approve=ids(paused), middleware=[Gate()])
    assert (ran, response.messages[0]["content"]) == ([], "Refused.")
