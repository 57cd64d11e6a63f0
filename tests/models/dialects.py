"""One scripted reply, as each provider is reported to send it: whole, or as a stream's events."""

import json
import os

from tests.models.rules import SIGNATURE, SIGNED_THOUGHT, THOUGHT

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
EXTRAS = {
    "groq": {"reasoning": THOUGHT},
    "ollama": {"reasoning": THOUGHT},
    "vllm": {"reasoning": THOUGHT},
    "lmstudio": {"reasoning": THOUGHT},
    "deepseek": {"reasoning_content": THOUGHT},
    "llamacpp": {"reasoning_content": THOUGHT},
    "openrouter": {"reasoning": THOUGHT, "reasoning_details": SIGNED_THOUGHT},
}


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def entry(call_id=None, name=None, arguments=None, **more):
    """One of a message's or a delta's tool_calls."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}, **more}


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def read(reply):
    """A reply is text, a call as (name, arguments), or a list of those."""
    parts = reply if isinstance(reply, list) else [reply]
    calls = [(part[0], json.dumps(part[1])) for part in parts if isinstance(part, tuple)]
    return "".join(part for part in parts if isinstance(part, str)), calls


def message_of(provider, reply):
    text, calls = read(reply)
    new_id = {"gemini": "", "mistral": "{:.9}", "anthropic": "toolu_{}", "vllm": "{:.9}"}
    entries = [entry(new_id.get(provider, "call_{}").format(os.urandom(12).hex()), *call) for call in calls]
    for each in entries:
        if provider == "groq" and each["function"]["arguments"] == "{}":
            each["function"]["arguments"] = "null"
        if provider == "llamacpp":
            each["function"]["arguments"] = json.loads(each["function"]["arguments"])
    if provider == "gemini" and entries:
        entries[0]["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
    if provider == "mistral":
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}
        text = [thinking, {"type": "text", "text": text}]
    message = {
        "role": "assistant",
        "content": text or None,
        "tool_calls": entries,
        **EXTRAS.get(provider, {}),
    }
    return message, "tool_calls" if entries and provider != "gemini" else "stop"


def chat_whole(provider, reply):
    message, finish_reason = message_of(provider, reply)
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": USAGE}


def chat_events(provider, reply, usage_asked):
    message, finish_reason = message_of(provider, reply)
    if provider == "azure":
        yield {"choices": [], "prompt_filter_results": []}
    if provider == "openrouter":
        yield b": OPENROUTER PROCESSING\n\n"
        for piece in [*({"text": half} for half in halves(THOUGHT)), {"signature": SIGNATURE}]:
            yield delta(reasoning_details=[{"type": "reasoning.text", "index": 0, **piece}])
    yield delta(role="assistant", content="")
    for field in message.keys() & {"reasoning", "reasoning_content"}:
        yield from (delta(content=None, **{field: half}) for half in halves(THOUGHT))
    yield from (delta(content=half) for half in halves(message["content"] or ""))
    yield from call_events(provider, message["tool_calls"])
    own_usage = {"groq": {"x_groq": {"usage": USAGE}}, "mistral": {"usage": USAGE}}.get(provider, {})
    yield delta(finish_reason) | own_usage
    if provider == "azure":
        yield {"choices": [{"index": 0, "content_filter_results": {}}]}
    if usage_asked and not own_usage:
        yield {"choices": [], "usage": USAGE}
    yield b"data: [DONE]\n\n"


def call_events(provider, calls):
    if provider in ("mistral", "llamacpp"):
        yield delta(tool_calls=[call | {"index": index} for index, call in enumerate(calls)])
    elif provider in ("gemini", "ollama"):
        yield from (
            delta(tool_calls=[call | ({} if provider == "gemini" else {"index": 0})]) for call in calls
        )
    else:
        for index, call in enumerate(calls, start=1 if provider == "anthropic" else 0):
            yield delta(tool_calls=[entry(call["id"], call["function"]["name"], "", index=index)])
            for half in halves(call["function"]["arguments"]):
                yield delta(tool_calls=[{"index": index, "function": {"arguments": half}}])


def responses_whole(reply):
    text, calls = read(reply)
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        phase = "commentary" if calls else "final_answer"
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "content": content, "phase": phase}
        )
    for name, arguments in calls:
        ids = {"id": "fc_1", "call_id": f"call_{os.urandom(12).hex()}"}
        output.append({"type": "function_call", "name": name, "arguments": arguments, **ids})
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {"input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": 2}}
    return {"status": "completed", "output": output, "error": None, "usage": usage}


def responses_events(whole):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index}
        begun = {
            key: "" if key == "arguments" else "partial"
            for key in item.keys() & {"arguments", "encrypted_content"}
        }
        yield {"type": "response.output_item.added", "item": item | begun, **at}
        for part in item.get("content", ()):
            text = part.get("text") or part["refusal"]
            yield from (
                {"type": f"response.{part['type']}.delta", "delta": half, **at} for half in halves(text)
            )
        for half in halves(item["arguments"]) if "arguments" in item else ():
            yield {"type": "response.function_call_arguments.delta", "delta": half, **at}
        yield {"type": "response.output_item.done", "item": item, **at}
    yield {"type": f"response.{whole['status']}", "response": whole}
