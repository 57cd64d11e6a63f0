"""The record of a run. Usage, `debug`, `on_step`, spans, the store and the reports all read it."""

import time as clock
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self, TypeGuard

from pydantic import ConfigDict, Field, SkipValidation

from .base_schemas import AgentChatCompletionResponse, Bill, ChatMessageResponse, Schema, UsageInfo, new_id

Counts = dict[str, int]
"""The fields of a `UsageInfo`."""
_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_DETAILS = ("cached_tokens", "reasoning_tokens", "cache_write_tokens", "cache_write_1h_tokens")


class Step(Schema):
    """One model call or one tool call."""

    model_config = ConfigDict(extra="forbid")  # So that other dicts in `ManySteps.steps` stay as they are.

    step_id: str = Field(default_factory=new_id)
    kind: Literal["model", "tool"] = "model"
    agent: str | None = None
    parent_id: str | None = None
    """For a delegate's steps, the `step_id` of the tool call that delegated."""
    started: float | None = None
    """Unix time."""
    time: float = Field(default_factory=clock.time)
    """In a run's record, the duration in seconds."""
    error: str | None = None
    """An exception's type, or `denied`, `blocked`, `disabled`, `not run` or `outcome unknown`."""

    model: str | None = None
    provider: str | None = None
    instructions: str | None = None
    tools: SkipValidation[list[str] | None] = None
    response: AgentChatCompletionResponse | None = None
    usage: UsageInfo | None = None
    known_cost: float | None = None
    """By the app's own prices, or as the provider reported it. List prices are not stored."""
    set_aside: list[str] | None = None
    """What of the history was not sent as it is, since a provider had refused it."""
    aside: str | None = None
    """The agent that was asked beside the conversation, for a guard or a summary. What it said is not kept."""

    tool: str | None = None
    tool_call_id: str | None = None
    arguments: str | None = None
    """JSON text, as the model wrote it."""
    result: str | None = None
    handoff: str | None = None
    """The agent that the call asked for. A later call of the same reply may win: see `taken_handoffs`."""
    queued: bool | None = None
    """The handoff is a declared one, so its agent gets a turn whatever else the reply holds."""
    reason: str | None = None
    context_change: dict[str, Any] | None = None
    decision: Literal["approved", "edited", "denied", "answered"] | None = None
    """For a call that waited. If it was edited, `arguments` are the approver's."""
    decided_by: str | None = None
    decided_at: float | None = None
    """Unix time."""

    def model_post_init(self, context: Any) -> None:
        if self.usage:
            self.usage._price_by((self.bill,))

    @property
    def bill(self) -> Bill:
        return Bill(
            self.provider, self.model, vars(self.usage) if self.usage else None, self.started, self.known_cost
        )

    @property
    def cost(self) -> float | None:
        """Of a model call, in dollars."""
        return self.bill.cost

    @property
    def message(self) -> ChatMessageResponse | None:
        """The model's reply."""
        return self.response.choices.message if self.response and self.response.choices else None

    @property
    def finish_reason(self) -> str | None:
        return self.response.choices.finish_reason if self.response and self.response.choices else None

    @property
    def text(self) -> str:
        """What the model said."""
        return (self.message.content or "") if self.message else ""

    @property
    def calls(self) -> list[tuple[str, str]]:
        """The name and arguments of each tool that the model chose."""
        functions = (
            [call.get("function", {}) for call in self.message.tool_calls or ()] if self.message else []
        )
        return [(str(each.get("name")), str(each.get("arguments"))) for each in functions]


class ManySteps(Schema):
    agent_id: str | None = None
    agent_name: str | None = None
    task: str | None = None
    max_loops: Annotated[int, Field(ge=0)] | None = None
    run_id: str = Field(default_factory=new_id)
    steps: list[Annotated[Step | Any, Field(union_mode="left_to_right")]] = Field(default_factory=list)
    full_history: str | None = None
    total_tokens: Annotated[int, Field(ge=0)] | None = None
    stopping_token: str | list[str] | None = None
    interactive: bool = False
    dynamic_temperature_enabled: bool = False

    def followed_by(self, *later: "ManySteps") -> Self:
        """One record of several runs, as of a pause and its resume."""
        steps, history = list(self.steps), [self.full_history or ""]
        for record in later:
            steps += record.steps
            # A resume begins with the task again.
            repeated = f"user: {self.task}" if record.run_id == self.run_id else ""
            history.append((record.full_history or "").removeprefix(repeated).lstrip())
        totals = {
            "total_tokens": total_usage(steps).total_tokens,
            "full_history": "\n".join(filter(None, history)),
        }
        return self.model_copy(update={"steps": steps, **totals})


def taken_handoffs(steps: Iterable[Step]) -> list[Step]:
    """The calls that handed a conversation on. Of functions in one reply that return agents, only the last."""
    taken: dict[int, Step] = {}
    leading: dict[str | None, Step] = {}
    for step in steps:
        if step.kind == "model" and not step.aside:
            leading.pop(step.parent_id, None)
        elif step.queued:
            taken[id(step)] = step
        elif step.handoff:
            taken.pop(id(leading.get(step.parent_id)), None)
            taken[id(step)] = leading[step.parent_id] = step
    return list(taken.values())


def reported_usage(usage: dict[str, Any] | None) -> Counts | None:
    """From a server's own words."""
    if not usage:
        return None
    counts = {name: count for name in _COUNTS if _is_count(count := usage.get(name))}
    if "total_tokens" not in counts and len(counts) == 2:
        counts["total_tokens"] = counts["prompt_tokens"] + counts["completion_tokens"]
    if not usage.keys() <= counts.keys():
        prompt_details = usage.get("prompt_tokens_details") or {}
        read = usage.get("prompt_cache_hit_tokens", usage.get("cache_read_input_tokens"))
        details = {
            "cached_tokens": prompt_details.get("cached_tokens", read),
            "cache_write_tokens": prompt_details.get(
                "cache_write_tokens", usage.get("cache_creation_input_tokens")
            ),
            "cache_write_1h_tokens": prompt_details.get("cache_write_1h_tokens"),
            "reasoning_tokens": (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        }
        counts |= {name: count for name, count in details.items() if _is_count(count)}
    if "prompt_tokens" in counts and "completion_tokens" in counts:
        _count_the_rest(counts)
    return counts


def _count_the_rest(counts: Counts) -> None:
    """Some servers have thinking, or cached input, in the total alone. Both are billed."""
    rest = counts["total_tokens"] - counts["prompt_tokens"] - counts["completion_tokens"]
    if rest <= 0:
        return
    if rest == counts.get("cached_tokens", 0) + counts.get("cache_write_tokens", 0):
        counts["prompt_tokens"] += rest
    else:
        counts["completion_tokens"] += rest
        counts["reasoning_tokens"] = max(rest, counts.get("reasoning_tokens", 0))


def _is_count(value: Any) -> TypeGuard[int]:
    return type(value) is int and value >= 0


def total_usage(steps: Iterable[Step]) -> UsageInfo:
    paid = [step for step in steps if step.response or step.usage]
    total = add_usage([vars(step.usage) if step.usage else None for step in paid])
    total._price_by(tuple([step.bill for step in paid]))
    return total


def add_usage(usages: Sequence[Counts | None]) -> UsageInfo:
    """A total is unknown if one reply lacks it. Servers leave details out when they are zero."""
    totals: Counts = {}
    for name in (*_COUNTS, *_DETAILS):
        known = [count for usage in usages if usage and (count := usage.get(name)) is not None]
        if known and (len(known) == len(usages) or name in _DETAILS):
            totals[name] = sum(known)
    return UsageInfo(**totals)


class Stopwatch:
    __slots__ = ("_ticks", "started")

    def __init__(self) -> None:
        self.started, self._ticks = clock.time(), clock.perf_counter()

    def read(self) -> dict[str, Any]:
        """A step's two fields."""
        return {"started": self.started, "time": clock.perf_counter() - self._ticks}
