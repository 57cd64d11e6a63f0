"""What a state is made of. All that changes it is in state.py."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ..agent import Agent
from ..base.gates import Gate
from ..base.messages import Message
from ..base.text import Json, canonical_json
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
    decided: entries.Decide | None = None
    is_edited: bool = False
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
        if self.decision and "text" in self.decision:
            return self.decision
        return {"text": NOT_RUN, "error": "not run"}


@dataclass(slots=True, eq=False)
class Dialogue:
    """The conversation itself, or a delegate's private one."""

    holder: Holder
    history: list[Message]
    id: str | None = None
    """That of the call that delegated."""
    depth: int = 0
    outer: Dialogue | None = None
    gates: tuple[Gate, ...] = ()
    """Those of the tool that delegated."""
    arrivals: list[tuple[int, list[str]]] = field(default_factory=lambda: [(0, [])])
    """From each of these positions on, the caller's messages passed the input guards with these labels."""
    interjected: list[Message] = field(default_factory=list)
    """Those that `update` added while calls were open. They join the history after the calls' results."""
    joined: int = 0
    successor: Holder | None = None
    """Whom `update` gave the conversation while calls were open."""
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
    is_blocked: bool = False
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
    refusals: int = 0
    """How many replies running held nothing but calls that were refused as repeats."""

    @property
    def agent(self) -> Agent:
        assert self.holder.agent is not None
        return self.holder.agent

    @property
    def is_root(self) -> bool:
        return self.id is None

    @property
    def owner(self) -> Holder:
        """Who gets the next message."""
        return self.successor or self.holder

    @property
    def messages(self) -> list[Message]:
        return self.history + self.interjected[self.joined :]

    @property
    def holders(self) -> list[Holder]:
        """All that have it, or are going to."""
        return [self.holder, *self.receivers, *self.queue, *filter(None, [self.then, self.successor])]

    def unseen_by(self, guard: str) -> set[int]:
        """The positions in the history at which a message may not have passed that input guard."""
        spans = pairwise([*self.arrivals, (len(self.history), [])])
        return {at for (start, guards), (end, _) in spans if guard not in guards for at in range(start, end)}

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
