"""How a run begins: from new messages, or from decisions on a paused one. Bad input changes nothing."""

import time
from collections import Counter

from ..agent import Agent
from ..base.effects import Flow
from ..base.gates import all_open
from ..base.messages import Message
from ..base.text import clip, content_text
from ..errors import AlreadyDecidedError, PendingError, ResumeError
from ..guards.guard import Guard
from ..middleware import Event, Middleware
from ..models.exchange import whole_message_chunks
from ..schemas.base_schemas import new_id
from ..tools.output import type_named
from . import entries
from .approvals import check_approvals
from .control import agent_instead_of, find_delegates, screened, screened_result
from .given import Decisions
from .run import Run
from .state import State
from .tool_turn import abandon_calls


def start(
    run: Run, agent: Agent, messages: list[Message], options: entries.Options, run_id: str | None
) -> Flow[None]:
    state = run.state
    if run_id in state.run_ids:
        if run_id != state.run_ids[-1]:
            raise ResumeError(f"Run {run_id!r} has ended, and the conversation has gone on since.")
        yield from proceed(run, {})
        run.first_message = state.run_start  # The same response as if it had not been interrupted.
        return
    decisions: Decisions = {}
    if state.run_ids:  # A stored conversation goes on.
        decisions, messages = _settled_by_messages(state, messages)
        if not messages and state.root.stop is None:
            yield from proceed(run, decisions)
            return
    run.open_context()
    if state.run_ids:
        yield from _close_last_run(run, decisions)
        agent = state.root.agent
    if agent.enabled is not True and not (yield from all_open([agent.enabled], run.context.live)):
        agent = yield from agent_instead_of(run, agent)
    run.starting = options
    entry: entries.Start = {
        "kind": "start",
        "run_id": run_id or new_id(),
        "agent": agent.name,
        "messages": messages,
        "options": options,
        "context_keys": [key for key in run.given.context if isinstance(key, str)],
    }
    refusal = (yield from screened(run.seam(state.root, agent), entry)) if run.layers(agent) else None
    if refusal:
        entry["said"] = refusal
    if run.directory:
        entry.update(run.naming(agent))  # type: ignore[typeddict-item]
        if names := _class_names(run):
            entry["middleware"] = names
        if shown := masked_texts(run, entry["messages"]):
            entry["shown"] = shown
    yield from run.commit(entry, agent=agent)
    yield from _begin(run)
    if refusal and run.stream:
        yield from whole_message_chunks(refusal, agent.name)


def masked_texts(run: Run, messages: list[Message]) -> dict[str, str]:
    """By position, those that hold a secret."""
    texts = (content_text(message.get("content")) for message in messages)
    return {str(at): masked for at, text in enumerate(texts) if (masked := run.masker.text(text)) != text}


def proceed(run: Run, decisions: Decisions, by: str | None = None) -> Flow[None]:
    state = run.state
    _check_decisions(state, decisions)
    if run.given.output_type is None and "output_type" in state.options:
        run.given.output_type = type_named(state.options["output_type"])
    if state.root.stop is None:
        _check_given(run)
    run.open_context()
    approved = {key: decision for key, decision in decisions.items() if "text" not in decision}
    yield from check_approvals(run, state.root, approved)
    yield from _decide(run, decisions, by)
    yield from _begin(run)


def _decide(run: Run, decisions: Decisions, by: str | None) -> Flow[None]:
    for key, decision in decisions.items():
        if "text" in decision and "error" not in decision:
            dialogue = run.state.calls[key][0]
            yield from find_delegates(run, dialogue)
            decisions[key] = yield from screened_result(run.seam(dialogue), decision)
    if decisions:
        yield from run.commit({"kind": "decide", "calls": decisions, "by": by, "at": time.time()})


def _begin(run: Run) -> Flow[None]:
    if len(run.context.revision) > 1:
        yield from run.commit(run.context.revision)
    run.begin()
    if run.state.root.stop is not None:  # It has ended, but whoever asks has not seen how.
        run.first_message = run.state.run_start
    run.learn_from_history()
    if run.layers(run.state.root.agent):
        yield from run.seam(run.state.root).tell(Event("start"))
        yield from run.commit_deferred()


def _close_last_run(run: Run, decisions: Decisions) -> Flow[None]:
    undecided = [call for _, call in run.state.root.waiting() if call.id not in decisions]
    if undecided:
        names = ", ".join(f"{call.name} ({call.id})" for call in undecided)
        raise PendingError(
            f"Conversation {run.conversation_id!r} awaits a decision on {names}. "
            "Call resume with approve=, deny= or results= first. The new message was not added."
        )
    yield from _decide(run, decisions, None)
    yield from abandon_calls(run, run.state.root)


def _check_decisions(state: State, decisions: Decisions) -> None:
    waiting = {call.id: call for _, call in state.root.waiting()}
    for key, decision in decisions.items():
        if key in state.decided:
            raise AlreadyDecidedError(
                f"Call {key} has already been decided. If that run was interrupted, resume with no decisions."
            )
        if key not in waiting:
            raise ResumeError(
                f"No call with id {clip(key)!r} is pending. Pending: {', '.join(waiting) or 'none'}."
            )
        if "text" not in decision and waiting[key].needs == "result":
            raise ResumeError(
                f"{waiting[key].name} has no function to run. Answer it with results=, or deny it."
            )


def _check_given(run: Run) -> None:
    """That the caller has passed again what no entry can hold."""
    if missing := [key for key in run.state.context_keys if key not in run.given.context]:
        raise ResumeError(
            f"The run was given context variables that are missing now: {', '.join(missing)}. Pass them again."
        )
    if missing := list(Counter(run.state.middleware) - Counter(_class_names(run))):
        raise ResumeError(f"The run had middleware that is missing now: {', '.join(missing)}. Pass it again.")
    if run.given.output_type is None and (name := run.state.options.get("output_type")):
        raise ResumeError(
            f"The run has output_type {name}, which cannot be found by name. Pass output_type= again."
        )


def _class_names(run: Run) -> list[str]:
    """Of the run's own middleware, without what only watches: a rule must not be lost over a pause."""
    rules = ("tools", "model", "call")
    return [
        f"{type(each).__name__}({each.name})" if isinstance(each, Guard) else type(each).__name__
        for each in run.given.middleware
        if isinstance(each, Guard)
        or any(getattr(type(each), name) is not getattr(Middleware, name) for name in rules)
    ]


def _settled_by_messages(state: State, messages: list[Message]) -> tuple[Decisions, list[Message]]:
    """A tool message from the caller settles its call. Returns those decisions, and the other messages."""
    keys = {name: call.id for _, call in state.root.waiting() for name in (call.tool_call_id, call.id)}
    decisions: Decisions = {}
    others: list[Message] = []
    for message in messages:
        if message["role"] == "tool" and (key := keys.get(message.get("tool_call_id", ""))):
            decisions[key] = {"text": content_text(message.get("content"))}
        elif message["role"] == "tool" and not any(other.get("tool_calls") for other in others):
            raise ResumeError(
                f"The tool message for {clip(repr(message.get('tool_call_id')))} answers no pending call."
            )
        else:
            others.append(message)
    return decisions, others
