"""The Messages API, for the loopback servers: what it refuses, and a scripted reply as it would send that.

Requests are held to the `anthropic` package's own types, and to the rules in Anthropic's docs. Every reply thinks
first, and its signature holds only behind the very prompt that it answered.
"""

import collections.abc
import contextlib
import functools
import hashlib
import json
import re
import types
import typing

import typing_extensions

THOUGHT = "Let me think."
FORCE_NOTHING = re.compile(r"claude-((opus|sonnet)-5-[56]|(fable|mythos)-5-[12])")
TAKE_SAMPLING = re.compile(r"claude-\w+-4-[56]|(?!claude)")
UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def fits(value, kind):
    """Stricter than pydantic, which passes unknown keys and never looks into an Iterable."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(kind):
        hints, required = _fields(kind)
        has_keys = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return has_keys and all(fits(each, hints[key]) for key, each in value.items())
    if origin is dict:
        return isinstance(value, dict)
    if origin is not None and (issubclass(origin, collections.abc.Iterable) or "Sequence" in origin.__name__):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    return kind is object or type(value) is kind or (kind is float and type(value) is int)


@functools.cache
def _fields(kind):
    marked = typing_extensions.get_type_hints(kind, include_extras=True)
    required = {key for key, hint in marked.items() if typing.get_origin(hint) is typing.Required}
    return typing_extensions.get_type_hints(kind), required


def check(body, headers):
    from anthropic._constants import ANTHROPIC_API_VERSION
    from anthropic.types import MessageCreateParams

    sampling = body.keys() & {"temperature", "top_p", "top_k"}
    assert headers["anthropic-version"] == ("2023-06-01" if sampling else ANTHROPIC_API_VERSION), "version"
    assert not sampling or TAKE_SAMPLING.match(body["model"]), "sampling is not supported"
    typed = {key: value for key, value in body.items() if key not in sampling}
    assert fits(typed, MessageCreateParams), f"not of the SDK's type: {json.dumps(body)[:3000]}"
    for rule in (_tools, _turns, _pairs, _markers, _signatures):
        rule(body)


def blocks(body):
    return [block for message in body["messages"] for block in message["content"]]


def _tools(body):
    names = [tool["name"] for tool in body.get("tools", ())]
    assert len(set(names)) == len(names) and all(re.fullmatch(r"[\w-]{1,64}", name, re.A) for name in names)
    for schema in (tool["input_schema"] for tool in body.get("tools", ()) if "input_schema" in tool):
        assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}, "input_schema"
    assert names or "tool_choice" not in body, "tool_choice without tools"
    assert names or all(block["type"] != "tool_use" for block in blocks(body)), "tool traffic needs tools"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        assert not FORCE_NOTHING.match(body["model"]), 'tool_choice: type "tool" and "any" are not supported'
        assert "budget_tokens" not in body.get("thinking", ()), "tool_choice forces tool use"
    assert body.get("thinking", {}).get("budget_tokens", 0) < body["max_tokens"], "max_tokens is too low"


def _turns(body):
    roles = "".join(message["role"][0] for message in body["messages"])
    goes_on = any(block["type"] == "server_tool_use" for block in body["messages"][-1]["content"])
    assert re.fullmatch("a?(ua)*u" + "a?" * goes_on, roles), (
        f"turns must alternate, and end with the user's: {roles}"
    )
    assert all(message["content"] for message in body["messages"]), "an empty message"
    texts = (block["text"] for block in [*body.get("system", ()), *blocks(body)] if block["type"] == "text")
    assert all(map(str.strip, texts)), "a blank text block"


def _pairs(body):
    owed, used = [], []
    for message in body["messages"]:
        answered = [block.get("tool_use_id") for block in message["content"][: len(owed)]]
        assert answered == owed, "results must open the message after their calls"
        assert all(block["type"] != "tool_result" for block in message["content"][len(owed) :]), "no call"
        owed = [block["id"] for block in message["content"] if block["type"] == "tool_use"]
        used += owed
    assert len(set(used)) == len(used), "`tool_use` ids must be unique"
    assert all(re.fullmatch(r"[\w-]+", each, re.A) for each in used), "tool_use.id: does not match"


def marked(body):
    everything = [*body.get("tools", ()), *body.get("system", ()), *blocks(body)]
    return [block for block in everything if "cache_control" in block]


def _markers(body):
    assert len(marked(body)) + ("cache_control" in body) <= 4, "at most 4 blocks with cache_control"


def _signatures(body):
    for position, message in enumerate(body["messages"]):
        for at, block in enumerate(message["content"]):
            if block["type"] == "thinking":
                before = body | {"messages": body["messages"][:position]}
                expected = signature(before, message["content"][:at])
                assert (block["thinking"], block["signature"]) == (THOUGHT, expected), UNBOUND


def without_markers(value):
    if isinstance(value, dict):
        return {key: without_markers(each) for key, each in value.items() if key != "cache_control"}
    return [without_markers(each) for each in value] if isinstance(value, list) else value


def signature(body, earlier_blocks=()):
    prompt = without_markers([body.get("tools"), body.get("system"), body["messages"], list(earlier_blocks)])
    return hashlib.sha256(json.dumps(prompt, sort_keys=True).encode()).hexdigest()[:24]


def thinking(body, earlier_blocks=()):
    if body["messages"][-1]["role"] == "assistant":  # A paused turn goes on.
        *before, paused = body["messages"]
        body, earlier_blocks = body | {"messages": before}, [*paused["content"], *earlier_blocks]
    return {"type": "thinking", "thinking": THOUGHT, "signature": signature(body, earlier_blocks)}


def reply(body, content, stop_reason=None, **fields):
    calls = any(block["type"] == "tool_use" for block in content)
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "content": content}
    ending = {"stop_reason": stop_reason or ("tool_use" if calls else "end_turn"), "stop_sequence": None}
    return head | ending | {"usage": {"input_tokens": 10, "output_tokens": 5}} | fields


def from_chat(body, message, finish_reason=None):
    """A reply that was scripted as a Chat Completions message."""
    content = [] if finish_reason == "content_filter" else [thinking(body)]
    if text := message.get("content"):
        content.append({"type": "text", "text": text})
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], _as_object(call["function"]["arguments"])
        content.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return reply(body, content, {"length": "max_tokens", "content_filter": "refusal"}.get(finish_reason))


def _as_object(arguments):
    """Scripts also hold broken arguments, which this API cannot send."""
    with contextlib.suppress(ValueError):
        if isinstance(
            parsed := arguments if isinstance(arguments, dict) else json.loads(arguments or "{}"), dict
        ):
            return parsed
    return {}


def events(whole):
    """As bytes, each under its name."""
    for event in _events(whole):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def _events(whole):
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | begun | {"stop_details": None}}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        empty, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: whole.get(key) for key in ("stop_reason", "stop_sequence", "stop_details")}
    usage = {"input_tokens": None} | {key: each for key, each in whole["usage"].items() if "output" in key}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _in_pieces(block):
    def pieces(kind, field, text):
        return [{"type": kind, field: text[at : at + 4]} for at in range(0, len(text), 4)]

    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
        empty = {"text": ""} | ({"citations": []} if cited else {})
        return empty, cited + pieces("text_delta", "text", block["text"])
    if block["type"] == "thinking":
        signed = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*pieces("thinking_delta", "thinking", THOUGHT), signed]
    if "input" in block:
        written = json.dumps(block["input"], separators=(",", ":")) if block["input"] else ""
        opening = {"type": "input_json_delta", "partial_json": ""}
        return {"input": {}}, [opening, *pieces("input_json_delta", "partial_json", written)]
    return {}, []


def as_chat(body):
    """The request in the shape that scripts and scenarios read."""
    body = without_markers(body)
    messages = [{"role": "system", "content": block["text"]} for block in body.get("system", ())]
    for message in body["messages"]:
        for block in message["content"]:
            _add_as_chat(messages, message["role"], block)
    chat = {key: body[key] for key in body.keys() & {"model", "stream", "temperature", "top_k"}} | {
        "messages": messages
    }
    if tools := body.get("tools"):
        functions = ({"description": "", "parameters": tool.pop("input_schema"), **tool} for tool in tools)
        chat["tools"] = [{"type": "function", "function": function} for function in functions]
    choice = body.get("tool_choice", {})
    named = {"type": "function", "function": {"name": choice.get("name")}}
    if choice.get("type", "auto") != "auto":
        chat["tool_choice"] = {"any": "required", "none": "none", "tool": named}[choice["type"]]
    return chat | ({"parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else {})


def _add_as_chat(messages, role, block):
    if block["type"] == "text":
        messages.append({"role": role, "content": block["text"]})
    elif block["type"] == "tool_result":
        result = {"tool_call_id": block["tool_use_id"], "content": block.get("content", "")}
        messages.append({"role": "tool", **result})
    elif block["type"] == "tool_use":
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": None})
        function = {"name": block["name"], "arguments": json.dumps(block["input"])}
        messages[-1].setdefault("tool_calls", []).append(
            {"id": block["id"], "type": "function", "function": function}
        )
    elif block["type"] == "image":
        source = block["source"]
        url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
        image = {"type": "image_url", "image_url": {"url": url}}
        if messages and messages[-1]["role"] == "user":
            before = messages.pop()["content"]
            parts = before if isinstance(before, list) else [{"type": "text", "text": before}]
            messages.append({"role": "user", "content": [*parts, image]})
        else:
            messages.append({"role": "user", "content": [image]})
