"""Which calls wait for a decision, and what the one who decides is shown."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from ..base.effects import Do, Flow
from ..base.gates import all_open
from ..base.text import Json
from ..errors import Blocked, ResumeError, logger
from ..guards.calls import CallGuard
from ..tools.tool import CONTEXT, parse_arguments, tool_named
from . import entries
from .control import gates_over
from .dialogue import Dialogue, OpenCall
from .run import Run
from .seam import Seam
from .tool_call import Checked, Outcome, check

Plan = dict[OpenCall, Checked | Outcome]
"""For each open call: what would run, or else its answer."""
_ALL = ("args", "arguments")
"""The names under which a predicate gets all of a call's arguments."""


def hold(run: Run, dialogue: Dialogue, plan: Plan) -> Flow[bool]:
    """Mark the calls that need a decision. Returns whether any is waiting."""
    entry: entries.Hold = {"kind": "hold", "calls": {}, "arguments": {}}
    for call, planned in plan.items():
        checked = planned if isinstance(planned, Checked) else None
        if call.approved and not (call.claimed or call.delegate or call.unfit or _can_run(planned)):
            entry["calls"][call.id] = "approval"  # Its tool has gone since, and the approval is not spent.
        elif call.needs or call.claimed or call.delegate or call.decision:
            continue
        elif checked and checked.tool.schema_only:
            entry["calls"][call.id] = "result"
        elif run.leaves_unjudged(dialogue):
            entry["calls"][call.id] = "approval"
            if not checked:
                entry.setdefault("unfit", []).append(call.id)
        elif checked and checked.tool.approval and (yield from _needs_approval(run, checked)):
            entry["calls"][call.id], entry["arguments"][call.id] = "approval", _shown(call, checked)
    if entry["calls"]:
        yield from run.commit(entry)
    return any(call.waits or (call.delegate and any(call.delegate.waiting())) for call in plan)


def check_approvals(run: Run, dialogue: Dialogue, approved: dict[str, entries.Decision]) -> Flow[None]:
    """Refuse to spend an approval on a call that can no longer run, or with arguments that cannot."""
    tools = None
    for call in dialogue.open_calls():
        inside = call.delegate and any(inner.id in approved for _, inner in call.delegate.waiting())
        edit = approved.get(call.id, {}).get("arguments")
        if not (inside or edit) and (call.id not in approved or call.unfit):
            continue
        tools = tools or (yield from run.tools_of(dialogue))
        planned = check(dialogue.agent.name, call.name, edit or call.arguments, tools)
        if edit and tool_named(call.name, tools.values()):
            yield from _check_edit(run.seam(dialogue), call, planned)
        delegate = planned.tool.delegate if isinstance(planned, Checked) else None
        own = tool_named(call.name, run.own_tools[dialogue.id].values())
        why = None
        if not (yield from all_open([*gates_over(dialogue), *(own.gates if own else ())], run.context.live)):
            why = "It is not enabled for these context variables."
        elif isinstance(planned, Outcome):
            why = planned.text.removeprefix("Error: ")
        elif not _can_run(planned) or (inside and not delegate):
            why = "It is another kind of tool now."
        if why:
            raise ResumeError(
                f"The call to {call.name} can no longer run, so nothing was decided. {why} "
                "Bring the tool back, deny the call, or answer it with results=."
            )
        if call.delegate:
            call.delegate.holder.agent = call.delegate.holder.agent or delegate
            yield from check_approvals(run, call.delegate, approved)


def _check_edit(seam: Seam, call: OpenCall, planned: Checked | Outcome) -> Flow[None]:
    refused = f"The edit of {call.name} was refused, so nothing was decided."
    if isinstance(planned, Outcome):
        raise ResumeError(f"{refused} {planned.text.removeprefix(f'Error: {call.name} was not run. ')}")
    for guard in seam.layers:
        if isinstance(guard, CallGuard):
            try:
                yield from guard.allow(seam, planned.tool, planned.arguments)
            except Blocked as error:
                raise ResumeError(f"{refused} {error}") from None


def _can_run(planned: Checked | Outcome) -> bool:
    return isinstance(planned, Checked) and not planned.tool.schema_only


def _needs_approval(run: Run, checked: Checked) -> Flow[bool]:
    rule = checked.tool.approval
    if not callable(rule):
        return True
    try:
        asked = _bind(rule, checked, run.context.live)
        return bool((yield Do(asked))) or (yield from _holds_by_other_reading(asked, checked))
    except Exception:
        logger.exception("The approval predicate of %s failed, so the call waits.", checked.tool.name)
        return True


def _holds_by_other_reading(asked: partial[Any], checked: Checked) -> Flow[bool]:
    """A tool's own `args` may be a dict, which the model could dress up as all the arguments."""
    clashes = [key for key in _ALL if key in asked.keywords and isinstance(checked.arguments.get(key), dict)]
    if clashes:
        with suppress(Exception):  # Then the predicate meant the tool's own.
            values = checked.tool.with_defaults(checked.arguments)
            return bool((yield Do(partial(asked, **dict.fromkeys(clashes, values)))))
    return False


def _bind(rule: Callable[..., Any], checked: Checked, context: Json) -> partial[Any]:
    """By name only. A name that fits nothing stays unbound, so the predicate fails and the call waits.

    Only a parameter that the tool declares is given by its name. What the model adds through `**kwargs`
    could otherwise pass for `args`, or for a limit that the predicate has as a default.
    """
    declared = _named_parameters(checked.tool.function) if checked.tool.function else {}
    in_schema = checked.tool.schema["function"].get("parameters", {}).get("properties", {})
    values = checked.tool.with_defaults(checked.arguments)
    undeclared = values.keys() - in_schema.keys() - declared.keys()
    offered: Json = dict.fromkeys(_ALL, values)
    offered |= {key: value for key, value in values.items() if key not in undeclared} | {CONTEXT: context}
    named = _named_parameters(rule).keys() - getattr(rule, "keywords", {}).keys()
    if doubtful := (named & undeclared) - offered.keys():
        raise TypeError(f"It names {min(doubtful)!r}, which the tool does not declare. Read it from `args`.")
    bound = {key: offered[key] for key in named if key in offered}
    parameters = inspect.signature(rule).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        taken = {*_named_parameters(rule), *getattr(rule, "keywords", ())}
        bound |= {key: value for key, value in values.items() if key not in taken}
    return partial(rule, **bound)


def _named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters
    return {
        key: each
        for key, each in parameters.items()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }


def _shown(call: OpenCall, checked: Checked) -> Any:
    """All that the model sent and the tool will get, as coerced."""
    sent = {key: value for key, value in parse_arguments(call.arguments).items() if key in checked.arguments}
    return _coerced(sent, to_jsonable_python(checked.arguments, fallback=str))


def _coerced(sent: Any, built: Any) -> Any:
    """Follows what was sent: a dump leaves out excluded fields, and adds defaults that may be random."""
    if isinstance(sent, dict) and isinstance(built, dict):
        return {key: _coerced(value, built.get(key, value)) for key, value in sent.items()}
    if isinstance(sent, list) and isinstance(built, list) and len(sent) == len(built):
        return [_coerced(*pair) for pair in zip(sent, built, strict=True)]
    return built
