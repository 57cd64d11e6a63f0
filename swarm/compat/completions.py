"""`get_chat_completion`: calling an override, and what the stock method does."""

import operator
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..agent import DEFAULT_MODEL, Agent
from ..base.containers import private_copy
from ..base.effects import Flow, before_first_chunk
from ..base.messages import read_messages
from ..base.text import Json
from ..engine import request as asking
from ..engine.client import Client
from ..engine.seam import Seam
from ..middleware import Ask, Middleware, Reply, Request, Tool, Turn, wait
from ..models import exchange
from ..models.sdk import Detour, detoured
from ..schemas.base_schemas import new_id
from ..tools.toolbox import handoff_tools
from .chunks import WHOLE
from .functions import as_function, tools_for

_under_way: ContextVar["_Call | None"] = ContextVar("get_chat_completion", default=None)


@dataclass(eq=False)
class Override(Middleware):
    client: Client
    method: Callable[..., Any]
    debug: bool
    edits_requests = False

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        assert isinstance(turn, Seam)
        call, outer = _Call(self.client, turn, request, ask), _under_way.get()
        leave = partial(_under_way.set, outer)
        _under_way.set(call)
        try:  # An override that is a generator calls `super()` only when its first chunk is read.
            reply = yield from before_first_chunk(self._ask(call, turn), leave)
        finally:
            if _under_way.get() is call:
                leave()
        turn.sent = call.offered()
        return replace(reply, tools=turn.sent.tools)

    def _ask(self, call: "_Call", turn: Seam) -> Flow[Reply]:
        request = call.request
        model = request.model if turn.overridden or request.model != call.agent.model else None
        given = {
            "agent": call.agent,
            "history": private_copy(request.history),
            "context_variables": turn.context,
        }
        try:
            with detoured(None, _without_reasoning) if request.without_reasoning else nullcontext():
                answer = yield from wait(
                    self.method, **given, model_override=model, stream=request.stream, debug=self.debug
                )
        except Exception as error:  # It may have asked `self.client` by itself.
            exchange.hide_keys(error, request)
            raise
        endpoint = (call.asked or request).endpoint
        return (yield from exchange.read(answer, replace(request, endpoint=endpoint), turn.agent.name))


def _without_reasoning(path: str, body: Json) -> Detour:
    """For an override that sends Swarm's own request. With tools, the default model would refuse it."""
    if path == "/chat/completions" and body.get("model") == DEFAULT_MODEL:
        body.setdefault("reasoning_effort", "none")
    return Detour(path, body)


class _Call:
    """One call of an override: what it was given, so that what it changes can be told."""

    def __init__(self, client: Client, turn: Seam, request: Request, ask: Ask) -> None:
        self.client, self.request, self.ask = client, request, ask
        self.functions = [as_function(tool) for tool in request.tools]
        self.agent = _as_swarm_sees_it(turn, request, self.functions)
        self.asked: Request | None = None
        self._fields, self._context = dict(vars(self.agent)), dict(turn.context)

    def changed(self, agent: Agent, context: Json) -> Flow[Request]:
        """The request, for the agent and the context that the override passes on."""
        request = replace(self.request, tools=self._tools(agent))
        differs = {name for name, value in self._fields.items() if getattr(agent, name) is not value}
        if context.keys() != self._context.keys() or any(
            context[key] is not self._context[key] for key in context
        ):
            differs |= {name for name in ("instructions", "model_settings") if callable(getattr(agent, name))}
        if "instructions" in differs:
            request.instructions = yield from asking.instructions_of(agent, context)
        if "model_settings" in differs:
            request.settings = yield from asking.settings_of(agent, context)
        if "tool_choice" in differs:
            request.tool_choice = agent.tool_choice
        if "parallel_tool_calls" in differs:
            request.parallel_tool_calls = asking.parallel_setting(agent)
        if "provider" in differs:
            request.endpoint = self.client._endpoints[agent.provider]
        return request

    def offered(self) -> Request:
        """An override that asked a model by itself offered the functions that it left on the agent."""
        return self.asked or replace(self.request, tools=self._tools(self.agent))

    def _tools(self, agent: Agent) -> list[Tool]:
        tools = tools_for(agent.functions, self.functions, self.request.tools, agent.name)
        return [*tools.values(), *handoff_tools(agent, tools)]


def _as_swarm_sees_it(turn: Seam, request: Request, functions: list[Any]) -> Agent:
    """An override knows only Swarm's fields. Where they do not say it all, it gets a copy in which they do."""
    agent, folded = turn.agent, Json()
    if len(functions) != len(agent.functions) or not all(map(operator.is_, functions, agent.functions)):
        folded["functions"] = list(functions)
    if agent.handoffs:
        folded["handoffs"] = []
    if request.tool_choice != agent.tool_choice:
        folded["tool_choice"] = request.tool_choice
    if request.instructions != turn.prepared.instructions or turn.is_typed:
        folded["instructions"] = request.instructions
    return agent.model_copy(update=folded) if folded else agent


def stock(
    client: Client, given: Any, history: Any, context: Json, model: str | None, stream: bool
) -> Flow[Any]:
    """Returns a ChatCompletion, or yields chunks and then the whole reply."""
    agent, call, context = _as_agent(given), _under_way.get(), context or {}
    if call and call.client is client:
        request, ask = (yield from call.changed(agent, context)), call.ask
        request.model = model or agent.model
        if agent.name == call.agent.name:  # Another agent's is a question on the side.
            call.asked = request
    else:
        request = yield from asking.lone_request(agent, context, model, client._endpoints)
        ask = partial(exchange.ask, speaker=agent.name)
    request.history, request.stream = read_messages(history), stream
    reply = yield from ask(request)
    if stream:
        yield {WHOLE: reply}
        return None
    from openai.types.chat import ChatCompletion

    choice = {"index": 0, "message": reply.message, "finish_reason": reply.finish_reason}
    head = {"id": new_id(), "object": "chat.completion", "created": int(time.time()), "model": request.model}
    fields: Json = head | {"choices": [choice], "usage": reply.usage}
    return ChatCompletion.construct(**fields)


def _as_agent(given: Any) -> Agent:
    """Some frameworks pass an object that only has Agent's fields."""
    if isinstance(given, Agent):
        return given
    fields: Json = {}
    for name in ("name", "model", "instructions", "functions", "tool_choice", "parallel_tool_calls"):
        with suppress(AttributeError):
            fields[name] = getattr(given, name)
    if fields.get("parallel_tool_calls"):  # Swarm's default, which some models refuse.
        del fields["parallel_tool_calls"]
    return Agent.model_construct(**fields)
