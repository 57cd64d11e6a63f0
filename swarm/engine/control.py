"""Where the engine itself asks the app's gates and guards, as no middleware stands there yet."""

from __future__ import annotations

import traceback
from collections import ChainMap
from typing import Any

from ..agent import Agent
from ..base.effects import Flow
from ..base.gates import Gate, all_open
from ..errors import Blocked, DisabledError, ResumeError, ToolError, logger
from ..guards.calls import ResultGuard
from ..guards.input import Verdicts
from ..tools.tool import tool_named
from . import entries
from .dialogue import Dialogue
from .run import Run
from .seam import Seam


def gates_over(dialogue: Dialogue) -> list[Gate]:
    """Its agent's, and those of the agents and the tools that delegated to it."""
    own: list[Gate] = [gate for gate in (dialogue.agent.enabled, *dialogue.gates) if gate is not True]
    return own + gates_over(dialogue.outer) if dialogue.outer else own


def agent_instead_of(run: Run, agent: Agent) -> Flow[Agent]:
    """Who takes the conversation from an agent that is not enabled."""
    first = run.given.first_agent or run.given.agent
    if first is None:
        assert run.directory
        first = run.directory.find(run.state.first_agent)
    if first is agent or not (yield from all_open([first.enabled], run.context.live)):
        neither = "" if first is agent else f" Nor is {first.name!r}, which would take over."
        raise DisabledError(f"Agent {agent.name!r} is not enabled for these context variables.{neither}")
    return first


def find_delegates(run: Run, dialogue: Dialogue) -> Flow[None]:
    """A delegate that was read back is found through the tool that delegated, and its guards with it."""
    if dialogue.outer and dialogue.id:
        yield from find_delegates(run, dialogue.outer)
        if dialogue.holder.agent is None:
            yield from run.tools_of(dialogue.outer)
            tool = tool_named(run.state.calls[dialogue.id][1].name, run.own_tools[dialogue.outer.id].values())
            if not (tool and tool.delegate):
                raise ResumeError(
                    f"The delegate {dialogue.holder.name!r} is gone. Bring it back, or deny its call."
                )
            dialogue.holder.agent = tool.delegate


def screened(seam: Seam, entry: entries.Start | entries.Update) -> Flow[str | None]:
    """Put the entry's messages through the input guards. Returns the reply if they block the latest."""
    refusal = None
    for label, guard in seam.input_guards.items():
        entry["messages"], blocked = yield from guard.screen(seam, entry["messages"])
        entry.setdefault("guards", []).append(label)
        refusal = refusal or blocked
    return refusal


def screened_history(run: Run, dialogue: Dialogue) -> Flow[tuple[list[Any], str | None]]:
    """A guard also judges what came without it: while another agent had the conversation, or before it was added."""
    seam, history, refusal = run.seam(dialogue), dialogue.history, None
    for label, guard in seam.input_guards.items():
        if not (dialogue.is_root or guard in dialogue.agent.middleware):  # A task is no user's message.
            continue
        if unseen := dialogue.unseen_by(label):
            fresh: Verdicts = {}
            kept = ChainMap(fresh, run.state.verdicts.get(label, {}))
            history, blocked = yield from guard.screen(seam, history, unseen, kept)
            refusal = refusal or blocked
            if fresh:
                yield from run.commit({"kind": "judged", "guard": label, "verdicts": dict(fresh)})
    if dialogue.is_root and history is not dialogue.history:
        run.screened = history
    return history, refusal


def screened_result(seam: Seam, decision: entries.Decision) -> Flow[entries.Decision]:
    """A result that the caller gives is judged as a tool's own is."""
    for guard in reversed(seam.layers):
        if isinstance(guard, ResultGuard) and "text" in decision and "error" not in decision:
            try:
                if (replacement := (yield from guard.verdict_on(seam, decision["text"]))) is not None:
                    decision = {**decision, "text": replacement}
            except Blocked as error:
                return {"text": f"Error: the result is withheld. {error}", "error": "blocked"}
    return decision


def log_failure(seam: Seam | None, name: str, error: Exception) -> Flow[None]:
    """An exception may quote what its tool was handling, so the result guards judge its traceback."""
    if isinstance(error, ToolError):  # It was meant for the model.
        return
    if seam and any(isinstance(each, ResultGuard) for each in seam.layers):
        whole = "".join(traceback.format_exception(error))
        judged = yield from screened_result(seam, {"text": whole})
        if judged["text"] != whole:
            text = "".join(traceback.format_tb(error.__traceback__)) if "error" in judged else judged["text"]
            logger.error(
                "Tool %s failed with %s. A guard kept text from this log.\n%s",
                name,
                type(error).__name__,
                text,
            )
            return
    logger.error("Tool %s failed.", name, exc_info=error)
