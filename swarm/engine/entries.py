"""The entries that change a conversation's state. They are plain JSON, and are the stored format.

A *key* is our id of a call. A `thread` is null for the conversation itself, and for a delegate's dialogue it
is the key of the call that delegated. Changing an entry means a new format version (see docs/storage.md).
"""

from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Protocol, TypedDict

from ..base.messages import Message
from ..base.writes import Write
from ..schemas.steps import Step
from ..types import Need, StopReason

if TYPE_CHECKING:
    from .state import State


class Options(TypedDict, total=False):
    """Those of a run that are not at their defaults."""

    max_turns: float
    model_override: str
    execute_tools: bool
    output_type: str
    token_budget: float
    cost_budget: float


class Spent(TypedDict):
    """What a model call counts towards the run's budgets."""

    tokens: int
    cost: NotRequired[float]


class Decision(TypedDict, total=False):
    """With a `text`, that answers the call and nothing runs. With none, the call is approved."""

    text: str
    error: str
    images: list[str]
    arguments: str
    """JSON text. The call is approved with these, and not with the model's."""


def decision_kind(decision: Decision) -> str:
    if "text" in decision:
        return "denied" if decision.get("error") == "denied" else "answered"
    return "edited" if "arguments" in decision else "approved"


class Naming(TypedDict):
    """An agent, as a store knows it."""

    agent: str
    unregistered: NotRequired[bool]
    """The agent is the caller's own, and not the one of that name in `Swarm(agents=...)`."""
    likeness: NotRequired[str]
    """A digest of the agent's instructions and of its tools' names."""


class Next(TypedDict):
    """With an answer, who gets the next message."""

    agent: str
    unregistered: bool


class Start(Naming):
    """A run begins."""

    kind: Literal["start"]
    run_id: str
    messages: list[Message]
    options: Options
    context_keys: list[str]
    middleware: NotRequired[list[str]]
    """The classes of the run's own middleware, which a resumed run must have too."""
    guards: NotRequired[list[str]]
    """The labels of the input guards that its messages passed."""
    shown: NotRequired[dict[str, str]]
    """By position, the text of each message that holds a secret, as a report shows it."""
    said: NotRequired[str]
    """The reply of an input guard, with which the run ends."""


class Update(TypedDict):
    """The app or a person writes to the conversation."""

    kind: Literal["update"]
    messages: list[Message]
    changes: list[Any]
    """`[path, value]` for each context variable."""
    by: str | None
    at: float
    to: NotRequired[Naming]
    is_person: NotRequired[bool]
    """Whoever has the conversation afterwards is a `Human`."""
    guards: NotRequired[list[str]]
    shown: NotRequired[dict[str, str]]


class Reroute(TypedDict):
    """The agent is no longer enabled, so another takes the conversation."""

    kind: Literal["reroute"]
    to: Naming


class Aside(Spent):
    """A model was asked beside the conversation."""

    kind: Literal["aside"]


class Judged(TypedDict):
    """An input guard has judged messages that came without it."""

    kind: Literal["judged"]
    guard: str
    verdicts: dict[str, Any]
    """By the SHA-256 of a message's text: the text to use instead, and the reply if it is blocked."""


class Context(TypedDict):
    """The context changes apart from any call. Writes go by their number in the conversation, from 0."""

    kind: Literal["context"]
    lapsed: NotRequired[list[int]]
    over: NotRequired[list[tuple[int, str | None]]]
    """New digests: for writes of version 1, and for those whose value the caller has passed back."""
    writes: NotRequired[list[Write]]


class Reply(Spent):
    """The model answered."""

    kind: Literal["reply"]
    thread: str | None
    message: Message
    keys: list[str]
    stop: StopReason | None
    bad_output: NotRequired[int]
    correction: NotRequired[str]
    then: NotRequired[Next]


class Failure(TypedDict):
    """A model call failed. Its step is kept, and what it was billed counts."""

    kind: Literal["failure"]
    tokens: NotRequired[int]
    cost: NotRequired[float]


class Hold(TypedDict):
    """Calls await a decision. One that was approved, and can no longer run, does so again."""

    kind: Literal["hold"]
    calls: dict[str, Need]
    arguments: dict[str, Any]
    """What the approver is shown."""
    unfit: NotRequired[list[str]]
    """Calls that fit no tool, and wait only because of `execute_tools=False`."""


class Decide(TypedDict):
    kind: Literal["decide"]
    calls: dict[str, Decision]
    by: NotRequired[str | None]
    at: NotRequired[float]


class Claim(TypedDict):
    """A tool is about to run."""

    kind: Literal["claim"]
    call: str


class Delegate(TypedDict):
    """A delegate's dialogue begins."""

    kind: Literal["delegate"]
    call: str
    agent: str
    task: str


class Answer(TypedDict):
    """A call is answered."""

    kind: Literal["result"]
    call: str
    message: Message
    failed: NotRequired[bool]
    agent: NotRequired[str]
    unregistered: NotRequired[bool]
    likeness: NotRequired[str]
    queued: NotRequired[bool]
    """The handoff is a declared one, which neither wins nor loses: its agent gets a turn."""
    final: NotRequired[str]
    blocked: NotRequired[bool]
    """`final` is a guard's reply."""
    then: NotRequired[Next]
    writes: NotRequired[list[Write]]
    changes: NotRequired[list[Any]]
    """Version 1's writes: `[path, value]`, or `[path]` for a removal."""


class Stop(TypedDict):
    """A limit or a person was reached, or the caller asked to stop."""

    kind: Literal["stop"]
    thread: str | None
    reason: StopReason
    said: NotRequired[str]
    """The reply of an input guard of the agent that the conversation came to."""


Entry = (
    Start
    | Context
    | Reply
    | Failure
    | Hold
    | Decide
    | Claim
    | Delegate
    | Answer
    | Stop
    | Update
    | Reroute
    | Aside
    | Judged
)
WITH_A_STEP = ("reply", "failure", "result", "aside")


class Journal(Protocol):
    """One runner's hold on one stored conversation. Making it does no I/O."""

    def open(self, may_be_new: bool) -> list[Any]:
        """Take the conversation's lock, or raise BusyError. Returns its entries, none if it is new."""

    def open_state(self, may_be_new: bool) -> "State":
        """Likewise, but returns what they add up to, which may not take reading them all."""

    def append(self, entry: Any, step: Step | None, holder: str | None) -> None:
        """Write all durably or nothing, raising StoreError. `holder` has the conversation from now on."""

    def close(self) -> Future[None] | None:
        """Release the lock, without waiting for the database. It is safe at any time, and again."""
