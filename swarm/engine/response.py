"""A state, as the caller is shown it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ..base.containers import private_copy
from ..base.messages import Message, is_from_user, transcript
from ..base.text import Json, content_text, legal_name, well_formed
from ..errors import ArgumentError, UsageError
from ..schemas.steps import ManySteps, Step, total_usage
from ..tools.tool import parse_arguments
from ..types import PendingCall, Response, Snapshot
from .dialogue import Dialogue, OpenCall
from .entries import WITH_A_STEP
from .run import Run, Unfinished
from .state import State


class Need(NamedTuple):
    """An agent that a stored conversation cannot go on without, or an open call of one."""

    agent: str
    tool: str | None = None
    arguments: str = "{}"


def response_of(run: Run, *, failed: bool = False, shown: list[Any] | None = None) -> Response:
    """With `shown`, which stands for the history in the record, it is of the whole conversation."""
    root = run.state.root
    messages, agent, stop = root.history[run.first_message :], root.owner.agent or root.agent, root.stop
    if shown is not None:
        messages = root.messages
    elif root.interjected:  # They are no part of this run.
        interjected = set(map(id, root.interjected))
        messages = [each for each in messages if id(each) not in interjected]
    if pending := _pending(root):
        stop = "pending"
    elif failed:  # Closed off, so that the history can be sent again.
        messages += [call.message(call.closing()["text"]) for call in root.open_calls()]
        agent, stop = (root.successor or next(iter(root.receivers), root.holder)).agent or agent, None
    usage = total_usage(run.steps)
    return Response(
        messages=messages,
        agent=agent,
        context_variables=run.context.live,
        output=_typed_output(run),
        usage=usage,
        record=_record(run, messages, shown, usage.total_tokens),
        pending=pending,
        stop_reason=stop,
        conversation_id=run.conversation_id,
        state=Unfinished(run.state, run.given, run.lock) if root.stop is None else None,
    )


def snapshot_of(state: State) -> Snapshot:
    root, pending = state.root, _pending(state.root)
    stop = "pending" if pending else root.stop
    return Snapshot(agent=root.owner.name, messages=root.messages, pending=pending, stop_reason=stop)


def needs_of(state: State) -> Iterator[Need]:
    for dialogue in state.dialogues.values():
        if dialogue.is_root or dialogue.id in state.calls:
            yield from (Need(holder.name) for holder in dialogue.holders if not holder.by_call)
            for call in dialogue.open_calls():
                if call.delegate or call.approved or (call.waits and not call.unfit):
                    yield Need(dialogue.holder.name, call.name, call.arguments)


def shown_messages(stored: list[Any], steps: list[Step]) -> Iterator[Json]:
    """A conversation as its runs masked it. They knew secrets that a later reader does not."""
    remaining = iter(steps)
    for entry in stored:
        if entry["kind"] in ("start", "update"):
            for at, message in enumerate(entry["messages"]):
                yield message | {"content": entry.get("shown", {}).get(str(at), message.get("content"))}
        if "said" in entry and entry.get("thread") is None:
            yield {"role": "assistant", "content": entry["said"]}
        elif entry["kind"] in WITH_A_STEP:
            step = next(remaining)
            if step.parent_id is None and "message" in entry:
                yield entry["message"] | (vars(step.message) if step.message else {"content": step.result})


def _record(run: Run, messages: list[Message], shown: list[Any] | None, tokens: int | None) -> ManySteps:
    task = _task(shown or (run.screened or run.state.root.history)[: run.state.run_start])
    max_turns = run.state.options.get("max_turns")
    asked = [{"role": "user", "content": task}] if run.first_message and task else []
    return ManySteps(
        agent_id=legal_name(run.first_agent),
        agent_name=run.first_agent,
        task=task and run.masker.text(task),
        max_loops=None if max_turns is None else max(0, int(max_turns)),
        run_id=run.state.run_ids[-1],
        steps=run.steps,
        full_history=run.masker.text(transcript(shown or [*asked, *messages])),
        total_tokens=tokens,
        stopping_token=run.settings[-1].get("stop") if run.settings else None,
        dynamic_temperature_enabled=len({each.get("temperature") for each in run.settings}) > 1,
    )


def _task(history: list[Any]) -> str | None:
    """The user message that the run answers."""
    asked = next(filter(is_from_user, reversed(history)), None)
    return asked and well_formed(content_text(asked.get("content")))


def _typed_output(run: Run) -> Any:
    """It is read from the last message where that was a tool's final result, or came from a store."""
    root = run.state.root
    if run.output is not None or root.stop != "answer" or run.leaves_unjudged(root):
        return run.output
    if holder := root.answerer:  # The type is that agent's, not that of the one who gets the next message.
        with suppress(UsageError):
            holder.agent = holder.agent or (run.directory.find(holder.name) if run.directory else None)
        if holder.agent is None:
            return None
        root = replace(root, holder=holder)
    type_is_lost = "output_type" in run.state.options and run.given.output_type is None
    if not type_is_lost and (output := run.output_of(root)):
        with suppress(ArgumentError):
            return output.from_text(content_text(root.history[-1].get("content")))
    return None


def _pending(root: Dialogue) -> list[PendingCall]:
    return [
        PendingCall(
            id=call.id,
            name=call.name,
            arguments=_arguments(call),
            needs=call.needs or "approval",
            agent=(dialogue.holder.agent or dialogue.holder).name,
            tool_call_id=call.tool_call_id,
        )
        for dialogue, call in root.waiting()
    ]


def _arguments(call: OpenCall) -> Any:
    if call.shown is not None:
        return private_copy(call.shown)
    try:
        return parse_arguments(call.arguments)
    except ArgumentError:
        return call.arguments
