"""One tool call: checking it, running it, and recording what came of it."""

import asyncio
import inspect
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..base.effects import END, Do, Flow, Pull
from ..base.text import Json, clip, handoff_text, well_formed
from ..errors import ArgumentError, OutputError, StoreError, ToolError
from ..schemas.steps import Step
from ..tools.results import as_result, text_and_images
from ..tools.tool import CONTEXT, Tool, parse_arguments
from ..tools.toolbox import Toolbox
from ..types import Result
from . import context as contexts
from .response import Stopwatch
from .run import Run, logger
from .state import OpenCall, Thread


@dataclass(slots=True)
class Outcome:
    text: str
    error: str | None = None
    result: Result | None = None
    images: list[str] = field(default_factory=list)
    timing: Json | None = None
    reason: str | None = None
    saw_context: bool = True
    raised: Exception | None = None
    """To raise once the outcome is recorded."""


@dataclass(slots=True)
class Checked:
    """A call that fits its tool."""

    tool: Tool
    arguments: Json


def check(thread: Thread, call: OpenCall, tools: Toolbox) -> Checked | Outcome:
    tool = tools.get(call.name)
    if tool is None:
        known = f"Its tools are: {', '.join(tools)}." if tools else "It has no tools."
        return Outcome(
            f"Error: {thread.agent.name} has no tool named {clip(call.name, 80)}. {known}", "unknown tool"
        )
    try:
        return Checked(tool, tool.check(parse_arguments(call.arguments)))
    except ArgumentError as error:
        return Outcome(well_formed(f"Error: {call.name} was not run. {error}"), "ArgumentError")
    except Exception as error:  # From a validator in one of the tool's own types.
        return _failure(call, error, False)


def execute(run: Run, call: OpenCall, checked: Checked) -> Flow[Outcome]:
    tool, arguments, watch = checked.tool, dict(checked.arguments), Stopwatch()
    if tool.takes_context:
        arguments[CONTEXT] = run.watch_context()
    if tool.id_parameter:
        arguments[tool.id_parameter] = call.key
    try:
        returned = yield Do(partial(tool.function or tool, **arguments), tool.inline, tool.timeout)
        if inspect.isgenerator(returned) or inspect.isasyncgen(returned):  # Its body has not run yet.
            returned = yield from _drain(returned)
        if hook := run.services.hooks.get("handle_function_result"):
            returned = yield Do(partial(hook, returned, run.debug), inline=True)
        outcome = outcome_of(as_result(returned))
    except Exception as error:
        outcome = _failure(call, error, run.services.raise_tool_errors)
        if (
            isinstance(error, TimeoutError)
            and isinstance(error.__cause__, asyncio.CancelledError)
            and tool.timeout
        ):
            unsure = "" if tool.read_only else " Its outcome is unknown."
            outcome.text = f"Error: {call.name} timed out after {tool.timeout:g} seconds.{unsure}"
    outcome.timing, outcome.saw_context = watch.read(), tool.takes_context
    outcome.reason = arguments.get("reason") if tool.handoff else None
    return outcome


def _drain(generator: Any) -> Flow[list[Any]]:
    items = []
    while (item := (yield Pull(generator))) is not END:
        items.append(item)
    return items


def outcome_of(result: Result) -> Outcome:
    text, images = text_and_images(result.value)
    if result.agent and not text and not result.final:
        text = handoff_text(result.agent.name)
    return Outcome(text, result=result, images=images)


def _failure(call: OpenCall, error: Exception, reraise: bool) -> Outcome:
    kind = type(error).__name__
    if isinstance(error, ToolError):
        text = well_formed(f"Error: {error}")
    else:  # Its text may hold secrets.
        text = f"Error: {call.name} failed with {kind}."
        if not reraise:
            logger.error("Tool %s failed.", call.name, exc_info=error)
    return Outcome(text, kind, raised=error if reraise else None)


def record(run: Run, thread: Thread, call: OpenCall, outcome: Outcome) -> Flow[None]:
    yield from commit_outcome(run, thread, call, outcome)
    if outcome.raised:
        raise outcome.raised
    if run.stream and thread.key is None:
        event = {"agent": run.steps[-1].agent, "name": call.name, "tool_call_id": call.id}
        yield {"event": "tool_result", **event, "result": outcome.text, "error": outcome.error}


def commit_outcome(run: Run, thread: Thread, call: OpenCall, outcome: Outcome) -> Flow[None]:
    result, speaker = outcome.result, thread.agent.name
    message = call.message(outcome.text) | ({"images": outcome.images} if outcome.images else {})
    entry: Json = {"kind": "result", "call": call.key, "message": message}
    changes = _context_changes(run, outcome)
    if changes:
        entry["changes"] = _storable(call, changes, outcome) if run.journal else changes
    if outcome.error:
        entry["failed"] = True
    target = result.agent if result else None
    if target:
        entry["agent"] = target
        _forget_lost_handoff(run, thread)
    if result and result.final:
        entry |= _final(run, thread, call, outcome)
    step = Step(
        step_id=call.key,
        kind="tool",
        agent=speaker,
        parent_id=thread.key,
        tool=call.name,
        tool_call_id=well_formed(call.id),
        arguments=call.arguments,
        result=outcome.text,
        error=outcome.error,
        handoff=target.name if target else None,
        reason=outcome.reason,
        context_change=contexts.for_record(changes) if changes else None,
        **(outcome.timing or Stopwatch().read()),
    )
    yield from run.commit(entry, step)


def _context_changes(run: Run, outcome: Outcome) -> list[contexts.Change]:
    updates = outcome.result.context_variables if outcome.result else {}
    if updates:
        run.watch_context().update(updates)
    changes = run.context_changes()
    if not outcome.saw_context:  # Then no update is an echo of the caller's value, even an equal one.
        changes = [change for change in changes if change[0][0] not in updates]
        changes += [((key,), contexts.private_copy(value)) for key, value in updates.items()]
    return changes


def _forget_lost_handoff(run: Run, thread: Thread) -> None:
    if lost := thread.handoff_call:
        for step in reversed(run.steps):
            if step.step_id == lost.key:
                step.handoff = None
                break


def _storable(call: OpenCall, changes: list[contexts.Change], outcome: Outcome) -> list[contexts.Change]:
    """The tool has run, so its result is kept even when a value that it wrote cannot be."""
    kept = []
    for path, *value in changes:
        if all(type(key) is str for key in path) and contexts.survives_json(value):
            kept.append((path, *value))
        else:
            outcome.raised = StoreError(
                f"Tool {call.name} wrote context variable {'.'.join(map(str, path))!r}, which would not "
                "come back the same from the store, so it was not saved. Use str, int, float, bool, None, "
                "lists, and dicts with str keys."
            )
    return kept


def _final(run: Run, thread: Thread, call: OpenCall, outcome: Outcome) -> Json:
    if not (output := run.output_of(thread)):
        return {"final": outcome.text}
    try:
        return {"final": output.shape.dump(output.from_text(outcome.text))}
    except ArgumentError as error:
        outcome.raised = OutputError(f"The final result of {call.name} does not fit output_type. {error}")
        return {}
