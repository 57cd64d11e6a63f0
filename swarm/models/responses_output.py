"""What the Responses API answers, whole or as events, in Chat Completions shapes.

A reply is a list of items, and becomes one message. Its text and calls are the message's own. The other items
are kept beside them, to go back in their places. Commentary is text only if no answer follows it directly.
"""

from typing import Any

from ..base.text import Json, content_text

ITEMS = "reasoning_items"
"""The key of the other items. Stored conversations have this name, from when only reasoning was kept."""
AFTER = "stands_after"
"""On such an item: how many of the message's own items came before it, if any did."""

_AWAITS_OUTPUT = frozenset(
    {"computer_call", "custom_tool_call", "local_shell_call", "apply_patch_call", "mcp_approval_request"}
)
"""We never answer these, and unanswered they would get each later request refused."""


def as_completion(response: Json) -> Json:
    output = response.get("output") or []
    if not output and not response.get("status"):
        return {"error": response.get("error")}
    spoken = _spoken(output)
    message = {
        "role": "assistant",
        "content": "\n\n".join(filter(None, map(_text, spoken))),
        "refusal": "".join(part.get("refusal") or "" for item in output for part in _parts(item)),
        "tool_calls": [_call(item) for item in output if item.get("type") == "function_call"],
    }
    return _ending(response, {"message": message | _beside_text(output, spoken)})


class EventReader:
    """Turns one stream's events into Chat Completions chunks."""

    def __init__(self) -> None:
        self._streamed_calls: set[Any] = set()
        self._done: list[Json] = []
        self._in_commentary = False
        self._held: list[str] = []
        """Commentary, until it is known whether an answer follows."""
        self._answers: bool | None = None
        """Whether an answer came before any call. None until either has."""
        self._has_text = self._is_new_item = False

    def __call__(self, event: Json) -> Json:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            return {"choices": [{"delta": {"content": self._shown(event["delta"])}}]}
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            output = self._done or event["response"].get("output") or []
            delta = {"content": self._released(), **_beside_text(output, _spoken(output))}
            return _ending(event["response"], {"delta": delta})
        if kind == "error" or event.get("error"):
            return {"error": event.get("error") or event}
        return {"choices": [{"delta": self._delta(kind, event)}]}

    def _delta(self, kind: Any, event: Json) -> Json:
        index, item = event.get("output_index"), event.get("item") or {}
        is_call = item.get("type") == "function_call"
        if kind == "response.refusal.delta":
            return {"refusal": event["delta"]}
        if kind == "response.function_call_arguments.delta":
            self._streamed_calls.add(index)
            return {"tool_calls": [{"index": index, "function": {"arguments": event["delta"]}}]}
        if kind == "response.output_item.added":
            if is_call:
                return self._calling(item | {"arguments": ""}, index)
            self._in_commentary, self._is_new_item = _is_commentary(item), True
        elif kind == "response.output_item.done":
            self._done.append(item)
            if is_call and index not in self._streamed_calls:
                return self._calling(item, index)
        return {}

    def _calling(self, item: Json, index: Any) -> Json:
        self._answers = bool(self._answers)
        return {"content": self._released(), "tool_calls": [_call(item) | {"index": index}]}

    def _shown(self, text: str) -> str:
        if not text or (self._in_commentary and self._answers):
            return ""
        if self._answers is None and not self._in_commentary:
            self._answers, self._held, self._has_text = True, [], False
        if self._is_new_item and self._has_text:
            text = f"\n\n{text}"
        self._is_new_item, self._has_text = False, True
        if self._answers is None:
            self._held.append(text)
            return ""
        return text

    def _released(self) -> str:
        held, self._held = self._held, []
        return "".join(held)


def _spoken(output: list[Json]) -> list[Json]:
    """The items whose text is the message's."""
    messages = [item for item in output if _text(item)]
    for item in output:
        if item.get("type") == "function_call":
            break
        if _text(item) and not _is_commentary(item):
            return [each for each in messages if not _is_commentary(each)]
    return messages


def _beside_text(output: list[Json], spoken: list[Json]) -> Json:
    kept, own, spoken_ids = [], 0, set(map(id, spoken))
    for item in output:
        if item.get("type") == "function_call" or (spoken and item is spoken[0]):
            own += 1
        elif id(item) not in spoken_ids and (again := _to_send_back(item)):
            kept.append(again | {AFTER: own} if own else again)
    notes = [note for item in spoken for part in _parts(item) for note in part.get("annotations") or ()]
    return {
        ITEMS: kept,
        "phase": spoken[-1].get("phase") if spoken else None,  # The model reads that back.
        "annotations": [_nested(note) for note in notes],
    }


def _to_send_back(item: Json) -> Json | None:
    kind = item.get("type")
    if kind == "message":
        text = _text(item)
        return {"type": kind, "role": "assistant", "content": text, "phase": "commentary"} if text else None
    if kind == "reasoning" and item.get("encrypted_content"):
        # Without its id, which would oblige us to send back the very item that followed it.
        return {key: item[key] for key in ("type", "encrypted_content")} | {
            "summary": item.get("summary") or []
        }
    only_refers = kind == "reasoning" and not item.get("content")  # To something that was not stored.
    if not kind or only_refers or kind in _AWAITS_OUTPUT:
        return None
    return {key: value for key, value in item.items() if value is not None and key != AFTER}


def _nested(note: Json) -> Json:
    kind = str(note.get("type"))
    return {"type": kind, kind: {key: value for key, value in note.items() if key != "type"}}


def _parts(item: Json) -> list[Json]:
    return (item.get("content") or []) if item.get("type") == "message" else []


def _text(item: Json) -> str:
    return content_text(_parts(item))


def _is_commentary(item: Json) -> bool:
    return item.get("phase") == "commentary"


def _call(item: Json) -> Json:
    function = {"name": item.get("name"), "arguments": item.get("arguments")}
    return {"id": item.get("call_id"), "type": "function", "function": function}


def _ending(response: Json, choice: Json) -> Json:
    status, finish_reason = response.get("status"), "stop"
    if status == "incomplete":
        filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        finish_reason = "content_filter" if filtered else "length"
    error = response.get("error")
    if not error and status in ("failed", "cancelled"):
        error = f"status {status}"
    counts = response.get("usage") or {}
    usage = {key.replace("input", "prompt").replace("output", "completion"): counts[key] for key in counts}
    return {
        "error": error,
        "choices": [choice | {"index": 0, "finish_reason": finish_reason}],
        "usage": usage,
    }
