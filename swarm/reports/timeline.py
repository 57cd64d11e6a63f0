"""A run or a stored conversation, put in reading order. The terminal and the page both show this."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..base.secrets import Masker
from ..base.showing import for_record
from ..base.text import Json, content_text, handoff_text
from ..core import WITH_A_STEP, decision_kind, snapshot
from ..errors import UsageError
from ..prices import dollars, total_cost
from ..schemas.steps import ManySteps, Step, taken_handoffs, total_usage
from ..tools.output import FINAL_ANSWER

_STOPS = {"stopped": "Stopped by the caller.", "human": "The conversation is with a person."}


@dataclass(slots=True)
class Message:
    """Something that no step holds: what the caller sent, or how the run stands."""

    speaker: str
    text: str


@dataclass(slots=True)
class Row:
    step: Step
    number: int
    depth: int
    """How many delegations deep it is."""
    handoff: str | None
    """The step's, unless a later handoff of the same reply won."""
    instructed_at: int
    """The number of the row that shows its instructions, which are not repeated."""
    offset: float = 0
    """Seconds from the start, with idle time left out."""
    cost: float | None = field(init=False)
    """In dollars. Looked up once, since a list price takes longer than all else that is done for a row."""

    def __post_init__(self) -> None:
        self.cost = self.step.cost

    @property
    def seconds(self) -> float:
        return 0 if self.step.started is None else self.step.time  # Without a start, `time` is a date.

    @property
    def result(self) -> str | None:
        """The tool's, unless it only names the agent that it hands off to."""
        stock = self.handoff and handoff_text(self.handoff)
        return None if self.step.result == stock else self.step.result

    @property
    def decision(self) -> str | None:
        step = self.step
        return step.decision and _signed(step.decision, step.decided_by, step.decided_at)

    @property
    def cut_short(self) -> str | None:
        reason = self.step.finish_reason
        return reason if reason in ("length", "content_filter", "blocked") else None

    @property
    def changes(self) -> list[tuple[str, str]]:
        changed = self.step.context_change or {}
        return [(name, json.dumps(value, ensure_ascii=False)) for name, value in changed.items()]

    @property
    def tokens(self) -> str:
        usage = self.step.usage
        if usage is None or usage.prompt_tokens is None or usage.completion_tokens is None:
            return ""
        cost = "" if self.cost is None else f" · {dollars(self.cost)}"
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        return f"{usage.prompt_tokens:,} in{cached}, {usage.completion_tokens:,} out{cost}"


@dataclass(slots=True)
class Stretch:
    """Consecutive steps of one agent."""

    agent: str
    depth: int
    rows: list[Row]


@dataclass
class Timeline:
    title: str
    blocks: list[Message | Stretch] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def of_record(cls, record: ManySteps) -> Timeline:
        """From `response.record`."""
        parts: list[Message | Step] = [Message("user", record.task)] if record.task else []
        parts += (steps := _checked(record.steps))
        unanswered = [name for name, _ in steps[-1].calls] if steps else []
        if unanswered and unanswered != [FINAL_ANSWER]:  # That call is the answer, and gets no result.
            parts.append(Message("status", f"The record ends with no result for: {', '.join(unanswered)}."))
        return cls._of(f"Run {record.run_id}", parts)

    @classmethod
    def of_file(cls, path: str | Path) -> Timeline:
        """From the JSON of `response.record`, or of `Store.export`."""
        try:
            saved = json.loads(Path(path).read_bytes())
            if not isinstance(saved, dict) or "steps" not in saved:
                raise ValueError("it has no steps. Save response.record.model_dump_json()")
            if "entries" in saved:
                return cls.of_conversation(saved["id"], saved["entries"], _checked(saved["steps"]))
            return cls.of_record(ManySteps.model_validate(saved))
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError) as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise UsageError(f"{path} is not a saved record or conversation: {cause}") from None

    @classmethod
    def of_conversation(cls, conversation_id: str, entries: list[Json], steps: list[Step]) -> Timeline:
        """From what `Store.read` gives. It needs none of the agents."""
        standing, remaining, masker = snapshot(entries), iter(steps), Masker()
        masker.data([message.get("tool_calls") for message in standing.messages])  # To learn what they name.
        parts: list[Message | Step] = []
        answered = {step.step_id for step in steps}
        for entry in entries:
            if entry["kind"] in WITH_A_STEP:
                parts.append(next(remaining))
            else:
                parts += _between_steps(entry, masker, answered)
        calls = (call for step in steps if step.message for call in step.message.tool_calls or ())
        arguments = {call["id"]: call["function"]["arguments"] for call in calls}  # A step hides secrets.
        waiting = [
            f"Awaits {call.needs}: {call.name}({arguments[call.tool_call_id]})" for call in standing.pending
        ]
        if standing.stop_reason in (None, "pending"):
            parts.append(Message("status", "\n".join(waiting) or "Still running, or interrupted."))
        return cls._of(f"Conversation {conversation_id}", parts)

    @classmethod
    def _of(cls, title: str, parts: list[Message | Step]) -> Timeline:
        timeline = cls(title)
        steps = [part for part in parts if isinstance(part, Step)]
        taken, shown = set(map(id, taken_handoffs(steps))), dict[tuple[str | None, str | None], int]()
        for part, depth in _callers_first(parts, steps):
            if isinstance(part, Message):
                timeline.blocks.append(part)
                continue
            number = len(timeline.rows) + 1
            instructed_at = shown.setdefault((part.agent, part.instructions), number)
            timeline._add(
                Row(part, number, depth, part.handoff if id(part) in taken else None, instructed_at)
            )
        _set_offsets(timeline.rows)
        return timeline

    def _add(self, row: Row) -> None:
        agent, last = row.step.agent or "Agent", self.blocks[-1] if self.blocks else None
        if not (isinstance(last, Stretch) and (last.agent, last.depth) == (agent, row.depth)):
            self.blocks.append(last := Stretch(agent, row.depth, []))
        last.rows.append(row)
        self.rows.append(row)

    @property
    def lanes(self) -> dict[str, list[Row]]:
        """Each agent's rows."""
        lanes: dict[str, list[Row]] = {}
        for block in self.blocks:
            if isinstance(block, Stretch):
                lanes.setdefault(block.agent, []).extend(block.rows)
        return lanes

    @property
    def path(self) -> list[str]:
        """The agents that held the conversation."""
        rows = [row for row in self.rows if not row.depth]
        last_turn = takewhile(lambda row: row.step.kind == "tool", reversed(rows))
        receivers = [row.handoff for row in last_turn if row.handoff][-1:]  # It has not spoken yet.
        return [name for name, _ in groupby([*(row.step.agent for row in rows), *receivers]) if name]

    @property
    def seconds(self) -> float:
        return max((row.offset + row.seconds for row in self.rows), default=0)

    @property
    def totals(self) -> dict[str, str]:
        steps = [row.step for row in self.rows]
        asked, tokens = sum(step.kind == "model" for step in steps), total_usage(steps).total_tokens
        cost = total_cost([row.cost for row in self.rows if row.step.response or row.step.usage])
        return {
            "model calls": f"{asked:,}",
            "tool calls": f"{len(steps) - asked:,}",
            "handoffs": f"{sum(bool(row.handoff) for row in self.rows):,}",
            "tokens": "unknown" if tokens is None else f"{tokens:,}",
            **({} if cost is None else {"cost": dollars(cost)}),
            "time": duration(self.seconds),
        }


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _checked(steps: list[Any]) -> list[Step]:
    """A record may hold any value as a step, so one that does not fit was let through."""
    checked = []
    for position, step in enumerate(steps):
        try:
            checked.append(Step.model_validate(step))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, (f"steps[{position}]", *problem["loc"])))
            raise UsageError(f"{place}: {problem['msg']}.") from None
    return checked


def _between_steps(entry: Json, masker: Masker, answered: set[str]) -> Iterator[Message]:
    """What an entry with no step of its own has to show."""
    kind = entry["kind"]
    if kind == "update":
        changes = for_record((tuple(path), value) for path, value in entry["changes"])
        facts = [_signed("Updated", entry["by"], entry["at"]) + "."]
        facts += (
            f"{name} = {json.dumps(masker.data(value), ensure_ascii=False)}"
            for name, value in changes.items()
        )
        facts += [f"Handed to {entry['to']['agent']}."] if "to" in entry else []
        yield Message("status", "\n".join(facts))
    for position, message in enumerate(entry.get("messages", ())):
        if text := entry.get("shown", {}).get(str(position)) or content_text(message.get("content")):
            yield Message(str(message.get("sender") or message["role"]), masker.text(text))
    if "said" in entry:
        yield Message("status", f"A guard blocked the message: {entry['said']}")
    elif kind == "stop" and entry["thread"] is None:
        yield Message("status", _STOPS.get(entry["reason"], f"Stopped by {entry['reason']}."))
    elif kind == "reroute":
        yield Message("status", f"The agent is no longer enabled, so {entry['to']['agent']} takes over.")
    elif kind == "decide":  # Once a call has its result, its step shows this.
        for key, decision in entry["calls"].items():
            if key not in answered:
                decided = f"Call {key} was {decision_kind(decision)}"
                yield Message("status", _signed(decided, entry.get("by"), entry.get("at")) + ".")


def _signed(what: str, by: str | None, at: float | None) -> str:
    when = f" at {datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC" if at else ""
    return f"{what} by {by}{when}" if by else f"{what}{when}"


def _delegates_apart(parts: list[Message | Step], steps: list[Step]) -> list[Message | Step]:
    """Parallel delegates' steps are recorded in turns. Each one's are moved up to where its first stands."""
    outer = {step.step_id: step.parent_id for step in steps}
    first: dict[tuple[int, str], int] = {}
    keys, stretch = [], 0
    for position, part in enumerate(parts):
        key, call = [position], part.parent_id if isinstance(part, Step) else None
        stretch += isinstance(part, Message)
        while call and len(key) <= len(outer):  # A damaged record may hold a ring.
            key.append(first.setdefault((stretch, call), position))
            call = outer.get(call)
        keys.append(key[::-1])
    return [parts[key[-1]] for key in sorted(keys)]


def _callers_first(parts: list[Message | Step], steps: list[Step]) -> Iterator[tuple[Message | Step, int]]:
    """With their depths. A call that delegates ends, and so is recorded, after its delegate's steps."""
    parts = _delegates_apart(parts, steps)
    callers = {step.step_id: step for step in steps}
    depths: dict[str | None, int] = {None: -1}
    early: set[int] = set()
    for part in parts:
        if isinstance(part, Message):
            yield part, 0
        elif id(part) not in early:
            chain = [part]
            callers.pop(part.step_id, None)
            while caller := callers.pop(chain[-1].parent_id or "", None):
                chain.append(caller)
                early.add(id(caller))
            for step in reversed(chain):
                depths[step.step_id] = depths.get(step.parent_id, 0) + 1
                yield step, depths[step.step_id]


def _set_offsets(rows: list[Row]) -> None:
    """A conversation may wait for days between steps, which would leave nothing of them to see."""
    idle = busy_until = 0.0
    for row in sorted(rows, key=lambda row: row.step.started or 0):
        started = row.step.started or 0
        idle += max(0, started - busy_until)
        row.offset, busy_until = started - idle, max(busy_until, started + row.seconds)
