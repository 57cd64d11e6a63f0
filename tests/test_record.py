import pytest

from swarm import Agent, Result, tool
from swarm.schemas import ManySteps, UsageInfo, taken_handoffs
from swarm.testing import call
from tests.modes import user

SALES = Agent(name="Sales", instructions=lambda context: f"Sell to {context['who']}.")


def to_sales():
    return Result(agent=SALES, context_variables={"who": "Ada"})


TRIAGE = Agent(name="Triage", functions=[to_sales])


def test_each_call_is_a_step_that_on_step_sees_as_it_ends(mode, server):
    seen = []
    details = {
        "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    server.script(call("to_sales"), {"content": "Hello", "usage": server.usage | details})
    mode.using(on_step=lambda step: seen.append((step, len(server.requests))))
    response = mode.run(TRIAGE, "Bees?", max_turns=5)
    record = response.record
    first, handoff, last = record.steps
    assert seen == [(first, 1), (handoff, 1), (last, 2)]
    assert (first.kind, first.agent, first.tools, first.model) == (
        "model",
        "Triage",
        ["to_sales"],
        "gpt-6-luna",
    )
    assert (handoff.kind, handoff.handoff, handoff.context_change) == ("tool", "Sales", {"who": "Ada"})
    assert (last.instructions, last.response.choices.message.content) == ("Sell to Ada.", "Hello")
    assert all(0 < step.time < 60 for step in record.steps)
    assert response.usage == UsageInfo(
        prompt_tokens=20, completion_tokens=10, total_tokens=30, cached_tokens=4, reasoning_tokens=2
    )
    assert (record.agent_name, record.task, record.max_loops, record.total_tokens) == (
        "Triage",
        "Bees?",
        5,
        30,
    )
    assert (record.interactive, record.dynamic_temperature_enabled, record.stopping_token) == (
        False,
        False,
        None,
    )
    assert record.full_history.startswith("user: Bees?\n") and record.full_history.endswith("Sales: Hello")
    assert ManySteps.model_validate_json(record.model_dump_json()) == record
    assert '"functions":[]' in response.model_dump_json()


def test_unreported_usage_is_not_zero_nor_a_partial_sum(mode, server):
    usage, server.usage = server.usage, None
    server.script(call("to_sales"), {"content": "Hello", "usage": usage})
    response = mode.run(TRIAGE)
    assert (response.usage, response.record.total_tokens, response.record.steps[0].usage) == (
        UsageInfo(),
        None,
        None,
    )


@pytest.mark.parametrize("reported", [True, False])
def test_a_token_budget_stops_the_run_with_every_call_answered(mode, server, reported):
    server.usage = server.usage if reported else None
    server.script(call("to_sales"))
    response = mode.run(TRIAGE, token_budget=15)
    assert (response.stop_reason, response.agent, response.messages[-1]["role"]) == (
        "token_budget",
        SALES,
        "tool",
    )


def test_steps_share_their_prompt(mode, server):
    agent = Agent(instructions="Très long. " * 1000, functions=[user], output_type=int)
    server.script(call("user"), "1")
    first, _, last = mode.run(agent).record.steps
    assert first.instructions is last.instructions and first.tools is last.tools


def test_a_failing_observer_does_not_lose_the_history(mode, server):
    server.script(call("to_sales"))
    with pytest.raises(ZeroDivisionError) as raised:
        mode.using(on_step=lambda step: step.tool and 1 / 0).run(TRIAGE)
    assert raised.value.response_so_far.agent is SALES


def test_a_lost_handoff_reads_the_same_live_to_an_observer_and_from_the_store(mode, server, tmp_path):
    seen, other = [], Agent(name="Other")
    agent = Agent(functions=[to_sales, tool(name="to_other")(lambda: other)])
    mode.using(
        store=f"sqlite:///{tmp_path}/a.db",
        agents=[agent],
        on_step=lambda step: seen.append(step.model_copy()),
    )
    server.script([call("to_other"), call("to_sales")], "Hello")
    steps = mode.run(agent, conversation_id="c").record.steps
    assert steps == seen == mode.load("c").record.steps
    assert [step.handoff for step in taken_handoffs(steps)] == ["Sales"]


def test_a_pause_and_its_resume_make_one_record(mode, server):
    server.script(call("pay"), "Paid")
    paused = mode.run(Agent(functions=[tool(name="pay", approval=True)(lambda: "OK")]), "Pay")
    whole = paused.record.followed_by(mode.resume(paused, approve=[paused.pending[0].id]).record)
    assert (len(whole.steps), whole.total_tokens) == (3, 30)
    assert whole.full_history == "user: Pay\nAgent calls pay({})\npay: OK\nAgent: Paid"
