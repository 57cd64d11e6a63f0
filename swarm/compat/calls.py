"""`handle_tool_calls` and `handle_function_result`: calling an override, and what the stock methods do."""

import json
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from ..base.effects import Do, Flow
from ..base.gates import all_open
from ..base.text import Json
from ..engine.control import log_failure
from ..engine.dialogue import NOT_RUN
from ..engine.seam import Seam
from ..engine.tool_call import (
    Checked,
    Outcome,
    Unanswered,
    check,
    disabled,
    failure,
    invoke,
    outcome_of,
    unknown_tool,
)
from ..errors import ArgumentError
from ..middleware import Ask, Middleware, Reply, Request, RunCall, Tool, ToolCall, Turn, wait
from ..schemas.base_schemas import new_id
from ..tools.results import as_result
from ..tools.tool import CONTEXT, parse_arguments, tool_schema
from ..tools.toolbox import Toolbox, by_name
from ..types import Response, Result
from .functions import as_function, tools_for

_UNKNOWN = object()
"""The `source` of a tool that only carries a call with an unknown name to the override."""


@dataclass
class _Call:
    """One call of an override, and what came of it in the stock method."""

    client: Any
    turn: Seam
    call: ToolCall
    run: RunCall
    context: Json
    tools: list[Tool]
    functions: list[Any]
    arguments: str
    taken: bool = False
    came: Result | Exception | None = None
    text: str | None = None


_under_way: ContextVar[_Call | None] = ContextVar("handle_tool_calls", default=None)


@dataclass(eq=False)
class Override(Middleware):
    client: Any
    method: Callable[..., Any]
    debug: bool
    edits_requests = False

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        """A name that the agent lacks may be a tool of the override's own, so such calls get through."""
        assert isinstance(turn, Seam)
        reply = yield from ask(request)
        tools = by_name(request.tools if reply.tools is None else reply.tools, turn.agent.name)
        calls = [call["function"] for call in reply.message.get("tool_calls") or ()]
        known = [tools[call["name"]] for call in calls if call["name"] in tools]
        if len(known) == len(calls) or any(tool.approval or tool.schema_only for tool in known):
            return reply  # After a pause, only the agent's own tools would be there.
        # An override looks functions up by name, which must be no way round an approval or a hidden tool.
        own = {getattr(each, "__name__", None) for each in turn.agent.functions} | {*turn.own_tools, *tools}
        unknown = {
            call["name"] for call in calls if call["name"] not in own and _is_object(call["arguments"])
        }
        carriers = [_carrier(name, turn.agent.name, tools) for name in unknown]
        return replace(reply, tools=[*tools.values(), *carriers])

    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Flow[Result]:
        from openai.types.chat import ChatCompletionMessageToolCall

        assert isinstance(turn, Seam)
        if call.tool.handoff or call.tool.delegate or call.tool.stand_in:
            return (yield from run(call))
        tools = [
            tool for tool in (turn.offered | {call.name: call.tool}).values() if tool.source is not _UNKNOWN
        ]
        functions, arguments = [as_function(tool) for tool in tools], _arguments_text(turn, call)
        current = _Call(self.client, turn, call, run, turn.context, tools, functions, arguments)
        function = {"name": call.name, "arguments": arguments}
        sent = ChatCompletionMessageToolCall.construct(
            id=call.tool_call_id, type="function", function=function
        )
        outer = _under_way.get()
        _under_way.set(current)
        try:
            report = yield from wait(self.method, [sent], list(functions), current.context, self.debug)
        except Exception as error:  # Programs raise here to stop a run, for a budget or a permission.
            turn.ending = error
            raise
        finally:
            _under_way.set(outer)
        return (yield from _result_in(report, current))


@dataclass(eq=False)
class ResultOverride(Middleware):
    client: Any
    method: Callable[..., Any]
    debug: bool

    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Flow[Result]:
        assert isinstance(turn, Seam)
        result = yield from run(call)
        if call.tool.delegate:
            return result
        return as_result((yield Do(partial(self.method, turn.returned, self.debug), inline=True)))


def function_result(returned: Any) -> Result:
    result = as_result(returned)
    outcome = outcome_of(result)
    if result is returned or outcome.images:
        return result
    return result.model_copy(update={"value": outcome.text})


def stock(client: Any, calls: list[Any], functions: list[Any], context: Json, debug: bool) -> Flow[Response]:
    """Whoever calls this has decided that the calls run, so none waits for approval."""
    current, report = _under_way.get(), Response()
    current = current if current and current.client is client else None
    tools = tools_for(
        functions, current.functions if current else [], current.tools if current else [], "This agent"
    )
    for sent in calls:
        sent = sent if isinstance(sent, dict) else {"id": sent.id, "function": vars(sent.function)}
        name, arguments = sent["function"]["name"], sent["function"]["arguments"] or "{}"
        if current and sent["id"] == current.call.tool_call_id and not current.taken:
            outcome = yield from _go_on(current, name, arguments, tools, context)
        else:
            outcome = yield from _run_alone(
                client, sent["id"], check("This agent", name, arguments, tools), context, debug
            )
        message: Json = {
            "role": "tool",
            "tool_call_id": sent["id"],
            "tool_name": name,
            "content": outcome.text,
        }
        report.messages.append(message | {"images": outcome.images} if outcome.images else message)
        if outcome.result:
            report.agent = outcome.result.agent or report.agent
            report.context_variables |= outcome.result.context_variables
    return report


def _go_on(current: _Call, name: str, arguments: str, tools: Toolbox, context: Json) -> Flow[Outcome]:
    """With the run's own call, changed as the override changed it."""
    call, current.taken = current.call, True
    tool = tools.get(name, call.tool if call.tool.source is _UNKNOWN else None)
    if tool is not call.tool or arguments != current.arguments:
        checked = check("This agent", name, arguments, tools)
        if isinstance(checked, Outcome):
            return checked
        call = replace(call, tool=checked.tool, arguments=checked.arguments)
    if context is not current.context and call.tool.takes_context and call.tool.function:
        bound = partial(call.tool.function, **{CONTEXT: context})
        call = replace(call, tool=replace(call.tool, function=bound, takes_context=False))
    try:
        current.came = yield from current.run(call)
        outcome = outcome_of(current.came)
    except Exception as error:
        if current.client.on_tool_error == "raise" and not isinstance(error, Unanswered):
            raise
        current.came, outcome = error, failure(name, error, call.tool)
    current.text = outcome.text
    return outcome


def _run_alone(
    client: Any, call_id: str, checked: Checked | Outcome, context: Json, debug: bool
) -> Flow[Outcome]:
    if isinstance(checked, Outcome):
        return checked
    if not (yield from all_open(checked.tool.gates, context)):
        return failure(checked.tool.name, disabled(checked.tool.name))
    try:
        returned = yield from invoke(
            ToolCall(new_id(), call_id, checked.tool, checked.arguments), lambda: context
        )
        return outcome_of(
            as_result((yield Do(partial(client.handle_function_result, returned, debug), inline=True)))
        )
    except Exception as error:
        if client.on_tool_error == "raise":
            raise
        current = _under_way.get()
        yield from log_failure(current.turn if current else None, checked.tool.name, error)
        return failure(checked.tool.name, error, checked.tool)


def _result_in(report: Response, current: _Call) -> Flow[Result]:
    """What the override reports. Where that is what the stock method told it, the original stands."""
    answers = [each for each in report.messages if each.get("tool_call_id") == current.call.tool_call_id]
    if not answers:
        raise Unanswered(NOT_RUN.removeprefix("Error: "), "not run")
    content, came = answers[-1].get("content"), current.came
    if isinstance(came, Exception):
        if content == current.text and not (report.agent or report.context_variables):
            raise came
        yield from log_failure(current.turn, current.call.name, came)
    original = came if isinstance(came, Result) else Result(value=content)
    updates = {  # Some report the whole context, which is the caller's and no write.
        key: value
        for key, value in report.context_variables.items()
        if key in original.context_variables
        or key not in current.context
        or current.context[key] is not value
    }
    value = original.value if content == current.text else content
    return Result(value=value, agent=report.agent, context_variables=updates, final=original.final)


def _arguments_text(turn: Seam, call: ToolCall) -> str:
    """As the model wrote them, unless other middleware has changed them."""
    checked, edited = turn.checked, call.arguments
    if checked.keys() == edited.keys() and all(edited[key] is checked[key] for key in edited):
        return turn.written
    return json.dumps(to_jsonable_python(edited, fallback=str), ensure_ascii=False)


def _is_object(arguments: str) -> bool:
    with suppress(ArgumentError):
        return parse_arguments(arguments) is not None
    return False


def _carrier(name: str, speaker: str, tools: Toolbox) -> Tool:
    def refuse(**arguments: Any) -> None:
        raise unknown_tool(speaker, name, tools)

    return Tool(name, tool_schema(name, "", {}), dict, refuse, inline=True, source=_UNKNOWN)
