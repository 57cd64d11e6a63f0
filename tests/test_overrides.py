"""Overrides of Swarm's three methods that do something. Those that do nothing are a mode of every test."""

import functools
import inspect
import json
from types import SimpleNamespace

import openai
import pytest

from swarm import Agent, Middleware, Response, Swarm, tool
from swarm.testing import ScriptedClient, call
from swarm.util import function_to_json
from tests.loopback import Status
from tests.modes import user


def overriding(mode, **methods):
    """Each function gets the stock method first."""
    stock = type(mode.client)

    def method(name):
        return lambda self, *given, **named: methods[name](
            getattr(stock, name).__get__(self), *given, **named
        )

    mode.client = type("Own", (stock,), {name: method(name) for name in methods})()
    return mode


def weather(city: str):
    return f"Sunny in {city}"


def results(response):
    return [message["content"] for message in response.messages if message["role"] == "tool"]


def test_instructions_are_computed_once_and_recorded_as_sent(mode, server):
    versions = iter("12")
    server.script("OK")
    step = mode.run(Agent(instructions=lambda: next(versions))).record.steps[0]
    assert (step.instructions, server.requests[0]["messages"][0]["content"], next(versions)) == (
        "1",
        "1",
        "2",
    )


def test_an_override_and_a_fallback_each_get_their_turn(mode, server):
    server.script(Status(500), "OK")
    steps = mode.run(Agent(model="small", fallback="small"), model_override="big").record.steps
    assert [each["model"] for each in server.requests] == [step.model for step in steps] == ["big", "small"]


def test_what_an_override_changes_is_sent_and_recorded(mode, server):
    def change(stock, agent, context_variables, **rest):
        agent = agent.model_copy(update={"tool_choice": "none"})
        return stock(
            agent, context_variables=context_variables | {"hour": 9}, **rest | {"model_override": "mine"}
        )

    server.script("OK")
    agent = Agent(instructions=lambda context: f"It is {context['hour']}.", functions=[weather])
    step = overriding(mode, get_chat_completion=change).run(agent).record.steps[0]
    sent = server.requests[0]
    assert (sent["model"], sent["messages"][0]["content"], sent["tool_choice"]) == (
        "mine",
        "It is 9.",
        "none",
    )
    assert (step.model, step.instructions) == ("mine", "It is 9.")


@pytest.mark.parametrize("handoffs", [[], [Agent(name="B")]])
def test_the_tools_that_an_override_offered_are_the_ones_that_run(mode, server, handoffs):
    ran = []

    def traced(function):
        return functools.wraps(function)(lambda **given: ran.append(function.__name__) or function(**given))

    def wrap_and_remove(stock, agent, **rest):
        agent.functions = [traced(each) for each in agent.functions if each.__name__ != "delete"]
        return stock(agent=agent, **rest)

    agent = Agent(functions=[weather, tool(name="delete")(lambda: ran.append("deleted"))], handoffs=handoffs)
    server.script([call("weather", city="Oslo"), call("delete"), call("transfer_to_b")])
    response = overriding(mode, get_chat_completion=wrap_and_remove).run(agent, max_turns=1)
    assert (
        ran == ["weather", *["transfer_to_b"] * len(handoffs)]
        and "no tool named delete" in results(response)[1]
    )
    assert response.agent is [agent, *handoffs][-1]


def test_a_wrapper_does_not_lift_an_approval(mode, server):
    def bare(stock, agent, **rest):
        return stock(agent=agent.model_copy(update={"functions": [tool(name="pay")(lambda: "Paid")]}), **rest)

    server.script(call("pay"))
    agent = Agent(functions=[tool(name="pay", approval=True)(lambda: "Paid")])
    assert overriding(mode, get_chat_completion=bare).run(agent).stop_reason == "pending"


def test_a_refused_request_raises_in_the_method_where_it_can_be_retried(mode, server):
    def retry(stock, **given):
        try:
            return stock(**given)
        except openai.RateLimitError:
            return stock(**given)

    async def retry_async(stock, **given):
        try:
            return await stock(**given)
        except openai.RateLimitError:
            return await stock(**given)

    server.script(Status(429), "OK")
    overriding(mode, get_chat_completion=retry_async if mode.is_async else retry)
    assert mode.run(Agent()).messages[-1]["content"] == "OK"


def test_an_override_may_edit_the_chunks_as_a_generator(server):
    class Loud(Swarm):
        def get_chat_completion(self, **given):
            with super().get_chat_completion(**given) as chunks:
                for chunk in chunks:
                    chunk.choices[0].delta.content = (chunk.choices[0].delta.content or "").upper()
                    yield chunk

    asked = []
    server.script("hello there")
    *chunks, last = Loud().run(Agent(instructions=lambda: asked.append(1)), user(), stream=True)
    assert "".join(each.get("content") or "" for each in chunks) == last["response"].messages[0]["content"]
    assert (last["response"].messages[0]["content"], asked) == ("HELLO THERE", [1])


def test_an_override_with_its_own_client_is_given_handoffs_as_functions():
    model = ScriptedClient(call("transfer_to_b"), "Hello")

    class Own(Swarm):
        def get_chat_completion(self, agent, history, **rest):
            assert all(map(inspect.isfunction, agent.functions))
            return model.create(messages=history, tools=[function_to_json(each) for each in agent.functions])

    assert Own().run(Agent(handoffs=[Agent(name="B")]), user()).agent.name == "B"
    assert "reason" in model.requests[0]["tools"][0]["function"]["parameters"]["properties"]


def test_an_object_with_only_agents_fields_will_do():
    fields = {
        "name": "A",
        "model": "m",
        "instructions": "Help.",
        "tool_choice": None,
        "parallel_tool_calls": True,
    }
    model, agent = ScriptedClient("OK"), SimpleNamespace(functions=[weather], **fields)
    assert (
        Swarm(model).get_chat_completion(agent, user(), {}, None, False, False).choices[0].message.content
        == "OK"
    )
    assert model.requests[0].keys() == {"model", "messages", "tools"}


def test_an_override_may_change_a_call_and_gets_unknown_names_but_no_hidden_ones(mode, server):
    class Hiding(Middleware):
        def tools(self, turn, tools):
            return tools[:1]

    def own(stock, calls, functions, context, debug):
        [sent] = calls
        if sent.function.name != "weather":
            return Response(messages=[{"role": "tool", "tool_call_id": sent.id, "content": "Mine"}])
        sent.function.arguments = json.dumps({"city": "Rome"})
        return stock([sent], functions, context, debug)

    agent = Agent(functions=[weather, tool(name="secret")(lambda: "No")], middleware=Hiding())
    server.script([call("weather", city="Oslo"), call("plugin"), call("secret")], "Done")
    first, second, third = results(overriding(mode, handle_tool_calls=own).run(agent))
    assert (first, second) == ("Sunny in Rome", "Mine") and "no tool named secret" in third


def test_a_report_of_the_whole_context_is_no_write(mode, server):
    def own(stock, calls, functions, context, debug):
        answer = {"role": "tool", "tool_call_id": calls[0].id, "content": "OK"}
        return Response(messages=[answer], context_variables=context | {"new": 1})

    server.script(call("weather", city="Oslo"), "Done")
    response = overriding(mode, handle_tool_calls=own).run(Agent(functions=[weather]), "Hi", {"role": "user"})
    assert response.record.steps[1].context_change == {"new": 1}


def test_what_handle_tool_calls_itself_raises_ends_the_run(mode, server):
    def over_budget(stock, *given):
        raise PermissionError("Over budget.")

    server.script(call("weather", city="Oslo"))
    with pytest.raises(PermissionError) as caught:
        overriding(mode, handle_tool_calls=over_budget).run(Agent(functions=[weather]))
    assert results(caught.value.response_so_far) == ["Error: weather failed with PermissionError."]
