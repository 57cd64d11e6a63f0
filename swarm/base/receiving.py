"""A history as one agent is sent it. A model takes every assistant message for its own.

Shown the call that handed it the conversation, it believes that it has just passed the user on, says so, and
does nothing. So other agents' handoffs are left out. All of this follows from the messages alone, and what an
agent has been sent never changes afterwards, so that a provider's cache holds.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from .messages import is_from_user
from .text import Json, content_text, handoff_target, is_handoff_text, is_lost_handoff, json_bytes, parse_json

NOTE_START = "[A note from the system, not from the user: "
FIRST_OF_SEVERAL = (
    "the user's message is shared among colleagues. Do only your part{}. They will do the rest."
)
NEXT_OF_SEVERAL = "a colleague gave the reply above. Now do your part of the user's message{}."
TAKING_OVER = "a colleague has done what is above. Now do the rest of the user's message{}."
HANDED_BACK = (
    "this was handed back to you. Do not pass it back again. Do your part{}, or say what cannot be done."
)
UNTOLD = (
    "your colleague did not answer the user. So when you answer, give every result since the user's message, "
    "theirs too."
)
NEW_TOPIC = (
    "if the user asks for something, call the tool that fits it now. Your transfer tools count too. "
    "Do not announce a call, or ask why."
)
GO_ON = "a colleague wrote the reply above. Go on from there."
DETAILS = "a colleague passed on these details: {}"
RESULT = "{sender} called {name} and got: {result}"


def as_seen_by(
    speaker: str, history: list[Json], may_hand_on: bool = False, former: Container[str] = ()
) -> list[Json]:
    """`former` has the names that the speaker went by."""
    if former:
        history = [each | {"sender": speaker} if each.get("sender") in former else each for each in history]
    marked = [at for at, each in enumerate(history) if "tool_calls" in each or "by" in each]
    foreign = []
    for at in marked:
        if "by" in (message := history[at]):
            return _View(speaker, may_hand_on).of(history)
        if message["tool_calls"] and message.get("sender") != speaker:
            foreign.append(at)
    if not foreign:
        return history
    has_gone_on = may_hand_on and any(map(is_from_user, history[foreign[0] :]))
    if has_gone_on or not all(_only_routes(history[at - 1 : at + 2]) for at in foreign):
        return _View(speaker, may_hand_on).of(history)
    seen = list(history)
    for at in reversed(foreign):
        del seen[at : at + 2]
    return seen


def _only_routes(around: list[Json]) -> bool:
    """A user's message, one handoff and its result. That is the usual case, and it needs no note."""
    if len(around) < 3:
        return False
    asked, reply, result = around
    return (
        is_from_user(asked)
        and bool(reply.get("sender"))
        and len(reply["tool_calls"]) == 1
        and result["role"] == "tool"
        and is_handoff_text(content_text(result.get("content")))
        and _arguments(reply["tool_calls"][0]).keys() <= {"reason"}
    )


def _arguments(call: Json) -> Json:
    try:
        return dict(parse_json(call["function"]["arguments"]))
    except (ValueError, TypeError, KeyError):
        return {}


@dataclass(slots=True)
class _Call:
    sent: Json
    result: Json | None = None
    text: str = ""
    target: str | None = None
    """The agent that it handed to, if that is all that its result says."""


@dataclass(slots=True)
class _Turn:
    """One message, and the results of its calls."""

    message: Json
    results: list[Json] = field(default_factory=list)
    next_sender: str | None = None

    def calls(self) -> Iterator[_Call]:
        by_id = {result.get("tool_call_id"): result for result in self.results}
        for sent in self.message["tool_calls"]:
            result = by_id.get(sent.get("id"))
            text = content_text(result.get("content")) if result else ""
            yield _Call(sent, result, text, handoff_target(text))


class _View:
    def __init__(self, speaker: str, may_hand_on: bool) -> None:
        self._speaker, self._may_hand_on = speaker, may_hand_on
        self._was_handed_to = False
        self._sent: list[Json] = []
        self._handoffs: list[_Call] = []
        """Those to the speaker that it has not been briefed on."""
        self._is_shared = self._others_acted = self._has_spoken = self._has_untold = False
        """Of the user's latest message."""

    def of(self, history: list[Json]) -> list[Json]:
        for turn in _in_turns(history, self._speaker):
            message = turn.message
            is_own = (
                message["role"] == "assistant"
                and message.get("sender") == self._speaker
                and "by" not in message
            )
            if is_from_user(message):
                self._handoffs = []
                self._is_shared = self._others_acted = self._has_spoken = self._has_untold = False
            elif is_own:
                self._brief()
                self._bridge()
                self._has_spoken = True
            if message.get("tool_calls") and not is_own:
                self._add_foreign(turn)
            else:
                self._sent += message, *turn.results
                self._others_acted |= message["role"] == "assistant" and not is_own
                if is_from_user(message):
                    self._remind_of_handoffs(turn)
                else:
                    self._remind_of_results(turn)
        self._brief()
        self._bridge()
        return self._sent

    def _bridge(self) -> None:
        """Some models refuse a request that ends on an assistant's message, and others go on writing it."""
        last = self._sent[-1] if self._sent else {}
        if last.get("role") == "assistant" and (
            "by" in last or last.get("sender") not in (None, self._speaker)
        ):
            self._sent.append(note(GO_ON))

    def _remind_of_handoffs(self, turn: _Turn) -> None:
        """A desk overlooks them unless they are the last thing that it reads of."""
        if not (self._may_hand_on and self._was_handed_to and turn.next_sender == self._speaker):
            return
        before = content_text(self._sent[-2].get("content")) if len(self._sent) > 1 else ""
        # Reminded when it gets an answer, it hands on its own work.
        if "?" not in before and "？" not in before:
            self._sent.append(note(NEW_TOPIC))

    def _remind_of_results(self, turn: _Turn) -> None:
        if self._has_untold and turn.results and turn.next_sender == self._speaker:
            self._sent.append(note(UNTOLD))
            self._has_untold = False
        elif not turn.results and turn.message["role"] == "assistant":
            self._has_untold = False

    def _add_foreign(self, turn: _Turn) -> None:
        sender, calls = turn.message.get("sender"), list(turn.calls())
        targets = {call.target for call in calls if call.target}
        # The caller kept no senders, so it may be its own.
        if sender is None and self._speaker not in targets:
            self._sent += turn.message, *turn.results
            return
        work = [call for call in calls if not (call.target or is_lost_handoff(call.text))]
        if work and not targets and turn.next_sender not in (None, sender):
            # A function handed on with a value of its own, which the receiver needs.
            lines = (
                RESULT.format(sender=sender, name=call.sent["function"].get("name"), result=call.text)
                for call in work
            )
            self._sent.append(note("\n".join(lines)))
        elif work:
            said = None if targets else turn.message.get("content")
            self._sent.append(turn.message | {"content": said, "tool_calls": [call.sent for call in work]})
            self._sent += (call.result for call in work if call.result)
            self._others_acted = self._has_untold = True
        self._handoffs += (call for call in calls if call.target == self._speaker)
        self._was_handed_to |= self._speaker in targets
        self._is_shared |= len(targets) > 1

    def _brief(self) -> None:
        """Just before the speaker's first message after a handoff. Mostly, nothing needs saying."""
        if not self._handoffs:
            return
        passed, self._handoffs = [_arguments(call.sent) for call in self._handoffs], []
        reasons = [each.pop("reason") for each in passed if isinstance(each.get("reason"), str)]
        part = "; ".join(dict.fromkeys(filter(None, (reason.strip().rstrip(".") for reason in reasons))))
        lines = [DETAILS.format(json_bytes(details).decode()) for details in passed if details]
        if form := self._situation():
            lines.append(form.format(f": {part}" if part else ", using your own tools"))
        if lines:
            self._sent.append(note("\n".join(lines)))

    def _situation(self) -> str | None:
        if self._sent and self._sent[-1]["role"] == "assistant":
            return NEXT_OF_SEVERAL
        if self._others_acted:
            return TAKING_OVER
        if self._has_spoken:
            return HANDED_BACK
        return FIRST_OF_SEVERAL if self._is_shared else None


def _in_turns(history: list[Json], speaker: str) -> list[_Turn]:
    turns: list[_Turn] = []
    for message in history:
        if message["role"] == "tool" and turns:
            turns[-1].results.append(message)
        else:
            turns.append(_Turn(message))
    next_sender: str | None = speaker
    for turn in reversed(turns):
        turn.next_sender = next_sender
        if turn.message["role"] == "assistant":
            next_sender = turn.message.get("sender")
    return turns


def note(text: str) -> Json:
    return {"role": "user", "content": f"{NOTE_START}{text}]", "correction": True}
