"""The entries that change a conversation's state. They are plain JSON, and are the stored format.

A *key* is our id of a call. A `thread` is null for the conversation itself, and for a delegate's dialogue it
is the key of the call that delegated. Changing an entry means a new format version (see docs/storage.md).
"""

from concurrent.futures import Future
from typing import Any, Literal, NotRequired, Protocol, TypedDict

from ..base.messages import Message
from ..base.writes import Write
from ..schemas.steps import Step
from ..types import Need, StopReason


class Options(TypedDict, total=False):
    """Those of a run that are not at their defaults."""

    max_turns: float
    model_override: str
    execute_tools: bool
    output_type: str
    token_budget: float


class Decision(TypedDict, total=False):
    """With a `text`, that answers the call and nothing runs. With none, the call is approved."""

    text: str
    error: str
    images: list[str]


class Next(TypedDict):
    """With an answer, who gets the next message."""

    agent: str
    unregistered: bool


class Start(TypedDict):
    """A run begins."""

    kind: Literal["start"]
    run_id: str
    agent: str
    messages: list[Message]
    options: Options
    context_keys: list[str]
    unregistered: NotRequired[bool]
    """The agent is the caller's own, and not the one of that name in `Swarm(agents=...)`."""
    likeness: NotRequired[str]
    """A digest of the agent's instructions and of its tools' names."""
    middleware: NotRequired[list[str]]
    """The classes of the run's own middleware, which a resumed run must have too."""
    shown: NotRequired[dict[str, str]]
    """By position, the text of each message that holds a secret, as a report shows it."""


class Context(TypedDict):
    """The context changes apart from any call. Writes go by their number in the conversation, from 0."""

    kind: Literal["context"]
    lapsed: NotRequired[list[int]]
    over: NotRequired[list[tuple[int, str | None]]]
    """New digests: for writes of version 1, and for those whose value the caller has passed back."""
    writes: NotRequired[list[Write]]


class Reply(TypedDict):
    """The model answered."""

    kind: Literal["reply"]
    thread: str | None
    message: Message
    keys: list[str]
    stop: StopReason | None
    tokens: int
    bad_output: NotRequired[int]
    correction: NotRequired[str]
    then: NotRequired[Next]


class Failure(TypedDict):
    """A model call failed. That changes nothing, but its step is kept."""

    kind: Literal["failure"]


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
    then: NotRequired[Next]
    writes: NotRequired[list[Write]]
    changes: NotRequired[list[Any]]
    """Version 1's writes: `[path, value]`, or `[path]` for a removal."""


class Stop(TypedDict):
    """A limit was reached, or the caller asked to stop."""

    kind: Literal["stop"]
    thread: str | None
    reason: StopReason


Entry = Start | Context | Reply | Failure | Hold | Decide | Claim | Delegate | Answer | Stop


class Journal(Protocol):
    """One runner's hold on one stored conversation. Making it does no I/O."""

    def open(self) -> list[Any]:
        """Take the conversation's lock, or raise BusyError. Returns its entries, none if it is new."""

    def append(self, entry: Any, step: Step | None) -> None:
        """Write both durably or neither, raising StoreError."""

    def close(self) -> Future[None] | None:
        """Release the lock, without waiting for the database. It is safe at any time, and again."""
