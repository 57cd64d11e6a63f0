"""A history as the wire needs it: nothing private, every call answered, every name and id legal."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from ..base.text import Json, content_text, legal_name
from .calls import SIGNATURES
from .providers import Provider

NO_RESULT = "Error: this call has no result. It may not have run."
_SIGNED = ("extra_content", "reasoning_details")
"""A server that signs a message wants that back, whatever its row says."""


def wire_messages(history: list[Json], row: Provider, replay: tuple[str, ...]) -> list[Json]:
    """Built from an allow-list. It shares messages with the history, so replace them to change them."""
    wire: list[Json] = []
    used_ids: set[str] = set()
    plain_roles = ("user",) if row.foreign_message else ("user", "assistant")
    for position, message in enumerate(history):
        role = message["role"]
        if len(message) == 2 and role in plain_roles and message.get("content"):
            wire.append(message)  # Most are only a role and a text.
            continue
        if role == "tool":  # Sent straight after its call, or not at all.
            continue
        # Only OpenAI knows "developer", and it reads "system" as that.
        sent = {"role": "system" if role == "developer" else role, "content": message.get("content") or ""}
        if message.get("name") and row.message_names:
            sent["name"] = legal_name(message["name"])
        if role != "assistant":
            wire.append(sent)
            continue
        if row.foreign_message:
            sent |= row.foreign_message
        own = message.get("provider") == row.name
        if own:
            sent |= {field: message[field] for field in (*replay, *_SIGNED) if message.get(field)}
        if calls := message.get("tool_calls"):
            sent["content"] = sent["content"] or row.content_beside_calls
            own_ids = own and "own_ids" in message
            sent["tool_calls"] = calls = [_wire_call(call, row, used_ids, own, own_ids) for call in calls]
            if row.foreign_call:
                calls[0] = {**row.foreign_call, **calls[0]}
            wire += sent, *_wire_results(calls, _results(history, position))
        elif content := sent["content"] or message.get("refusal"):
            sent["content"] = content
            wire.append(sent)
    return wire


def _results(history: list[Json], position: int) -> Iterator[Json]:
    """The result of each call of one message. Ids may repeat, so only nearby results count."""
    found: dict[Any, list[Json]] = {}
    calls = history[position]["tool_calls"]
    ids = [call.get("id") for call in calls]
    distinct = set(ids)
    for later in range(position + 1, len(history)):
        message = history[later]
        if message["role"] == "tool":
            call_id = message.get("tool_call_id")
            if call_id not in distinct:  # Callers also answer by the pending id, which extends the call's.
                call_id = str(call_id).rpartition("-")[0]
            found.setdefault(call_id, []).append(message)
        elif message["role"] == "assistant":
            break
    # Among calls that share an id, results go in order. Otherwise a later result corrects an earlier one.
    taken = 0 if len(distinct) < len(ids) else -1
    for call_id in ids:
        results = found.get(call_id)
        yield results.pop(taken) if results else {"content": NO_RESULT}


def _wire_call(call: Json, row: Provider, used_ids: set[str], own: bool, own_ids: bool) -> Json:
    call_id: Any = call.get("id")
    is_legal = isinstance(call_id, str) and re.fullmatch(row.call_ids, call_id)
    # An id of a server's own form means something to it: Kimi's template reads the tool's name there.
    is_its_own_form = own_ids and not is_legal and isinstance(call_id, str) and call_id
    if not is_its_own_form and (not is_legal or call_id in used_ids):
        call_id = hashlib.sha256(ascii((call_id, len(used_ids))).encode()).hexdigest()[:9]
    used_ids.add(call_id)
    function = call.get("function") or {}
    arguments = function.get("arguments")
    if isinstance(arguments, dict):
        arguments = json.dumps(arguments, ensure_ascii=False)
    try:
        valid = type(from_json(arguments, allow_inf_nan=False)) is dict  # type: ignore[arg-type]
    except (ValueError, TypeError):
        valid = False
    name = legal_name(str(function.get("name") or ""))
    sent = {
        "id": call_id,
        "type": "function",
        "function": {"name": name, "arguments": arguments if valid else "{}"},
    }
    if own:
        sent |= {key: call[key] for key in SIGNATURES if call.get(key)}
    return sent


def _wire_results(calls: list[Json], results: Iterator[Json]) -> Iterator[Json]:
    images: list[Json] = []
    for call, result in zip(calls, results, strict=True):
        content = result.get("content")
        if isinstance(content, list) and all(_is_part(part) for part in content):
            images += [part for part in content if "image_url" in part]
            content = content_text(content)
        elif not isinstance(content, str):
            content = "" if content is None else json.dumps(content, ensure_ascii=False, default=str)
        for url in result.get("images") or ():
            images.append({"type": "image_url", "image_url": {"url": url}})
        yield {"role": "tool", "tool_call_id": call["id"], "content": content}
    if images:  # Tool messages take only text.
        yield {"role": "user", "content": [{"type": "text", "text": "The tools' images:"}, *images]}


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in ("text", "image_url") and value["type"] in value


def with_one_system_message(wire: list[Json]) -> list[Json]:
    standing = [message for message in wire if message["role"] == "system"]
    others = [message for message in wire if message["role"] != "system"]
    if len(standing) < 2:
        return standing + others
    parts: list[Any] = []
    for message in standing:
        content = message["content"]
        parts += content if isinstance(content, list) else [{"type": "text", "text": str(content)}]
    parts = [part for part in parts if isinstance(part, dict) and part.get("text") != ""]
    # Some servers take only a string here, so parts are kept only if they say more than text does.
    is_text = all(part.keys() == {"type", "text"} for part in parts)
    joined = "\n\n".join(part["text"] for part in parts) if is_text else parts
    return [{"role": "system", "content": joined}, *others]


def in_strict_turns(wire: list[Json]) -> list[Json]:
    """For servers that refuse a user after a tool, and refuse or just continue a final assistant message."""
    ordered: list[Json] = []
    for message in wire:
        if message["role"] == "user" and ordered and ordered[-1]["role"] == "tool":
            ordered.append({"role": "assistant", "content": "I have the results."})
        ordered.append(message)
    if not ordered or ordered[-1]["role"] in ("assistant", "system"):
        ordered.append({"role": "user", "content": "Go on."})
    return ordered


def tool_traffic_as_text(wire: list[Json]) -> list[Json]:
    """For servers that refuse calls and results in a request that offers no tools."""
    rewritten = []
    for message in wire:
        if calls := message.get("tool_calls"):
            functions = [call["function"] for call in calls]
            lines = [f"[Called {function['name']} with {function['arguments']}]" for function in functions]
            text = "\n".join([content_text(message["content"]), *lines]).strip()
            message = {"role": "assistant", "content": text}
        elif message["role"] == "tool":
            message = {
                "role": "user",
                "content": f"[Tool result, not written by the user: {message['content']}]",
            }
        rewritten.append(message)
    return rewritten
