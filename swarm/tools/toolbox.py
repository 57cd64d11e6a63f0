"""All the tools of one agent, by name: its functions, its delegates and its handoffs."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..agent import Agent, Delegate, not_a_tool
from ..base.containers import private_copy
from ..base.effects import Flow
from ..base.gates import all_open, ask_plain_ones
from ..base.text import Json, legal_name, tagged_name
from ..errors import ArgumentError, UsageError
from .function import LAMBDA, function_tool
from .tool import Tool, schema_only_tool, tool_schema

Toolbox = dict[str, Tool]
ORIGIN = "__swarm_origin__"
"""On a function that stands for a tool of another kind, and so on any wrapper of it."""


def toolbox(agent: Agent) -> Toolbox:
    """The agent's functions and handoffs as they are now. Nothing is called, and no MCP server is asked."""
    tools = by_name(agent.functions, agent.name)
    if agent.handoffs:
        tools |= {tool.name: tool for tool in handoff_tools(agent, tools)}
    return tools


def by_name(sources: Iterable[Any], agent_name: str) -> Toolbox:
    """From tools, or from anything that `functions` may hold."""
    tools: Toolbox = {}
    for source in sources:
        tool = compile_tool(source)
        if tool is not source:
            tool.source = source
        if earlier := tools.get(tool.name):
            if earlier is source or earlier.source == source:
                continue
            if tool.name != LAMBDA:
                raise UsageError(
                    f"Agent {agent_name!r} has two different tools named {tool.name!r}. "
                    "Rename one, for example with tool(name=...)(function)."
                )
            tool = renamed(tool, f"{LAMBDA}_{len(tools) + 1}")
        tools[tool.name] = tool
    return tools


def enabled_among(tools: Iterable[Tool], context: Json) -> Flow[Toolbox]:
    enabled = {tool.name: tool for tool in tools}
    # `gates` is a property, and most tools are spared the call.
    candidates = [tool for tool in enabled.values() if tool.own_gates or tool.handoff or tool.delegate]
    guarded = [(tool.name, gates) for tool in candidates if (gates := tool.gates)]
    verdicts = (yield from ask_plain_ones((gates[0] for _, gates in guarded), context)) if guarded[1:] else {}
    for name, gates in guarded:
        if not (yield from all_open(gates, context, verdicts)):
            del enabled[name]
    return enabled


def private_tools(tools: Iterable[Tool]) -> list[Tool]:
    """Copies that may be edited. Schemas are cached, and shared by every run of the process."""
    return [replace(tool, schema=private_copy(tool.schema)) for tool in tools]


def as_edited(sources: Iterable[Any], agent_name: str) -> Toolbox:
    """From what middleware hands back, which may have given a tool a name that its schema lacks."""
    return {
        name: tool if tool.schema["function"]["name"] == name else renamed(tool, name)
        for name, tool in by_name(sources, agent_name).items()
    }


def compile_tool(source: Any) -> Tool:
    if type(source) is Tool:
        return source
    if callable(source):
        if type(origin := getattr(source, ORIGIN, None)) is Tool:
            return replace(origin, function=origin.function and source, inline=False)
        return function_tool(source)
    if isinstance(source, Delegate):
        return delegate_tool(source)
    if not isinstance(source, dict):
        raise not_a_tool(source)
    if "fn" not in source:
        return schema_only_tool(source)
    tool = compile_tool(source["fn"])  # Swarm.js: {"name": ..., "fn": ...}
    return renamed(tool, legal_name(source.get("name") or tool.name), source.get("description"))


def renamed(tool: Tool, name: str, description: str | None = None) -> Tool:
    function = (
        tool.schema["function"] | {"name": name} | ({"description": description} if description else {})
    )
    return replace(tool, name=name, schema={"type": "function", "function": function})


_REASON = {
    "type": "object",
    "properties": {"reason": {"type": "string", "description": "Why, in a few words."}},
    "required": [],
}
_TASK = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "The whole task. The agent sees nothing else."}},
    "required": ["task"],
}


def handoff_tools(agent: Agent, taken: Container[str]) -> Iterator[Tool]:
    targets: dict[str, Agent] = {}
    for target in agent.handoffs:
        if not isinstance(target, Agent):
            raise UsageError(f"The handoffs of {agent.name!r} hold {target!r:.80}, which is not an Agent.")
        if targets.setdefault(target.name, target) is not target:
            raise UsageError(f"{agent.name!r} hands off to two agents named {target.name!r}. Rename one.")
    names = [_tool_name("transfer_to", name) for name in targets]
    uses = Counter(names) if len(set(names)) < len(names) else {}
    for name, target in zip(names, targets.values(), strict=True):
        # Every party to a clash is tagged, so that no name depends on the order of the list.
        unique = tagged_name(name, target.name) if uses.get(name, 1) > 1 or name in taken else name
        yield _handoff_tool(unique, target)


def _handoff_tool(name: str, target: Agent) -> Tool:
    description = f"Hand the conversation to {target.name}. {target.description or ''}".strip()
    schema = tool_schema(name, description, _REASON)
    former = _former(target, "transfer_to")
    return Tool(
        name, schema, _reason_only, lambda **_: target, inline=True, handoff=target, former_names=former
    )


def delegate_tool(delegate: Delegate) -> Tool:
    agent = delegate.agent
    name = legal_name(delegate.name) if delegate.name else _tool_name("ask", agent.name)
    description = (
        delegate.description or f"Give {agent.name} a task and get its answer. {agent.description or ''}"
    )
    former = (*delegate.settings.get("former_names", ()), *(() if delegate.name else _former(agent, "ask")))
    settings: Json = {**delegate.settings, "former_names": former}
    return Tool(name, tool_schema(name, description.strip(), _TASK), _task_only, delegate=agent, **settings)


def _former(agent: Agent, verb: str) -> tuple[str, ...]:
    return tuple(_tool_name(verb, name) for name in agent.former_names) if agent.former_names else ()


@lru_cache(maxsize=2048)
def _tool_name(verb: str, agent_name: str) -> str:
    words = re.findall(r"[^\W_]+", agent_name.lower())
    return legal_name("_".join([verb, *words]))


def _reason_only(arguments: Json) -> Json:
    """Models invent arguments for handoffs, and refusing those would only cost a turn."""
    reason = arguments.get("reason")
    return {"reason": reason} if isinstance(reason, str) else {}


def _task_only(arguments: Json) -> Json:
    if arguments.keys() != {"task"} or not isinstance(arguments["task"], str):
        raise ArgumentError("Accepted arguments: task, a string.")
    return arguments
