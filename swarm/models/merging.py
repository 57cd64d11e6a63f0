"""Chunks of every reported shape, merged into one message. An unstreamed reply is one big chunk."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from ..base.text import Json, clip, content_text, parse_json, well_formed
from ..errors import ModelError
from ..tools.tool import Tool

# Fields that are not gathered: those read here, labels that every chunk repeats, and the keys of our own chunks.
_KNOWN = frozenset(
    {"role", "content", "tool_calls", "function_call", "index", "name", "channel"}
    | {"sender", "delim", "event", "response"}
)
_FAILED = ("error", "abort", "aborted", "insufficient_system_resource")
MALFORMED = (AttributeError, LookupError, TypeError, RecursionError)
"""What reading JSON of the wrong shape raises. Catching these is cheaper than checking every chunk."""


@dataclass(slots=True)
class Reply:
    message: Json
    finish_reason: str | None = "stop"
    usage: Json | None = None
    tools: list[Tool] | None = None
    """Those that its calls may run. None stands for the tools of the request."""


@dataclass(slots=True)
class _Call:
    position: int
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)

    def is_complete(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            parse_json("".join(self.arguments))
        except ValueError:
            return False
        return True


class _Text(list[str]):
    """A string in pieces. Joining once keeps merging linear."""


class Merger:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._by_id: dict[tuple[Any, str], _Call] = {}
        self._extras: Json = {}
        self._usage: Json | None = None
        self.finish_reason: str | None = None

    def add(self, chunk: Json) -> Json | None:
        """Take in a chunk. Returns its delta in one regular shape, or None if it has nothing to show."""
        if "x_groq" in chunk:
            chunk = chunk | {key: value for key, value in (chunk["x_groq"] or {}).items() if value}
        if chunk.get("error"):
            raise _failure(chunk["error"])
        if usage := chunk.get("usage"):
            self._usage = _checked_usage(usage)
        choices = chunk.get("choices")
        if not choices:
            return None
        choice = choices[0]
        if choice.get("index"):  # Only the first of several replies is read.
            return None
        if reason := choice.get("finish_reason"):
            if reason in _FAILED:
                raise _failure(choice.get("error") or f"finish_reason was {reason!r}")
            self.finish_reason = "length" if reason == "model_length" else well_formed(reason)
        if not (delta := choice.get("delta")):
            return None
        content, calls = delta.get("content"), delta.get("tool_calls")
        shown: Json = {"role": "assistant", "content": None, "tool_calls": None}
        if content and type(content) is not str:
            content, thinking = _text_and_thinking(content)
            delta = {"reasoning_content": thinking} | delta
        if content:
            self._text.append(content)
            shown["content"] = content
        if calls:
            shown["tool_calls"] = [self._add_call(entry) for entry in calls]
        if not _KNOWN.issuperset(delta):
            extras = {key: value for key, value in delta.items() if value and key not in _KNOWN}
            _accumulate(self._extras, extras)
            shown |= extras
            return shown if content or calls or extras else None
        return shown if content or calls else None

    def add_whole(self, completion: Json) -> None:
        choice = (completion.get("choices") or [{}])[0]
        message = choice.get("message") or {}
        calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        for call in calls:  # Each entry is a call of its own, whatever its id.
            self._start_call(call["index"])
        delta = message | {"tool_calls": calls}
        self.add(completion | {"choices": [choice | {"index": 0, "delta": delta}]})
        if not message and not self.finish_reason:
            raise ModelError("The server's reply holds no message.")

    def reply(self, provider: str) -> Reply:
        was_cut_off = self.finish_reason in ("length", "content_filter")
        if was_cut_off and self._calls and not self._calls[-1].arguments:
            self._calls.pop()  # Cut off before its arguments, it would pass for a call with none.
        used: set[str] = set()
        calls = [_finished(call, used) for call in self._calls if call.name or call.arguments]
        content = well_formed("".join(self._text)) or None
        message: Json = {"role": "assistant", "content": content, "tool_calls": calls or None}
        if self._extras or any(call.extras for call in self._calls):
            message |= _joined(self._extras) | {"provider": provider}  # Only their maker gets them back.
        return Reply(message, self.finish_reason, self._usage)

    def _add_call(self, entry: Json) -> Json:
        function = entry.get("function") or {}
        call_id, name = str(entry.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        call = self._call_for(entry.get("index"), call_id, name, arguments)
        new_id = None
        if call_id and not call.id:
            new_id = call.id = call_id
            self._by_id[entry.get("index"), call_id] = call
        name = "" if name == call.name else name  # Some servers repeat the whole name in every chunk.
        call.name += name
        if arguments:
            call.arguments.append(arguments)
        if extra := entry.get("extra_content"):
            call.extras["extra_content"] = _joined(extra)
        function = {"name": name, "arguments": arguments}
        return {"index": call.position, "id": new_id, "type": "function", "function": function}

    def _call_for(self, index: Any, call_id: str, name: str, arguments: str) -> _Call:
        """By id, else by index, else the latest call. Indexes may be absent, constant or offset."""
        call = self._by_id.get((index, call_id)) or self._by_index.get(index)
        may_continue = index is None or not (call_id or name)
        if self._calls and not call and may_continue:
            call = self._calls[-1]
        if call is None or (call_id and call.id and call_id != call.id):
            return self._start_call(index)
        # With no new id to go by, a call ends where its JSON does.
        opens = arguments.startswith("{") and not call_id and (name or not call.id)
        if (opens or name not in ("", call.name)) and call.is_complete():
            return self._start_call(index, "" if name else call.name)
        return call

    def _start_call(self, index: Any, name: str = "") -> _Call:
        call = self._by_index[index] = _Call(len(self._calls), name=name)
        self._calls.append(call)
        return call


def _checked_usage(usage: Json) -> Json:
    return {key: value for key, value in usage.items() if not key.endswith("details") or type(value) is dict}


def _finished(call: _Call, used: set[str]) -> Json:
    call_id = well_formed(call.id)
    if not call_id or call_id in used:
        call_id = os.urandom(5).hex()[:9]
    used.add(call_id)
    arguments = well_formed("".join(call.arguments))
    function = {
        "name": well_formed(call.name),
        "arguments": "{}" if arguments.strip() in ("", "null") else arguments,
    }
    return {"id": call_id, "type": "function", "function": function, **call.extras}


def _text_and_thinking(parts: list[Json]) -> tuple[str, str]:
    thoughts = (content_text(part.get("thinking")) for part in parts if part.get("type") == "thinking")
    return content_text([part for part in parts if part.get("type") == "text"]), "".join(thoughts)


def _accumulate(merged: Json, fields: Json) -> None:
    for key, value in fields.items():
        held = merged.get(key)
        if isinstance(value, str) and isinstance(held, _Text | None):
            merged.setdefault(key, _Text()).append(value)
        elif isinstance(value, dict) and isinstance(held, dict | None):
            _accumulate(merged.setdefault(key, {}), value)
        elif key == "reasoning_details" and isinstance(value, list):
            for block in value:
                _add_block(merged.setdefault(key, []), block)
        elif isinstance(value, list) and type(held) is list:
            held.extend(value)
        elif value is not None:
            merged[key] = list(value) if isinstance(value, list) else value


def _add_block(blocks: list[Json], block: Json) -> None:
    """Signed reasoning must go back as whole blocks. Opaque ones are left as they came."""
    prose = next((key for key in ("text", "summary") if block.get("type") == f"reasoning.{key}"), None)
    last = blocks[-1] if blocks else {}
    same = all(last.get(key) == block.get(key) for key in ("type", "index"))
    is_signed_anew = prose and block.get(prose) and block.get("signature") and last.get("signature")
    if not (prose and same) or is_signed_anew:
        blocks.append({})
    blocks[-1] |= {key: value for key, value in block.items() if key != prose and value not in (None, "")}
    if prose:
        _accumulate(blocks[-1], {prose: block.get(prose) or ""})


def _joined(value: Any) -> Any:
    if isinstance(value, _Text | str):
        return well_formed(value if isinstance(value, str) else "".join(value))
    if isinstance(value, dict):
        return {well_formed(key): _joined(item) for key, item in value.items()}
    return [_joined(item) for item in value] if isinstance(value, list) else value


def _failure(reported: Any) -> ModelError:
    """It has `code` and `body`, as the SDK's error for a failed status has."""
    details = reported if isinstance(reported, dict) else {}
    said = clip(str(details.get("message") or reported), 500)
    code = details.get("code")
    error = ModelError(f"The server reported a failure inside its reply: {said}")
    vars(error).update(code=None if code is None else str(code), body=reported)
    return error
