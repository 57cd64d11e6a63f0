"""A conversation's state, which changes only by applying entries.

A run applies each entry as it happens, and a store keeps the same entries. Going on after a crash is
therefore only reading them back. An entry is a dict with a `kind`; `State._on_<kind>` shows its fields.
Its `agent` is an Agent in memory and a name in a store. Stored entries are a format: see docs/storage.md.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ..base.text import Json, is_handoff_text
from ..types import StopReason
from .context import Change

UNKNOWN = (
    "Error: outcome unknown. The call was interrupted and may or may not have taken effect. "
    "Check before repeating it."
)
NOT_RUN = "Error: not run. The run was interrupted before this call."


@dataclass(slots=True)
class Options:
    max_turns: float = float("inf")
    model_override: str | None = None
    execute_tools: bool = True
    output_type: Any = None
    token_budget: int | None = None


@dataclass(slots=True, eq=False)
class OpenCall:
    """One call of the latest reply."""

    key: str
    id: str
    name: str
    arguments: str
    needs: Literal["approval", "result"] | None = None
    shown: Json | None = None
    """Its arguments once checked and coerced."""
    decision: Json | None = None
    """`{}` approves. Otherwise its `text` answers the call."""
    claimed: bool = False
    answer: Json | None = None
    failed: bool = False
    delegate: Thread | None = None

    @property
    def waits(self) -> bool:
        return self.needs is not None and self.decision is None and self.answer is None

    def message(self, text: str) -> Json:
        return {"role": "tool", "tool_call_id": self.id, "tool_name": self.name, "content": text}

    def closing_text(self) -> str:
        """Its answer if it is never going to run."""
        return UNKNOWN if self.claimed or self.delegate else (self.decision or {}).get("text", NOT_RUN)


@dataclass(slots=True, eq=False)
class Thread:
    """The conversation itself, or a delegate's private one."""

    agent: Any
    history: list[Json]
    key: str | None = None
    """The call that delegated."""
    depth: int = 0
    turns: int = 0
    calls: list[OpenCall] = field(default_factory=list)
    unanswered: int = 0
    next_agent: Any = None
    handoff_call: OpenCall | None = None
    final: str | None = None
    stop: StopReason | None = None
    called: set[str] = field(default_factory=set)
    """The tools that this agent has called since it got the turn."""
    bad_outputs: int = 0
    trail: list[tuple[str, ...]] = field(default_factory=list)
    """The latest unbroken series of turns that only handed off or failed."""

    def waiting(self) -> Iterator[tuple[Thread, OpenCall]]:
        for call in self.calls:
            if call.waits:
                yield self, call
            elif call.delegate and not call.answer:
                yield from call.delegate.waiting()


class State:
    def __init__(self) -> None:
        self.thread = Thread(None, [])
        self.threads: dict[str | None, Thread] = {}
        self.calls: dict[str, tuple[Thread, OpenCall]] = {}
        self.decided: set[str] = set()
        self.changes: dict[tuple[Any, ...], Change] = {}
        """What tools did to the context, in order."""
        self.options = Options()
        self.run_ids: list[str] = []
        self.context_keys: list[str] = []
        self.run_start = self.turns = self.tokens = 0
        self.given_context: Json = {}
        """The caller's own values. No entry holds them."""
        self.lock = threading.Lock()

    def __deepcopy__(self, memo: Any) -> State:
        return self  # A copy of a paused response must not be a second approval.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Nor may a pickled one.

    def apply(self, entry: Json) -> None:
        getattr(self, "_on_" + entry["kind"])(entry)

    def _on_start(self, entry: Json) -> None:
        self.thread.history += entry["messages"]
        self.thread = Thread(entry["agent"], self.thread.history)
        self.threads, self.calls = {None: self.thread}, {}
        self.options = Options(**entry["options"])
        self.run_ids.append(entry["run_id"])
        self.context_keys = entry["context_keys"]
        self.run_start, self.turns, self.tokens = len(self.thread.history), 0, 0

    def _on_reply(self, entry: Json) -> None:
        thread, message = self.threads[entry["thread"]], entry["message"]
        thread.history.append(message)
        thread.turns += 1
        self.turns += 1
        self.tokens += entry["tokens"]
        thread.stop = entry["stop"]
        thread.bad_outputs += entry.get("bad_output", 0)
        if correction := entry.get("correction"):
            thread.history.append({"role": "user", "content": correction, "correction": True})
        for key, sent in zip(entry["keys"], message["tool_calls"] or (), strict=True):
            call = OpenCall(key, sent["id"], sent["function"]["name"], sent["function"]["arguments"])
            thread.calls.append(call)
            thread.called.add(call.name)
            self.calls[key] = thread, call
        thread.unanswered = len(thread.calls)

    def _on_failure(self, entry: Json) -> None:
        """A model call that failed changes nothing. The entry carries its step."""

    def _on_hold(self, entry: Json) -> None:
        for key, needs in entry["calls"].items():
            call = self.calls[key][1]
            call.needs, call.shown = needs, entry["arguments"].get(key)

    def _on_decide(self, entry: Json) -> None:
        for key, decision in entry["calls"].items():
            self.calls[key][1].decision = decision
            self.decided.add(key)

    def _on_claim(self, entry: Json) -> None:
        self.calls[entry["call"]][1].claimed = True

    def _on_delegate(self, entry: Json) -> None:
        thread, call = self.calls[entry["call"]]
        task = {"role": "user", "content": entry["task"]}
        call.delegate = self.threads[call.key] = Thread(entry["agent"], [task], call.key, thread.depth + 1)

    def _on_result(self, entry: Json) -> None:
        thread, call = self.calls.pop(entry["call"])
        call.answer, call.failed = entry["message"], entry.get("failed", False)
        thread.history.append(entry["message"])
        thread.unanswered -= 1
        thread.final = entry.get("final", thread.final)
        for change in entry.get("changes", ()):
            self.changes.pop(tuple(change[0]), None)
            self.changes[tuple(change[0])] = change
        if entry.get("agent") is not None:
            self._hand_off(thread, call, entry["agent"])
        if not thread.unanswered:
            self._settle(thread)

    def _on_stop(self, entry: Json) -> None:
        self.threads[entry["thread"]].stop = entry["reason"]

    def _hand_off(self, thread: Thread, call: OpenCall, target: Any) -> None:
        """The last handoff wins, and the one before is told that it lost."""
        loser = thread.handoff_call
        if loser and loser.answer and name_of(thread.next_agent) != name_of(target):
            said = loser.answer["content"]
            note = f"The handoff to {name_of(thread.next_agent)} was not taken: a later one won."
            answer = loser.answer | {"content": note if is_handoff_text(said) else f"{said}\n{note}"}
            position = next(
                at for at in range(-1, -len(thread.history), -1) if thread.history[at] is loser.answer
            )
            thread.history[position] = loser.answer = answer
        thread.next_agent, thread.handoff_call = target, call

    def _settle(self, thread: Thread) -> None:
        """Every call has its answer, so the agent may change."""
        speaker = name_of(thread.agent)
        if all(call.failed for call in thread.calls) or thread.next_agent is not None:
            thread.trail.append((speaker, *dict.fromkeys(call.name for call in thread.calls)))
        else:
            thread.trail.clear()
        if thread.final is not None:
            thread.history.append(
                {"role": "assistant", "content": thread.final, "tool_calls": None, "sender": speaker}
            )
            thread.stop = "answer"
        if thread.next_agent is not None:
            thread.called = thread.called if name_of(thread.next_agent) == speaker else set()
            thread.agent = thread.next_agent
        thread.calls, thread.next_agent, thread.handoff_call = [], None, None


def name_of(agent: Any) -> str:
    return agent if isinstance(agent, str) else str(agent.name)
