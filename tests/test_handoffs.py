"""What the receiver of a handoff is sent, and who speaks after whom."""

import itertools
import json

import pytest
from pydantic import BaseModel

from swarm import Agent, Result, tool
from swarm.errors import LoopError, OutputError, UsageError
from swarm.history import no_tool_traffic
from swarm.schemas import taken_handoffs
from swarm.testing import call
from tests.modes import user


@pytest.fixture
def triage():
    def refund(order: str):
        return f"Refunded {order}."

    billing = Agent(name="Billing", instructions="billing", functions=[refund])
    orders = Agent(name="Orders", instructions="orders", handoffs=[billing])
    first = Agent(name="Triage", instructions="triage", handoffs=[billing, orders])
    billing.handoffs = [first, orders]
    return first


def sent(server, number=-1):
    """Without the instructions."""
    return [(each["role"], each.get("content")) for each in server.requests[number]["messages"][1:]]


def speakers(server):
    return [request["messages"][0]["content"].split()[0] for request in server.requests]


def test_the_receiver_is_not_shown_the_handoff_and_the_response_is_whole(mode, server, triage):
    server.script({"content": "I will pass you on.", "tool_calls": [call("transfer_to_billing")]}, "Done.")
    response = mode.run(triage)
    assert sent(server) == [("user", "Hi")]
    assert [each["content"] for each in response.messages] == [
        "I will pass you on.",
        '{"assistant": "Billing"}',
        "Done.",
    ]
    assert response.text == "I will pass you on.\n\nDone."


def test_one_setting_sends_everything_as_swarm_did(mode, server, triage):
    server.script(call("transfer_to_billing"), "Done.")
    mode.using(show_handoffs=True).run(triage)
    assert [role for role, _ in sent(server)] == ["user", "assistant", "tool"]


def test_a_history_without_senders_hides_only_the_handoff_to_the_speaker(mode, server, triage):
    server.script(call("transfer_to_billing"), call("refund", order="A"), "Done.", "Bye.")
    response = mode.run(triage)
    plain = [{key: each[key] for key in each if key != "sender"} for each in response.messages]
    mode.run(response.agent, user() + plain + user("Thanks"))
    assert [role for role, _ in sent(server)][:5] == ["user", "assistant", "tool", "assistant", "user"]


def test_a_results_own_value_and_a_functions_arguments_reach_the_receiver(mode, server):
    receiver = Agent(name="B")

    def verify():
        return Result(value="Verified as Ada.", agent=receiver)

    def escalate(summary: str):
        return receiver

    for first, wanted in [(call("verify"), "Verified as Ada."), (call("escalate", summary="Late"), "Late")]:
        server.script(first, "Done.")
        mode.run(Agent(name="A", functions=[verify, escalate]))
        [_, (role, note)] = sent(server)
        assert role == "user" and wanted in note and "not from the user" in note


def test_work_beside_a_handoff_stays_and_the_receiver_is_told_to_do_the_rest(mode, server, triage):
    server.script([call("refund", order="A"), call("transfer_to_orders", reason="Track B.")], "Done.")
    mode.run(triage.handoffs[0])
    *_, result, (_, note) = sent(server)
    assert result == ("tool", "Refunded A.") and "rest of the user's message: Track B." in note
    assert "transfer_to" not in json.dumps(server.requests[-1]["messages"])


def test_the_receiver_is_told_to_give_a_result_that_nobody_has(mode, server, triage):
    triage.handoffs[1].functions = [tool("track")(lambda: "In Oslo.")]
    server.script([call("refund", order="A"), call("transfer_to_orders")], call("track"), "Both.")
    mode.run(triage.handoffs[0])
    assert "theirs too" in sent(server)[-1][1] and "theirs too" not in str(sent(server, 1))


@pytest.mark.parametrize(("answer", "reminded"), [("Refunded.", True), ("Which order?", False)])
def test_a_desk_is_reminded_of_its_handoffs_unless_it_has_asked_something(
    mode, server, triage, answer, reminded
):
    server.script(call("transfer_to_billing"), answer, "OK.")
    response = mode.run(triage)
    mode.run(response.agent, user() + response.messages + user("Order B"))
    assert ("transfer tools" in sent(server)[-1][1]) == reminded


def test_an_agent_that_gets_a_message_back_is_told_so(mode, server, triage):
    server.script(call("transfer_to_billing"), call("transfer_to_triage"), "Sorry.")
    mode.run(triage)
    assert "handed back to you" in sent(server)[-1][1]


def test_what_an_agent_was_sent_stays_the_start_of_its_later_requests(mode, server, triage):
    both = [call("transfer_to_orders"), call("transfer_to_billing")]
    server.script(both, "Tracked.", call("refund", order="A"), "Refunded.", "Bye.")
    response = mode.run(triage)
    mode.run(response.agent, user() + response.messages + user("Thanks"))
    requests = [request["messages"] for request in server.requests[2:]]
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(requests))
    for messages in (request["messages"] for request in server.requests):
        roles = [each["role"] for each in messages]
        assert roles.count("system") == 1 and roles[-1] != "assistant"


def test_each_declared_handoff_of_a_reply_gets_its_turn_and_its_part(mode, server, triage):
    both = [call("transfer_to_orders", reason="Track B"), call("transfer_to_billing", reason="Refund A")]
    server.script(both, "B is in Oslo.", call("refund", order="A"), "A is refunded.")
    response = mode.run(triage)
    assert speakers(server) == ["triage", "orders", "billing", "billing"]
    assert "Track B" in sent(server, 1)[-1][1] and "Refund A" in sent(server, 2)[-1][1]
    assert (response.text, response.agent.name) == ("B is in Oslo.\n\nA is refunded.", "Billing")
    assert [step.handoff for step in taken_handoffs(response.record.steps)] == ["Orders", "Billing"]
    if mode.stream:
        assert [each["to"] for each in mode.chunks if each.get("event") == "handoff"] == ["Orders", "Billing"]


def test_an_agent_in_the_queue_that_is_handed_to_gets_one_turn(mode, server, triage):
    both = [call("transfer_to_orders"), call("transfer_to_billing")]
    server.script(both, call("transfer_to_billing"), "Done.")
    assert mode.run(triage).stop_reason == "answer" and speakers(server) == ["triage", "orders", "billing"]


def test_of_agents_that_functions_return_the_last_still_wins(mode, server):
    a, b = Agent(name="A", instructions="a"), Agent(name="B", instructions="b")
    agent = Agent(instructions="first", functions=[tool("to_a")(lambda: a), tool("to_b")(lambda: b)])
    server.script([call("to_a"), call("to_b")], "Done.")
    assert mode.run(agent).agent is b and speakers(server) == ["first", "b"]
    assert sent(server) == [("user", "Hi")]


def test_the_queue_survives_a_pause(mode, server, triage):
    triage.handoffs[1].functions.append(tool("cancel", approval=True)(lambda: "Cancelled."))
    server.script([call("transfer_to_orders"), call("transfer_to_billing")], call("cancel"), "One.", "Two.")
    paused = mode.run(triage)
    assert mode.resume(paused, approve=[paused.pending[0].id]).text == "One.\n\nTwo."


def test_a_delegates_queue_answers_as_one_result(mode, server, triage):
    both = [call("transfer_to_orders"), call("transfer_to_billing")]
    server.script(call("ask_triage", task="Both"), both, "One.", "Two.", "Done.")
    assert mode.run(Agent(functions=[triage.as_tool()])).messages[1]["content"] == "One.\n\nTwo."


@pytest.mark.parametrize("reply", ["Done.", call("finish")])
def test_then_gets_the_next_message_and_no_model_call(mode, server, triage, reply):
    billing = triage.handoffs[0]
    billing.then = triage
    billing.functions.append(tool("finish")(lambda: Result(value="Done.", final=True)))
    server.script(call("transfer_to_billing"), reply)
    response = mode.run(triage)
    assert (response.agent, response.text, response.messages[-1]["sender"]) == (triage, "Done.", "Billing")


def test_then_waits_for_an_answer_and_keeps_the_typed_output(mode, server, triage):
    class Total(BaseModel):
        amount: int

    agent = Agent(functions=[tool("pay", approval=True)(lambda: "Paid.")], output_type=Total, then=triage)
    server.script(call("pay"), call("final_answer", amount=5))
    paused = mode.run(agent)
    response = mode.resume(paused, approve=[paused.pending[0].id])
    assert (paused.agent, response.agent, response.output) == (agent, triage, Total(amount=5))


def test_a_routers_prose_is_never_shown_and_it_is_asked_again(mode, server, triage):
    triage.routes_only = True
    server.script("I have transferred you.", call("transfer_to_billing"), "Done.")
    response = mode.run(triage)
    assert response.text == "Done." and "transferred" not in str((response.messages, mode.chunks))
    assert "transfers nobody" in sent(server, 1)[-1][1] and sent(server) == [("user", "Hi")]
    assert "tool_choice" not in server.requests[0]


def test_a_routers_question_is_its_answer(mode, server, triage):
    triage.routes_only = True
    server.script(call("ask_user", question="How can I help?"))
    response = mode.run(triage)
    assert (response.text, response.agent, response.stop_reason) == ("How can I help?", triage, "answer")
    if mode.stream:
        assert "".join(each.get("content") or "" for each in mode.chunks) == "How can I help?"


def test_a_router_that_only_talks_is_an_error(mode, server, triage):
    triage.routes_only = True
    server.script(*["As an AI I cannot."] * 3)
    with pytest.raises(OutputError, match="only routes") as caught:
        mode.run(triage)
    assert caught.value.response.text == ""


def test_a_router_may_not_have_an_ask_user_of_its_own(mode):
    with pytest.raises(UsageError, match="Rename it"):
        mode.run(Agent(routes_only=True, functions=[tool("ask_user")(lambda: "")]))


def test_ping_pong_still_ends(mode, server, triage):
    server.script(*[call("transfer_to_billing"), call("transfer_to_triage")] * 10)
    with pytest.raises(LoopError):
        mode.run(triage)


def test_a_tool_that_works_and_returns_its_own_agent_is_no_loop(mode, server):
    def save(line: int):
        return agent

    agent = Agent(functions=[save])
    server.script(*(call("save", line=line) for line in range(15)), "Done.")
    assert mode.run(agent).text == "Done." and len(sent(server)) == 31


def test_a_queued_agent_keeps_its_part_under_a_filter_and_when_it_is_handed_to_again(mode, server, triage):
    both = [call("transfer_to_orders", reason="Track B"), call("transfer_to_billing", reason="Refund A")]
    server.script(both, call("transfer_to_billing"), "Done.")
    mode.run(triage)
    assert "Refund A" in sent(server)[-1][1]
    triage.handoffs[0].history = no_tool_traffic
    server.script(both, "Tracked.", "Done.")
    mode.run(triage)
    assert "Refund A" in sent(server)[-1][1]


def test_a_routers_two_questions_are_one_answer(mode, server, triage):
    triage.routes_only = True
    server.script([call("ask_user", question="Who?"), call("ask_user", question="What?")])
    assert mode.run(triage).text == "Who? What?"
