"""The one way to extend a run. One class serves `Swarm` and `AsyncSwarm`, plain and streamed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Protocol

from .agent import Agent, as_list
from .base.effects import Do, is_async
from .base.effects import Flow as Flow
from .base.messages import transcript
from .base.secrets import Masker
from .base.text import Json, clip, printable
from .base.unstarted import expect
from .errors import UsageError
from .models.merging import Reply as Reply
from .models.request import Request as Request
from .schemas.steps import Step
from .tools.tool import Tool as Tool
from .types import Response, Result

Ask = Callable[[Request], Flow[Reply]]
RunCall = Callable[["ToolCall"], Flow[Result]]


class Middleware:
    """Override any of the four methods. Those that are left alone cost nothing.

    `ask(request)` and `run(call)` do their work once they are returned, or handed to `yield from`.
    """

    edits_requests: ClassVar[bool] = True
    """Set it to False if `model` changes nothing in place, and the history is not copied for it."""

    def tools(self, turn: Turn, tools: list[Tool]) -> Any:
        """Returns the tools that the agent is offered, and may call."""
        return tools

    def model(self, turn: Turn, request: Request, ask: Ask) -> Any:
        """Around each model call, a fallback's too. Returns a `Reply`, or the text of one."""
        return ask(request)

    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Any:
        """Around a call that is checked, approved and claimed. It returns and raises as a tool does."""
        return run(call)

    def event(self, turn: Turn, event: Event) -> Any:
        """Sees what has happened, once it is stored."""


class Turn(Protocol):
    """Where a run stands, as middleware sees it."""

    @property
    def agent(self) -> Agent:
        """Whose turn it is."""

    @property
    def history(self) -> Sequence[Json]:
        """The whole of the conversation, or of the delegate's. It is for reading."""

    @property
    def context(self) -> Json:
        """The run's context variables."""

    @property
    def parent_id(self) -> str | None:
        """For a delegate, the id of the call that delegated."""

    @property
    def conversation_id(self) -> str | None: ...

    @property
    def scratch(self) -> dict[Any, Any]:
        """Lasts for one `run` or `resume`, and is not stored. All middleware share it."""

    @property
    def masker(self) -> Masker:
        """It knows the run's secrets."""

    @property
    def input_guards(self) -> Collection[str]:
        """The labels of those that the user's messages have passed."""

    @property
    def is_aside(self) -> bool:
        """Whether this is the model call of an `ask`."""

    def ask(self, agent: Agent, question: str | Sequence[Json]) -> Flow[str]:
        """`yield from turn.ask(...)` gives an agent's reply: one model call, with no tools, counted in usage."""


@dataclass(slots=True)
class ToolCall:
    id: str
    """Ours: the `CallId`, and the `step_id` of its step."""
    tool_call_id: str
    """The provider's."""
    tool: Tool
    arguments: Json
    """As the function gets them."""

    @property
    def name(self) -> str:
        return self.tool.name


@dataclass(slots=True)
class Event:
    kind: Literal["start", "step", "handoff", "end"]
    step: Step | None = None
    message: Json | None = None
    """With a step, the message that it added to the history. Unlike the step, it hides no secret."""
    target: Agent | None = None
    """With a handoff, who gets the conversation."""
    response: Response | None = None
    """With the end."""
    error: BaseException | None = None
    """With the end, if the run failed or its stream was left early."""


def wait(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Flow[Any]:
    """`yield from wait(f, x)` gives `f(x)`, called as a tool is: awaited, or kept off the event loop."""
    return expect(_doing(partial(function, *arguments, **keywords)))


def _doing(function: Callable[[], Any]) -> Flow[Any]:
    return (yield Do(function))


process_wide: list[Middleware] = []


@contextmanager
def everywhere(middleware: Middleware) -> Iterator[None]:
    """Give it to each run that the process starts inside the block, inside of all other middleware."""
    process_wide.extend(checked([middleware]))
    try:
        yield
    finally:
        process_wide.remove(middleware)


def checked(given: Any) -> list[Middleware]:
    """One or several, as a list."""
    several = as_list(given)
    for each in several:
        if not isinstance(each, Middleware):
            hint = " Pass an instance, not the class." if isinstance(each, type) else ""
            raise UsageError(f"middleware holds {each!r:.80}, which is not a swarm.Middleware.{hint}")
        if is_async(each.event):
            raise UsageError(
                f"{type(each).__name__}.event cannot be async: it is also called when a stream is dropped."
            )
    return several


@dataclass
class Observers(Middleware):
    """What `on_step`, `on_end` and `debug` stand for."""

    on_step: Callable[[Step], Any] | None
    on_end: Callable[[Response, BaseException | None], Any] | None
    debug: bool

    def event(self, turn: Turn, event: Event) -> Any:
        if event.response and self.on_end:
            self.on_end(event.response, event.error)
        if event.step and self.debug:
            print(f"[swarm] {_debug_line(event.step)}")
        return self.on_step(event.step) if event.step and self.on_step else None


def _debug_line(step: Step) -> str:
    said = f"{step.tool}({step.arguments}) -> {step.result}"
    if step.kind == "model":
        said = f"{step.model}: {transcript([vars(step.message)]) if step.message else ''}"
    notes = {
        "error": step.error,
        "handoff": step.handoff,
        "context": step.context_change,
        "set aside": step.set_aside,
    }
    noted = "".join(f" [{name}: {value}]" for name, value in notes.items() if value)
    return printable(f"{step.agent} ({step.time * 1000:.0f} ms) {clip(said, 2000)}{noted}")
