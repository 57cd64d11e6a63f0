"""Where the engine itself asks the app's gates and guards, as no middleware stands there yet."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from ..agent import Agent
from ..base.effects import Flow
from ..base.gates import Gate, all_open
from ..errors import Blocked, DisabledError, ResumeError
from ..guards.calls import ResultGuard
from ..guards.input import InputGuard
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


def screened(
    seam: Seam, guards: Any, messages: list[Any], passed: Container[int] = ()
) -> Flow[tuple[list[Any], str | None]]:
    """The messages as the input guards among `guards` let them through, and the reply if they block the latest."""
    refusal = None
    for guard in guards:
        if isinstance(guard, InputGuard):
            messages, blocked = yield from guard.screen(seam, messages, passed)
            refusal = refusal or blocked
    return messages, refusal


def screened_for_agent(run: Run, dialogue: Dialogue) -> Flow[tuple[list[Any], str | None]]:
    """An agent's own input guards also judge what came while another had the conversation."""
    agent, history = dialogue.agent, dialogue.history
    if not any(isinstance(each, InputGuard) for each in agent.middleware):
        return history, None
    names = (agent.name, *agent.former_names)
    passed = {at for name, span in dialogue.arrivals if name in names for at in span}
    unsummarised = [  # Another agent's summary may hold what this one must not see.
        each if each.get("sender") in names or "summary" not in each else {**each, "summary": None}
        for each in history
    ]
    return (yield from screened(run.seam(dialogue), agent.middleware, unsummarised, passed))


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
