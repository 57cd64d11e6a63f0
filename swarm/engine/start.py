"""How a run begins: from new messages, or from decisions on a paused one. Bad input changes nothing."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any, cast

from ..agent import Agent
from ..base.effects import Flow
from ..base.messages import Message
from ..base.text import Json, clip, content_text, well_formed
from ..directory import likeness
from ..errors import AlreadyDecidedError, PendingError, ResumeError, UsageError
from ..middleware import Event, Middleware
from ..schemas.base_schemas import new_id
from ..tools.output import Output, is_typed, type_name, type_named
from ..tools.results import text_and_images
from . import entries
from .approvals import check_approvals
from .run import Run
from .state import DENIED, State
from .tool_turn import abandon_calls

Decisions = dict[str, entries.Decision]
_DEFAULTS: Json = {"max_turns": inf, "token_budget": inf, "execute_tools": True}


def read_options(given: Json) -> entries.Options:
    if unknown := given.keys() - entries.Options.__annotations__:
        raise UsageError(
            f"run() has no option {min(unknown)!r}. Model settings go in Agent(model_settings=...)."
        )
    options = {name: value for name, value in given.items() if value not in (None, _DEFAULTS.get(name))}
    for limit in ("max_turns", "token_budget"):
        if not isinstance(options.get(limit, 0), int | float):
            raise UsageError(f"{limit} must be a number, not {options[limit]!r}.")
    if "output_type" in options:
        if is_typed(options["output_type"]):
            Output(options["output_type"])
        options["output_type"] = type_name(options["output_type"])
    return cast(entries.Options, options)


def read_decisions(
    approve: Iterable[str] | str = (),
    deny: Mapping[str, str] | Iterable[str] | None = None,
    results: Mapping[str, Any] | None = None,
) -> Decisions:
    if isinstance(approve, Mapping | bool):  # {id: False} must not approve.
        raise UsageError("approve= takes a list of call ids. To refuse a call, use deny=.")
    named: list[tuple[Any, entries.Decision]] = [(key, {}) for key in _ids(approve)]
    reasons = deny if isinstance(deny, Mapping) else dict.fromkeys(_ids(deny), "")
    for key, why in reasons.items():
        text = well_formed(f"{DENIED} {why or ''}").strip()
        named.append((key, {"text": text, "error": "denied"}))
    for key, value in (results or {}).items():
        text, images = text_and_images(value)
        named.append((key, {"text": text, "images": images}))
    decisions: Decisions = {}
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
    entry: entries.Start = {
        "kind": "start",
        "run_id": run_id or new_id(),
        "agent": agent.name,
        "messages": messages,
        "options": options,
        "context_keys": [key for key in run.given.context if isinstance(key, str)],
    }
    if run.directory:
        entry["likeness"] = likeness(agent)
        if names := _class_names(run):
            entry["middleware"] = names
        if run.directory.has_namesake(agent):
            entry["unregistered"] = True
        texts = (content_text(message.get("content")) for message in messages)
        if shown := {
            str(at): masked for at, text in enumerate(texts) if (masked := run.masker.text(text)) != text
        }:
            entry["shown"] = shown
    yield from run.commit(entry, agent=agent)
    yield from _begin(run)


def proceed(run: Run, decisions: Decisions) -> Flow[None]:
    state = run.state
    _check_decisions(state, decisions)
    if run.given.output_type is None and "output_type" in state.options:
        run.given.output_type = type_named(state.options["output_type"])
    if state.root.stop is None:
        _check_given(run)
    run.open_context()
    yield from check_approvals(run, state.root, {key for key in decisions if "text" not in decisions[key]})
    if decisions:
        yield from run.commit({"kind": "decide", "calls": decisions})
    yield from _begin(run)
    if state.root.stop is not None:  # It had ended, but whoever asks has not seen how.
        run.first_message = state.run_start


def _begin(run: Run) -> Flow[None]:
    if len(run.context.revision) > 1:
        yield from run.commit(run.context.revision)
    run.begin()
    run.learn_from_history()
    if run.layers(run.state.root.agent):
        yield from run.seam(run.state.root).tell(Event("start"))


def _close_last_run(run: Run, decisions: Decisions) -> Flow[None]:
    undecided = [call for _, call in run.state.root.waiting() if call.id not in decisions]
    if undecided:
        names = ", ".join(f"{call.name} ({call.id})" for call in undecided)
        raise PendingError(
            f"Conversation {run.conversation_id!r} awaits a decision on {names}. "
            "Call resume with approve=, deny= or results= first. The new message was not added."
        )
    if decisions:
        yield from run.commit({"kind": "decide", "calls": decisions})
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
    if missing := [name for name in run.state.middleware if name not in _class_names(run)]:
        raise ResumeError(f"The run had middleware that is missing now: {', '.join(missing)}. Pass it again.")
    if run.given.output_type is None and (name := run.state.options.get("output_type")):
        raise ResumeError(
            f"The run has output_type {name}, which cannot be found by name. Pass output_type= again."
        )


def _class_names(run: Run) -> list[str]:
    """Of the run's own middleware, without what only watches: a rule must not be lost over a pause."""
    rules = ("tools", "model", "call")
    kinds = [type(each) for each in run.given.middleware]
    return [
        kind.__name__
        for kind in kinds
        if any(getattr(kind, name) is not getattr(Middleware, name) for name in rules)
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
