"""The real loop and the real model, with stand-ins for the tools."""

import inspect
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import DynamicClassAttribute, FunctionType, MethodType
from typing import Any, NoReturn

from pydantic.fields import FieldInfo

from ..agent import Agent
from ..base.containers import private_copy
from ..base.text import Json
from ..errors import ToolError
from ..graph import referred_agents
from ..middleware import Ask, Flow, Middleware, Reply, Request, RunCall, Tool, ToolCall, Turn
from ..tools.output import FINAL_ANSWER, Output, is_typed
from ..tools.signature import Signature
from ..tools.tool import schema_check
from ..types import Result
from .cases import ANY_TOOL, Handoff
from .source import read_approval, read_handoff


class MissingResult(BaseException):
    """The case cannot go on. Not an Exception, which the loop would report to the model."""


@dataclass(eq=False)
class StandIns(Middleware):
    """For one turn of a case. It is the outermost middleware, so it has the last word on what a call runs."""

    edits_requests = False

    results: Json
    run_tools: bool | Collection[str]
    agent_named: Callable[[str], Agent]
    expects_pause: bool = False

    def __post_init__(self) -> None:
        self._allowed: set[Tool] = set()

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        """Tools are replaced after the reply, as `get_chat_completion` may have offered others."""
        reply = yield from ask(request)
        called = {call["function"]["name"] for call in reply.message.get("tool_calls") or ()}
        offered = request.tools if reply.tools is None else reply.tools
        tools = [self._in_place_of(tool, turn.agent, tool.name in called) for tool in offered]
        self._allowed.update(tools)
        return replace(reply, tools=tools)

    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Any:
        if call.tool not in self._allowed:
            _stop(call.tool)
        return run(call)

    def _in_place_of(self, tool: Tool, agent: Agent, is_called: bool) -> Tool:
        if not is_called:  # Its name is still needed, for the answer to a call of an unknown tool.
            return Tool(tool.name, tool.schema, dict, partial(_stop, tool), stand_in=True)
        is_answered = tool.name in self.results
        if not is_answered:
            if tool.name == FINAL_ANSWER and is_typed(agent.output_type):
                return replace(Output(agent.output_type).tool, stand_in=True)
            if tool.delegate:
                return replace(tool, approval=_approval(tool), stand_in=True)
            if self._runs(tool):
                return tool
        stand_in = Tool(
            tool.name,
            tool.schema,
            _check(tool),
            partial(self._answer, tool),
            stand_in=True,
            own_gates=tool.own_gates,
        )
        if is_answered and not self.expects_pause:
            return stand_in  # The case has said what comes of the call, so it counts as approved.
        if tool.schema_only and self.expects_pause and not (is_answered or ANY_TOOL in self.results):
            return replace(stand_in, function=None)
        if callable(tool.approval) and tool.function:  # A predicate gets the function's defaults too.
            stand_in.function.__signature__ = inspect.signature(tool.function)  # type: ignore[union-attr]
        return replace(stand_in, approval=_approval(tool), handoff=None if is_answered else tool.handoff)

    def _runs(self, tool: Tool) -> bool:
        is_named = self.run_tools if isinstance(self.run_tools, bool) else tool.name in self.run_tools
        return is_named and not tool.schema_only

    def _answer(self, tool: Tool, /, **arguments: Any) -> Any:
        if tool.name in self.results:
            return self._scripted(self.results[tool.name], arguments)
        if handoff := tool.handoff or read_handoff(tool.function):
            return handoff
        if ANY_TOOL in self.results and not referred_agents(tool.function):
            return self._scripted(self.results[ANY_TOOL], arguments)
        return _stop(tool)

    def _scripted(self, result: Any, arguments: Json) -> Any:
        if callable(result):
            return result(**arguments)
        if isinstance(result, dict) and result.keys() == {"ToolError"}:
            raise ToolError(result["ToolError"])
        if isinstance(result, Handoff):
            agent = self.agent_named(result.agent) if result.agent else None
            return Result(**private_copy(dict(result)) | {"agent": agent})
        return result


def _stop(tool: Tool, /, **arguments: Any) -> NoReturn:
    name = tool.name
    if targets := " or ".join(agent.name for agent in referred_agents(tool.function)):
        supply = f"`tool_results: {{{name}: {{Result: {{agent: {targets}}}}}}}`"
    else:
        supply = f"`tool_results: {{{name}: ...}}` or --tool-result {name}=TEXT"
    or_run = "" if tool.schema_only else f", or let it run with --run-tool {name}"
    raise MissingResult(f"{name} was called, and has no result. Give {supply}{or_run}.")


def _approval(tool: Tool) -> bool | Callable[..., bool]:
    """A predicate is the app's code too. What takes its place asks the engine for the same arguments."""
    if not callable(predicate := tool.approval):
        return predicate

    def read(**arguments: Any) -> bool:
        verdict = read_approval(predicate, arguments) if has_signature else None
        if verdict is None:
            raise MissingResult(
                f"Only running its predicate would tell whether {tool.name} needs approval. Let both run with "
                f"--run-tool {tool.name}, or give `tool_results: {{{tool.name}: ...}}` and expect no pause."
            )
        return verdict

    # To ask any other object for its signature might run its `__getattr__`.
    if has_signature := type(predicate) in (FunctionType, MethodType, partial):
        settled = predicate.keywords if type(predicate) is partial else {}
        wanted = [
            each for name, each in inspect.signature(predicate).parameters.items() if name not in settled
        ]
        read.__signature__ = inspect.Signature(wanted)  # type: ignore[attr-defined]
    return read


def _check(tool: Tool) -> Callable[[Json], Json]:
    """The tool's own check of its arguments. If it might run the app's code, the JSON Schema does it."""
    signature = getattr(tool.check, "__self__", None)
    if not isinstance(signature, Signature):
        return tool.check
    for argument in signature.arguments.values():
        field = argument.default
        default = [field.default, field.default_factory] if isinstance(field, FieldInfo) else []
        if _holds_code([default, argument.shape and argument.shape._adapter.core_schema]):
            parameters = tool.schema["function"]["parameters"]
            return schema_check(tool.name, parameters | {"additionalProperties": signature.takes_extras})
    return tool.check


def _holds_code(schema: Any) -> bool:
    """Whether a function may be called when a value is built by this core schema, or written out again."""
    if isinstance(schema, list | tuple):
        return any(map(_holds_code, schema))
    if not isinstance(schema, dict):
        return (callable(schema) and schema not in (list, dict, set)) or _has_hooks(type(schema))
    is_node = isinstance(schema.get("type"), str)  # Otherwise its keys are the names of fields.
    for key, value in schema.items():
        if is_node and key in ("post_init", "custom_init", "computed_fields"):
            found = bool(value)
        elif is_node and key in ("cls", "generic_origin"):
            found = _has_hooks(value)
        else:
            found = not (is_node and key == "metadata") and _holds_code(value)
        if found:
            return True
    return False


def _has_hooks(kind: type) -> bool:
    """Whether the app gave a class code that runs without being called, as `_missing_` and `__hash__` do."""
    for owner in (*kind.__mro__, *inspect.getmro(type(kind))):
        if _is_library(owner):
            continue
        for name, member in vars(owner).items():
            if isinstance(member, property | cached_property | DynamicClassAttribute):
                if name not in getattr(kind, "_member_map_", ()):  # An enum's members are of that type.
                    return True
            elif name.startswith("_") and _is_apps_function(member):
                return True
    return False


def _is_apps_function(member: Any) -> bool:
    function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
    if not isinstance(function, FunctionType) or _is_library(function):
        return False
    code = getattr(inspect.unwrap(function), "__code__", function.__code__)
    return not code.co_qualname.startswith("__create_fn__")  # As `@dataclass` writes them.


def _is_library(code: type | FunctionType) -> bool:
    package = str(code.__module__).partition(".")[0]
    return package in sys.stdlib_module_names or package in ("pydantic", "pydantic_core")
