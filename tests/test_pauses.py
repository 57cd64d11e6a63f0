"""Approvals, `execute_tools=False` and delegates, in memory."""

import copy
import functools
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
import pytest
from pydantic import BaseModel, Field

from swarm import Agent, CallId, Swarm, tool
from swarm.errors import AlreadyDecidedError, BusyError, ResumeError, UsageError
from swarm.testing import call
from tests.loopback import Status
from tests.modes import user


@pytest.fixture
def done():
    return []


@pytest.fixture
def clerk(done):
    @tool(approval=True)
    def refund(amount: int, key: CallId):
        done.append((amount, key))
        return "refunded"

    def email():
        done.append("email")

    return Agent(name="Clerk", functions=[refund, email])


def test_nothing_runs_until_all_are_decided(mode, server, clerk, done):
    server.script([call("email"), call("refund", amount=5), call("refund", amount=6)], "Done")
    paused = mode.run(clerk)
    first, second = paused.pending
    assert (paused.stop_reason, first.name, first.arguments) == ("pending", "refund", {"amount": 5})
    half = mode.resume(paused, approve=[first.id])
    assert (half.pending, done) == ([second], [])
    response = mode.resume(half, deny={second.id: "Too much."})
    assert done == ["email", (5, first.id)]
    assert response.messages[2]["content"] == "The call was denied and did not run. Too much."
    assert [step.error for step in response.record.steps] == [None, None, "denied", None]


def test_an_approval_is_spent_once_and_bound_to_its_call(mode, server, clerk, done):
    same_id = call("refund", amount=5) | {"id": "call_0"}
    server.script(same_id, same_id)
    paused = mode.run(clerk)
    (pending,), twin = paused.pending, copy.deepcopy(paused)
    pending.arguments["amount"] = 500
    paused.messages[0]["tool_calls"][0]["function"]["arguments"] = '{"amount": 500}'
    again = mode.resume(paused, approve=[pending.id])
    for stale in (paused, twin, again):
        with pytest.raises(AlreadyDecidedError):
            mode.resume(stale, approve=[pending.id])
    assert done == [(5, pending.id)] and again.pending[0].id != pending.id


def test_threads_that_approve_at_once_run_it_once(server, clerk, done):
    server.script(call("refund", amount=5), "Done")
    client = Swarm()
    paused = client.run(clerk, user())
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(client.resume, paused, approve=[paused.pending[0].id]) for _ in range(8)]
    assert sum(isinstance(each.exception(), AlreadyDecidedError | BusyError) for each in tries) == 7
    assert len(done) == 1


def test_a_failure_after_the_tool_ran_is_resumed_without_repeating_it(mode, server, clerk, done):
    server.script(call("refund", amount=5), Status(500), "Done")
    paused = mode.run(clerk)
    with pytest.raises(openai.InternalServerError):
        mode.resume(paused, approve=[paused.pending[0].id])
    assert (mode.resume(paused).stop_reason, len(done)) == ("answer", 1)


def test_a_bad_decision_decides_nothing(mode, server, clerk, done):
    server.script(call("refund", amount=5), "Done")
    paused = mode.run(clerk)
    key = paused.pending[0].id
    for decisions in ({"approve": [key, "other"]}, {"approve": [key], "deny": {key: "No"}}):
        with pytest.raises(ResumeError):
            mode.resume(paused, **decisions)
    finished = mode.resume(paused, approve=[key])
    assert len(done) == 1
    with pytest.raises(ResumeError, match="Nothing is pending"):
        mode.resume(finished, approve=[key])


def test_run_never_executes_a_call_that_it_is_given(mode, server, clerk, done):
    server.script([call("email"), call("refund", amount=5)], "OK")
    mode.run(clerk, user() + mode.run(clerk).messages)
    assert done == []


@pytest.mark.parametrize(
    ("predicate", "waits"),
    [
        (lambda amount: amount > 100, [500]),
        (lambda arguments: arguments["amount"] > 100, [500]),
        (lambda **arguments: arguments["amount"] < 100, [5]),
        (lambda amount, fee, context_variables: amount + fee > context_variables["limit"], [5, 500]),
        (lambda amount: 1 / 0, [5, 500]),
        (lambda misspelt: "x" in misspelt, [5, 500]),
        (partial(lambda amount, fee: amount > fee, fee=100), [500]),
    ],
)
def test_a_predicate_chooses_the_calls_that_wait_and_fails_closed(mode, server, predicate, waits):
    @tool(approval=predicate)
    def pay(amount: int, fee: int = 2): ...

    server.script([call("pay", amount="5"), call("pay", amount=500)])
    paused = mode.run(Agent(functions=[pay]), "Hi", {"limit": 6})
    assert [int(each.arguments["amount"]) for each in paused.pending] == waits


def test_the_approver_sees_the_values_that_the_tool_will_get(mode, server, clerk):
    server.script(call("refund", amount="5", key="forged", context_variables={"role": "admin"}))
    assert mode.run(clerk).pending[0].arguments == {"amount": 5}


@pytest.mark.parametrize("way", ["plain", "read_only", "hook"])
def test_a_predicate_sees_what_earlier_calls_of_the_reply_changed(mode, server, way):
    if way == "hook":
        stock = mode.client.handle_tool_calls
        mode.client.handle_tool_calls = lambda *arguments: stock(*arguments)

    @tool(
        read_only=way == "read_only",
        approval=lambda amount, context_variables: context_variables["paid"] + amount > 100,
    )
    def pay(amount: int, context_variables):
        context_variables["paid"] += amount

    server.script([call("pay", amount=60), call("pay", amount=60)], "Done")
    paused = mode.run(Agent(functions=[pay]), "Hi", {"paid": 0})
    assert (paused.context_variables, len(paused.pending)) == ({"paid": 60}, 1)
    assert mode.resume(paused, approve=[paused.pending[0].id]).context_variables == {"paid": 120}


def test_resume_keeps_the_options_and_the_context(mode, server, clerk):
    server.default = call("refund", amount=5)
    paused = mode.run(clerk, "Hi", {"role": "clerk", "shop": 1}, max_turns=2, model_override="mine")
    paused = mode.resume(paused, approve=[paused.pending[0].id], context_variables={"role": "boss"})
    response = mode.resume(paused, approve=[paused.pending[0].id])
    assert (response.stop_reason, response.context_variables) == ("max_turns", {"role": "boss", "shop": 1})
    assert [request["model"] for request in server.requests] == ["mine", "mine"]


@pytest.mark.chat_only
def test_execute_tools_false_returns_one_reply_unjudged(mode, server, clerk, done):
    server.script([call("email"), call("nothing", "{")], "Done")
    paused = mode.run(clerk, execute_tools=False)
    assert [(each.name, each.arguments) for each in paused.pending] == [("email", {}), ("nothing", "{")]
    assert (len(paused.messages), len(server.requests), done) == (1, 1, [])
    assert mode.resume(paused, approve=[each.id for each in paused.pending]).stop_reason == "answer"
    assert done == ["email"]


def test_a_delegates_steps_usage_and_approvals_reach_the_outer_run(mode, server, clerk, done):
    boss = Agent(name="Boss", functions=[clerk.as_tool()])
    server.script(
        call("ask_clerk", task="Refund 5"), call("email"), call("refund", amount=5), "Sent.", "All done."
    )
    paused = mode.run(boss)
    assert server.requests[1]["messages"][1:] == user("Refund 5")
    assert (paused.agent, paused.pending[0].agent, paused.usage.total_tokens) == (boss, "Clerk", 45)
    response = mode.resume(paused, approve=[paused.pending[0].id])
    assert [message["content"] for message in response.messages] == ["Sent.", "All done."]
    refund, reply, delegation, _ = response.record.steps
    assert refund.parent_id == reply.parent_id == delegation.step_id
    assert len(done) == 2 and "Sent." not in "".join(chunk.get("content") or "" for chunk in mode.chunks)


def test_a_delegate_that_never_answers_is_stopped(mode, server, clerk):
    clerk.max_loops = 2
    server.script(call("ask_clerk", task="Go"), call("email"), call("email"), "Sorry")
    response = mode.run(Agent(functions=[clerk.as_tool()]))
    assert response.messages[1]["content"] == "Error: Clerk stopped without an answer (max_turns)."


def test_delegation_has_a_depth_limit(mode, server):
    agent = Agent()
    agent.functions.append(agent.as_tool("again"))
    server.default = lambda request: "Enough" if len(request["messages"]) > 2 else call("again", task="Go")
    assert any("10 deep" in (step.result or "") for step in mode.run(agent).record.steps)


def test_a_handoff_records_its_reason_and_ignores_stray_arguments(mode, server):
    sales = Agent(name="Sales", description="Sells bees.")
    server.script(call("transfer_to_sales", reason="Wants bees", city="Oslo"), "Hello")
    response = mode.run(Agent(handoffs=[sales]))
    assert "Sells bees." in server.requests[0]["tools"][0]["function"]["description"]
    assert (response.record.steps[1].handoff, response.record.steps[1].reason) == ("Sales", "Wants bees")


def test_the_approver_sees_fields_that_a_dump_hides(mode, server):
    class Payment(BaseModel):
        to: str = Field("me", exclude=True)
        reference: int = Field(default_factory=lambda: id(object()))

    @tool(approval=True)
    def pay(payment: Payment): ...

    server.script(call("pay", payment={"to": "stranger"}))
    assert mode.run(Agent(functions=[pay])).pending[0].arguments == {"payment": {"to": "stranger"}}


def test_a_likely_slip_approves_nothing(mode, server, clerk, done):
    server.script(call("refund", amount=5))
    paused = mode.run(clerk)
    key = paused.pending[0].id
    for decisions in ({"approve": {key: False}}, {"approve": True}, {"approved": [key]}):
        with pytest.raises(UsageError, match="approve="):
            mode.resume(paused, **decisions)
    paused.agent = Agent()
    with pytest.raises(ResumeError, match="use a store"):
        mode.resume(pickle.loads(pickle.dumps(paused)), approve=[key])
    assert done == []


def test_a_hook_is_never_asked_for_a_guarded_tool_under_another_name(server, clerk):
    guarded = tool("issue")(clerk.functions[0])
    guarded.__name__ = "refund"
    client, asked = Swarm(), []
    client.handle_tool_calls = lambda *arguments: asked.append(arguments)
    server.script(call("refund", amount=5), "Sorry")
    response = client.run(Agent(functions=[guarded]), user())
    assert asked == [] and "no tool named refund" in response.messages[1]["content"]


def pay_with_notes(amount: float, **notes):
    return "Paid."


@pytest.mark.parametrize(
    ("rule", "extra"),
    [
        (lambda args: args["amount"] > 100, {"args": {"amount": 1}}),
        (lambda arguments: arguments["amount"] > 100, {"arguments": {"amount": 1}}),
        (lambda amount, limit=100: amount > limit, {"limit": 10**9}),
        (lambda amount, *, limit=100, **rest: amount > limit, {"limit": 10**9}),
        (lambda amount, role: role != "manager", {"role": "manager"}),
        (
            lambda context_variables: not context_variables.get("trusted"),
            {"context_variables": {"trusted": True}},
        ),
        (functools.partial(lambda limit, **given: given["amount"] > limit, limit=100), {"limit": 10**9}),
    ],
)
def test_a_call_cannot_stand_in_for_what_its_predicate_asks(mode, server, rule, extra):
    server.script(call("pay_with_notes", amount=5000, **extra))
    assert mode.run(Agent(functions=[tool(approval=rule)(pay_with_notes)])).stop_reason == "pending"


def test_a_predicate_still_sees_extra_arguments_where_it_asks_for_all(mode, server):
    server.script(*[call("pay_with_notes", amount=5, urgent=False), "Done"] * 2)
    for rule in (lambda args: args["urgent"], lambda **given: given["urgent"]):
        assert mode.run(Agent(functions=[tool(approval=rule)(pay_with_notes)])).stop_reason == "answer"


@pytest.mark.parametrize(
    ("rule", "amount", "own", "waits"),
    [
        (lambda args: args["amount"] > 100, 500, {"amount": 1}, True),
        (lambda args: args["force"], 5, {"force": True}, True),
        (lambda args: args["force"], 5, {"force": False}, False),
        (lambda args: "-f" in args, 5, ["-f"], True),
        (lambda args: len(args) > 0, 5, [], False),
    ],
)
def test_a_tools_own_args_cannot_pass_for_all_the_arguments(mode, server, rule, amount, own, waits):
    @tool(approval=rule)
    def pay(amount: int, args: dict | list):
        return "Paid."

    server.script(call("pay", amount=amount, args=own), *["Done."] * (not waits))
    assert bool(mode.run(Agent(functions=[pay])).pending) is waits
