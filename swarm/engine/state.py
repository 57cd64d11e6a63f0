"""A conversation's state, which changes only by applying entries. Every transition is in this file.

A run applies each entry as it happens, and a store keeps the same entries. Going on after a crash is
therefore only reading them back.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..agent import Agent
from ..base.messages import Message
from ..base.text import Json, clip, is_handoff_text
from ..base.writes import Write
from ..errors import StoreError
from ..types import Need, StopReason
from . import entries

UNKNOWN = (
    "Error: outcome unknown. The call was interrupted and may or may not have taken effect. "
    "Check before repeating it."
)
NOT_RUN = "Error: not run. The run was interrupted before this call."


@dataclass(slots=True)
class Holder:
    """Who has a dialogue. Entries hold the name, so one that is read back has no agent until it is found."""

    name: str
    agent: Agent | None
    unregistered: bool = False
    likeness: str | None = None
    by_call: bool = False
    """It is the delegate of a tool, and is found through that."""


@dataclass(slots=True, eq=False)
class OpenCall:
    """One call of the latest reply."""

    id: str
    tool_call_id: str
    name: str
    arguments: str
    needs: Need | None = None
    shown: Json | None = None
    """Its arguments once checked and coerced."""
    decision: entries.Decision | None = None
    unfit: bool = False
    claimed: bool = False
    answer: Message | None = None
    failed: bool = False
    delegate: Dialogue | None = None

    @property
    def waits(self) -> bool:
        return self.needs is not None and self.decision is None and self.answer is None

    @property
    def approved(self) -> bool:
        return self.decision is not None and "text" not in self.decision

    def message(self, text: str) -> Message:
        return {"role": "tool", "tool_call_id": self.tool_call_id, "tool_name": self.name, "content": text}

    def closing(self) -> entries.Decision:
        """Its answer if it is never going to run."""
        if self.claimed or self.delegate:
            return {"text": UNKNOWN, "error": "outcome unknown"}
        return self.decision or {"text": NOT_RUN, "error": "not run"}


@dataclass(slots=True, eq=False)
class Dialogue:
    """The conversation itself, or a delegate's private one."""

    holder: Holder
    history: list[Message]
    id: str | None = None
    """That of the call that delegated."""
    depth: int = 0
    turns: int = 0
    calls: list[OpenCall] = field(default_factory=list)
    unanswered: int = 0
    next_holder: Holder | None = None
    handoff_call: OpenCall | None = None
    final: str | None = None
    stop: StopReason | None = None
    called: set[str] = field(default_factory=set)
    """The tools that this agent has called since it got the turn."""
    bad_outputs: int = 0
    trail: list[tuple[str, ...]] = field(default_factory=list)
    """The latest unbroken series of turns that only handed off or failed."""

    @property
    def agent(self) -> Agent:
        assert self.holder.agent is not None
        return self.holder.agent

    @property
    def is_root(self) -> bool:
        return self.id is None

    def open_calls(self) -> list[OpenCall]:
        return [call for call in self.calls if not call.answer]

    def waiting(self) -> Iterator[tuple[Dialogue, OpenCall]]:
        for call in self.open_calls():
            if call.waits:
                yield self, call
            elif call.delegate:
                yield from call.delegate.waiting()


class State:
    def __init__(self, stored: Iterable[entries.Entry] = ()) -> None:
        self.root = Dialogue(Holder("", None), [])
        self.dialogues: dict[str | None, Dialogue] = {}
        self.calls: dict[str, tuple[Dialogue, OpenCall]] = {}
        self.decided: set[str] = set()
        self.writes: list[Write] = []
        self.options: entries.Options = {}
        self.run_ids: list[str] = []
        self.context_keys: list[str] = []
        self.middleware: list[str] = []
        self.first_agent = ""
        self.run_start = self.turns = self.tokens = 0
        for entry in stored:
            self.apply(entry)

    def apply(self, entry: entries.Entry, agent: Agent | None = None) -> None:
        """`agent` is the one that the entry names, unless the entry is being read back."""
        match entry["kind"]:
            case "start":
                self._start(entry, agent)
            case "reply":
                self._reply(entry)
            case "claim":
                self.calls[entry["call"]][1].claimed = True
            case "result":
                self._answer(entry, agent)
            case "hold":
                for key, needs in entry["calls"].items():
                    call = self.calls[key][1]
                    call.needs, call.shown = needs, entry["arguments"].get(key, call.shown)
                    call.decision, call.unfit = None, key in entry.get("unfit", ())
                    self.decided.discard(key)
            case "decide":
                for key, decision in entry["calls"].items():
                    self.calls[key][1].decision = decision
                    self.decided.add(key)
            case "delegate":
                outer, call = self.calls[entry["call"]]
                task: Message = {"role": "user", "content": entry["task"]}
                call.delegate = Dialogue(
                    Holder(entry["agent"], agent, by_call=True), [task], call.id, outer.depth + 1
                )
                self.dialogues[call.id] = call.delegate
            case "context":
                self._revise(entry)
            case "stop":
                self.dialogues[entry["thread"]].stop = entry["reason"]
            case "failure":
                pass
            case unknown:
                raise StoreError(
                    f"The conversation holds an entry of kind {clip(repr(unknown), 40)}, which this version "
                    "of swarm does not know. It is damaged, or needs a newer version."
                )

    def _start(self, entry: entries.Start, agent: Agent | None) -> None:
        self.root.history += entry["messages"]
        self.root = Dialogue(_holder(entry, agent), self.root.history)
        self.first_agent = self.first_agent or entry["agent"]
        self.middleware = entry.get("middleware", [])
        self.dialogues, self.calls = {None: self.root}, {}
        self.options = entry["options"]
        self.run_ids.append(entry["run_id"])
        self.context_keys = entry["context_keys"]
        self.run_start, self.turns, self.tokens = len(self.root.history), 0, 0

    def _revise(self, entry: entries.Context) -> None:
        for number in entry.get("lapsed", ()):
            self.writes[number] = {**self.writes[number], "lapsed": True}
        for number, digest in entry.get("over", ()):
            self.writes[number] = {**self.writes[number], "over": digest}
        self.writes += entry.get("writes", ())

    def _reply(self, entry: entries.Reply) -> None:
        dialogue, message = self.dialogues[entry["thread"]], entry["message"]
        dialogue.history.append(message)
        dialogue.turns += 1
        self.turns += 1
        self.tokens += entry["tokens"]
        dialogue.stop = entry["stop"]
        dialogue.bad_outputs += entry.get("bad_output", 0)
        if correction := entry.get("correction"):
            dialogue.history.append({"role": "user", "content": correction, "correction": True})
        for key, sent in zip(entry["keys"], message["tool_calls"] or (), strict=True):
            call = OpenCall(key, sent["id"], sent["function"]["name"], sent["function"]["arguments"])
            dialogue.calls.append(call)
            dialogue.called.add(call.name)
            self.calls[key] = dialogue, call
        dialogue.unanswered = len(dialogue.calls)

    def _answer(self, entry: entries.Answer, agent: Agent | None) -> None:
        dialogue, call = self.calls.pop(entry["call"])
        call.answer, call.failed = entry["message"], entry.get("failed", False)
        dialogue.history.append(entry["message"])
        dialogue.unanswered -= 1
        dialogue.final = entry.get("final", dialogue.final)
        self.writes += entry.get("writes", ())
        for path, *value in entry.get("changes", ()):
            self.writes.append({"path": path, "value": value[0]} if value else {"path": path})
            if path[0] not in self.context_keys:
                self.writes[-1]["over"] = None
        if "agent" in entry:
            _hand_off(dialogue, call, _holder(entry, agent))
        if not dialogue.unanswered:
            _settle(dialogue)


def _holder(entry: entries.Start | entries.Answer, agent: Agent | None) -> Holder:
    return Holder(entry["agent"], agent, "unregistered" in entry, entry.get("likeness"))


def _hand_off(dialogue: Dialogue, call: OpenCall, target: Holder) -> None:
    """The last handoff wins, and the one before is told that it lost."""
    loser, lost = dialogue.handoff_call, dialogue.next_holder
    if loser and loser.answer and lost and lost.name != target.name:
        said, history = loser.answer["content"], dialogue.history
        note = f"The handoff to {lost.name} was not taken: a later one won."
        position = next(at for at in reversed(range(len(history))) if history[at] is loser.answer)
        history[position] = {**loser.answer, "content": note if is_handoff_text(said) else f"{said}\n{note}"}
    dialogue.next_holder, dialogue.handoff_call = target, call


def _settle(dialogue: Dialogue) -> None:
    """Every call has its answer, so the agent may change."""
    speaker, receiver = dialogue.holder.name, dialogue.next_holder
    if receiver or all(call.failed for call in dialogue.calls):
        dialogue.trail.append((speaker, *dict.fromkeys(call.name for call in dialogue.calls)))
    else:
        dialogue.trail.clear()
    if dialogue.final is not None:
        dialogue.history.append(
            {"role": "assistant", "content": dialogue.final, "tool_calls": None, "sender": speaker}
        )
        dialogue.stop = "answer"
    if receiver:
        dialogue.holder = receiver
        if receiver.name != speaker:
            dialogue.called = set()
    dialogue.calls, dialogue.next_holder, dialogue.handoff_call = [], None, None
