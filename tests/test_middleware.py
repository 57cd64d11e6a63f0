import asyncio
import copy
import re
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from swarm import Agent, Middleware, Result, Swarm, ToolError, tool
from swarm.errors import UsageError
from swarm.history import last_exchanges
from swarm.middleware import everywhere, wait
from swarm.testing import ScriptedClient, call
from tests.loopback import Status
from tests.modes import user


def layer(**methods):
    """Middleware from functions that take no `self`."""
    return type("Layer", (Middleware,), {name: staticmethod(method) for name, method in methods.items()})()


@pytest.fixture
def ran():
    return []


@pytest.fixture
def teller(ran):
    def pay(amount: float):
        ran.append(amount)
        return "Paid."

    def close_account():
        ran.append("closed")

    return Agent(name="Teller", functions=[pay, close_account])


def results(response):
    return [message["content"] for message in response.messages if message["role"] == "tool"]


def test_the_manuals_policy_hides_a_tool_edits_a_request_and_refuses_a_call(mode, server, teller, ran):
    source = re.search(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/middleware.md").read_text(), re.S
    )[1]
    assert len(source.splitlines()) <= 20
    exec(source, names := {})
    server.script([call("close_account"), call("pay", amount=5000), call("pay", amount=5)], "Done")
    response = mode.using(middleware=[names["Policy"]()]).run(teller)
    assert ran == [5] and "no tool named close_account" in results(response)[0]
    assert results(response)[1] == "Error: Payments over 1,000 are made at a branch."
    for request in server.requests:
        assert [each["function"]["name"] for each in request["tools"]] == ["pay"]
        assert request["messages"][0]["content"] == "You are a helpful agent. Never promise a date."


def test_layers_nest_from_the_runs_to_the_processs(mode, server, teller):
    order = []

    def noting(name):
        def around(turn, given, go_on):
            order.append(name)
            outcome = yield from go_on(given)
            order.append(name.upper())
            return outcome

        return layer(model=around, call=around, tools=lambda turn, tools: order.append(f"{name}?") or tools)

    teller.middleware = noting("a")
    server.script(call("pay", amount=1))
    with everywhere(noting("p")):
        mode.using(middleware=[noting("c"), noting("d")]).run(teller, max_turns=1, middleware=[noting("r")])
    assert "".join(order) == "p?a?d?c?r?" + "rcdapPADCR" * 2


def test_an_agents_middleware_stays_with_it_and_the_clients_sees_handoffs_and_delegates(mode, server, teller):
    own, all_calls = [], []
    teller.middleware = layer(call=lambda turn, call, run: own.append(call.name) or run(call))
    watcher = layer(
        call=lambda turn, call, run: all_calls.append((call.name, bool(turn.parent_id))) or run(call)
    )
    desk = Agent(name="Desk", functions=[teller.as_tool()])
    server.script(
        call("transfer_to_desk"), call("ask_teller", task="Pay"), call("pay", amount=1), "Paid", "Done"
    )
    mode.using(middleware=watcher).run(Agent(handoffs=[desk]))
    assert own == ["pay"] and all_calls == [("transfer_to_desk", False), ("ask_teller", False), ("pay", True)]


def test_a_handoff_and_a_delegation_can_be_refused(mode, server, teller):
    def refuse(turn, call, run):
        raise ToolError("No.")

    first = Agent(handoffs=[teller], functions=[teller.as_tool()])
    server.script([call("transfer_to_teller"), call("ask_teller", task="Pay")], "Sorry")
    response = mode.using(middleware=layer(call=refuse)).run(first)
    assert response.agent is first and results(response) == ["Error: No."] * 2


def test_a_delegates_pause_and_failure_pass_through(mode, server):
    calls = []

    def around(turn, call, run):
        calls.append(call.name)
        result = yield from run(call)
        return f"<{result.value}>"

    clerk = Agent(name="Clerk", functions=[tool(name="pay", approval=True)(lambda: "Paid")])
    server.script(call("ask_clerk", task="Pay"), call("pay"), Status(500), "It is paid", "Done")
    paused = mode.run(Agent(functions=[clerk.as_tool()]), middleware=layer(call=around))
    with pytest.raises(Exception, match="scripted failure") as failed:
        mode.resume(paused, approve=[paused.pending[0].id])
    assert results(mode.resume(failed.value.response_so_far)) == ["<It is paid>"]
    assert calls == ["ask_clerk", "ask_clerk", "pay", "ask_clerk"]


@pytest.mark.chat_only
def test_editing_a_request_in_place_changes_only_what_is_sent(mode, server):
    def redact(turn, request, ask):
        request.history[0]["content"][0]["text"] = "[card]"
        request.settings["extra_body"]["top_k"] += 1
        request.model = "other"
        return ask(request)

    agent = Agent(model_settings={"extra_body": {"top_k": 1}}, history=last_exchanges(1))
    messages = user("Old") + user([{"type": "text", "text": "4111"}])
    before, server.default = copy.deepcopy(messages), "OK"
    for _ in range(2):
        step = mode.using(middleware=layer(model=redact)).run(agent, messages).record.steps[0]
    sent = server.requests[1]
    assert (sent["messages"][1]["content"][0]["text"], sent["top_k"], step.model) == ("[card]", 2, "other")
    assert messages == before and "reasoning_effort" not in sent


def test_the_tools_that_reached_the_model_are_the_ones_that_run(mode, server, teller, ran):
    narrow = layer(model=lambda turn, request, ask: ask(replace(request, tools=request.tools[:1])))
    added = layer(tools=lambda turn, tools: [tool(name="extra")(lambda: "Added"), *tools])
    server.script([call("extra"), call("pay", amount=1)], "Done")
    response = mode.using(middleware=[added, narrow]).run(teller)
    assert (results(response)[0], ran, response.record.steps[0].tools) == ("Added", [], ["extra"])


def test_an_answer_of_its_own_is_streamed_and_costs_no_request(mode, server):
    response = mode.using(middleware=layer(model=lambda turn, request, ask: "Cached")).run(Agent())
    assert (response.messages[0]["content"], response.stop_reason, server.requests) == (
        "Cached",
        "answer",
        [],
    )
    assert not mode.stream or [chunk.get("content") for chunk in mode.chunks] == [None, "Cached", None, None]


def test_a_reply_can_be_held_back_and_asked_for_again_with_both_counted(mode, server):
    def polite(turn, request, ask):
        request.stream = False
        reply = yield from ask(request)
        return (yield from ask(request)) if reply.message["content"] == "Rude" else reply

    server.script("Rude", "Kind")
    response = mode.using(middleware=layer(model=polite)).run(Agent())
    assert (response.messages[0]["content"], response.usage.total_tokens) == ("Kind", 30)
    assert "Rude" not in str(mode.chunks)


def test_each_fallback_goes_through_it(mode, server):
    asked = []
    server.script(Status(500), "OK")
    mode.using(middleware=layer(model=lambda turn, request, ask: asked.append(request.model) or ask(request)))
    mode.run(Agent(model="large", fallback="small"))
    assert asked == ["large", "small"]


def test_methods_may_be_async_or_wait_off_the_event_loop(mode, server, teller, ran):
    async def checked(turn, given, go_on):
        await asyncio.sleep(0)
        return go_on(given)

    async def fewer(turn, tools):
        return tools[:1]

    def blocking(turn, call, run):
        ran.append((yield from wait(threading.current_thread)) is threading.current_thread())
        return run(call)

    server.script(call("pay", amount=1), "Done")
    mode.using(middleware=[layer(model=checked, call=checked, tools=fewer), layer(call=blocking)]).run(teller)
    assert ran == [not mode.is_async, 1] and len(server.requests[0]["tools"]) == 1


def test_changed_arguments_and_results_take_effect(mode, server, teller, ran):
    def halve(turn, call, run):
        call.arguments["amount"] /= 2
        yield from run(call)
        return Result(value="Half.", context_variables={"halved": True})

    server.script(call("pay", amount=8), "Done")
    response = mode.using(middleware=layer(call=halve)).run(teller)
    assert (ran, results(response), response.context_variables) == ([4], ["Half."], {"halved": True})


def test_a_check_that_breaks_refuses_the_call(mode, server, teller, ran):
    server.script(call("pay", amount=1), "Sorry")
    response = mode.using(middleware=layer(call=lambda turn, call, run: turn.context["absent"])).run(teller)
    assert (ran, results(response)) == ([], ["Error: pay failed with KeyError."])


def test_events_come_in_order(mode, server, teller):
    seen = []

    def note(turn, event):
        detail = event.message and event.message["role"], event.target and event.target.name
        seen.append((event.kind, turn.agent.name, *filter(None, detail)))

    server.script(call("transfer_to_teller"), "Hello")
    mode.using(middleware=layer(event=note)).run(Agent(name="A", handoffs=[teller]))
    assert seen == [
        ("start", "A"),
        ("step", "A", "assistant"),
        ("step", "A", "tool"),
        ("handoff", "A", "Teller"),
        ("step", "Teller", "assistant"),
        ("end", "Teller"),
    ]


@pytest.mark.parametrize("method", ["tools", "model", "call"])
def test_a_forgotten_return_is_named(mode, server, teller, method):
    server.script(call("pay", amount=1))
    with pytest.raises(UsageError, match=rf"Layer\.{method} must return .* not NoneType"):
        mode.using(middleware=layer(**{method: lambda *given: None})).run(teller)


async def async_event(turn, event): ...


@pytest.mark.parametrize(
    ("given", "cause"),
    [(Middleware, "an instance"), (print, "not a swarm"), (layer(event=async_event), "async")],
)
def test_what_is_no_middleware_is_refused(given, cause):
    for attempt in (
        lambda: Swarm(middleware=[given]),
        lambda: Swarm(ScriptedClient()).run(Agent(middleware=[given]), user()),
        lambda: Swarm(ScriptedClient()).run(Agent(), user(), middleware=[given]),
    ):
        with pytest.raises(UsageError, match=cause):
            attempt()


def test_middleware_passed_to_resume_is_added_to_the_paused_runs_own(mode, server, ran):
    def refuse(turn, call, run):
        raise ToolError("No.")

    seen = []
    agent = Agent(functions=[tool(name="pay", approval=True)(lambda: ran.append("paid"))])
    server.script(call("pay"), "Done.")
    paused = mode.run(agent, "Pay.", middleware=[layer(call=refuse)])
    watcher = layer(event=lambda turn, event: seen.append(event.kind))
    response = mode.resume(paused, approve=[paused.pending[0].id], middleware=[watcher])
    assert (ran, response.messages[0]["content"], seen[-1]) == ([], "Error: No.", "end")


@pytest.mark.parametrize("method", ["tools", "model"])
def test_a_schema_that_is_edited_in_place_reaches_no_other_run(method, mode, server, teller):
    def tools(turn, tools):
        tools[0].schema["function"]["description"] += " For Ada."
        return tools

    def model(turn, request, ask):
        tools(turn, request.tools)
        return ask(request)

    server.script("One.", "Two.")
    mode.run(teller, "Hi", middleware=[layer(**{method: {"tools": tools, "model": model}[method]})])
    mode.run(teller, "Hi")
    assert ["Ada" in str(request["tools"]) for request in server.requests] == [True, False]


@pytest.mark.parametrize("method", ["tools", "model"])
def test_a_renamed_tool_and_an_added_function_are_offered_and_run(method, mode, server, teller, ran):
    def greet():
        ran.append("greeted")

    def tools(turn, tools):
        return [replace(tools[0], name="send"), greet]

    def model(turn, request, ask):
        request.tools = tools(turn, request.tools)
        return ask(request)

    server.script([call("send", amount=5), call("greet")], "Done.")
    mode.run(teller, "Hi", middleware=[layer(**{method: {"tools": tools, "model": model}[method]})])
    assert [each["function"]["name"] for each in server.requests[0]["tools"]] == ["send", "greet"]
    assert ran == [5, "greeted"]


def test_returning_the_call_itself_is_an_error(mode, server, teller):
    server.script(call("pay", amount=5))
    with pytest.raises(UsageError, match="not ToolCall"):
        mode.run(teller, "Hi", middleware=[layer(call=lambda turn, call, run: call)])


def test_a_delegation_that_has_ended_cannot_be_run_again(mode, server):
    def twice(turn, call, run):
        yield from run(call)
        return (yield from run(call))

    server.script(call("ask_b", task="x"), "Bad.")
    with pytest.raises(UsageError, match="twice for ask_b"):
        mode.run(Agent(functions=[Agent(name="B").as_tool()]), "Hi", middleware=[layer(call=twice)])


def forgets_a_check(turn, given, inward):
    if not wait(lambda: False):
        raise ToolError("Not allowed.")
    return inward(given)


def takes_it_for_a_yes(turn, given, inward):
    if wait(lambda: False):
        raise ToolError("Frozen.")
    return (yield from inward(given))


async def forgets_a_question(turn, tools):
    turn.ask(Agent(), "May they?")
    return tools


@pytest.mark.parametrize(
    "methods",
    [
        {"call": forgets_a_check},
        {"model": forgets_a_check},
        {"call": takes_it_for_a_yes},
        {"tools": forgets_a_question},
        {"event": lambda turn, event: wait(print) and None},
    ],
)
def test_a_forgotten_yield_from_ends_the_run_before_anything_is_done(mode, server, teller, ran, methods):
    server.script(call("pay", amount=5))
    with pytest.raises(UsageError, match="Write `yield from`"):
        mode.run(teller, middleware=layer(**methods))
    assert not ran


def test_a_wait_may_be_returned(mode, server):
    async def model(turn, request, ask):
        return wait(lambda: "Hello.")

    assert mode.run(Agent(), middleware=layer(model=model)).text == "Hello."


def test_a_wait_that_was_left_outside_is_not_held_against_a_run(mode, server):
    wait(print)
    server.script("Hello.")
    assert mode.run(Agent(), middleware=layer(model=lambda turn, request, ask: ask(request))).text == "Hello."
