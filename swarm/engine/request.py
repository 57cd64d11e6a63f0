"""What an agent asks, and of which models."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ..agent import Agent, fallbacks, names_a_model
from ..base.effects import Flow
from ..base.gates import with_context
from ..base.text import Json, well_formed
from ..errors import UsageError
from ..models.endpoints import Endpoints
from ..models.request import Request, chosen_tool
from ..tools import output as typed
from ..tools.toolbox import Toolbox, enabled_among, toolbox
from .budget import affords_more
from .dialogue import Dialogue
from .run import Run

_OURS = ("messages", "model", "stream", "tools")
MAX_REFUSALS = 2
"""A model that has been told so often to go on without a call, and has not, is left only to answer."""


def requests_of(run: Run, dialogue: Dialogue, tools: Toolbox, history: list[Any]) -> Flow[list[Request]]:
    """One for the agent's own model, then one for each of its fallbacks."""
    agent, endpoints = dialogue.agent, run.services.endpoints
    override = run.state.options.get("model_override")
    first = yield from plain_request(agent, tools, run.context.live, override, endpoints)
    first.history, first.stream = history, run.streams(dialogue)
    first.affords_more = partial(affords_more, run.state)
    first.tool_choice = _tool_choice(dialogue, tools, run.own_tools[dialogue.id])
    if run.output_of(dialogue):
        first.instructions = f"{first.instructions}\n\n{typed.INSTRUCTION}".lstrip()
    return with_fallbacks(first, agent, endpoints)


def with_fallbacks(first: Request, agent: Agent, endpoints: Endpoints) -> list[Request]:
    requests = [first]
    for provider, model in fallbacks(agent):
        endpoint = endpoints[provider]  # A misspelt name must fail now, and not in the first outage.
        if not any(each.endpoint is endpoint and each.model == model for each in requests):
            requests.append(first.to_fallback(endpoint, model))
    return requests


def lone_request(agent: Agent, context: Json, override: str | None, endpoints: Endpoints) -> Flow[Request]:
    """Outside of any run, and with no history yet."""
    tools = yield from enabled_among(toolbox(agent).values(), context)
    return (yield from plain_request(agent, tools, context, override, endpoints))


def plain_request(
    agent: Agent, tools: Toolbox, context: Json, override: str | None, endpoints: Endpoints
) -> Flow[Request]:
    endpoint = endpoints[agent.provider]
    chosen = override or (agent.model if names_a_model(agent) else endpoints.model_for(endpoint))
    return Request(
        endpoint=endpoint,
        model=chosen or agent.model,
        by_default=not chosen,
        instructions=(yield from instructions_of(agent, context)),
        history=[],
        tools=list(tools.values()),
        tool_choice=agent.tool_choice or None,
        parallel_tool_calls=parallel_setting(agent),
        settings=(yield from settings_of(agent, context)),
    )


def instructions_of(agent: Agent, context: Json) -> Flow[str]:
    text = yield from _value(agent, "instructions", str, context)
    return well_formed(text or "")


def settings_of(agent: Agent, context: Json) -> Flow[Json]:
    settings = yield from _value(agent, "model_settings", Mapping, context)
    if settings and (ours := [key for key in _OURS if key in settings]):
        raise UsageError(
            f"The model_settings of {agent.name!r} cannot set {ours[0]!r}: the agent or the run does."
        )
    return dict(settings or {})


def parallel_setting(agent: Agent) -> bool | None:
    """Some models refuse the key, so it is sent only if it was set."""
    is_unset = agent.parallel_tool_calls and "parallel_tool_calls" not in agent.model_fields_set
    return None if is_unset else agent.parallel_tool_calls


def _value(agent: Agent, name: str, kind: type, context: Json) -> Flow[Any]:
    """Of a field that may be a function of the context."""
    value = getattr(agent, name)
    if callable(value):
        value = yield with_context(value, context)
    if value is not None and not isinstance(value, kind):
        raise UsageError(
            f"The {name} of {agent.name!r} must give a {kind.__name__}, not {type(value).__name__}."
        )
    return value


def _tool_choice(dialogue: Dialogue, tools: Toolbox, own: Toolbox) -> str | Json | None:
    """A forced choice relaxes once obeyed, or no answer could ever come."""
    if dialogue.history and dialogue.history[-1].get("correction") and typed.FINAL_ANSWER in tools:
        return typed.FINAL_ANSWER
    if dialogue.refusals >= MAX_REFUSALS and typed.FINAL_ANSWER not in tools:
        return "none"
    choice: str | Json | None = dialogue.agent.tool_choice or None
    if name := chosen_tool(choice):
        if name not in tools and name in own and own[name].gates:
            return None
        if name not in tools:
            raise UsageError(
                f"The tool_choice of {dialogue.agent.name!r} is {name!r}, which is not one of its tools."
            )
        return None if name in dialogue.called else choice
    return None if choice in ("required", "any") and dialogue.called else choice
