"""What is likely to mislead a model or fail in a run, found without calling a model or a tool."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from .agent import ALIASES, Agent, fallbacks
from .errors import UsageError
from .graph import reachable
from .models.providers import Provider
from .models.request import chosen_tool
from .models.retirements import retirement_notice
from .tools.output import FINAL_ANSWER
from .tools.signature import layers
from .tools.toolbox import compile_tool, toolbox


class Finding(NamedTuple):
    agent: str
    problem: str
    place: str | None = None
    """A tool's file and line."""


def check(*roots: Agent, defined: Iterable[Agent] = ()) -> list[Finding]:
    """Check all that the roots reach. Those of `defined` that they do not reach are reported too."""
    agents = reachable(roots)
    findings = [
        Finding(name, f"{count} agents have this name. Stores, records and evals tell agents apart by name.")
        for name, count in Counter(
            name for agent in agents for name in {agent.name, *agent.former_names}
        ).items()
        if count > 1
    ]
    checked: set[int] = set()
    for agent in agents:
        for source in agent.functions:
            if id(source) not in checked:  # A shared tool needs one fix, so it gets one finding.
                checked.add(id(source))
                findings += (Finding(agent.name, each, _place(source)) for each in _tool_problems(source))
        findings += (Finding(agent.name, each) for each in _agent_problems(agent))
    reached, starts = set(map(id, agents)), " or ".join(root.name for root in roots)
    lost = {id(agent): agent for agent in defined if id(agent) not in reached}
    findings += (
        Finding(each.name, f"No handoff or tool leads here from {starts}.") for each in lost.values()
    )
    unique: dict[tuple[str, str], Finding] = {}
    for finding in findings:  # A tool that cannot be compiled fails its agent's toolbox as well.
        unique.setdefault(finding[:2], finding)
    return list(unique.values())


def _agent_problems(agent: Agent) -> Iterator[str]:
    for keyword in agent.ignored_keywords:
        close = get_close_matches(keyword, [*type(agent).model_fields, *ALIASES], 1)
        yield f"The keyword {keyword}= is ignored." + (f" Did you mean {close[0]}=?" if close else "")
    yield from _model_problems(agent)
    try:
        tools = toolbox(agent)
    except UsageError as error:
        yield str(error)
        return
    for tool in tools.values():
        for name in tools.keys() & set(tool.former_names) - {tool.name}:
            yield f"{name} is a former name of {tool.name} and the name of another tool, which would get its waiting calls."
    forced = chosen_tool(agent.tool_choice)
    if forced and forced not in (*tools, FINAL_ANSWER) and not agent.mcp_connections:
        yield f"tool_choice is {forced!r}, which is not one of its tools."


def _model_problems(agent: Agent) -> Iterator[str]:
    try:
        for provider, model in [(agent.provider, agent.model), *fallbacks(agent)]:
            if isinstance(provider, str):
                Provider.named(provider)
            if provider in (None, "openai") and (notice := retirement_notice(model)):
                yield notice
    except UsageError as error:
        yield str(error)


def _tool_problems(source: Any) -> Iterator[str]:
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            tool = compile_tool(source)
    except UsageError as error:
        yield str(error)
        return
    yield from (str(each.message) for each in caught if each.category is UserWarning)
    function = tool.schema["function"]
    if not function.get("description"):
        yield f"Tool {tool.name} has no description, so the model has only its name to go by."
    parameters = function.get("parameters", {})
    bare = [name for name, schema in parameters.get("properties", {}).items() if not _described(schema)]
    if bare:
        yield f"Tool {tool.name} does not document: {', '.join(bare)}."


def _described(schema: Any) -> bool:
    return isinstance(schema, dict) and bool(schema.get("description"))


def _place(source: Any) -> str | None:
    function = source.get("fn") if isinstance(source, dict) else source
    codes = (
        [each.__code__ for each in layers(function) if hasattr(each, "__code__")]
        if callable(function)
        else []
    )
    return f"{codes[-1].co_filename}:{codes[-1].co_firstlineno}" if codes else None
