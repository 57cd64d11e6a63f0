"""All the calls of one reply. None runs until all are decided, and every one gets an answer."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from ..base.effects import Flow, Together
from ..base.text import content_text
from ..tools.toolbox import Toolbox
from .approvals import hold
from .overrides import answer_by_hook, is_for_hook
from .response import Stopwatch
from .run import Run
from .state import NOT_RUN, UNKNOWN, OpenCall, Thread
from .tool_call import Checked, Outcome, check, commit_outcome, execute, record

MAX_CONCURRENT_TOOLS = 16
MAX_DELEGATION_DEPTH = 10

Converse = Callable[[Run, Thread], Flow[None]]


def answer_calls(run: Run, thread: Thread, tools: Toolbox, converse: Converse) -> Flow[None]:
    """Returns early, leaving calls open, if one waits for a decision."""
    plan = {call: _plan(thread, call, tools) for call in thread.calls if not call.answer}
    if (yield from hold(run, thread, plan)):
        for call, planned in plan.items():  # Refusing a bad call runs nothing, so it need not wait.
            if isinstance(planned, Outcome) and not call.needs:
                yield from record(run, thread, call, planned)
        return
    for position, ((way, _), items) in enumerate(
        groupby(plan.items(), lambda item: _way(run, thread, *item))
    ):
        group = dict(items)
        # Predicates are asked again: earlier calls may have changed what they go by, such as a total.
        if position and (yield from hold(run, thread, group)):
            return
        if way == "hook":
            yield from answer_by_hook(run, thread, list(group), tools)
        elif len(group) > 1:
            yield from _answer_together(run, thread, group)
        else:
            call, planned = group.popitem()
            if (outcome := (yield from _answer(run, thread, call, planned, converse))) is None:
                return
            yield from record(run, thread, call, outcome)


def abandon_calls(run: Run, thread: Thread) -> Flow[None]:
    """Close what an interrupted run left open, so that a new message can follow."""
    for call in [call for call in thread.calls if not call.answer]:
        text = call.closing_text()
        error = {UNKNOWN: "outcome unknown", NOT_RUN: "not run"}.get(text, (call.decision or {}).get("error"))
        yield from record(run, thread, call, Outcome(text, error))


def _plan(thread: Thread, call: OpenCall, tools: Toolbox) -> Checked | Outcome:
    if call.decision:
        return Outcome(
            call.decision["text"], call.decision.get("error"), images=call.decision.get("images", [])
        )
    if call.claimed:  # Read-only calls are never claimed, so they simply run again.
        return Outcome(UNKNOWN, "outcome unknown")
    return check(thread, call, tools)


def _way(run: Run, thread: Thread, call: OpenCall, planned: Checked | Outcome) -> tuple[str, str | None]:
    """Neighbouring calls with an equal way form a group. One with an approval predicate stands alone."""
    tool = planned.tool if isinstance(planned, Checked) else None
    alone = call.key if tool and callable(tool.approval) else None
    if "handle_tool_calls" in run.services.hooks:
        return ("hook", alone) if is_for_hook(thread, call, planned) else ("single", call.key)
    return ("together", alone) if tool and tool.read_only else ("single", call.key)


def _answer(
    run: Run, thread: Thread, call: OpenCall, planned: Checked | Outcome, converse: Converse
) -> Flow[Outcome | None]:
    if isinstance(planned, Outcome):
        return planned
    if planned.tool.delegate:
        return (yield from _delegate(run, thread, call, planned, converse))
    if not (planned.tool.read_only or planned.tool.handoff):
        yield from run.commit({"kind": "claim", "call": call.key})
    return (yield from execute(run, call, planned))


def _answer_together(run: Run, thread: Thread, group: dict[OpenCall, Any]) -> Flow[None]:
    finished: dict[OpenCall, Outcome] = {}

    def one(call: OpenCall) -> Flow[None]:
        finished[call] = outcome = yield from execute(run, call, group[call])
        if outcome.raised:
            raise outcome.raised

    try:
        yield Together([one(call) for call in group], MAX_CONCURRENT_TOOLS)
    except GeneratorExit:
        raise
    except BaseException:  # What has finished is kept, even through a cancellation.
        for call in filter(finished.__contains__, group):
            yield from commit_outcome(run, thread, call, finished[call])
        raise
    for call in group:
        yield from record(run, thread, call, finished[call])


def _delegate(
    run: Run, thread: Thread, call: OpenCall, checked: Checked, converse: Converse
) -> Flow[Outcome | None]:
    """None while the delegate itself waits for a decision."""
    watch = Stopwatch()
    if thread.depth >= MAX_DELEGATION_DEPTH:
        return Outcome(f"Error: tasks cannot be delegated more than {MAX_DELEGATION_DEPTH} deep.", "not run")
    if call.delegate is None:
        entry = {"kind": "delegate", "call": call.key, "agent": checked.tool.delegate}
        yield from run.commit(entry | checked.arguments)
    inner = run.state.threads[call.key]
    yield from converse(run, inner)
    if inner.stop is None:
        return None
    if inner.stop == "answer":
        return Outcome(content_text(inner.history[-1]["content"]), timing=watch.read())
    return Outcome(
        f"Error: {inner.agent.name} stopped without an answer ({inner.stop}).",
        inner.stop,
        timing=watch.read(),
    )
