"""A conversation's state, which changes only by applying entries. Every transition is in this file.

A run applies each entry as it happens, and a store keeps the same entries. Going on after a crash is
therefore only reading them back.
"""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from typing import Any

from ..agent import Agent
from ..base.messages import Message
from ..base.shared_history import SharedHistory
from ..base.text import clip, is_handoff_text, lost_handoff_text
from ..base.writes import Write
from ..errors import StoreError
from . import entries
from .dialogue import REPEATED, Dialogue, Holder, OpenCall


class State:
    def __init__(self, stored: Iterable[entries.Entry] = ()) -> None:
        self.root = Dialogue(Holder("", None), [])
        self.dialogues: dict[str | None, Dialogue] = {}
        self.calls: dict[str, tuple[Dialogue, OpenCall]] = {}
        self.answered: list[OpenCall] = []
        self.decided: set[str] = set()
        self.writes: list[Write] = []
        self.verdicts: dict[str, dict[str, Any]] = {}
        """By input guard."""
        self.options: entries.Options = {}
        self.run_ids: list[str] = []
        self.context_keys: list[str] = []
        self.middleware: list[str] = []
        self.first_agent = ""
        self.run_start = self.turns = self.tokens = 0
        self.cost = 0.0
        for entry in stored:
            self.apply(entry)

    def followed_by(self, stored: Iterable[entries.Entry]) -> State:
        """A new state, which leaves this one as it is. The first entry must be a `start`.

        That replaces all that a run changes in place. What it carries over is only added to, so the two
        states can share the items.
        """
        if type(self.root.history) is not SharedHistory:
            self.root.history = SharedHistory(self.root.history)
        later = State()
        vars(later).update({name: copy(value) for name, value in vars(self).items() if name != "root"})
        later.root.history, later.root.arrivals = SharedHistory(self.root.history), list(self.root.arrivals)
        for entry in stored:
            later.apply(entry)
        return later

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
                self._decide(entry)
            case "delegate":
                outer, call = self.calls[entry["call"]]
                task: Message = {"role": "user", "content": entry["task"]}
                call.delegate = Dialogue(
                    Holder(entry["agent"], agent, by_call=True), [task], call.id, outer.depth + 1, outer
                )
                self.dialogues[call.id] = call.delegate
            case "context":
                self._revise(entry)
            case "stop":
                dialogue = self.dialogues[entry["thread"]]
                dialogue.stop = entry["reason"]
                if "said" in entry:
                    dialogue.history.append(_said(entry["said"], dialogue.holder.name))
            case "update":
                self._update(entry, agent)
            case "reroute":
                _give_turn(self.root, _holder(entry["to"], agent))
            case "judged":  # Not in place: a later state may share it.
                self.verdicts[entry["guard"]] = self.verdicts.get(entry["guard"], {}) | entry["verdicts"]
            case "aside" | "failure":
                self._spend(entry)
            case unknown:
                raise StoreError(
                    f"The conversation holds an entry of kind {clip(repr(unknown), 40)}, which this version "
                    "of swarm does not know. It is damaged, or needs a newer version."
                )

    def _start(self, entry: entries.Start, agent: Agent | None) -> None:
        _arrive(self.root, entry)
        self.root = Dialogue(_holder(entry, agent), self.root.history, arrivals=self.root.arrivals)
        self.first_agent = self.first_agent or entry["agent"]
        self.middleware = entry.get("middleware", [])
        self.dialogues, self.calls = {None: self.root}, {}
        self.options = entry["options"]
        self.run_ids.append(entry["run_id"])
        self.context_keys = entry["context_keys"]
        self.run_start, self.turns, self.tokens, self.cost = len(self.root.history), 0, 0, 0
        if "said" in entry:
            self.root.history.append({**_said(entry["said"], entry["agent"]), "withholds": True})
            self.root.stop = "blocked"

    def _spend(self, entry: entries.Spent | entries.Failure) -> None:
        self.tokens += entry.get("tokens", 0)
        self.cost += entry.get("cost", 0)

    def _decide(self, entry: entries.Decide) -> None:
        for key, decision in entry["calls"].items():
            call = self.calls[key][1]
            call.decision, call.decided = decision, entry
            if "arguments" in decision:
                call.arguments, call.shown, call.is_edited, call.unfit = (
                    decision["arguments"],
                    None,
                    True,
                    False,
                )
            self.decided.add(key)

    def _update(self, entry: entries.Update, agent: Agent | None) -> None:
        root, receiver = self.root, _holder(entry["to"], agent) if "to" in entry else None
        self._add_changes(entry["changes"], {"by_type": True})
        _arrive(root, entry)
        if root.calls:  # They are their agent's.
            root.successor = receiver or root.successor
            return
        if receiver:
            root.queue, root.answerer = [], None
            _give_turn(root, receiver)
        if receiver or entry.get("is_person") or root.stop == "answer":
            is_answered = bool(root.history) and root.history[-1]["role"] == "assistant"
            root.stop = "human" if entry.get("is_person") else "answer" if is_answered else "stopped"

    def _add_changes(self, changes: Iterable[Any], marks: Any) -> None:
        """Writes that were made without the caller's values at hand. The next that it passes stand in."""
        for path, *value in changes:
            self.writes.append({"path": path, "value": value[0]} if value else {"path": path})
            self.writes[-1].update(marks)
            if path[0] not in self.context_keys:
                self.writes[-1]["over"] = None

    def owner_after(self, entry: entries.Entry) -> str:
        """Who gets the next message once the entry is applied. A store keeps that beside the entry."""
        root, following = self.root, list[Any]()
        if entry["kind"] == "start":
            return entry["agent"]
        if "to" in entry:
            return entry["to"]["agent"]  # type: ignore[typeddict-item]
        if root.successor:
            return root.successor.name
        if entry["kind"] == "reply" and entry["thread"] is None and entry["stop"] == "answer":
            following = [*root.queue, _next(entry, None)]
        elif entry["kind"] == "result" and root.unanswered == 1 and self.calls[entry["call"]][0] is root:
            lost = root.returned[1] if root.returned and "agent" in entry and "queued" not in entry else None
            following = [each for each in root.receivers if each is not lost]
            following.append(Holder(entry["agent"], None) if "agent" in entry else None)
            if entry.get("final", root.final) is not None and not (root.is_blocked or "blocked" in entry):
                following += *root.queue, _next(entry, None), root.then
        return next(filter(None, following), root.holder).name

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
        self._spend(entry)
        dialogue.stop = entry["stop"]
        dialogue.bad_outputs += entry.get("bad_output", 0)
        if correction := entry.get("correction"):
            dialogue.history.append({"role": "user", "content": correction, "correction": True})
        for key, sent in zip(entry["keys"], message["tool_calls"] or (), strict=True):
            function = sent["function"]
            call = OpenCall(key, sent["id"], function["name"], function["arguments"], dialogue.holder.name)
            if "blocked" in sent:
                call.decision = {"text": f"Error: not run. {sent['blocked']}", "error": "blocked"}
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
        dialogue.is_blocked |= "blocked" in entry
        self._add_changes(entry.get("changes", ()), {})
        self.answered.append(call)
        dialogue.then = _next(entry, then) or dialogue.then
        hands_on = entry.get("agent", dialogue.holder.name) != dialogue.holder.name
        # Mere handoffs are the trail's concern.
        if not (hands_on and is_handoff_text(call.answer["content"])):
            _count(dialogue, call, call.answer["content"])
        if "agent" in entry:
            _hand_off(dialogue, call, _holder(entry, agent), "queued" in entry)
        if not dialogue.unanswered:
            _settle(dialogue)


def _arrive(root: Dialogue, entry: entries.Start | entries.Update) -> None:
    guards, (_, before) = entry.get("guards", []), root.arrivals[-1]
    waits = entry["kind"] == "update" and root.calls  # Nothing may come between a call and its result.
    if waits and root.interjected[root.joined :]:  # They will join the history together.
        guards = [each for each in guards if each in before]
    if entry["messages"] and guards != before:
        root.arrivals.append((len(root.history), guards))
    (root.interjected if waits else root.history).extend(entry["messages"])


def _said(text: str, speaker: str) -> Message:
    return {"role": "assistant", "content": text, "tool_calls": None, "sender": speaker}


def _holder(entry: entries.Naming | entries.Answer, agent: Agent | None) -> Holder:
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
    is_stuck = all(call.answer and call.answer["content"] == REPEATED for call in dialogue.calls)
    dialogue.refusals = dialogue.refusals + 1 if is_stuck else 0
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
        dialogue.history.append(_said(dialogue.final, speaker))
        dialogue.stop = "blocked" if dialogue.is_blocked else "answer"
        if not (receivers or dialogue.is_blocked):
            _pass_on(dialogue, then)
    if dialogue.interjected:
        dialogue.history += dialogue.interjected[dialogue.joined :]
        dialogue.joined = len(dialogue.interjected)
    if successor := dialogue.successor:
        dialogue.queue, dialogue.successor = [], None
        _give_turn(dialogue, successor)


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
        dialogue.called, dialogue.refusals = set(), 0
    dialogue.holder = holder
