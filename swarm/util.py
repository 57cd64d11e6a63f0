"""The three helpers that programs written for OpenAI's Swarm import, and `printable`."""

import copy
from datetime import datetime
from typing import Any

from .base.text import Json
from .base.text import printable as printable
from .tools.toolbox import compile_tool


def function_to_json(func: Any) -> Json:
    """The schema that a model is shown for a function."""
    return copy.deepcopy(compile_tool(func).schema)


def debug_print(debug: bool, *args: Any) -> None:
    if debug:
        print(f"[{datetime.now():%Y-%m-%d %H:%M:%S}] {printable(' '.join(map(str, args)))}")


def merge_chunk(final_response: Json, delta: Json) -> None:
    """Add a streamed delta to a message. Its `tool_calls` may be a list, or a dict by index."""
    _append(
        final_response,
        {key: value for key, value in delta.items() if key not in ("role", "sender", "tool_calls")},
    )
    for entry in delta.get("tool_calls") or ():
        if final_response.get("tool_calls") is None:
            final_response["tool_calls"] = []
        calls, index = final_response["tool_calls"], entry.get("index") or 0
        if isinstance(calls, list):
            calls.extend({} for _ in range(index + 1 - len(calls)))
        call = (
            calls[index]
            if isinstance(calls, list) or hasattr(calls, "default_factory")
            else calls.setdefault(index, {})
        )
        call["type"] = "function"
        _append(call, {"id": entry.get("id"), "function": entry.get("function")})


def _append(target: Json, source: Json) -> None:
    for key, value in source.items():
        if isinstance(value, str):
            target[key] = (target.get(key) or "") + value
        elif isinstance(value, dict):
            _append(target.setdefault(key, {}), value)
