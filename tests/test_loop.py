"""Turns, handoffs and limits."""

import copy
import json

import openai
import pytest

from swarm import Agent, Result, Swarm, SwarmError, ToolError, tool
from swarm.errors import LoopError
from swarm.schemas import taken_handoffs
from swarm.testing import ScriptedClient, call
from tests.loopback import Loopback, Status
from tests.modes import MODES, Mode, user


def ping():
    return "pong"


def results(response):
    return [message["content"] for message in response.messages if message["role"] == "tool"]


def transfer(name, target):
    return tool(name=name)(lambda: target)


def test_all_modes_give_the_same_history():
    billing = Agent(name="Billing", functions=[ping])
    triage = Agent(name="Triage", functions=[transfer("to_billing", billing)])
    expected = [
        {"role": "assistant", "content": "One moment.", "sender": "Triage",
         "tool_calls": [call("to_billing") | {"id": "call_1_0"}]},
        {"role": "tool", "tool_call_id": "call_1_0", "tool_name": "to_billing", "content": '{"assistant": "Billing"}'},
        {"role": "assistant", "content": None, "sender": "Billing", "tool_calls": [call("ping") | {"id": "call_2_0"}]},
        {"role": "tool", "tool_call_id": "call_2_0", "tool_name": "ping", "content": "pong"},
        {"role": "assistant", "content": "Grüße 🙂", "sender": "Billing", "tool_calls": None},
    ]  # fmt: skip
    for name in MODES:
        with Loopback() as server:
            server.script(["One moment.", call("to_billing")], call("ping"), "Grüße 🙂")
            mode = Mode(name, base_url=server.url)
            response = mode.run(triage)
            mode.close()
        assert (response.messages, response.agent, response.stop_reason) == (expected, billing, "answer")


def test_a_history_goes_back_without_private_keys_or_nulls(mode, server):
    agent = Agent(functions=[ping])
    server.script(call("ping"), "One", "Two")
    history = user() + mode.run(agent).messages
    history += [
        {"role": "assistant", "content": "ok", "tool_calls": [], "function_call": None},
        *user("More"),
    ]
    before = copy.deepcopy(history)
    assert mode.run(Agent(), history).messages[-1]["content"] == "Two"
    assert history == before
    assert server.requests[-1].keys() <= {"model", "messages", "reasoning_effort", "stream", "stream_options"}


@pytest.mark.parametrize("given", [{}, {"parallel_tool_calls": True}, {"parallel_tool_calls": False}])
@pytest.mark.chat_only
def test_parallel_tool_calls_is_sent_only_when_set(mode, server, given):
    server.script("OK")
    mode.run(Agent(functions=[ping], **given))
    assert server.requests[0].get("parallel_tool_calls") is given.get("parallel_tool_calls")


@pytest.mark.parametrize("order", [1, -1])
def test_a_tool_beside_a_handoff_runs_before_the_switch(mode, server, order):
    billing = Agent(name="Billing")
    server.script([call("to_billing"), call("ping")][::order], "Done")
    response = mode.run(Agent(functions=[transfer("to_billing", billing), ping]))
    assert results(response) == ['{"assistant": "Billing"}', "pong"][::order]
    assert response.agent is billing


def test_the_last_handoff_wins_and_the_other_is_told(mode, server):
    sales, refunds = Agent(name="Sales"), Agent(name="Refunds")
    server.script([call("to_sales"), call("to_refunds")], "Done")
    response = mode.run(
        Agent(functions=[tool("to_sales")(lambda: sales), tool("to_refunds")(lambda: refunds)])
    )
    assert response.agent is refunds
    assert "Sales was not taken" in results(response)[0]
    assert [step.handoff for step in taken_handoffs(response.record.steps)] == ["Refunds"]


def test_the_old_agents_tool_is_not_run_for_the_new_one(mode, server):
    ran = []
    billing = Agent(name="Billing", functions=[ping])
    server.script(call("to_billing"), call("to_billing"), "Done")
    response = mode.run(Agent(functions=[tool(name="to_billing")(lambda: ran.append(1) or billing)]))
    assert ran == [1]
    assert results(response)[1] == "Error: Billing has no tool named to_billing. Its tools are: ping."


@pytest.mark.parametrize("choice", ["required", "ping", {"type": "function", "function": {"name": "ping"}}])
def test_a_forced_choice_relaxes_once_obeyed(mode, server, choice):
    server.script(call("ping"), "Done")
    mode.run(Agent(functions=[ping], tool_choice=choice))
    assert ["tool_choice" in request for request in server.requests] == [True, False]


def test_a_choice_in_model_settings_never_relaxes(mode, server):
    server.default = call("ping")
    mode.run(Agent(functions=[ping], model_settings={"tool_choice": "required"}), max_turns=2)
    assert [request["tool_choice"] for request in server.requests] == ["required"] * 2


def ping_pong(server):
    a, b = Agent(name="A"), Agent(name="B")
    a.handoffs, b.handoffs = [b], [a]
    server.default = lambda request: call(request["tools"][0]["function"]["name"])
    return a


def test_endless_handoffs_raise_with_the_cycle_and_a_usable_history(mode, server):
    a = ping_pong(server)
    with pytest.raises(LoopError, match="A calls transfer_to_b, then B calls transfer_to_a") as raised:
        mode.run(a)
    assert len(server.requests) == 20
    server.script("Sorry")
    assert mode.run(a, user() + raised.value.response.messages).stop_reason == "answer"


def test_a_finite_max_turns_replaces_the_guard(mode, server):
    response = mode.run(ping_pong(server), max_turns=23)
    assert (len(server.requests), response.stop_reason, response.agent.name) == (23, "max_turns", "B")


def test_failing_calls_are_bounded_but_polling_is_not(mode, server):
    server.script(*[call("ping")] * 15, "Done")
    assert mode.run(Agent(functions=[tool(repeatable=True)(ping)])).stop_reason == "answer"
    server.default = call("ping", '{"cut')
    with pytest.raises(LoopError, match="Agent calls ping"):
        mode.run(Agent(functions=[ping]))


def test_a_run_ends_at_500_model_calls():
    model = ScriptedClient(*[call("ping")] * 501)
    with pytest.raises(LoopError, match="500 model calls"):
        Swarm(model).run(
            Agent(functions=[tool(repeatable=True)(ping)], history=lambda messages: messages[-2:]), user()
        )
    assert len(model.requests) == 500


@pytest.mark.parametrize(
    ("turns", "count", "reason"), [(0, 0, "max_turns"), (1, 2, "max_turns"), (2, 3, "answer")]
)
def test_max_turns_counts_model_calls(mode, server, turns, count, reason):
    server.script(call("ping"), "Done")
    response = mode.run(Agent(functions=[ping]), max_turns=turns)
    assert (len(response.messages), response.stop_reason) == (count, reason)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({"content": "Hal", "finish_reason": "length"}, "length"),
        ({"content": "", "finish_reason": "content_filter"}, "content_filter"),
        ({"refusal": "No."}, "refusal"),
    ],
)
@pytest.mark.chat_only
def test_stop_reason_tells_a_cut_off_from_an_answer(mode, server, reply, reason):
    server.script(reply)
    assert mode.run(Agent()).stop_reason == reason


def test_a_final_result_ends_the_run_without_another_call(mode, server):
    server.script([call("close"), call("ping")])
    response = mode.run(Agent(functions=[tool(name="close")(lambda: Result(value="Bye", final=True)), ping]))
    assert response.messages[-1] == {
        "role": "assistant",
        "content": "Bye",
        "tool_calls": None,
        "sender": "Agent",
    }
    assert (results(response), response.stop_reason) == (["Bye", "pong"], "answer")
    assert not mode.stream or "".join(chunk.get("content") or "" for chunk in mode.chunks) == "Bye"


def test_model_override_and_the_environment_choose_the_model(mode, server, monkeypatch):
    server.default = "OK"
    mode.run(Agent())
    monkeypatch.setenv("SWARM_MODEL", "from-env")
    mode.run(Agent())
    mode.run(Agent(model="gpt-4o"))
    mode.run(Agent(model="own"), model_override="override")
    assert [request["model"] for request in server.requests] == [
        "gpt-6-luna",
        "from-env",
        "gpt-4o",
        "override",
    ]


def test_model_settings_follow_the_agent_and_the_context(mode, server):
    cold = Agent(name="Cold", model_settings=lambda context: {"temperature": context["heat"], "stop": "END"})
    warm = Agent(
        handoffs=[cold], model_settings={"temperature": 1, "top_p": None, "extra_body": {"top_k": 3}}
    )
    server.script(call("transfer_to_cold"), "Done")
    record = mode.run(warm, "Hi", {"heat": 0}).record
    first, second = server.requests
    assert (first["temperature"], first["top_k"], second["temperature"], "top_k" in second) == (
        1,
        3,
        0,
        False,
    )
    assert (record.dynamic_temperature_enabled, record.stopping_token) == (True, "END")


def test_only_a_tool_errors_text_reaches_the_model(mode, server, caplog):
    def fail(openly: bool):
        raise ToolError("No such order.") if openly else ValueError("password=hunter2")

    server.script([call("fail", openly=True), call("fail", openly=False)], "Sorry")
    response = mode.run(Agent(functions=[fail]))
    assert results(response) == ["Error: No such order.", "Error: fail failed with ValueError."]
    assert "hunter2" not in json.dumps(server.requests) + response.record.model_dump_json()
    assert "hunter2" in caplog.text
    assert response.record.steps[2].error == "ValueError"


def test_a_tool_that_raises_stop_iteration_is_an_ordinary_failure(mode, server):
    server.script(call("first"), "Sorry")
    response = mode.run(Agent(functions=[tool(name="first")(lambda: next(iter([])))]))
    assert results(response)[0].startswith("Error: first failed with")


@pytest.mark.parametrize("hooked", [False, True])
def test_tool_errors_can_be_raised_with_a_valid_history(mode, server, hooked):
    stock = mode.using(on_tool_error="raise").client.handle_tool_calls
    if hooked:
        mode.client.handle_tool_calls = lambda *arguments: stock(*arguments)
    server.script([call("ping"), call("fail"), call("ping")], "Again")
    agent = Agent(functions=[ping, tool(name="fail")(lambda: 1 / 0)])
    with pytest.raises(ZeroDivisionError) as raised:
        mode.run(agent)
    so_far = raised.value.response_so_far
    assert [text[:14] for text in results(so_far)] == ["pong", "Error: fail fa", "Error: not run"]
    assert mode.run(agent, user() + so_far.messages).stop_reason == "answer"


def test_a_provider_error_keeps_its_type_and_the_run_can_be_resumed(mode, server):
    ran = []
    server.script(call("work"), Status(429), "Done")
    with pytest.raises(openai.RateLimitError) as raised:
        mode.run(Agent(functions=[tool(name="work")(lambda: ran.append(1) or "ok")]))
    assert not isinstance(raised.value, SwarmError)
    assert results(raised.value.response_so_far) == ["ok"]
    assert mode.resume(raised.value.response_so_far).messages[-1]["content"] == "Done"
    assert ran == [1]


def test_debug_prints_each_step_with_escapes_defused(mode, server, capsys):
    server.script(call("ping"), "\x1b[2Jdone")
    mode.run(Agent(functions=[ping]), debug=True)
    printed = capsys.readouterr().out
    assert "ping({}) -> pong" in printed
    assert "\\x1b[2Jdone" in printed


@pytest.mark.chat_only
def test_a_mute_model_is_paid_for_and_its_fallback_answers(mode, server):
    mute = {"content": "", "reasoning_content": "Hm.", "usage": {"total_tokens": 5}}
    server.script(mute, mute, mute, "Hello.")
    response = mode.run(Agent(fallback="other"))
    failed = response.record.steps[0]
    assert (response.text, failed.error, failed.usage.total_tokens) == ("Hello.", "NoAnswerError", 15)
