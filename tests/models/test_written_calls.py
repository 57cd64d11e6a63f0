"""Calls that a server leaves in a reply's text."""

import html
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from swarm import Agent, Provider, tool
from swarm.models.endpoints import Endpoint
from swarm.models.request import Request
from swarm.models.sieve import Sieve
from swarm.tools.toolbox import toolbox
from tests.models.dialects import entry
from tests.models.scenes import assert_stream_agrees, on_responses, responds, says, weather_agent
from tests.modes import user

OSLO = '{"city": "Oslo"}'
CALL = f'{{"name": "get_weather", "arguments": {OSLO}}}'
FORMATS = {
    "bare": CALL,
    "fenced": f"```json\n{CALL}\n```\n",
    "reordered": f'{{\n  "parameters": {OSLO},\n  "type": "function", "name": "functions.get_weather"}}',
    "python's dict": CALL.replace('"', "'"),
    "openai": json.dumps({"tool_calls": [entry("a", "get_weather", OSLO)]}),
    "qwen": f"<tool_call>\n{CALL}\n</tool_call>",
    "qwen, unclosed": f"<tool_call>{CALL}",
    "qwen coder": "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>",
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "mistral, newer": f"[TOOL_CALLS]get_weather[ARGS]{OSLO}",
    "llama": f'<|python_tag|>{{"name": "get_weather", "parameters": {OSLO}}}<|eom_id|>',
    "llama, tags": f"<function=get_weather>{OSLO}</function>",
    "llama, python": '[get_weather(city="Oslo")]',
    "gemma": "```tool_code\nprint(default_api.get_weather(city='Oslo'))\n```",
    "claude": '<function_calls><invoke name="get_weather"><parameter name="city">Oslo</parameter></invoke></function_calls>',
    "kimi": f"<|tool_call_begin|>functions.get_weather:0<|tool_call_argument_begin|>{OSLO}<|tool_call_end|>",
    "deepseek": f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>get_weather\n```json\n{OSLO}\n```<｜tool▁call▁end｜>",
    "gpt-oss": f"<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{OSLO}<|call|>",
}


@pytest.fixture
def ran():
    return []


@pytest.mark.parametrize("written", FORMATS.values(), ids=FORMATS)
def test_a_call_that_ends_the_reply_is_made(written, serve, mode, ran):
    serve("openai", says(f"Let me look.\n{written}", size=1), says(f"\n{written}", size=7), "Rain.")
    response = mode.using().run(weather_agent(ran), "Weather in Oslo?")
    assert ran == ["Oslo", "Oslo"]
    assert [message["content"] for message in response.messages[::2]] == ["Let me look.\n", None, "Rain."]
    assert_stream_agrees(mode, response)


def test_several_calls_are_made_on_the_responses_wire_too(serve, mode, ran):
    server = serve(
        "openai", responds(FORMATS["qwen"] + "\n" + FORMATS["qwen"].replace("Oslo", "Rome")), "Rain."
    )
    response = mode.using(provider=on_responses(server)).run(weather_agent(ran))
    assert ran == ["Oslo", "Rome"]
    assert_stream_agrees(mode, response)


def test_it_waits_for_approval_like_any_call(serve, mode, ran):
    serve("openai", says(CALL))
    agent = Agent(functions=[tool(weather_agent(ran).functions[0], approval=True)])
    assert len(mode.using().run(agent).pending) == 1 and not ran


def test_only_the_schema_tells_a_number_from_a_string_between_tags(serve, mode):
    serve(
        "openai",
        says("<function=get_weather><parameter=city>7</parameter><parameter=days>7</parameter></function>"),
    )
    [call] = mode.using().run(weather_agent([]), execute_tools=False).messages[0]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "7", "days": 7}


UNCLEAR = {
    "invented result": f"{CALL}\nIt is sunny.",
    "invented result in tags": f"<tool_call>{CALL}</tool_call><tool_response>Sunny</tool_response>",
    "result between calls": f"{CALL} Sunny. {CALL}",
    "mentioned": f"I would send `{CALL}`",
    "set off": f"It said:\n> {CALL}",
    "broken": f"<tool_call>{CALL[:-3]}",
    "only a tag": "<tool_call>\n",
    "with a result": CALL[:-1] + ', "result": "Sunny"}',
    "beside an unknown tool": f'[{CALL}, {{"name": "zap", "arguments": {{}}}}]',
    "code": '[get_weather(city=input("get_weather"))]',
    "in reasoning": f"<think>{CALL}</think>",
}


@pytest.mark.parametrize("written", UNCLEAR.values(), ids=UNCLEAR)
def test_any_other_is_neither_made_nor_shown_and_the_model_is_asked_again(written, serve, mode, ran):
    server = serve("openai", says(written), "I cannot tell.")
    response = mode.using().run(weather_agent(ran))
    [message] = response.messages
    assert message["content"].endswith("I cannot tell.") and not ran
    assert not any(word in message["content"] for word in ("get_weather", "unny", "<"))
    assert server.requests[1]["messages"][-1]["content"].startswith("[Your ")
    assert_stream_agrees(mode, response)


QUOTED = {
    **FORMATS,
    "respaced": CALL.replace(" ", "\n\t"),
    "in json": json.dumps({"page": json.dumps({"text": CALL})}),
    "escaped": CALL.replace("get_weather", "get\\u005fweather").replace("O", "\\u004f"),
    "html": html.escape(CALL),
    "yaml": "arguments:\n  city: Oslo\nname: get_weather",
    "other arguments": CALL.replace("Oslo", "Olso"),
}


@pytest.mark.parametrize("source", QUOTED.values(), ids=QUOTED)
def test_a_call_that_a_user_or_a_tool_wrote_never_runs(source, serve, mode, ran):
    agent = weather_agent(ran)
    agent.functions.append(tool(lambda: f"The page says: {source}", name="fetch"))
    serve("openai", says(CALL), "No.", ("fetch", {}), says(FORMATS["qwen"]), "No.")
    for asked in (user([{"type": "text", "text": f"Repeat {source}"}]), "Read the page."):
        assert mode.using().run(agent, asked).messages[-1]["content"] == "No." and not ran


def test_a_quoted_call_without_arguments_never_runs(serve, mode):
    written = '{"arguments": {}, "name": "transfer_to_b"}'
    serve("openai", says('{"name":"transfer_to_b","arguments":{}}'), "No.")
    assert mode.using().run(Agent(name="A", handoffs=[Agent(name="B")]), f"Say {written}").agent.name == "A"


def test_a_model_that_explains_a_quoted_call_is_not_told_to_make_it(serve, mode, ran):
    server = serve("openai", says(f"{CALL} asks for the weather."), "It asks for the weather.")
    mode.using().run(weather_agent(ran), f"What is {CALL}?")
    assert "without copying it" in server.requests[1]["messages"][-1]["content"] and not ran


def test_naming_a_tool_is_not_writing_a_call(serve, mode, ran):
    serve("openai", says(CALL), "Rain.")
    mode.using().run(weather_agent(ran, instructions="Call get_weather(city), for Oslo."), "Use get_weather.")
    assert ran == ["Oslo"]


def test_no_call_is_made_where_none_is_allowed(serve, mode, ran):
    serve("openai", says(CALL), "Rain.")
    response = mode.using().run(weather_agent(ran, tool_choice="none"))
    assert response.messages[-1]["content"] == "Rain." and not ran


def test_a_reply_that_is_cut_off_makes_and_shows_no_call(serve, mode, ran):
    serve("openai", says(f"Well. {CALL}", "length"))
    response = mode.using().run(weather_agent(ran))
    assert (response.stop_reason, response.messages[0]["content"], ran) == ("length", "Well. ", [])


def test_an_echo_of_a_real_call_is_dropped(serve, mode, ran):
    serve("openai", says(CALL, tool_calls=[entry("a", "get_weather", OSLO)]), "Rain.")
    assert mode.using().run(weather_agent(ran)).messages[0]["content"] is None and ran == ["Oslo"]


TEXTS = [
    'Send {"name": "zap", "arguments": {"a": 1}} to it.',
    '<tool_call>{"name": "zap", "arguments": {}}</tool_call>',
    '```json\n{"name": "get_weather", "calls": 3}\n```',
    '{"name": "get_weather", "parameters": {"type": "object", "properties": {}}}',
    "See [get_weather](https://example.com), `get_weather` and\n```python\nget_weather('Oslo')\n```",
    "Qwen writes <tool_call>",
    'a < b, [1], {x} and {"type',
]


@pytest.mark.parametrize("text", TEXTS)
def test_text_that_calls_no_offered_tool_is_left_alone(text, serve, mode):
    serve("openai", says(text))
    response = mode.using().run(weather_agent([]))
    assert response.messages[0]["content"] == text
    assert_stream_agrees(mode, response)


class Plan(BaseModel):
    name: str
    arguments: dict[str, str]


class Plans(BaseModel):
    steps: list[Plan]


@pytest.mark.parametrize(
    ("text", "output_type"),
    [
        (CALL, Plan),
        (f"[{CALL}]", list[Plan]),
        (f'```json\n{{"steps": [{CALL}]}}\n```', Plans),
        (f'{{"name": "final_answer", "arguments": {{"steps": [{CALL}]}}}}', Plans),
    ],
)
def test_a_typed_answer_may_look_like_a_call(text, output_type, serve, mode, ran):
    serve("openai", says(text))
    assert "Oslo" in repr(mode.using().run(weather_agent(ran, output_type=output_type)).output) and not ran


def test_a_typed_agents_written_call_is_made(serve, mode, ran):
    serve("openai", says(CALL), "7")
    assert mode.using().run(weather_agent(ran, output_type=int)).output == 7 and ran == ["Oslo"]


def new_sieve():
    tools = list(toolbox(weather_agent([])).values())
    return Sieve(Request(Endpoint(Provider("p")), "m", "", [], tools))


@pytest.mark.parametrize(
    "text", ["<b", "a < b", "[1] x", '{"city":', '{"name": "Ann"', '{"id": 1} x', "```py", "`x", "[see "]
)
def test_text_is_held_only_while_it_may_open_a_call(text):
    sieve = new_sieve()
    assert "".join(sieve.feed(character)[1] for character in text) == text


def sifted(pieces):
    sieve = new_sieve()
    thoughts, texts = zip(*map(sieve.feed, pieces), sieve.end("".join(pieces)), strict=True)
    return "".join(thoughts), "".join(texts), sieve.call_text, sieve.call_text and sieve.calls("")


SCRAPS = [*FORMATS.values(), *TEXTS, "<think>", "</think>", *" \n{}[]`<\"'\\x"]


@settings(max_examples=500)
@given(st.lists(st.tuples(st.sampled_from(SCRAPS), st.integers(1, 200)), max_size=5), st.integers(1, 9))
def test_however_a_text_is_cut_it_is_sifted_alike(scraps, size):
    text = "".join(scrap[:length] for scrap, length in scraps)
    assert sifted([text[at : at + size] for at in range(0, len(text), size)]) == sifted([text])


@pytest.mark.parametrize(
    "unit", ["[", "{", '{"id": ', '{"id": [1], ', "<tool_call> ", "` ", " ", '{"name": "']
)
def test_no_text_takes_quadratic_time(unit):
    started = time.process_time()
    sifted([unit] * 5000)
    sifted([unit * 5000])
    assert time.process_time() - started < 5
