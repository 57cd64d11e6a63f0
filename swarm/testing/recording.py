"""A recording: what each model call asked and what came back, in a form that suits git.

A request is kept as the agent put it, before any provider's wire has shaped it, so one recording serves
plain and streamed runs alike. Requests are found by content, so the order of calls does not matter.
"""

import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from ..base.text import Json, well_formed
from ..errors import UsageError
from ..middleware import Request as ModelRequest
from ..models.mending import wire_messages
from ..models.providers import Provider
from ..models.request import SDK_OPTIONS

HEADER = {"swarm_recording": 1}
_NO_QUIRKS = Provider("recording")
_SECRET_SETTING = re.compile(r"passw|secret|authorization|connection.?string|(key|token)$", re.I)
_SECRET_VARIABLE = re.compile(r"((API|ACCESS|SECRET|PRIVATE)_?KEY|_TOKEN|_SECRET)$")
_SHORTEST_KEY = 10  # Placeholders such as "ollama" and "lm-studio" are ordinary words.
_INLINE_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")


class Request(NamedTuple):
    """Its parts are JSON text, so that it can be hashed and sorted."""

    messages: tuple[str, ...]
    prompt: str


Recording = dict[Request, list[Json]]


def request_of(question: ModelRequest, speaker: str) -> Request:
    keys = keys_in_use(question)
    settings = {name: value for name, value in sorted(question.settings.items()) if name not in SDK_OPTIONS}
    prompt = {
        "agent": speaker,
        "model": question.model,
        "instructions": question.instructions,
        "tools": [tool.schema["function"] for tool in question.tools],
        "tool_choice": question.tool_choice,
        "parallel_tool_calls": question.parallel_tool_calls,
        "settings": _without_secrets(to_jsonable_python(settings, fallback=repr)),
    }
    prompt = {name: value for name, value in prompt.items() if value or value is False}
    messages = map(_without_ids, wire_messages(question.history, _NO_QUIRKS, ()))
    texts = (_INLINE_DATA.sub(lambda data: _digest(data[0]), masked(each, keys)) for each in messages)
    return Request(tuple(map(sys.intern, texts)), sys.intern(masked(prompt, keys)))


def keys_in_use(question: ModelRequest) -> list[str]:
    """No header is recorded, but a tool or a prompt may still quote a key."""
    keys = [os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name)] + question.endpoint.keys
    long_enough = {key.strip() for key in keys if isinstance(key, str) and len(key.strip()) >= _SHORTEST_KEY}
    return sorted(long_enough, key=len, reverse=True)


def masked(value: Any, keys: list[str]) -> str:
    text = _text(value)
    for key in keys:
        text = text.replace(_text(key)[1:-1], "<key>")
    return text


def _without_secrets(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item, name) for item in value]
    return "<key>" if isinstance(value, str) and _SECRET_SETTING.search(name) else value


def _without_ids(message: Json) -> Json:
    """Call ids are random, and on the wire each result follows its call anyway."""
    kept = {name: value for name, value in message.items() if value and name != "tool_call_id"}
    if calls := message.get("tool_calls"):
        kept["tool_calls"] = [call["function"] for call in calls]
    return kept


def _text(value: Any) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _digest(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def shared_start(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def partial_path(path: Path) -> Path:
    """Where a recording that did not go to its end is put, so that the older one stays."""
    return path.with_suffix(f".partial{path.suffix}")


def save(recording: Recording, path: Path) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    draft.write_text("".join(f"{_text(line)}\n" for line in _lines(recording)), "utf-8", newline="\n")
    draft.replace(path)


def _lines(recording: Recording) -> Iterator[Json]:
    """Each prompt once. Then the calls, sorted, each with only the messages that the one above lacks."""
    yield HEADER
    names = {prompt: _digest(prompt) for prompt in sorted({request.prompt for request in recording})}
    for prompt, name in names.items():
        yield {"prompt": name, "is": json.loads(prompt)}
    above: tuple[str, ...] = ()
    for request, replies in sorted(recording.items()):
        keep, above = shared_start(above, request.messages), request.messages
        added = [json.loads(message) for message in request.messages[keep:]]
        yield {"prompt": names[request.prompt], "keep": keep, "add": added, "replies": replies}


def load(path: Path) -> Recording:
    if not path.is_file():
        raise UsageError(f"There is no recording at {path}. Make one with swarm.testing.record.")
    recording: Recording = {}
    prompts: dict[str, str] = {}
    messages: tuple[str, ...] = ()
    for number, text in enumerate(path.read_bytes().splitlines() or [b""], 1):
        try:
            line = json.loads(text)
            if number == 1:
                if line != HEADER:
                    raise ValueError(f"it must be {_text(HEADER)}")
            elif "is" in line:
                prompts[line["prompt"]] = _text(line["is"])
            else:
                messages = (*messages[: line["keep"]], *map(_text, line["add"]))
                recording[Request(messages, prompts[line["prompt"]])] = list(line["replies"])
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{path} is not a recording: line {number} is bad ({error!r}).") from None
    return recording
