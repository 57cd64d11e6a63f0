"""Seeded properties of merging and mending, and a bounded fuzz. FUZZ_ROUNDS=200000 makes the fuzz a long one."""

import copy
import json
import os
import random

import httpx2
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from swarm import Provider
from swarm.base.effects import finish
from swarm.errors import ModelError
from swarm.models.chat import chat_body
from swarm.models.endpoints import Endpoint
from swarm.models.exchange import WIRES
from swarm.models.reading import Reader
from swarm.models.request import Request
from swarm.models.responses import REPLAYED
from swarm.schemas.steps import Step, reported_usage
from swarm.tools.toolbox import compile_tool
from tests import claude
from tests.models import dialects, rules
from tests.models.dialects import delta, entry

TOOL = {"type": "function", "function": {"name": "f", "description": "x" * 2000, "parameters": {}}}
texts = st.text('ab {}"\\\n\r\x00:é🌧\u2028', max_size=12)
objects = st.dictionaries(
    texts, texts | st.integers() | st.dictionaries(texts, texts, max_size=1), max_size=2
)
calls = st.lists(st.tuples(st.sampled_from(["f", "get_time"]), objects), max_size=3)


def read(pieces, stream, wire="chat"):
    """The reply that these bytes make, arriving in these pieces."""
    request = Request(Endpoint(Provider("p")), "m", "", [], stream=stream)
    response = httpx2.Response(200, content=iter(pieces) if stream else b"".join(pieces))
    return finish(Reader(WIRES[wire], request, "Agent").read(response))


def cut(whole, chance):
    places = sorted(chance.choices(range(len(whole) + 1), k=chance.choice([0, 1, 3, len(whole)])))
    return [whole[start:end] for start, end in zip([0, *places], [*places, len(whole)], strict=True)]


def as_bytes(events, chance):
    end, space = chance.choice(["\n", "\r\n"]), chance.choice(["", " "])
    noise = ["", "", f": ping{end}{end}", f"event: message{end}"]
    indent = chance.choice([None, None, 0])  # An event may take several data lines.
    frames = [json.dumps(event, ensure_ascii=chance.random() < 0.5, indent=indent) for event in events]
    lines = ("".join(f"data:{space}{line}{end}" for line in frame.split("\n")) for frame in frames)
    framed = [(chance.choice(noise) + each + end).encode() for each in lines]
    return framed if chance.random() < 0.3 else cut(b"".join(framed), chance)


def without_ids(message):
    return message | {"tool_calls": [call["function"] for call in message["tool_calls"] or ()]}


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("indexes", ["counted", "offset", "constant", "absent"])
@given(texts, texts, calls, st.integers())
def test_however_a_reply_is_cut_it_merges_to_the_unstreamed_one(indexes, ids, text, thought, calls, seed):
    assume(calls or not text.isspace())  # A blank reply is discarded.
    chance = random.Random(seed)
    entries = [entry(f"id{at}" * ids, name, json.dumps(given)) for at, (name, given) in enumerate(calls)]
    message = {"content": text, "reasoning_content": thought, "tool_calls": entries}
    whole = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": dialects.USAGE}
    halves = text.encode("utf-16-le")  # Servers that count in UTF-16 cut inside an emoji.
    units = "".join(chr(int.from_bytes(halves[at : at + 2], "little")) for at in range(0, len(halves), 2))
    events = [delta(reasoning_content=piece) for piece in cut(thought, chance)]
    pieces = cut(units, chance)
    for at, call in enumerate(entries):
        index = {"counted": at, "offset": at + 1, "constant": 0, "absent": None}[indexes]
        name, arguments = call["function"].values()
        repeats = chance.random() < 0.3
        heads = [name] if repeats or name == "f" else ["get_", "time"]
        parts = [entry(call["id"], head, index=index) for head in heads]
        parts += [entry(None, name * repeats, piece, index=index) for piece in cut(arguments, chance)]
        events += [delta(tool_calls=several) for several in cut(parts, chance)]
    events += [delta("stop"), {"choices": [], "usage": dialects.USAGE}]
    text_bytes = [f"data: {json.dumps(delta(content=piece))}\n\n".encode() for piece in pieces]

    streamed = read([*cut(b"".join(text_bytes), chance), *as_bytes(events, chance)], stream=True)
    plain = read([json.dumps(whole).encode()], stream=False)

    assert streamed.usage == plain.usage and streamed.message["content"] == (text or None)
    assert without_ids(streamed.message) == without_ids(plain.message)
    assert [call["function"] for call in entries] == without_ids(plain.message)["tool_calls"]
    assert not ids or streamed.message == plain.message


@given(texts, calls, st.integers())
def test_a_streamed_response_equals_the_unstreamed_one(text, calls, seed):
    whole = dialects.responses_whole([text, *calls])
    pieces = as_bytes(dialects.responses_events(whole), random.Random(seed))
    assert read(pieces, True, "responses") == read([json.dumps(whole).encode()], False, "responses")


def any_history(chance):
    pick = chance.choice
    ids = ["a", "b", "", None, 7, "abcdefghi", "call_" + "x" * 60, "é.1"]
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    contents = [None, "", "Hi", "Hi", [{"type": "text", "text": "Hi"}]]
    history = []
    for role in chance.choices(
        ["user", "assistant", "tool", "system", "developer"], [3, 5, 5, 1, 1], k=pick(range(9))
    ):
        message = {"role": role, "content": pick(contents), "sender": "A", "name": pick([None, "Zoë B"])}
        if role == "tool":
            message |= {"tool_call_id": pick(ids), "tool_name": "f", "images": pick([None, [], ["data:,"]])}
            message["content"] = pick([*contents, {"n": 1}, 5, [1], [image]])
        if role == "assistant":
            names, arguments = (
                ["f", "", None, "a.b", "x" * 99],
                ["{}", "{", "", "null", None, "[]", {"n": 1}, '{"n":NaN}'],
            )
            asked = [entry(pick(ids), pick(names), pick(arguments), index=0) for _ in range(pick(range(4)))]
            maker = pick(list(rules.RULES))
            if maker == "gemini" and asked:
                asked[0]["extra_content"] = {"google": {"thought_signature": rules.SIGNATURE}}
            message |= {"tool_calls": asked, "refusal": pick([None, "No"]), "provider": maker}
            message |= dialects.EXTRAS.get(maker, {})
        history.append(message)
    return history


@pytest.mark.parametrize("name", [*rules.RULES, "responses", "messages"])
def test_whatever_the_history_the_request_is_valid(name):
    row = {"responses": "openai", "messages": "anthropic"}.get(name, name)
    endpoint = Endpoint(Provider.named(row, api_key="key", base_url="http://localhost:1/v1"))
    for seed in range(500):
        chance = random.Random(seed)
        history = any_history(chance)
        before, choice = copy.deepcopy(history), chance.choice([None, "auto", "none", "required", "f"])
        request = Request(
            endpoint,
            "m",
            "Be kind.",
            history,
            chance.choice([[], [compile_tool(TOOL)]]),
            choice,
            None,
            {},
            seed % 2,
        )
        if name == "responses":
            rules.check_responses(WIRES["responses"].request(request))
        elif name == "messages":
            body = WIRES["messages"].request(request)
            claude.check(body, body.pop("extra_headers"))
        else:
            rules.check_chat(name, WIRES["chat"].request(request))
        assert history == before


JUNK = [
    None,
    "",
    "x",
    "\ud83d",
    0,
    1,
    -1.5,
    True,
    [],
    [None],
    ["x"],
    [{}],
    {},
    {"x": {}},
    {"text": 1},
    "error",
]


def damaged(value, chance):
    if chance.random() < 0.02:
        return copy.deepcopy(chance.choice(JUNK))
    if isinstance(value, dict):
        return {key: damaged(item, chance) for key, item in value.items() if chance.random() > 0.01}
    if isinstance(value, list):
        return [
            damaged(item, chance) for item in value for _ in range(chance.choices([0, 1, 2], [1, 40, 1])[0])
        ]
    return value


def test_a_damaged_reply_gives_a_sound_message_or_a_model_error():
    scripted, outcomes = ["Hi", ("f", {"n": 1}), ("g", {})], set()
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 2000))):
        chance = random.Random(seed)
        name, stream, on_responses = chance.choice(list(rules.RULES)), seed % 2, seed % 5 == 0
        whole = dialects.responses_whole(scripted) if on_responses else dialects.chat_whole(name, scripted)
        events = (
            dialects.responses_events(whole) if on_responses else dialects.chat_events(name, scripted, True)
        )
        events = [damaged(each, chance) for each in (events if stream else [whole]) if isinstance(each, dict)]
        data = "".join(
            ("data: {}\n\n" if stream else "{}").format(json.dumps(each)) for each in events
        ).encode()
        if seed % 7 == 0:
            at = chance.randrange(len(data))
            data = data[:at] + chance.randbytes(2) + data[at + chance.choice([1, len(data)]) :]
        try:
            reply = read([data], stream, "responses" if on_responses else "chat")
        except ModelError:
            outcomes.add("error")
            continue
        outcomes.add("message")
        Step(
            response={"choices": {"message": reply.message}}, usage=reported_usage(reply.usage)
        ).model_dump_json()
        json.dumps(reply.message, ensure_ascii=False).encode()
        row = Provider("p", replay=REPLAYED)
        request = Request(Endpoint(row), "m", "", [reply.message])
        body = chat_body(request, REPLAYED)
        rules.well_formed(body | {"messages": body["messages"] or [{"role": "user", "content": ""}]})
        rules.paired(body)
        WIRES["responses"].request(request)
    assert outcomes == {"error", "message"}


def test_a_reply_that_is_nested_too_deeply_is_a_model_error():
    deep = b'{"choices":[{"message":{"notes":' + b'{"a":' * 900 + b"1" + b"}" * 900 + b"}}]}"
    with pytest.raises(ModelError):
        read([deep], stream=False)
