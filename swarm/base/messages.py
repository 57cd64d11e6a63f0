"""The caller's messages, checked for what the loop relies on. They may hold more."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from ..errors import UsageError
from .text import Json, clip

_ROLES = ("user", "assistant", "tool", "system", "developer", "function")


def read_messages(messages: Any) -> list[Json]:
    if not isinstance(messages, list | tuple):
        raise UsageError(
            f'messages must be a list, such as [{{"role": "user", "content": "Hi"}}], '
            f"not {type(messages).__name__}. For one task there is agent.run(task)."
        )
    read = [
        each.model_dump(exclude_none=True) if type(each) is not dict and isinstance(each, BaseModel) else each
        for each in messages
    ]
    for position, message in enumerate(read):
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise UsageError(
                f"messages[{position}] must be a dict whose role is user, assistant, tool or system: "
                f"{clip(repr(message), 80)}"
            )
        if len(message) > 2 or type(message.get("content")) is not str:  # Most are a role and a text.
            read[position] = _read_message(position, message)
    return read


def _read_message(position: int, message: Json) -> Json:
    if (calls := message.get("tool_calls")) and isinstance(calls, list | tuple):
        calls = [call.model_dump() if isinstance(call, BaseModel) else call for call in calls]
        message = message | {"tool_calls": calls}
    for key, value in message.items():
        if value is not None and key in _FIELDS and not _FIELDS[key][0](value):
            raise UsageError(f"The {key} of messages[{position}] must be {_FIELDS[key][1]}.")
    return message


def _is_content(content: Any) -> bool:
    parts = content if isinstance(content, list) else ()
    return all(isinstance(part.get("text", ""), str) for part in parts if isinstance(part, dict))


def _are_calls(calls: Any) -> bool:
    return isinstance(calls, list | tuple) and all(
        isinstance(call, dict)
        and isinstance(call.get("function"), dict)
        and isinstance(call.get("id"), str | None)
        for call in calls
    )


_TEXT = (lambda value: isinstance(value, str), "a string")
_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "content": (_is_content, "a string, or a list of parts whose text is a string"),
    "tool_calls": (_are_calls, "a list of dicts, each with an id and a function"),
    "images": (
        lambda urls: isinstance(urls, list) and all(isinstance(url, str) for url in urls),
        "a list of URLs",
    ),
    "tool_call_id": _TEXT,
    "name": _TEXT,
}
