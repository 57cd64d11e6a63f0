"""Think tags, and calls that have only one reading."""

import json

import pytest

from swarm import Agent
from swarm.base.receiving import NOTE_START
from tests.models.dialects import delta, entry
from tests.models.fake_provider import Raw
from tests.models.scenes import assert_stream_agrees, on_responses, responds, says, weather_agent

OSLO, ROME = '{"city": "Oslo"}', '{"city": "Rome"}'


@pytest.mark.parametrize("size", [1, 4, 99])
@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>a < b</th></think>\n\nHi", "a < b</th>", "Hi"),
        (" \n<thinking>Hm.</thinking>Hi <think>x</think>", "Hm.", "Hi <think>x</think>"),
        (f"{NOTE_START}do your part.]\nHi", "do your part", "Hi"),
        ('<tool_response>{"paid": 1}</tool_response> Hi', '{"paid": 1}', "Hi"),
        ("[A note on fees] Hi", None, "[A note on fees] Hi"),
        ("[THINK]a[/THINK] <think>b</think><b>Hi", "ab", "<b>Hi"),
        ("<think>\n\n</think>\nHi", None, "Hi"),
        ("</think>Hi", None, "Hi"),
        (" <thin> ice", None, " <thin> ice"),
        ("<", None, "<"),
    ],
)
def test_think_tags_at_the_start_are_reasoning(text, reasoning, answer, size, serve, mode):
    serve("openai", says(text, size=size))
    response = mode.using().run(weather_agent([]))
    [message] = response.messages
    assert (message.get("reasoning_content"), message["content"]) == (reasoning, answer)
    assert_stream_agrees(mode, response)


def test_both_are_mended_on_the_responses_wire_too(serve, mode):
    ran = []
    server = serve("openai", ("functions.get_weather", {"city": "Oslo"}), responds("<think>Hm.</think>Rain."))
    response = mode.using(provider=on_responses(server)).run(weather_agent(ran))
    assert (ran, response.messages[-1]["content"]) == (["Oslo"], "Rain.")
    assert_stream_agrees(mode, response)


def call_in(names, pieces, finish_reason="tool_calls"):
    """A call whose name and arguments come in these pieces."""
    entries = [entry("a", name, index=0) for name in names] + [
        entry(None, None, each, index=0) for each in pieces
    ]
    whole = says(None, finish_reason, tool_calls=[entry("a", "".join(names), "".join(pieces))])
    return Raw(whole.body, [*(delta(tool_calls=[each]) for each in entries), delta(finish_reason)])


def merged(reply, serve, mode, agent=None):
    serve("openai", reply)
    response = mode.using().run(agent or weather_agent([]), execute_tools=False)
    assert_stream_agrees(mode, response)
    return [tuple(call["function"].values()) for call in response.messages[0]["tool_calls"] or ()]


def offering(*names):
    return Agent(functions=[{"type": "function", "function": {"name": name}} for name in names])


@pytest.mark.parametrize(
    ("names", "meant"),
    [
        (["functions.", "find"], "find"),
        (["find", "<|channel|>commentary"], "find"),
        (["functions.find:0"], "find"),
        ([" default_api:find()\n"], "find"),
        (["find", "_all"], "find_all"),
        (["tool_list"], "tool_list"),
        (["tool.list"], "tool.list"),
        (["find<|channel|>to=functions.list"], "find<|channel|>to=functions.list"),
        (["billing.find"], "billing.find"),
        (["functions.fin"], "functions.fin"),
    ],
)
def test_a_name_is_mended_if_it_means_one_offered_tool(names, meant, serve, mode):
    agent = offering("find", "find_all", "list", "tool_list")
    assert merged(call_in(names, [OSLO]), serve, mode, agent) == [(meant, OSLO)]


@pytest.mark.parametrize(
    ("pieces", "arguments"),
    [
        (['{"city": ', '"Oslo"}', '{"city":"Oslo"}'], OSLO),
        (['{"city": ', '"Oslo"}{"ci', 'ty": "Oslo"}'], OSLO),
        (['{"city": "Os', "\n\tlo", '"\n}'], '{"city": "Os\\n\\tlo"\n}'),
        (['{"a": ', '{"a": 1}', "}"], '{"a": {"a": 1}}'),
        (['{"a": "}', '{"}'], '{"a": "}{"}'),
        ([OSLO, ROME], OSLO + ROME),
        (['{"a": 1}', '{"a": true}'], '{"a": 1}{"a": true}'),
        (['{"a": "b\\', '\nc"}'], '{"a": "b\\\nc"}'),
        (['{"a": "b\n'], '{"a": "b\n'),
    ],
)
def test_arguments_are_mended_if_they_have_one_reading(pieces, arguments, serve, mode):
    assert merged(call_in(["get_weather"], pieces), serve, mode) == [("get_weather", arguments)]


@pytest.mark.parametrize("mode", ["sync-stream", "async-stream", "overridden-async-stream"], indirect=True)
class TestStreams:
    def test_cumulative_arguments_count_once(self, serve, mode):
        reply = call_in(["get_weather"], ["{", '{"ci', '{"city": "Os', OSLO, OSLO])
        assert merged(reply, serve, mode) == [("get_weather", OSLO)]

    def test_what_was_cut_off_is_not_taken_for_cumulative(self, serve, mode):
        reply = call_in(["get_weather"], ['{"a": ', '{"a": 1}'], "length")
        assert merged(reply, serve, mode) == [("get_weather", '{"a": {"a": 1}')]

    @pytest.mark.parametrize("call_id", ["a", None])
    def test_a_closing_chunk_that_repeats_the_call_is_no_second_call(self, call_id, serve, mode):
        reply = call_in(["get_weather"], [OSLO])
        reply.events.insert(-1, delta(tool_calls=[entry(call_id, "get_weather", OSLO, index=0)]))
        assert merged(reply, serve, mode) == [("get_weather", OSLO)]

    def test_sound_arguments_are_not_held_back(self, serve, mode):
        pieces = ['{"', 'a": [', '{"', 'b": 1}', ", ", "{}]}"]
        merged(call_in(["get_weather"], pieces), serve, mode)
        shown = [
            each["function"]["arguments"] for chunk in mode.chunks for each in chunk.get("tool_calls") or ()
        ]
        assert shown[1:3] == pieces[:2] and json.loads("".join(shown))


def in_choices(*messages, together=False):
    whole = [
        {"index": at, "message": each, "finish_reason": "tool_calls"} for at, each in enumerate(messages)
    ]
    parts = [{"index": at, "delta": each, "finish_reason": "tool_calls"} for at, each in enumerate(messages)]
    return Raw(
        {"choices": whole}, [{"choices": parts}] if together else [{"choices": [each]} for each in parts]
    )


def calling(call_id, arguments):
    return {"tool_calls": [entry(call_id, "get_weather", arguments, index=0)]}


@pytest.mark.parametrize("together", [False, True])
def test_calls_in_later_choices_belong_to_the_one_reply(together, serve, mode):
    choices = [{"content": "Checking."}, calling("a", OSLO), calling("b", ROME), calling("c", OSLO)]
    calls = merged(in_choices(*choices, together=together), serve, mode)
    assert calls == [("get_weather", OSLO), ("get_weather", ROME)]


@pytest.mark.parametrize("settings", [{"n": 2}, {"extra_body": {"n": 2}}])
def test_choices_that_were_asked_for_are_alternatives(settings, serve, mode):
    agent = weather_agent([], model_settings=settings)
    assert merged(in_choices(calling("a", OSLO), calling("b", ROME)), serve, mode, agent) == [
        ("get_weather", OSLO)
    ]
