"""What the Messages API answers, whole or as events, in Chat Completions shapes.

A reply is a list of blocks, and becomes one message. Its text and calls are the message's own. If there are other
blocks, such as thinking and searches, the whole list is kept beside them, with only a place for each text and call.
"""

from collections.abc import Sequence
from typing import Any

from ..base.text import Json, json_bytes, parse_json
from .merging import UNSHOWN

BLOCKS = "content_blocks"
START, END = "start", "end"
"""Of a text block's place in the message's content."""
PAUSED_TURN = "paused_turn"
"""On a reply that is not finished: its `blocks` so far, and its `container`."""

_GAP = "\n\n"
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_STREAMED = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def as_completion(whole: Json, earlier: Sequence[Json] = ()) -> Json:
    """`earlier` has the blocks from before a pause, here and below."""
    if whole.get("error"):
        return _failure(whole["error"])
    blocks = [*earlier, *whole["content"]]
    if blocks and blocks[-1]["type"] == "tool_use" and whole.get("stop_reason") in _CUT_OFF:
        blocks.pop()  # Its input holds only the arguments that were finished, and would pass for all of them.
    text, beside_text = _read(blocks)
    message = {
        "role": "assistant",
        "content": text,
        "reasoning_content": _thoughts(blocks),
        "tool_calls": [_call(block, block["input"]) for block in blocks if block["type"] == "tool_use"],
    }
    return _ending(whole, whole.get("usage") or {}, {"message": message | beside_text}, blocks)


class EventReader:
    """Turns one stream's events into Chat Completions chunks."""

    def __init__(self, earlier: Sequence[Json] = ()) -> None:
        self._earlier = earlier
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._usage: Json = {}
        self._container: Json | None = None
        self._has_text = any(block["type"] == "text" for block in earlier)
        self._needs_gap = self._has_text and earlier[-1]["type"] != "text"

    def __call__(self, event: Json) -> Json:
        kind = event.get("type")
        if kind == "content_block_delta":
            return {"choices": [{"delta": self._grown(event["index"], event["delta"])}]}
        if kind == "content_block_start":
            return {"choices": [{"delta": self._begun(event["index"], dict(event["content_block"]))}]}
        if kind == "message_start":
            self._usage = event["message"].get("usage") or {}
            self._container = event["message"].get("container")
            return {"usage": _usage(self._usage)}  # It is billed even if the stream breaks.
        if kind == "message_delta":  # Its counts are totals.
            self._usage |= {key: each for key, each in (event.get("usage") or {}).items() if each is not None}
            if event["delta"].get("stop_reason"):
                return self._ended(event["delta"])
            return {"usage": _usage(self._usage)}
        return _failure(event["error"]) if event.get("error") else {}

    def _ended(self, ending: Json) -> Json:
        blocks = [*self._earlier, *self._whole_blocks()]
        ending = ending | {"container": ending.get("container") or self._container}
        chunk = _ending(ending, self._usage, {"delta": _read(blocks)[1]}, blocks)
        [choice] = chunk["choices"]
        if PAUSED_TURN in choice[UNSHOWN]:  # The end of the turn will show all of its blocks.
            choice["delta"] = {}
        elif self._earlier:  # The stream has shown the earlier thoughts already.
            choice[UNSHOWN]["reasoning_content"] = _thoughts(blocks)
        return chunk

    def _begun(self, index: int, block: Json) -> Json:
        self._blocks[index] = block
        if block["type"] == "text":
            return self._grown(index, {"type": "text_delta", "text": block.pop("text", "")})
        self._needs_gap = self._has_text
        if block["type"] == "tool_use":
            return {"tool_calls": [_call(block, block.get("input") or None) | {"index": index}]}
        return {"reasoning_content": block.get("thinking")}

    def _grown(self, index: int, delta: Json) -> Json:
        kind, block = delta["type"], self._blocks[index]
        if field := _STREAMED.get(kind):
            self._pieces.setdefault((index, field), []).append(delta[field])
        if kind == "text_delta" and delta["text"]:
            gap, self._needs_gap, self._has_text = _GAP * self._needs_gap, False, True
            return {"content": gap + delta["text"]}
        if kind == "thinking_delta":
            return {"reasoning_content": delta["thinking"]}
        if kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif kind == "input_json_delta" and block["type"] == "tool_use":
            return {"tool_calls": [{"index": index, "function": {"arguments": delta["partial_json"]}}]}
        elif kind == "input_json_delta":  # Of a tool that the provider runs.
            self._pieces.setdefault((index, "input"), []).append(delta["partial_json"])
        return {}

    def _whole_blocks(self) -> list[Json]:
        for (index, field), pieces in self._pieces.items():
            block, joined = self._blocks[index], "".join(pieces)
            if field != "input":
                block[field] = (block.get(field) or "") + joined
            elif joined:
                block[field] = _parsed_input(joined)
        return list(self._blocks.values())


def _parsed_input(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:  # The reply was cut off.
        return {}


def _read(blocks: list[Json]) -> tuple[str, Json]:
    """The text, and what is kept beside it. Citations split a sentence into blocks, so neighbours are just joined."""
    layout: list[Json] = []
    notes: list[Json] = []
    text, needs_gap = "", False
    for block in blocks:
        if block["type"] != "text":
            needs_gap = bool(text)
            if block["type"] != "thinking" or block.get("signature"):
                layout.append({"type": "tool_use"} if block["type"] == "tool_use" else _without_nulls(block))
        elif block["text"]:
            start = len(text) + len(_GAP) * needs_gap
            text, needs_gap = text + _GAP * needs_gap + block["text"], False
            citations = block.get("citations") or []
            cited = {"citations": citations} if citations else {}
            layout.append({"type": "text", START: start, END: len(text), **cited})
            notes += (_annotation(citation, start, len(text)) for citation in citations)
    has_others = any(block["type"] not in ("text", "tool_use") for block in layout)
    return text, {BLOCKS: layout if has_others else None, "annotations": notes}


def _thoughts(blocks: list[Json]) -> str:
    return "".join(block["thinking"] for block in blocks if block["type"] == "thinking")


def _without_nulls(block: Json) -> Json:
    return {key: value for key, value in block.items() if value is not None}


def _annotation(citation: Json, start: int, end: int) -> Json:
    place = {"start_index": start, "end_index": end}
    if url := citation.get("url"):
        return {"type": "url_citation", "url_citation": {"url": url, "title": citation.get("title"), **place}}
    kind = str(citation.get("type"))
    return {"type": kind, kind: {key: each for key, each in citation.items() if key != "type"} | place}


def _call(block: Json, arguments: Any) -> Json:
    written = "" if arguments is None else json_bytes(arguments).decode()
    function = {"name": block["name"], "arguments": written}
    return {"id": block.get("id"), "type": "function", "function": function}


def _failure(error: Any) -> Json:
    return {"error": {"code": error.get("type"), **error} if isinstance(error, dict) else error}


def _ending(ending: Json, counts: Json, choice: Json, blocks: list[Json]) -> Json:
    reason = ending.get("stop_reason")
    usual = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"}.get(str(reason), reason)
    why = (ending.get("stop_details") or {}).get("explanation") if reason == "refusal" else None
    choice |= {"index": 0, "finish_reason": usual, UNSHOWN: {"refusal": why}}
    if reason == "pause_turn" and (paused := _paused(ending, blocks)):
        choice[UNSHOWN][PAUSED_TURN] = paused
    return {"choices": [choice], "usage": _usage(counts)}


def _paused(ending: Json, blocks: list[Json]) -> Json | None:
    """None if there is nothing to go on from, or if calls must be answered first."""
    kept = [_without_nulls(block) for block in blocks if block["type"] != "text" or block["text"].strip()]
    if not kept or any(block["type"] == "tool_use" for block in kept):
        return None
    return {"blocks": kept, "container": (ending.get("container") or {}).get("id")}


def _usage(counts: Json) -> Json | None:
    if counts.get("input_tokens") is None:
        return None
    read, written = counts.get("cache_read_input_tokens"), counts.get("cache_creation_input_tokens")
    thought = (counts.get("output_tokens_details") or {}).get("thinking_tokens")
    for_an_hour = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
    prompt, output = counts["input_tokens"] + (read or 0) + (written or 0), counts.get("output_tokens")
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": None if output is None else prompt + output,
        "prompt_tokens_details": {
            "cached_tokens": read,
            "cache_write_tokens": written,
            "cache_write_1h_tokens": for_an_hour or None,
        },
        "completion_tokens_details": {"reasoning_tokens": thought},
    }
