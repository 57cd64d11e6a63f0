"""All the calls of one reply. None runs until all are decided, and every one gets an answer."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from ..base.effects import Do, Flow, Together
from ..tools.toolbox import Toolbox
from .approvals import Plan, hold
from .dialogue import Dialogue, OpenCall
from .entries import Decision
from .repeats import unless_repeated
from .run import Run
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
            if not all(call.answer for call in batch):  # A delegate waits.
                return
            continue
        [(call, planned)] = batch.items()
        is_stale = bool(position) or call.approved  # An equal call of this very reply may have run since.
        try:
            if run.writing and isinstance(planned, Checked) and planned.tool.once:
                yield from _answer_in_turn(run, dialogue, call, planned, converse)
            else:
                yield from _answer_one(run, dialogue, call, planned, converse, is_stale)
        except Paused:
            return


def _answer_one(
    run: Run,
    dialogue: Dialogue,
    call: OpenCall,
    planned: Checked | Outcome,
    converse: Converse,
    is_stale: bool,
) -> Flow[None]:
    if is_stale:
        planned = unless_repeated(run.state, dialogue, call, planned)
    yield from answer_call(run, dialogue, call, (yield from execute(run, dialogue, call, planned, converse)))


def _answer_in_turn(
    run: Run, dialogue: Dialogue, call: OpenCall, planned: Checked, converse: Converse
) -> Flow[None]:
    """Parallel delegates take turns at a tool that runs once. A delegation must not wait for its own caller."""
    depth = dialogue.depth if planned.tool.delegate else None
    turn = run.once_locks.setdefault((planned.tool.name, depth), asyncio.Lock())
    yield Do(turn.acquire, inline=True)
    try:
        yield from _answer_one(run, dialogue, call, planned, converse, is_stale=True)
    finally:
        turn.release()


def abandon_calls(run: Run, dialogue: Dialogue) -> Flow[None]:
    """Close what an interrupted run left open, so that a new message can follow."""
    for call in dialogue.open_calls():
        yield from answer_call(run, dialogue, call, _given(call.closing()))


def _plan(run: Run, dialogue: Dialogue, call: OpenCall, tools: Toolbox) -> Checked | Outcome:
    if call.decision and "text" in call.decision:
        return _given(call.decision)
    if call.claimed:  # Read-only calls are never claimed, so they simply run again.
        return _given(call.closing())
    checked = check(dialogue.agent.name, call.name, call.arguments, tools)
    return checked if call.approved else unless_repeated(run.state, dialogue, call, checked)


def _given(decision: Decision) -> Outcome:
    return Outcome(decision["text"], decision.get("error"), decision.get("images", []))


def _batches(plan: Plan) -> Iterator[Plan]:
    """Neighbouring read-only calls and parallel delegates run together. One with a predicate stands alone."""
    together: Plan = {}
    for call, planned in plan.items():
        tool = planned.tool if isinstance(planned, Checked) else None
        if tool and (tool.read_only or tool.parallel) and not (callable(tool.approval) or tool.once):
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
        with suppress(Paused):
            finished[call] = outcome = yield from execute(run, dialogue, call, batch[call], converse)
            if outcome.raised:
                raise outcome.raised

    delegates = any(isinstance(planned, Checked) and planned.tool.delegate for planned in batch.values())
    try:
        with _side_by_side(run) if delegates and not run.writing else nullcontext():
            yield Together([one(call) for call in batch], MAX_CONCURRENT_TOOLS)
    except GeneratorExit:
        raise
    except BaseException:  # What has finished is kept, even through a cancellation.
        for call in batch:
            if call in finished:
                yield from commit_outcome(run, dialogue, call, finished[call])
        raise
    for call in batch:
        if call in finished:
            yield from answer_call(run, dialogue, call, finished[call])


@contextmanager
def _side_by_side(run: Run) -> Iterator[None]:
    """Unlike tools, delegates commit as they go."""
    run.writing, run.context.is_shared = asyncio.Lock(), True
    try:
        yield
    finally:
        run.writing, run.context.is_shared = None, False
        run.once_locks.clear()
