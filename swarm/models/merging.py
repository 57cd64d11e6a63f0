"""Chunks of every reported shape, merged into one message. An unstreamed reply is one big chunk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..base.text import Json, clip, content_text, well_formed
from ..errors import ModelError
from ..tools.tool import Tool
from .calls import SIGNATURES, Calls
from .endings import CUT_SHORT, VOIDS_CALLS, ending_of

# Fields that are not gathered: those read here, labels that every chunk repeats, and the keys of our own chunks.
_KNOWN = frozenset(
    {"role", "content", "tool_calls", "function_call", "index", "name", "channel"}
    | {"sender", "delim", "event", "response"}
)
UNSHOWN = "unshown"
"""Beside a finish reason: fields for the message that are no part of the stream."""
REFUSED = "The model refused to answer."
MALFORMED = (AttributeError, LookupError, TypeError, RecursionError)
"""What reading JSON of the wrong shape raises. Catching these is cheaper than checking every chunk."""


@dataclass(slots=True)
class Reply:
    message: Json
    finish_reason: str | None = "stop"
    usage: Json | None = None
    tools: list[Tool] | None = None
    """Those that its calls may run. None stands for the tools of the request."""


class _Text(list[str]):
    """A string in pieces. Joining once keeps merging linear."""


class Merger:
    def __init__(
        self,
        tools: Sequence[Tool] = (),
        *,
        is_one_reply: bool = False,
        mends: bool = True,
        usual_ids: str = ".*",
    ) -> None:
        """Where only one reply was asked for, later choices are parts of it.

        A call whose id does not fit `usual_ids` marks the message with `own_ids`.
        """
        self._usual_ids = usual_ids
        self.calls = Calls(tools, mends)
        self._is_one_reply = is_one_reply
        self._others: dict[Any, Merger] = {}
        self._text: list[str] = []
        self._extras: Json = {}
        self.usage: Json | None = None
        self.finish_reason: str | None = None

    def add(self, chunk: Json) -> Json | None:
        """Take in a chunk. Returns its delta in one regular shape, or None if it has nothing to show."""
        if "x_groq" in chunk:
            chunk = chunk | {key: value for key, value in (chunk["x_groq"] or {}).items() if value}
        if usage := chunk.get("usage"):  # First, as a failure may come with its bill.
            self.usage = _checked_usage(usage)
        if chunk.get("error"):
            raise _failure(chunk["error"])
        choices = chunk.get("choices")
        if not choices:
            return None
        try:
            [choice] = choices
        except ValueError:
            choice = self._first_of(choices)
        if choice.get("index"):
            self._add_other(choice["index"], choice)
            return None
        if reason := choice.get("finish_reason"):
            ending = ending_of(reason)
            if ending == "error":
                raise _failure(choice.get("error") or f"finish_reason was {reason!r}")
            self.finish_reason = ending if ending in CUT_SHORT else well_formed(reason)
            if unshown := choice.get(UNSHOWN):
                self._extras |= {key: value for key, value in unshown.items() if value and key not in _KNOWN}
        if not (delta := choice.get("delta")):
            return None
        content = delta.get("content")
        # Most chunks are only text, or a role and text.
        if content and type(content) is str and len(delta) == 1 + ("role" in delta):
            self._text.append(content)
            return {"role": "assistant", "content": content, "tool_calls": None}
        calls = delta.get("tool_calls")
        shown: Json = {"role": "assistant", "content": None, "tool_calls": None}
        if content and type(content) is not str:
            content, thinking = _text_and_thinking(content)
            delta = {"reasoning_content": thinking} | delta
        if content:
            self._text.append(content)
            shown["content"] = content
        if calls:
            shown["tool_calls"] = calls = self.calls.add(calls)
        if not _KNOWN.issuperset(delta):
            extras = {key: value for key, value in delta.items() if value and key not in _KNOWN}
            _accumulate(self._extras, extras)
            shown |= extras
            return shown if content or calls or extras else None
        return shown if content or calls else None

    def add_whole(self, completion: Json) -> None:
        choice, *others = completion.get("choices") or [{}]
        for index, other in enumerate(others if self._is_one_reply else ()):
            if (other.get("message") or {}).get("tool_calls"):
                self._others.setdefault(index, Merger()).add_whole({"choices": [other]})
        message = choice.get("message") or {}
        calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        for call in calls:  # Each entry is a call of its own, whatever its id.
            self.calls.start(call["index"])
        delta = message | {"tool_calls": calls}
        self.add(completion | {"choices": [choice | {"index": 0, "delta": delta}]})
        if not (message or self.finish_reason or self._others):
            raise ModelError("The server's reply holds no message.")

    def reply(self, provider: str) -> Reply:
        """It may be asked for again, after more has been added."""
        while self._others:
            other = self._others.pop(next(iter(self._others)))
            self.calls.take_from(other.calls, other.finish_reason)
            self.finish_reason = self.finish_reason or other.finish_reason
        calls = [] if self.finish_reason in VOIDS_CALLS else self.calls.finished(self.finish_reason)
        content = well_formed("".join(self._text)) or None
        message: Json = {"role": "assistant", "content": content, "tool_calls": calls or None}
        if self.finish_reason == "refusal":
            self._extras.setdefault("refusal", content or REFUSED)
        is_marked = False
        for call in calls:
            if signatures := {key: _joined(call[key]) for key in SIGNATURES if key in call}:
                call.update(signatures)
                is_marked = True
            if not re.fullmatch(self._usual_ids, call["id"]):
                message["own_ids"] = is_marked = True
        if self._extras or is_marked:
            message |= _joined(self._extras) | {"provider": provider}  # Only their maker gets them back.
        return Reply(message, self.finish_reason, self.usage)

    def add_reasoning(self, thought: str) -> None:
        _accumulate(self._extras, {"reasoning_content": thought})

    def _first_of(self, choices: list[Json]) -> Json:
        """Of a chunk that holds several."""
        first: Json = {}
        for position, choice in enumerate(choices):
            index = choice.get("index") or (position if first else 0)
            if index:
                self._add_other(index, choice)
            else:
                first = choice
        return first

    def _add_other(self, index: Any, choice: Json) -> None:
        if self._is_one_reply:
            self._others.setdefault(index, Merger()).add({"choices": [choice | {"index": 0}]})


def _checked_usage(usage: Json) -> Json:
    return {key: value for key, value in usage.items() if not key.endswith("details") or type(value) is dict}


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
