"""Steps, and the summary of a run that is made from them."""

import time
from collections.abc import Iterator
from typing import Any

from ..base.text import Json, clip, content_text, printable, well_formed
from ..history import is_from_user
from ..models.merging import Reply
from ..schemas.base_schemas import UsageInfo
from ..schemas.steps import Step

_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_DETAILS = ("cached_tokens", "reasoning_tokens")


class Stopwatch:
    __slots__ = ("_ticks", "started")

    def __init__(self) -> None:
        self.started, self._ticks = time.time(), time.perf_counter()

    def read(self) -> Json:
        return {"started": self.started, "time": time.perf_counter() - self._ticks}


def reply_fields(reply: Reply, speaker: str) -> Json:
    """A model step's `response` and `usage`."""
    choice = {"message": reply.message, "finish_reason": reply.finish_reason}
    response = {"agent_name": speaker, "object": "chat.completion", "choices": choice}
    return {"response": response, "usage": _reported(reply.usage) if reply.usage else None}


def _reported(usage: Json) -> Json:
    counts = {name: usage.get(name) for name in _COUNTS}
    counts["cached_tokens"] = (usage.get("prompt_tokens_details") or {}).get(
        "cached_tokens", usage.get("prompt_cache_hit_tokens")
    )
    counts["reasoning_tokens"] = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    known = {name: count for name, count in counts.items() if type(count) is int and count >= 0}
    if "prompt_tokens" in known and "completion_tokens" in known:
        known.setdefault("total_tokens", known["prompt_tokens"] + known["completion_tokens"])
    return known


def total_usage(steps: list[Step]) -> UsageInfo:
    """A total is unknown if one reply lacks it. Servers leave details out when they are zero."""
    replies = [vars(step.usage) if step.usage else {} for step in steps if step.response]
    totals = {}
    for name in (*_COUNTS, *_DETAILS):
        known = [count for usage in replies if (count := usage.get(name)) is not None]
        if known and (name in _DETAILS or len(known) == len(replies)):
            totals[name] = sum(known)
    return UsageInfo(**totals)


def task_of(history: list[Json], end: int) -> str | None:
    """The user message that the run answers."""
    for position in reversed(range(end)):
        if is_from_user(history[position]):
            return well_formed(content_text(history[position].get("content")))
    return None


def transcript(messages: list[Json]) -> str:
    return well_formed("\n".join(line for message in messages for line in _lines(message)))


def _lines(message: Json) -> Iterator[str]:
    speaker = message.get("sender") or message.get("tool_name") or message["role"]
    if content := message.get("content"):
        yield f"{speaker}: {content_text(content)}"
    for call in message.get("tool_calls") or ():
        yield f"{speaker} calls {call['function']['name']}({call['function']['arguments']})"


def debug_line(step: Step) -> str:
    said: Any = f"{step.tool}({step.arguments}) -> {step.result}"
    if step.kind == "model":
        choice = step.response and step.response.choices
        said = f"{step.model}: {transcript([vars(choice.message)]) if choice else ''}"
    notes = {"error": step.error, "handoff": step.handoff, "context": step.context_change}
    noted = "".join(f" [{name}: {value}]" for name, value in notes.items() if value)
    return printable(f"{step.agent} ({step.time * 1000:.0f} ms) {clip(said, 2000)}{noted}")
