"""One tool call: checking it and running it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from ..base.effects import END, Do, Flow, Pull
from ..base.gates import all_open
from ..base.messages import answer_text
from ..base.text import Json, clip, handoff_text, well_formed
from ..errors import ArgumentError, Blocked, BlockedAnswer, ToolError, logger
from ..middleware import ToolCall
from ..schemas.steps import Stopwatch
from ..tools.results import as_result, text_and_images
from ..tools.tool import CONTEXT, Tool, parse_arguments, tool_named
from ..tools.toolbox import Toolbox
from ..types import Result
from .control import gates_over, log_failure
from .dialogue import Dialogue, OpenCall
from .run import Run
from .seam import MiddlewareError

MAX_DELEGATION_DEPTH = 10

Converse = Callable[[Run, Dialogue], Flow[None]]


class Paused(BaseException):
    """A delegate waits for a decision. It is no Exception, so that it passes through middleware."""


class Unanswered(ToolError):
    """A failure of our own finding. `cause` is its step's `error`."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(text)
        self.cause = cause


@dataclass(slots=True)
class Checked:
    """A call that fits its tool."""

    tool: Tool
    arguments: Json
    offered: Toolbox


@dataclass(slots=True)
class Outcome:
    text: str
    error: str | None = None
    images: list[str] = field(default_factory=list)
    result: Result | None = None
    timing: Json | None = None
    declared: bool = False
    """It comes of a declared handoff."""
    reason: str | None = None
    once: str | None = None
    """The `code_name` of a tool that runs once, and now has."""
    saw_context: bool = True
    ends_run: bool = False
    """Its text is a guard's reply to the user."""
    raised: Exception | None = None
    """To raise once the outcome is committed."""


def check(speaker: str, name: str, arguments: str, tools: Toolbox) -> Checked | Outcome:
    if not (tool := tools.get(name) or tool_named(name, tools.values())):
        return failure(name, unknown_tool(speaker, name, tools))
    try:
        return Checked(tool, tool.check(parse_arguments(arguments)), tools)
    except ArgumentError as error:
        return failure(name, ArgumentError(f"{name} was not run. {error}"))
    except Exception as error:  # From a validator in one of the tool's own types.
        if not isinstance(error, ToolError):
            logger.error("Tool %s failed.", name, exc_info=error)
        return failure(name, error)


def unknown_tool(speaker: str, name: str, tools: Toolbox) -> Unanswered:
    known = f"Its tools are: {', '.join(tools)}." if tools else "It has no tools."
    return Unanswered(f"{speaker} has no tool named {clip(name, 80)}. {known}", "unknown tool")


def disabled(name: str, begun: bool = False) -> Unanswered:
    return Unanswered(
        f"{name} is not available now, and {'was stopped' if begun else 'was not run'}.", "disabled"
    )


def execute(
    run: Run, dialogue: Dialogue, call: OpenCall, planned: Checked | Outcome, converse: Converse
) -> Flow[Outcome]:
    """Claim the call, and run it inside its middleware."""
    if isinstance(planned, Outcome):
        return planned
    tool, seam = planned.tool, run.seam(dialogue)
    if (gates := [*tool.gates, *gates_over(dialogue)]) and not (yield from all_open(gates, run.context.live)):
        return failure(call.name, disabled(call.name, begun=bool(call.delegate)))
    if not (tool.read_only or tool.handoff or tool.delegate):
        yield from run.commit({"kind": "claim", "call": call.id})
    seam.offered, seam.written, seam.checked = planned.offered, call.arguments, planned.arguments
    fatal: list[Exception] = []
    delegated: list[ToolCall] = []

    def perform(asked: ToolCall) -> Flow[Result]:
        # Middleware may have changed the tool, or the context.
        if seam.layers and not (yield from all_open(asked.tool.gates, run.context.live)):
            raise disabled(asked.name)
        if asked.tool.delegate is None:
            seam.returned = yield from invoke(asked, run.context.lend)
            return as_result(seam.returned)
        if call.delegate and call.delegate.stop and delegated:
            raise MiddlewareError(
                f"run(call) was asked twice for {call.name}, and a delegation ends only once."
            )
        delegated.append(asked)
        try:
            return (yield from _delegate(run, dialogue, call, asked, converse))
        except Exception as error:  # Unless the delegate only gave no answer, the run itself has failed.
            fatal.extend(() if isinstance(error, Unanswered) else [error])
            raise

    watch, asked = Stopwatch(), ToolCall(call.id, call.tool_call_id, tool, dict(planned.arguments))
    try:
        outcome = outcome_of((yield from seam.call(asked, perform)))
    except Exception as error:
        if error in fatal:
            raise
        outcome = failure(call.name, error, tool)
        is_the_tools_own = not (tool.stand_in or isinstance(error, Unanswered))
        ends_run = error is seam.ending or isinstance(error, MiddlewareError)
        if (ends_run or (run.services.raise_tool_errors and is_the_tools_own)) and not isinstance(
            error, Blocked
        ):
            outcome.raised = error
        else:
            yield from log_failure(seam, call.name, error)
    outcome.timing, outcome.saw_context = watch.read(), tool.takes_context
    if tool.once and (hasattr(seam, "returned") or not outcome.error):  # Middleware may have failed after it.
        outcome.once = tool.code_name
    if tool.handoff:
        outcome.declared, outcome.reason = True, planned.arguments.get("reason")
    return outcome


def invoke(call: ToolCall, context: Callable[[], Json]) -> Flow[Any]:
    """Call the tool's function. Returns what that returns."""
    tool, arguments = call.tool, dict(call.arguments)
    if tool.function is None:
        raise ArgumentError(f"{tool.name} cannot be called from here.")
    if tool.takes_context:
        arguments[CONTEXT] = context()
    if tool.id_parameter:
        arguments[tool.id_parameter] = call.id
    returned = yield Do(partial(tool.function, **arguments), tool.inline, tool.timeout)
    if type(returned) not in (GeneratorType, AsyncGeneratorType):
        return returned
    items = []  # A generator's body has not run yet.
    while (item := (yield Pull(returned))) is not END:
        items.append(item)
    return items


def _delegate(run: Run, outer: Dialogue, call: OpenCall, asked: ToolCall, converse: Converse) -> Flow[Result]:
    if outer.depth >= MAX_DELEGATION_DEPTH:
        raise Unanswered(f"tasks cannot be delegated more than {MAX_DELEGATION_DEPTH} deep.", "not run")
    if call.delegate is None and (agent := asked.tool.delegate):
        task = asked.arguments["task"]
        yield from run.commit(
            {"kind": "delegate", "call": call.id, "agent": agent.name, "task": task}, None, agent
        )
    inner = run.state.dialogues[call.id]
    inner.holder.agent = inner.holder.agent or asked.tool.delegate
    inner.gates = asked.tool.gates
    yield from converse(run, inner)
    if inner.stop is None:
        raise Paused
    if inner.stop == "blocked":
        raise Unanswered(f"{inner.holder.name} was stopped. {inner.history[-1]['content']}", "blocked")
    if inner.stop != "answer":
        raise Unanswered(f"{inner.holder.name} stopped without an answer ({inner.stop}).", inner.stop)
    return Result(value=answer_text(inner.history))


def outcome_of(result: Result) -> Outcome:
    text, images = text_and_images(result.value)
    if result.agent and not text and not result.final:
        text = handoff_text(result.agent.name)
    return Outcome(text, images=images, result=result)


def failure(name: str, error: Exception, tool: Tool | None = None) -> Outcome:
    """What the model is told of an error."""
    if isinstance(error, Blocked):
        is_final, text = isinstance(error, BlockedAnswer), well_formed(str(error))
        return Outcome(text if is_final else f"Error: {text}", "blocked", ends_run=is_final)
    if isinstance(error, ToolError):
        text = well_formed(f"Error: {error}")
    else:  # Its text may hold secrets.
        text = f"Error: {name} failed with {type(error).__name__}."
    timed_out = isinstance(error, TimeoutError) and isinstance(error.__cause__, asyncio.CancelledError)
    if timed_out and tool and tool.timeout:
        unsure = "" if tool.read_only else " Its outcome is unknown."
        text = f"Error: {name} timed out after {tool.timeout:g} seconds.{unsure}"
    cause = error.cause if isinstance(error, Unanswered) else type(error).__name__
    return Outcome(text, cause)
