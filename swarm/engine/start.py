"""How a run begins: from new messages, or from decisions on a paused one. Bad input changes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..agent import Agent
from ..base.effects import Flow
from ..base.text import Json, clip, content_text, well_formed
from ..errors import AlreadyDecidedError, PendingError, ResumeError, UsageError
from ..schemas.base_schemas import new_id
from ..tools.results import text_and_images
from .journal import TypeName
from .run import Run
from .state import State
from .tool_turn import abandon_calls


def read_context(context_variables: Any) -> Json:
    if context_variables is not None and not isinstance(context_variables, Mapping):
        raise UsageError(f"context_variables must be a dict, not {type(context_variables).__name__}.")
    if isinstance(context_variables, defaultdict):  # Its tools rely on the default.
        return context_variables.copy()
    return dict(context_variables or {})


def read_decisions(
    approve: Iterable[str] | str,
    deny: Mapping[str, str] | Iterable[str] | None,
    results: Mapping[str, Any] | None,
) -> dict[str, Json]:
    if isinstance(approve, Mapping | bool):  # {id: False} must not approve.
        raise UsageError("approve= takes a list of call ids. To refuse a call, use deny=.")
    named: list[tuple[Any, Json]] = [(key, {}) for key in _ids(approve)]
    reasons = deny if isinstance(deny, Mapping) else dict.fromkeys(_ids(deny), "")
    for key, why in reasons.items():
        text = well_formed(f"The call was denied and did not run. {why or ''}").strip()
        named.append((key, {"text": text, "error": "denied"}))
    for key, value in (results or {}).items():
        text, images = text_and_images(value)
        named.append((key, {"text": text, "images": images}))
    decisions: dict[str, Json] = {}
    for key, decision in named:
        if not isinstance(key, str):
            raise UsageError(
                f"Decisions name calls by id, as in approve=[call.id], not by {type(key).__name__}."
            )
        if decisions.setdefault(key, decision) != decision:
            raise ResumeError(f"Call {key} is given two different decisions.")
    return decisions


def _ids(given: Iterable[str] | None) -> Iterable[str]:
    return [given] if isinstance(given, str) else given or ()


def start(
    run: Run, agent: Agent, messages: list[Json], context: Json, options: Json, run_id: str | None
) -> Flow[None]:
    state = run.state
    if not isinstance(run_id, str | None):
        raise UsageError(f"run_id must be a str, not {type(run_id).__name__}.")
    if state.run_ids:  # A stored conversation goes on.
        if run_id in state.run_ids:
            if run_id != state.run_ids[-1]:
                raise ResumeError(f"Run {run_id!r} has ended, and the conversation has gone on since.")
            yield from proceed(run, {}, context, options.get("output_type"))
            run.first_message = state.run_start  # The same response as if it had not been interrupted.
            return None
        decisions, messages = _settled_by_messages(state, messages)
        if not messages and state.thread.stop is None:
            return (yield from proceed(run, decisions, context, options.get("output_type")))
        if waiting := [
            f"{call.name} ({call.key})" for _, call in state.thread.waiting() if call.key not in decisions
        ]:
            raise PendingError(
                f"Conversation {run.conversation_id!r} awaits a decision on {', '.join(waiting)}. "
                "Call resume with approve=, deny= or results= first. The new message was not added."
            )
        if decisions:
            yield from run.commit({"kind": "decide", "calls": decisions})
        yield from abandon_calls(run, state.thread)
        agent = state.thread.agent
    entry = {
        "kind": "start",
        "run_id": run_id or new_id(),
        "agent": agent,
        "messages": messages,
        "options": options,
    }
    yield from run.commit(entry | {"context_keys": [key for key in context if isinstance(key, str)]})
    run.begin(context)


def proceed(run: Run, decisions: dict[str, Json], context: Json, output_type: Any) -> Flow[None]:
    state = run.state
    waiting = {call.key: call for _, call in state.thread.waiting()}
    for key, decision in decisions.items():
        if key in state.decided:
            raise AlreadyDecidedError(
                f"Call {key} has already been decided. If that run was interrupted, resume with no decisions."
            )
        if key not in waiting:
            raise ResumeError(
                f"No call with id {clip(key)!r} is pending. Pending: {', '.join(waiting) or 'none'}."
            )
        if not decision and waiting[key].needs == "result":
            raise ResumeError(
                f"{waiting[key].name} has no function to run. Answer it with results=, or deny it."
            )
    if output_type is not None:
        state.options.output_type = output_type
    if state.thread.stop is None:
        if missing := [key for key in state.context_keys if key not in context]:
            raise ResumeError(
                f"The run was given context variables that are missing now: {', '.join(missing)}. "
                "Pass them again."
            )
        if isinstance(named := state.options.output_type, TypeName):
            raise ResumeError(
                f"The run has output_type {named}, which cannot be found by name. Pass output_type= again."
            )
    if decisions:
        yield from run.commit({"kind": "decide", "calls": decisions})
    run.begin(context)
    if state.thread.stop is not None:  # It had ended, but whoever asks has not seen how.
        run.first_message = state.run_start


def _settled_by_messages(state: State, messages: list[Json]) -> tuple[dict[str, Json], list[Json]]:
    """A tool message from the caller settles its call. Returns those decisions, and the other messages."""
    keys = {name: call.key for _, call in state.thread.waiting() for name in (call.id, call.key)}
    decisions: dict[str, Json] = {}
    others: list[Json] = []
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
