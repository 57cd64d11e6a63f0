"""A conversation's state, which changes only by applying entries. Every transition is in this file.

A run applies each entry as it happens, and a store keeps the same entries. Going on after a crash is
therefore only reading them back.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..agent import Agent
from ..base.messages import Message
from ..base.text import Json, canonical_json, clip, is_handoff_text, lost_handoff_text
from ..base.writes import Write
from ..errors import StoreError
from ..types import Need, StopReason
from . import entries

UNKNOWN = (
    "Error: outcome unknown. The call was interrupted and may or may not have taken effect. "
    "Check before repeating it."
)
NOT_RUN = "Error: not run. The run was interrupted before this call."
DENIED = "The call was denied and did not run."
REPEATED = "Error: not run. This very call has given the same result three times. Go on without it."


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
    speaker: str | None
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

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for calls that ask for the same thing."""
        return self.name, canonical_json(self.arguments)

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
    receivers: list[Holder] = field(default_factory=list)
    """Those that the open reply hands to, in the order of its calls."""
    returned: tuple[OpenCall, Holder] | None = None
    """The one of them that a function returned."""
    queue: list[Holder] = field(default_factory=list)
    """Who gets a turn when this agent has answered."""
    then: Holder | None = None
    answerer: Holder | None = None
    """Who gave the answer, where its `then` has the conversation now."""
    final: str | None = None
    stop: StopReason | None = None
    called: set[str] = field(default_factory=set)
    """The tools that this agent has called since it got the turn."""
    bad_outputs: int = 0
    trail: list[tuple[str, ...]] = field(default_factory=list)
    """The latest unbroken series of turns that handed off or failed, and did nothing new."""
    results: set[tuple[str, str, str]] = field(default_factory=set)
    streaks: dict[tuple[str, str], tuple[str, int]] = field(default_factory=dict)
    """For each call since anything new last came: its result, and how many times running it gave that."""
    progressed: bool = False

    @property
    def agent(self) -> Agent:
        assert self.holder.agent is not None
        return self.holder.agent

    @property
    def is_root(self) -> bool:
        return self.id is None

    @property
    def holders(self) -> list[Holder]:
        """All that have it, or are going to."""
        return [self.holder, *self.receivers, *self.queue, *([self.then] if self.then else [])]

    def streak(self, call: OpenCall) -> int:
        return self.streaks.get(call.identity, ("", 0))[1] if self.streaks else 0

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
        self.answered: list[OpenCall] = []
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

    def apply(self, entry: entries.Entry, agent: Agent | None = None, then: Agent | None = None) -> None:
        """The agents are those that the entry names, unless it is being read back."""
        match entry["kind"]:
            case "start":
                self._start(entry, agent)
            case "reply":
                self._reply(entry, then)
            case "claim":
                self.calls[entry["call"]][1].claimed = True
            case "result":
                self._answer(entry, agent, then)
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

    def _reply(self, entry: entries.Reply, then: Agent | None) -> None:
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
            function = sent["function"]
            call = OpenCall(key, sent["id"], function["name"], function["arguments"], dialogue.holder.name)
            dialogue.calls.append(call)
            dialogue.called.add(call.name)
            self.calls[key] = dialogue, call
        dialogue.unanswered, dialogue.final = len(dialogue.calls), None
        if dialogue.stop == "answer":
            _pass_on(dialogue, _next(entry, then))

    def _answer(self, entry: entries.Answer, agent: Agent | None, then: Agent | None) -> None:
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
        self.answered.append(call)
        dialogue.then = _next(entry, then) or dialogue.then
        hands_on = entry.get("agent", dialogue.holder.name) != dialogue.holder.name
        if not (
            hands_on and is_handoff_text(call.answer["content"])
        ):  # Mere handoffs are the trail's concern.
            _count(dialogue, call, call.answer["content"])
        if "agent" in entry:
            _hand_off(dialogue, call, _holder(entry, agent), "queued" in entry)
        if not dialogue.unanswered:
            _settle(dialogue)


def _holder(entry: entries.Start | entries.Answer, agent: Agent | None) -> Holder:
    return Holder(entry["agent"], agent, "unregistered" in entry, entry.get("likeness"))


def _next(entry: entries.Reply | entries.Answer, agent: Agent | None) -> Holder | None:
    return Holder(then["agent"], agent, then["unregistered"]) if (then := entry.get("then")) else None


def _count(dialogue: Dialogue, call: OpenCall, result: str) -> None:
    if result == REPEATED:
        return
    key = call.identity
    if (*key, result) not in dialogue.results:  # After something new, an old call may do something new too.
        dialogue.results.add((*key, result))
        dialogue.streaks.clear()
        dialogue.progressed |= not call.failed
    last, count = dialogue.streaks.get(key, (result, 0))
    dialogue.streaks[key] = result, count + 1 if last == result else 1


def _hand_off(dialogue: Dialogue, call: OpenCall, target: Holder, queued: bool) -> None:
    """Of the agents that functions return the last wins, and the call before is told that it lost."""
    if not queued:
        if dialogue.returned:
            loser, lost = dialogue.returned
            dialogue.receivers = [each for each in dialogue.receivers if each is not lost]
            if lost.name != target.name:
                _tell_lost(dialogue.history, loser, lost.name)
        dialogue.returned = call, target
    dialogue.receivers.append(target)


def _tell_lost(history: list[Message], call: OpenCall, name: str) -> None:
    assert call.answer
    said, note = call.answer["content"], lost_handoff_text(name)
    position = next(at for at in reversed(range(len(history))) if history[at] is call.answer)
    call.answer = history[position] = {
        **call.answer,
        "content": note if is_handoff_text(said) else f"{said}\n{note}",
    }


def _settle(dialogue: Dialogue) -> None:
    """Every call has its answer, so the agent may change."""
    speaker, receivers = dialogue.holder.name, dialogue.receivers
    went_round = bool(receivers) or all(call.failed for call in dialogue.calls)
    if went_round and not dialogue.progressed:
        dialogue.trail.append((speaker, *dict.fromkeys(call.name for call in dialogue.calls)))
    else:
        dialogue.trail.clear()
    then = dialogue.then
    dialogue.calls, dialogue.receivers, dialogue.returned, dialogue.then = [], [], None, None
    dialogue.progressed = False
    if receivers:
        in_line: dict[str, Holder] = {}
        for each in (*receivers, *dialogue.queue):  # An agent gets one turn, however often it is named.
            in_line.setdefault(each.name, each)
        first, *dialogue.queue = in_line.values()
        _give_turn(dialogue, first)
    if dialogue.final is not None:
        dialogue.history.append(
            {"role": "assistant", "content": dialogue.final, "tool_calls": None, "sender": speaker}
        )
        dialogue.stop = "answer"
        if not receivers:
            _pass_on(dialogue, then)


def _pass_on(dialogue: Dialogue, then: Holder | None) -> None:
    """An agent has answered."""
    if dialogue.queue:
        dialogue.stop = None
        _give_turn(dialogue, dialogue.queue.pop(0))
    elif then:
        dialogue.answerer = dialogue.holder
        _give_turn(dialogue, then)


def _give_turn(dialogue: Dialogue, holder: Holder) -> None:
    if holder.name != dialogue.holder.name:
        dialogue.called = set()
    dialogue.holder = holder
