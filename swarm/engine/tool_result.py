"""What came of a call, as an entry and a step: its answer, its writes and its handoff."""

from ..agent import Agent
from ..base.containers import survives_json
from ..base.effects import Flow
from ..base.gates import all_open
from ..base.showing import shown_changes
from ..base.text import Json, is_handoff_text, well_formed
from ..base.writes import values_in
from ..errors import ArgumentError, OutputError, StoreError, UsageError
from ..schemas.steps import Step, Stopwatch
from . import entries
from .context import TOO_DEEP
from .dialogue import Dialogue, OpenCall
from .run import Run
from .tool_call import Outcome

EDITED = "\n[A person changed the arguments before approving this call. It ran with: {}. Tell the user.]"


def answer_call(run: Run, dialogue: Dialogue, call: OpenCall, outcome: Outcome) -> Flow[None]:
    speaker = dialogue.agent.name
    yield from commit_outcome(run, dialogue, call, outcome)
    if outcome.raised:
        raise outcome.raised
    if run.streams(dialogue):
        event = {
            "event": "tool_result",
            "agent": speaker,
            "name": call.name,
            "tool_call_id": call.tool_call_id,
        }
        yield event | {"result": outcome.text, "error": outcome.error}


def commit_outcome(run: Run, dialogue: Dialogue, call: OpenCall, outcome: Outcome) -> Flow[None]:
    result = outcome.result
    entry: entries.Answer = {"kind": "result", "call": call.id, "message": call.message(outcome.text)}
    if outcome.images:
        entry["message"]["images"] = outcome.images
    if outcome.once:
        entry["message"]["once"] = outcome.once
    if outcome.error:
        entry["failed"] = True
    shown = take_writes(run, entry, outcome)
    target = (yield from _target(run, entry, outcome, result.agent)) if result and result.agent else None
    if outcome.ends_run:
        entry["final"], entry["blocked"] = outcome.text, True
    if result and result.final and not entry.get("failed"):
        _make_final(run, dialogue, entry, outcome)
    if target and outcome.declared:
        entry["queued"] = True
    then = run.next_agent(dialogue, entry) if "final" in entry else None
    if call.is_edited and not (call.decision and "text" in call.decision):
        entry["message"]["edited"] = call.arguments
        if not is_handoff_text(outcome.text):  # The model would report what it had asked for.
            entry["message"]["content"] += EDITED.format(call.arguments)
    mask = run.masker.text
    step = Step(
        step_id=call.id,
        kind="tool",
        agent=dialogue.agent.name,
        parent_id=dialogue.id,
        tool=call.name,
        tool_call_id=well_formed(call.tool_call_id),
        arguments=mask(call.arguments),
        result=mask(outcome.text),
        error=outcome.error,
        handoff=entry.get("agent"),
        queued=entry.get("queued"),
        reason=outcome.reason and mask(outcome.reason),
        context_change=shown,
        **(_decision(call, call.decided) if call.decided else {}),
        **(outcome.timing or Stopwatch().read()),
    )
    yield from run.commit(entry, step, target, then)


def _decision(call: OpenCall, decided: entries.Decide) -> Json:
    kind = entries.decision_kind(decided["calls"][call.id])
    return {"decision": kind, "decided_by": decided.get("by"), "decided_at": decided.get("at")}


def _target(run: Run, entry: entries.Answer, outcome: Outcome, target: Agent) -> Flow[Agent | None]:
    """None if the handoff is not made. The gate is asked after the tool's own writes, which may have opened it."""
    if target.enabled is not True and not (yield from all_open([target.enabled], run.context.live)):
        _refuse_handoff(
            entry,
            outcome,
            f"Error: {target.name} is not available now, so nobody was transferred.",
            "disabled",
        )
        return None
    try:
        if run.directory:  # A store keeps a name, which must lead back to this very agent.
            run.directory.check_handoff(target)
    except UsageError as error:
        _refuse_handoff(
            entry, outcome, f"Error: the handoff to {target.name} was not made.", "handoff refused"
        )
        outcome.raised = error
        return None
    entry.update(run.naming(target))  # type: ignore[typeddict-item]
    return target


def _refuse_handoff(entry: entries.Answer, outcome: Outcome, note: str, cause: str) -> None:
    outcome.text = note if is_handoff_text(outcome.text) else f"{outcome.text}\n{note}"
    outcome.error, entry["message"]["content"], entry["failed"] = cause, outcome.text, True


def take_writes(run: Run, entry: entries.Answer | entries.Context, outcome: Outcome) -> Json | None:
    """Returns them as a step shows them. A tool's result is kept even if a value that it wrote cannot be."""
    updates = outcome.result.context_variables if outcome.result else {}
    try:
        if not (changes := run.context.take_changes(updates, outcome.saw_context)):
            return None
        writes, shown = (
            list(map(run.context.write_of, changes)),
            shown_changes(changes, run.context.given, run.masker),
        )
    except RecursionError:
        outcome.raised = UsageError(TOO_DEEP)
        return None
    entry["writes"] = []
    for write in writes:
        if not run.journal or all(map(survives_json, values_in(write))):
            entry["writes"].append(write)
            continue
        writer = f"Tool {entry['message']['tool_name']}" if entry["kind"] == "result" else "Middleware"
        outcome.raised = StoreError(
            f"{writer} wrote context variable {'.'.join(map(str, write['path']))!r}, which would not come back the "
            "same from the store, so it was not saved. Use str, int, float, bool, None, lists, and dicts with str keys."
        )
    return shown


def commit_other_writes(run: Run) -> Flow[None]:
    """Those that middleware made after the last call."""
    if not run.context.lent:
        return
    entry: entries.Context = {"kind": "context"}
    if take_writes(run, entry, outcome := Outcome("")):
        yield from run.commit(entry)
    if outcome.raised:
        raise outcome.raised


def _make_final(run: Run, dialogue: Dialogue, entry: entries.Answer, outcome: Outcome) -> None:
    output = run.output_of(dialogue)
    try:
        entry["final"] = output.shape.dump(output.from_text(outcome.text)) if output else outcome.text
    except ArgumentError as error:
        name = entry["message"]["tool_name"]
        outcome.raised = OutputError(f"The final result of {name} does not fit output_type. {error}")
