"""Ready filters for `Agent(history=...)`. None of them separates a call from its result.

A filter takes the messages, and the agent too if it has a parameter named `agent`.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from .agent import Agent, check_agent
from .base.containers import private_copy
from .base.messages import STANDING, exchange_starts, is_from_user
from .base.messages import estimate_tokens as estimate_tokens
from .base.messages import visible as visible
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
        starts = exchange_starts(messages)
        return _from(messages, starts[-count]) if len(starts) > count else messages

    return keep


def token_cap(tokens: int, count: Callable[[Json], int] | None = None, *, keep: float = 0.5) -> HistoryFilter:
    """Keep whole exchanges within `tokens`. The current one is kept whatever its size.

    Each cut costs a provider's cache, so it goes deep: it leaves earlier exchanges the share `keep` of the cap.
    """
    if tokens < 1 or not 0 <= keep <= 1:
        raise UsageError("token_cap needs a cap of 1 or more, and keep= from 0 to 1.")
    size = count or estimate_tokens

    def within_cap(messages: list[Json]) -> list[Json]:
        room = tokens - sum(size(each) for each in messages if each["role"] in STANDING)
        starts = [0, *(at for at in exchange_starts(messages) if at)]
        sizes = [
            sum(size(each) for each in messages[start:end] if each["role"] not in STANDING)
            for start, end in pairwise([*starts, len(messages)])
        ]
        # The cuts are found again from the start each time, so that they stay where they were made.
        first = earlier = 0
        for current, own in enumerate(sizes):
            if earlier + own > room:
                while first < current and earlier > min(room * keep, room - own):
                    earlier, first = earlier - sizes[first], first + 1
            earlier += own
        return _from(messages, starts[first]) if first else messages

    return within_cap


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
        is_ours = getattr(self._keep, "__module__", None) == __name__  # The user's may edit in place.
        messages = list(request.history) if is_ours else private_copy(request.history)
        wanted = {"agent": turn.agent} if "agent" in inspect.signature(self._keep).parameters else {}
        kept = yield from wait(self._keep, messages, **wanted)
        if not isinstance(kept, list):
            raise UsageError(f"The history filter of {turn.agent.name!r} must return a list of messages.")
        return (yield from ask(replace(request, history=kept)))


def _from(messages: list[Json], start: int) -> list[Json]:
    return [each for each in messages[:start] if each["role"] in STANDING] + messages[start:]
