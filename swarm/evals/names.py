"""A name that the swarm lacks is a mistake in the case, found before any call."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from ..agent import Agent
from ..base.text import Json
from ..core import Swarm
from ..middleware import Middleware, checked
from ..tools.toolbox import toolbox
from .attempts import Evaluation
from .cases import ANY_TOOL, Case, Handoff, unknown
from .reading import refuse


def check_names(cases: list[Case], evaluation: Evaluation) -> None:
    names = _Names(evaluation)
    complaints = [
        f"{case.source}: field {field!r}: {why}" for case in cases for field, why in names.mistakes(case)
    ]
    if isinstance(evaluation.run_tools, Collection):
        complaints += [f"run_tools: {why}" for tool in evaluation.run_tools for why in names.tool(tool)]
    refuse(complaints)


class _Names:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.agents = [agent.name for agent in evaluation.agents]
        self.parameters: dict[str, list[Json]] = {}
        for agent in evaluation.agents:
            for name, tool in toolbox(agent).items():
                self.parameters.setdefault(name, []).append(tool.schema["function"].get("parameters") or {})
        has_servers = any(agent.mcp_connections for agent in evaluation.agents)
        self.has_unseen_tools = has_servers or evaluation.run_tools is True
        self.may_add_tools = _may_add_tools(evaluation)

    def mistakes(self, case: Case) -> Iterator[tuple[str, str]]:
        found: list[tuple[str, Iterator[str]]] = [("start_agent", self.given_agent(case.start_agent))]
        for tool, result in case.tool_results.items():
            found.append(("tool_results", self.tool(None if tool == ANY_TOOL else tool)))
            if isinstance(result, Handoff):
                found.append(("tool_results", self.given_agent(result.agent)))
        for _, expected in case.script:
            found.append(("agent", self.agent(expected.get("agent"))))
            found += [("path", self.agent(name)) for name in expected.get("path", ())]
            found.append(("tool", self.tool(expected.get("tool"))))
            found.append(("arguments", self.arguments(expected.get("tool"), expected.get("arguments", {}))))
            found += [
                ("never_calls", self.tool(name, is_forbidden=True))
                for name in expected.get("never_calls", ())
            ]
            for name, arguments in expected.get("calls", {}).items():
                found += [("calls", self.tool(name)), ("calls", self.arguments(name, arguments))]
            start = case.start_agent or self.evaluation.agent.name
            if expected.get("path", [start])[0] != start:
                yield "path", f"it must begin with {start}, where the case starts."
        yield from ((field, why) for field, complaints in found for why in complaints)

    def given_agent(self, name: str | None) -> Iterator[str]:
        if name and name not in self.agents:
            yield unknown("agent", name, self.agents)
        elif self.agents.count(name or "") > 1:
            yield f"more than one agent is named {name!r}."

    def agent(self, name: str | None) -> Iterator[str]:
        """A tool that runs may make an agent that no reading of the code finds."""
        may_appear = name and self.evaluation.run_tools and _is_new(name, self.agents)
        if name and name not in self.agents and not may_appear:
            yield unknown("agent", name, self.agents)

    def tool(self, name: str | None, is_forbidden: bool = False) -> Iterator[str]:
        if name and name not in self.parameters:
            # Most middleware adds no tool, and a case that forbids one that does not exist would always pass.
            may_appear = self.has_unseen_tools or (self.may_add_tools and not is_forbidden)
            if not (may_appear and _is_new(name, self.parameters)):
                yield unknown("tool", name, self.parameters)

    def arguments(self, tool: str | None, arguments: Json) -> Iterator[str]:
        schemas = self.parameters.get(tool or "", [])
        if schemas and all("properties" in each and not each.get("additionalProperties") for each in schemas):
            known = [name for each in schemas for name in each["properties"]]
            yield from (unknown(f"{tool} parameter", name, known) for name in arguments if name not in known)


def _may_add_tools(evaluation: Evaluation) -> bool:
    owners: list[Swarm | Agent] = [evaluation.client, *evaluation.agents]
    layers = [each for owner in owners for each in checked(owner.middleware)]
    is_overridden = type(evaluation.client).get_chat_completion is not Swarm.get_chat_completion
    return is_overridden or any(type(each).tools is not Middleware.tools for each in layers)


def _is_new(name: str, known: Collection[str]) -> bool:
    """Rather than a slip in the spelling of a known one."""
    return not get_close_matches(name.lower(), [each.lower() for each in known], 1, cutoff=0.9)
