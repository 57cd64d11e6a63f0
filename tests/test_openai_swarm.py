"""What programs written for OpenAI's Swarm and for Swarm.js rely on."""

import importlib
import json
import os
from collections import defaultdict
from types import SimpleNamespace
from unittest import mock

import openai
import pytest
from openai.types.chat import ChatCompletion

from swarm import Agent, CallId, Response, Result, Swarm, tool
from swarm.testing import call
from swarm.types import ChatCompletionMessage, ChatCompletionMessageToolCall, Function
from swarm.util import debug_print, function_to_json, merge_chunk
from tests.modes import user

IMPORTS = {
    "swarm": "Swarm Agent Response Result",
    "swarm.core": "Swarm Result",
    "swarm.types": "Agent AgentFunction Response Result Function ChatCompletionMessage ChatCompletionMessageToolCall",
    "swarm.util": "function_to_json debug_print merge_chunk",
    "swarm.repl": "run_demo_loop",
    "swarm.repl.repl": "pretty_print_messages process_and_print_streaming_response",
}


def weather(city, days: int = 1):
    return f"Sunny in {city}"


@pytest.mark.parametrize("module", IMPORTS)
def test_imports(module):
    assert all(hasattr(importlib.import_module(module), name) for name in IMPORTS[module].split())


def test_function_to_json():
    properties = {"city": {"type": "string"}, "days": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    function_to_json(weather)["function"]["parameters"]["properties"].pop("city")
    assert function_to_json(weather) == {
        "type": "function",
        "function": {"name": "weather", "description": "", "parameters": parameters},
    }


def test_debug_print(capsys):
    debug_print(False, "hidden")
    debug_print(True, "shown", 1)
    assert capsys.readouterr().out.endswith("] shown 1\n")


def test_a_streamed_run_goes_through_an_override_of_run_and_stream(server):
    class Shouting(Swarm):
        def run_and_stream(
            self, agent, messages, context_variables, model_override, debug, max_turns, execute_tools
        ):
            for chunk in super().run_and_stream(agent, messages, context_variables, model_override):
                yield chunk | {"content": (chunk.get("content") or "").upper()}

    server.script("Hello")
    chunks = Shouting().run(Agent(), [{"role": "user", "content": "Hi"}], model_override="other", stream=True)
    assert "".join(chunk["content"] for chunk in chunks) == "HELLO" and server.requests[0]["model"] == "other"


def test_run_and_stream_feeds_merge_chunk(server):
    server.script(["Let me see.", call("weather", city="Oslo"), call("weather", city="Rome")])
    calls = defaultdict(lambda: {"function": {"arguments": "", "name": ""}, "id": "", "type": ""})
    message = {"content": "", "sender": "Agent", "role": "assistant", "tool_calls": calls}
    *chunks, last = Swarm().run_and_stream(
        Agent(functions=[weather]), user(), {}, "mine", execute_tools=False
    )
    for chunk in chunks:
        if "delim" not in chunk:
            merge_chunk(message, chunk)
    assert [message | {"tool_calls": list(calls.values())}] == last["response"].messages


def test_arguments_may_come_in_swarms_order(server):
    server.script("OK")
    Swarm().run(Agent(), user(), {}, "mine")
    server.script(call("weather", city="Oslo"))
    assert Swarm().run(Agent(), user(), {}, None, False, False, 5, False).stop_reason == "pending"
    assert server.requests[0]["model"] == "mine"


def test_functions_change_after_construction_and_closures_are_named_late(mode, server):
    def make(target):
        def transfer():
            return target

        return transfer

    agent, targets = Agent(functions=[weather]), [Agent(name="a"), Agent(name="b")]
    agent.functions = []
    for target in targets:
        agent.functions.append(transfer := make(target))
        function_to_json(transfer)
        transfer.__name__, transfer.__doc__ = f"to_{target.name}", target.name
    server.script(call("to_a"), "Hello")
    assert mode.run(agent).agent is targets[0]
    assert [each["function"]["description"] for each in server.requests[0]["tools"]] == ["a", "b"]


class Shop(Agent):
    client: object = None
    history: list = []
    peer: Agent | None = None

    def __init__(self, **fields):
        super().__init__(name="Shop", functions=[self.stock], **fields)

    def stock(self, item):
        return self.client[item]


def test_subclasses_pass_bound_methods_and_add_fields(mode, server):
    server.script(call("stock", item="bees"), "Done")
    response = mode.run(Shop(client={"bees": 3}))
    assert (response.messages[1]["content"], type(response.agent)) == ("3", Shop)


def test_agents_in_a_cycle_compare_and_print():
    def pair():
        a, b = Agent(name="A"), Agent(name="B")
        a.handoffs, b.handoffs = [b], [a]
        return a

    shop = Shop()
    shop.peer = shop
    assert pair() == pair() != pair().handoffs[0] and shop != Shop()
    assert "handoffs=['B']" in repr(pair()) and "stock" in str(shop)
    assert pair().model_dump()["handoffs"] == ["B"]


def test_one_handoff_needs_no_list():
    sales = Agent(name="Sales")
    assert Agent(handoffs=sales).handoffs[0] is sales


def test_unknown_keywords_warn():
    with pytest.warns(UserWarning, match="role"):
        assert Agent(name="A", role="boss").ignored_keywords == ("role",)
    with pytest.warns(UserWarning, match="contextVariables"):
        Result(contextVariables={})


def test_overridden_hooks_are_called_and_may_call_super(mode, server):
    seen = []

    class Notes:
        def get_chat_completion(self, agent, history, context_variables, model_override, stream, debug):
            seen.append(agent.name)
            history[0]["content"] = "Changed"
            return super().get_chat_completion(
                agent, history, context_variables, model_override, stream, debug
            )

        def handle_tool_calls(self, tool_calls, functions, context_variables, debug):
            seen.extend(each.function.name for each in tool_calls)
            return super().handle_tool_calls(tool_calls, functions, context_variables, debug)

        def handle_function_result(self, result, debug):
            return super().handle_function_result(
                result.upper() if isinstance(result, str) else result, debug
            )

    @tool(approval=True)
    def pay(key: CallId):
        return Result(value=key, context_variables={"paid": True})

    b = Agent(name="B", functions=[pay], output_type=int)
    mode.client = type("Noting", (Notes, type(mode.client)), {})()
    server.script(
        [call("transfer_to_b"), call("weather", city="Oslo")], call("pay"), call("final_answer", value=1)
    )
    messages = user()
    paused = mode.run(Agent(name="A", functions=[weather], handoffs=[b]), messages)
    assert seen == ["A", "weather", "B"]
    assert (paused.messages[2]["content"], messages) == ("SUNNY IN OSLO", user())
    response = mode.resume(paused, approve=[paused.pending[0].id])
    assert (response.output, response.context_variables) == (1, {"paid": True})
    assert response.messages[0]["content"] == paused.pending[0].id
    assert server.requests[0]["messages"][1]["content"] == "Changed"


def test_hooks_may_replace_everything_without_a_key_or_init():
    replies = [
        {"role": "assistant", "tool_calls": [call("weather", city="Oslo") | {"id": "1"}]},
        {"role": "assistant", "content": "Done"},
    ]

    class Own(Swarm):
        def __init__(self):
            self.client = None

        def get_chat_completion(self, agent, history, context_variables, model_override, stream, debug):
            return SimpleNamespace(choices=[SimpleNamespace(message=ChatCompletionMessage(**replies.pop(0)))])

        def handle_tool_calls(self, tool_calls, functions, context_variables, debug):
            response = Response(messages=[], agent=None, context_variables={})
            value = {f.__name__: f for f in functions}["weather"](
                **json.loads(tool_calls[0].function.arguments)
            )
            response.messages.append({"role": "tool", "tool_call_id": tool_calls[0].id, "content": value})
            return response

    response = Own().run(Agent(functions=[weather]), user())
    assert [each["content"] for each in response.messages] == [None, "Sunny in Oslo", "Done"]


def test_hooks_may_be_patched_or_called_directly(server):
    server.script("Direct")
    completion = Swarm().get_chat_completion(Agent(), user(), {}, None, False, False)
    assert isinstance(completion, ChatCompletion)
    for owner in (Swarm, client := Swarm()):
        with mock.patch.object(owner, "get_chat_completion", return_value=completion):
            assert client.run(Agent(), user()).messages[-1]["content"] == "Direct"
    sent = ChatCompletionMessageToolCall(
        id="1", type="function", function=Function(name="weather", arguments='{"city": "Oslo"}')
    )
    report = client.handle_tool_calls([sent], [weather], {}, False)
    assert (report.messages[0]["content"], report.messages[0]["tool_call_id"], report.agent) == (
        "Sunny in Oslo",
        "1",
        None,
    )
    assert client.handle_function_result(7, False).value == "7"


def test_mock_clients_and_repeating_ids(mode):
    def completion(**message):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        whole = ChatCompletion(id="x", created=1, model="m", object="chat.completion", choices=[choice])
        delta = whole.choices[0].message
        return (
            [mock.MagicMock(choices=[mock.MagicMock(delta=delta, finish_reason="stop", index=0)])]
            if mode.stream
            else whole
        )

    client, same = mock.MagicMock(), [call("weather", city="Oslo") | {"id": "same"}]
    client.chat.completions.create.side_effect = [
        completion(tool_calls=same),
        completion(tool_calls=same),
        completion(content="Done"),
    ]
    response = mode.using(client).run(Agent(functions=[weather]))
    assert [each["content"] for each in response.messages] == [None, "Sunny in Oslo"] * 2 + ["Done"]
    assert mode.client.client is client


def test_a_mock_completion_that_sets_only_its_content():
    client = mock.MagicMock()
    client.chat.completions.create.return_value.choices = [
        mock.MagicMock(message=mock.MagicMock(content="Hi"))
    ]
    assert Swarm(client).run(Agent(), user()).messages[-1]["content"] == "Hi"


def test_azure_and_sdk_messages(server):
    server.script("OK")
    azure = openai.AzureOpenAI(azure_endpoint=server.url, api_key="k", api_version="2024-10-21")
    history = [*user(), ChatCompletionMessage(role="assistant", content="Hello"), *user()]
    assert Swarm(client=azure).run(Agent(), history).messages[-1]["content"] == "OK"


def test_the_swarm_js_samples(server):
    def look_up_item(search_query):
        """
        /**
         * @description Use to find item ID. Search query can be a description or keywords.
         * @param {string} search_query - Description or keywords to search for the item.
         * @returns {string} - The found item ID.
         */
        """

    client = Swarm(os.environ["OPENAI_API_KEY"] + "-given")
    transfer_to_agent_b = lambda: agent_b  # noqa: E731
    agent_a = Agent(
        name="Agent A",
        instructions="You are a helpful agent.",
        tools=[{"name": "transferToAgentB", "fn": transfer_to_agent_b}],
    )
    sales = Agent(name="Sales Agent", functions=[look_up_item])
    agent_b = Agent(functions=[lambda: Result(agent=sales, context_variables={"department": "sales"})])
    server.script(call("transferToAgentB"), call("unnamed_tool"), "Hello")
    *_, last = client.run(agent=agent_a, messages=user(), stream=True)
    assert (last["response"].agent, last["response"].context_variables) == (sales, {"department": "sales"})
    assert server.headers[0]["authorization"] == "Bearer sk-test-key-given"
    shown = server.requests[2]["tools"][0]["function"]
    assert shown["description"] == "Use to find item ID. Search query can be a description or keywords."
    assert shown["parameters"]["properties"]["search_query"]["description"].startswith(
        "Description or keywords"
    )


def test_the_demo_loop_needs_only_an_agent(server, monkeypatch, capsys):
    import io

    from swarm.repl import run_demo_loop

    server.script("Hello there")
    monkeypatch.setattr("sys.stdin", io.StringIO("Hi\n"))
    run_demo_loop(Agent())
    assert "Hello there" in capsys.readouterr().out
