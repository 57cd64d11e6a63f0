"""All the calls of one reply. None runs until all are decided, and every one gets an answer."""

from __future__ import annotations

from collections.abc import Iterator

from ..base.effects import Flow, Together
from ..tools.toolbox import Toolbox
from .approvals import Plan, hold
from .repeats import unless_repeated
from .run import Run
from .state import Dialogue, OpenCall
from .tool_call import Checked, Converse, Outcome, Paused, check, execute
from .tool_result import answer_call, commit_outcome

MAX_CONCURRENT_TOOLS = 16


def answer_calls(run: Run, dialogue: Dialogue, tools: Toolbox, converse: Converse) -> Flow[None]:
    """Returns early, leaving calls open, if one waits for a decision."""
    plan: Plan = {call: _plan(run, dialogue, call, tools) for call in dialogue.open_calls()}
    if (yield from hold(run, dialogue, plan)):
        for call, planned in plan.items():  # Refusing a bad call runs nothing, so it need not wait.
            if isinstance(planned, Outcome) and not (call.needs or call.delegate):
                yield from answer_call(run, dialogue, call, planned)
        return
    for position, batch in enumerate(_batches(plan)):
        # Predicates are asked again: earlier calls may have changed what they go by, such as a total.
        if position and (yield from hold(run, dialogue, batch)):
            return
        if len(batch) > 1:
            yield from _answer_together(run, dialogue, batch, converse)
            continue
        [(call, planned)] = batch.items()
        if position or call.approved:  # An equal call of this very reply may have run since.
            planned = unless_repeated(run.state, dialogue, call, planned)
        try:
            outcome = yield from execute(run, dialogue, call, planned, converse)
        except Paused:
            return
        yield from answer_call(run, dialogue, call, outcome)


def abandon_calls(run: Run, dialogue: Dialogue) -> Flow[None]:
    """Close what an interrupted run left open, so that a new message can follow."""
    for call in dialogue.open_calls():
        yield from answer_call(run, dialogue, call, Outcome(**call.closing()))


def _plan(run: Run, dialogue: Dialogue, call: OpenCall, tools: Toolbox) -> Checked | Outcome:
    if call.decision and "text" in call.decision:
        return Outcome(**call.decision)
    if call.claimed:  # Read-only calls are never claimed, so they simply run again.
        return Outcome(**call.closing())
    checked = check(dialogue.agent.name, call.name, call.arguments, tools)
    return checked if call.approved else unless_repeated(run.state, dialogue, call, checked)


def _batches(plan: Plan) -> Iterator[Plan]:
    """Neighbouring read-only calls run together. Any other call, or one with a predicate, stands alone."""
    together: Plan = {}
    for call, planned in plan.items():
        tool = planned.tool if isinstance(planned, Checked) else None
        if tool and tool.read_only and not (callable(tool.approval) or tool.delegate or tool.once):
            together[call] = planned
            continue
        if together:
            yield together
            together = {}
        yield {call: planned}
    if together:
        yield together


def _answer_together(run: Run, dialogue: Dialogue, batch: Plan, converse: Converse) -> Flow[None]:
    finished: dict[OpenCall, Outcome] = {}

    def one(call: OpenCall) -> Flow[None]:
        finished[call] = outcome = yield from execute(run, dialogue, call, batch[call], converse)
        if outcome.raised:
            raise outcome.raised

    try:
        yield Together([one(call) for call in batch], MAX_CONCURRENT_TOOLS)
    except GeneratorExit:
        raise
    except BaseException:  # What has finished is kept, even through a cancellation.
        for call in batch:
            if call in finished:
                yield from commit_outcome(run, dialogue, call, finished[call])
        raise
    for call in batch:
        yield from answer_call(run, dialogue, call, finished[call])
