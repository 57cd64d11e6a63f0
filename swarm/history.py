"""Ready filters for `Agent(history=...)`. None of them separates a call from its result.

A filter takes the messages, and the agent too if it has a parameter named `agent`.
"""

import inspect
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .agent import Agent, check_agent
from .base.containers import private_copy
from .base.messages import STANDING, is_from_user, standing_before, standing_positions, start_of_last
from .base.messages import estimate_tokens as estimate_tokens
from .base.messages import visible as visible
from .base.shared_history import SharedHistory, fold
from .base.text import Json, content_text, handoff_target
from .errors import UsageError
from .middleware import Ask, Flow, Middleware, Reply, Request, Turn, wait
from .summary import Summary

HistoryFilter = Callable[[list[Json]], list[Json]]


def last_exchanges(count: int) -> HistoryFilter:
    """Keep the last `count` user messages, each with all that followed it."""
    if count < 1:
        raise UsageError("last_exchanges needs a count of 1 or more.")

    def keep(messages: list[Json]) -> list[Json]:
        start = start_of_last(messages, count, len(messages))
        has_older = start is not None and start_of_last(messages, 1, start) is not None
        return _from(messages, start) if start and has_older else messages

    return keep


def token_cap(tokens: int, count: Callable[[Json], int] | None = None, *, keep: float = 0.5) -> HistoryFilter:
    """Keep whole exchanges within `tokens`. The current one is kept whatever its size.

    Each cut costs a provider's cache, so it goes deep: it leaves earlier exchanges the share `keep` of the cap.
    """
    if tokens < 1 or not 0 <= keep <= 1:
        raise UsageError("token_cap needs a cap of 1 or more, and keep= from 0 to 1.")
    size = _Counting(count) if count else estimate_tokens

    def within_cap(messages: list[Json]) -> list[Json]:
        room = tokens - sum(size(messages[at]) for at in standing_positions(messages))
        # The cuts follow from all the messages, so that they stay where they were made.
        window = fold(messages, _moved_on, _Window(), room, keep, size)
        start = window.earlier[0][0] if window.earlier else window.start
        return _from(messages, start) if start else messages

    return within_cap


@dataclass(frozen=True, eq=False)
class _Counting:
    """The app's own count, which need not be hashable and may edit what it is given."""

    count: Callable[[Json], int]

    def __call__(self, message: Json) -> int:
        return self.count(private_copy(message))


class _Window(NamedTuple):
    """The exchanges that a cap keeps."""

    earlier: tuple[tuple[int, int], ...] = ()
    """The start and the size of each but the current one."""
    start: int = 0
    size: int = 0


def _moved_on(
    window: _Window, messages: list[Json], position: int, room: int, keep: float, size: Callable[[Json], int]
) -> _Window:
    earlier, start, own = deque(window.earlier), window.start, window.size
    held = sum(each for _, each in earlier)
    for at, message in enumerate(messages, position):
        if at and is_from_user(message):
            earlier.append((start, own))
            held, start, own = held + own, at, 0
        if message["role"] not in STANDING:
            own += size(message)
        if held + own > room:
            while earlier and held > min(room * keep, room - own):
                held -= earlier.popleft()[1]
    return _Window(tuple(earlier), start, own)


def summary(tokens: int, agent: Agent | None = None) -> Summary:
    """Once the history is over `tokens`, have all but the latest exchanges summarised, by `agent` if given."""
    if not isinstance(tokens, int) or tokens < 1:
        raise UsageError("summary needs a number of tokens, 1 or more.")
    if agent is not None:
        check_agent(agent)
    return Summary(tokens, agent)


def no_tool_traffic(messages: list[Json], agent: Agent) -> list[Json]:
    """Drop calls and results, except those of the speaking agent's current turn, which it needs."""
    current = len(messages)
    for position in reversed(range(len(messages))):
        message = messages[position]
        if is_from_user(message) or (message["role"] == "assistant" and message.get("sender") != agent.name):
            break
        if message["role"] == "assistant":
            current = position
    needed = {*_shared_out(messages[:current], agent.name), *range(current, len(messages))}
    kept = []
    for position, message in enumerate(messages):
        if position in needed:
            kept.append(message)
        elif message["role"] != "tool" and message.get("content"):
            kept.append(message | {"tool_calls": None} if message.get("tool_calls") else message)
    return kept


def _shared_out(messages: list[Json], agent_name: str) -> range:
    """Where a reply shared the current message out among agents. This one is told its part from that."""
    start = next((at for at in reversed(range(len(messages))) if is_from_user(messages[at])), 0)
    for position in range(start, len(messages)):
        end = position + 1 + len(messages[position].get("tool_calls") or ())
        targets = [handoff_target(content_text(each.get("content"))) for each in messages[position + 1 : end]]
        if len(targets) > 1 and all(targets) and agent_name in targets:
            return range(position, end)
    return range(0)


class Filtering(Middleware):
    """What `Agent(history=...)` stands for."""

    edits_requests = False

    def __init__(self, keep: Callable[..., Any]) -> None:
        self._keep = keep

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        # The app's may edit in place. It may also wrap one of ours, and so have taken its `__module__`.
        is_ours = getattr(self._keep, "__globals__", None) is globals()
        messages = _remembered(turn, request.history) if is_ours else private_copy(request.history)
        wanted = {"agent": turn.agent} if "agent" in inspect.signature(self._keep).parameters else {}
        kept = yield from wait(self._keep, messages, **wanted)
        if not isinstance(kept, list):
            raise UsageError(f"The history filter of {turn.agent.name!r} must return a list of messages.")
        return (yield from ask(request if is_ours and kept is messages else request.with_history(kept)))


def _remembered(turn: Turn, history: list[Json]) -> list[Json]:
    """So that a filter goes through the messages once in a run, and not once for each model call."""
    if type(history) is SharedHistory:
        return history
    key, messages = (Filtering, turn.parent_id), SharedHistory(history)
    if (before := turn.scratch.get(key)) and history[: len(before)] == before:
        messages.findings = before.findings
    turn.scratch[key] = messages
    return messages


def _from(messages: list[Json], start: int) -> list[Json]:
    return standing_before(messages, start) + messages[start:]
