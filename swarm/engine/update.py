"""`client.update`: what the app or a person writes to a stored conversation, with no model call."""

import time
from typing import Any

from ..agent import Agent, Human, check_agent
from ..base.containers import survives_json
from ..base.effects import Flow
from ..base.messages import Message, read_messages, text_of
from ..base.text import Json
from ..errors import Blocked, UsageError
from . import entries
from .control import screened
from .given import read_by
from .run import Run
from .start import masked_texts


def read_update(messages: Any, context: Json, agent: Any, by: Any) -> entries.Update:
    read: list[Any] = read_messages(messages)
    for position, message in enumerate(read):
        if message["role"] in ("tool", "function") or message.get("tool_calls"):
            raise UsageError(
                f"messages[{position}] is a call or a result. To answer a call, use resume(results=)."
            )
        content = message.get("content")
        if not (
            isinstance(content, str | list)
            and (text_of(message).strip() or (message["role"] == "user" and content))
        ):
            raise UsageError(f"messages[{position}] has no content. Give a text.")
    if unfit := [key for key, value in context.items() if not survives_json({key: value})]:
        raise UsageError(f"Context variable {unfit[0]!r} cannot be stored. Use plain JSON values.")
    if not isinstance(agent, str | None):
        check_agent(agent)
    if not (read or context or agent is not None):
        raise UsageError("update needs messages=, context_variables= or agent=.")
    changes = [[[key], value] for key, value in context.items()]
    return {"kind": "update", "messages": read, "changes": changes, "by": read_by(by), "at": time.time()}


def receiver_of(run: Run, agent: Agent | str, stored: list[Any]) -> Agent:
    """Only an agent that the next run can find by its name may be given the conversation."""
    assert run.directory
    if isinstance(agent, str):
        return run.directory.named(agent)
    had_it = {entry.get("agent") for entry in stored if entry["kind"] != "delegate"}
    if had_it.isdisjoint([agent.name, *agent.former_names]):
        run.directory.check_known(agent)
    if run.directory.has_namesake(agent):
        raise UsageError(
            f"This is not the {agent.name!r} of Swarm(agents=[...]). Pass that one, or its name."
        )
    return agent


def update(run: Run, entry: entries.Update, receiver: Agent | None) -> Flow[None]:
    root = run.state.root
    run.open_context()
    run.learn_from_history()
    run.masker.learn({path[0]: value for path, value in entry["changes"]})
    holder = receiver or root.owner.agent
    seam, entry["is_person"] = run.seam(root, holder), isinstance(holder, Human)
    sender = receiver.name if isinstance(receiver, Human) else root.owner.name
    if refusal := (yield from screened(seam, entry)):
        raise Blocked(refusal)
    entry["messages"] = [_signed(message, sender, entry["by"]) for message in entry["messages"]]
    if shown := masked_texts(run, entry["messages"]):
        entry["shown"] = shown
    if receiver:
        entry["to"] = run.naming(receiver)
    yield from run.commit(entry, agent=receiver)
    run.begin()
    yield from run.commit_deferred()


def _signed(message: Message, holder: str, by: str | None) -> Message:
    if message["role"] != "assistant":
        return message
    return {"sender": holder, **message, "by": by or holder}
