"""Where a case is played: the real loop and the real model, with stand-ins for the tools."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..agent import Agent
from ..base.containers import private_copy
from ..core import Swarm
from ..errors import ToolError
from ..graph import reachable, referred_agents
from ..middleware import Ask, Event, Flow, Middleware, Reply, Request, Turn
from ..tools.output import FINAL_ANSWER
from ..tools.tool import CONTEXT, Tool
from ..tools.toolbox import toolbox
from ..types import Response, Result
from .cases import ANY_TOOL, Case, Handoff
from .transfers import Transfer, is_harmless, known_transfer


class Stuck(BaseException):
    """The case cannot go on. Not an Exception, which the loop would report to the model."""


@dataclass(frozen=True)
class Routing:
    """What a tool's code says about handoffs."""

    targets: list[Agent]
    harmless: bool = False
    transfer: Transfer | None = None


@dataclass
class Setup:
    """What all the attempts of one eval share."""

    client: Swarm
    agent: Agent
    run_tools: bool | Collection[str]
    model: str | None
    judge: Agent
    max_turns: int
    cancelled: bool = False
    _routings: dict[tuple[int, str], tuple[Agent, Routing]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.agents = reachable([self.agent, *self.client.agents])

    def named(self, name: str) -> Agent:
        return next(agent for agent in self.agents if agent.name == name)

    def runs(self, tool: Tool) -> bool:
        asked = self.run_tools if isinstance(self.run_tools, bool) else tool.name in self.run_tools
        return asked and not tool.schema_only

    def routing(self, agent: Agent, tool: Tool) -> Routing:
        key = id(agent), tool.name
        if key not in self._routings:
            routing = Routing([])
            if targets := referred_agents(tool.function):
                routing = Routing(targets, is_harmless(tool.function), known_transfer(tool.function))
            self._routings[key] = agent, routing  # Held, so that its id is not reused.
        return self._routings[key][1]

    def exits(self, agent: Agent) -> dict[str, list[Agent]]:
        """Its tools that may hand the conversation on, and to whom."""
        return {
            name: targets
            for name, tool in toolbox(agent).items()
            if (targets := [tool.handoff] if tool.handoff else self.routing(agent, tool).targets)
        }


class Stage(Middleware):
    """One attempt's stand-ins, around all other middleware."""

    edits_requests = False

    def __init__(self, setup: Setup, case: Case) -> None:
        self.setup, self.case = setup, case
        self.hidden_context: str | None = None
        """A tool that was followed without being run, and might have changed the context."""

    def run(self, agent: Agent, *given: Any, **options: Any) -> Response:
        response: Response = Swarm.run(self.setup.client, agent, *given, middleware=[self], **options)
        return response

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        """After the model call, as other middleware may put tools into the request until then."""
        reply = yield from ask(request)
        offered = request.tools if reply.tools is None else reply.tools
        return replace(reply, tools=[self._stand_in(turn.agent, tool) for tool in offered])

    def event(self, turn: Turn, event: Event) -> None:
        if event.step and self.setup.cancelled:
            raise KeyboardInterrupt

    def _stand_in(self, agent: Agent, tool: Tool) -> Tool:
        results = self.case.tool_results
        if tool.name in results:
            return _answered_by(tool, partial(self._scripted, results[tool.name]))
        if tool.handoff or tool.delegate or tool.name == FINAL_ANSWER or self.setup.runs(tool):
            return tool
        routing = self.setup.routing(agent, tool)
        if routing.targets:
            function = partial(self._route, tool, routing)
            return replace(
                _answered_by(tool, function), takes_context=tool.takes_context, id_parameter=tool.id_parameter
            )
        if ANY_TOOL in results:
            return _answered_by(tool, partial(self._scripted, results[ANY_TOOL]))
        return _answered_by(tool, partial(_stuck, tool, "..."))

    def _scripted(self, result: Any, /, **arguments: Any) -> Any:
        if callable(result):
            return result(**arguments)
        if isinstance(result, dict) and result.keys() == {"ToolError"}:
            raise ToolError(result["ToolError"])
        if isinstance(result, Handoff):
            agent = self.setup.named(result.agent) if result.agent else None
            return Result(**private_copy(dict(result)) | {"agent": agent})
        return result

    def _route(self, tool: Tool, routing: Routing, /, **arguments: Any) -> Any:
        if routing.harmless and not (self.hidden_context and CONTEXT in arguments):
            assert tool.function
            return tool.function(**arguments)
        if not routing.transfer:
            names = " or ".join(target.name for target in routing.targets)
            return _stuck(tool, f"{{Result: {{agent: {names}}}}}")
        if routing.transfer.hides_context:
            self.hidden_context = tool.name
        result = routing.transfer.result
        return result.model_copy(update={CONTEXT: private_copy(result.context_variables)})


def _answered_by(tool: Tool, function: Callable[..., Any]) -> Tool:
    """The model sees the same tool, and its arguments are still checked. There is nothing to approve."""
    return Tool(tool.name, tool.schema, tool.check, function, stand_in=True)


def _stuck(tool: Tool, example: str, /, **arguments: Any) -> None:
    or_option = f" or --tool-result {tool.name}=TEXT" if example == "..." else ""
    or_run = "" if tool.schema_only else f", or let it run with --run-tool {tool.name}"
    raise Stuck(
        f"{tool.name} was called, and has no result. "
        f"Give `tool_results: {{{tool.name}: {example}}}`{or_option}{or_run}."
    )
