"""OpenTelemetry spans in the GenAI conventions. Each is open while its step runs, and exported as it ends.

A span is current only while our own code waits for that step, so none leaks to what consumes a stream.
"""

from __future__ import annotations

import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from .base.effects import Flow, before_first_chunk
from .base.messages import answer_text
from .base.text import Json, json_bytes, parse_json
from .core import AsyncSwarm, Swarm
from .errors import UsageError, require
from .middleware import Ask, Event, Middleware, Reply, Request, RunCall, ToolCall, Turn, checked
from .schemas.base_schemas import UsageInfo
from .schemas.steps import Step
from .tools.tool import Tool
from .tools.toolbox import toolbox
from .types import Response, Result

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

C = TypeVar("C", bound=Swarm | AsyncSwarm)
T = TypeVar("T")

_PROVIDER_NAMES = {"azure": "azure.ai.openai", "gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai"}
_SETTINGS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "seed": "gen_ai.request.seed",
    "frequency_penalty": "gen_ai.request.frequency_penalty",
    "presence_penalty": "gen_ai.request.presence_penalty",
    "max_tokens": "gen_ai.request.max_tokens",
    "max_completion_tokens": "gen_ai.request.max_tokens",
    "max_output_tokens": "gen_ai.request.max_tokens",
    "reasoning_effort": "gen_ai.request.reasoning.level",
}


def instrument(client: C, *, tracer_provider: TracerProvider | None = None, content: bool = False) -> C:
    """Trace every run of `client`, which is returned.

    Args:
        tracer_provider: By default the global one, which drops all spans until the program sets one up.
        content: Also record instructions, messages, arguments and results.
    """
    if not isinstance(client, Swarm | AsyncSwarm):
        raise UsageError(f"instrument takes a Swarm or an AsyncSwarm, not {type(client).__name__}.")
    tracer = require("opentelemetry.trace", "otel").get_tracer("swarm", tracer_provider=tracer_provider)
    others = [each for each in checked(client.middleware) if not isinstance(each, _Tracing)]
    client.middleware = [_Tracing(tracer, content), *others]
    return client


@dataclass(eq=False)
class _Tracing(Middleware):
    tracer: Tracer
    content: bool
    edits_requests = False

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        # An aside may come before the run, or inside of another model call. Its step gives the span.
        if turn.is_aside:
            return ask(request)
        span = turn.scratch[self].open_step(turn, None, request.model, _request_attributes(request))
        return _within(span, ask(request))

    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Flow[Result]:
        attributes = _call_attributes(call.name, call.tool_call_id, call.tool)
        trace = turn.scratch[self]
        try:
            return (yield from _within(trace.open_step(turn, call.id, call.name, attributes), run(call)))
        finally:
            trace.returned[call.id] = time.time()

    def event(self, turn: Turn, event: Event) -> None:
        if event.kind == "start":
            turn.scratch[self] = _Trace(self.tracer, self.content, turn)
        # Calls that an earlier run left open are closed before the start, when there is no trace yet.
        elif trace := turn.scratch.get(self):
            if event.step:
                trace.close_step(turn, event.step)
            elif event.response:
                trace.close(turn, event.response, event.error)
            else:
                trace.close_agent(turn.parent_id)


def _within(span: Span, flow: Flow[T]) -> Flow[T]:
    from opentelemetry.trace import use_span

    with ExitStack() as current:
        current.enter_context(use_span(span, record_exception=False, set_status_on_exception=False))
        return (yield from before_first_chunk(flow, current.close))


class _Trace:
    """The open spans of one run. A dialogue goes by the id of the call that delegated it, or by None."""

    def __init__(self, tracer: Tracer, content: bool, turn: Turn) -> None:
        self._tracer, self._content, self._conversation_id = tracer, content, turn.conversation_id
        self._agents: dict[str | None, Span] = {}
        self._steps: dict[tuple[str | None, str | None], Span] = {}
        """By dialogue and call. A dialogue has one model call at a time, which goes by None."""
        self._calls: dict[str | None, Span] = {
            None: self._open("invoke_workflow", turn.agent.name, {}, turn, None)
        }
        """What a dialogue's spans hang from."""
        self.returned: dict[str, float] = {}
        """When each call did. Its step comes later, once it is stored."""

    def open_step(
        self, turn: Turn, call_id: str | None, name: str | None, attributes: Json, at: float | None = None
    ) -> Span:
        dialogue = turn.parent_id
        if dialogue not in self._agents:
            about = {"gen_ai.agent.description": turn.agent.description}
            self._agents[dialogue] = self._open(
                "invoke_agent", turn.agent.name, about, turn, self._calls[dialogue], at
            )
        operation = "execute_tool" if call_id else "chat"
        span = self._open(operation, name, attributes, turn, self._agents[dialogue], at)
        self._steps[dialogue, call_id] = span
        if call_id:
            self._calls[call_id] = span
        return span

    def close_step(self, turn: Turn, step: Step) -> None:
        if step.aside:
            attributes = _step_attributes(step) | {"gen_ai.agent.name": step.aside}
            span = self._open(
                "chat", step.model, attributes, turn, self._calls.get(step.parent_id), step.started
            )
            _end(span, step.error, (step.started or 0) + step.time)
            return
        key = step.parent_id, step.step_id if step.kind == "tool" else None
        if key not in self._steps:  # It never ran: it was denied, say.
            known = (
                _call_attributes(step.tool, step.tool_call_id, _meant(turn, step.tool)) if step.tool else {}
            )
            self.open_step(turn, key[1], step.tool or step.model, known, step.started)
        span, ended = self._steps.pop(key), None
        if step.kind == "tool":
            ended = self.returned.pop(step.step_id, None)
            self.close_agent(step.step_id, at=ended)
            del self._calls[step.step_id]
        else:
            span.update_name(f"chat {step.model}")
        if span.is_recording():
            _set(span, _step_attributes(step) | (_step_content(step) if self._content else {}))
        _end(span, step.error, ended)

    def close_agent(self, dialogue: str | None, error: str | None = None, at: float | None = None) -> None:
        if span := self._agents.pop(dialogue, None):
            _end(span, error, at)

    def close(self, turn: Turn, response: Response, error: BaseException | None) -> None:
        # A consumer that leaves a stream early has not made the run fail.
        failure = None if isinstance(error, GeneratorExit | None) else type(error).__name__
        for (_, call_id), span in reversed(self._steps.items()):  # Those that a pause or a failure left open.
            if call_id:
                self.close_agent(call_id, failure)
            _end(span, failure)
        self.close_agent(None, failure)
        attributes: Json = {
            "swarm.run_id": response.record.run_id,
            "swarm.stop_reason": response.stop_reason,
            "swarm.final_agent": response.agent.name,
        }
        _set(self._calls[None], attributes | (_run_content(turn, response) if self._content else {}))
        _end(self._calls[None], failure)

    def _open(
        self,
        operation: str,
        name: str | None,
        known: Json,
        turn: Turn,
        parent: Span | None,
        at: float | None = None,
    ) -> Span:
        from opentelemetry.trace import SpanKind, set_span_in_context

        # Samplers see only what a span begins with, and so does one that a pause or a failure cuts short.
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.agent.name": turn.agent.name,
            "gen_ai.conversation.id": self._conversation_id,
        }
        return self._tracer.start_span(
            f"{operation} {name}",
            context=set_span_in_context(parent) if parent else None,
            kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            attributes=_present(attributes | known),
            start_time=int(at * 1e9) if at else None,
        )


def _set(span: Span, attributes: Json) -> None:
    span.set_attributes(_present(attributes))


def _present(attributes: Json) -> Json:
    return {name: value for name, value in attributes.items() if value is not None}


def _end(span: Span, error: str | None, at: float | None = None) -> None:
    from opentelemetry.trace import StatusCode

    if error:  # Only the type: an exception's text may hold secrets.
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(int(at * 1e9) if at else None)


def _provider(name: str | None) -> str | None:
    return _PROVIDER_NAMES.get(name or "", name)


def _request_attributes(request: Request) -> Json:
    attributes = {
        "gen_ai.provider.name": _provider(request.endpoint.provider.name),
        "gen_ai.request.model": request.model,
        "gen_ai.request.stream": request.stream or None,
    }
    settings = request.settings.items()
    return attributes | {
        _SETTINGS[name]: value
        for name, value in settings
        if name in _SETTINGS and isinstance(value, int | float | str)
    }


def _call_attributes(name: str, tool_call_id: str | None, tool: Tool | None) -> Json:
    attributes = {
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": tool_call_id,
    }
    if tool and tool.handoff:
        return attributes | _transfer("pass_control", tool.handoff.name)
    if tool and tool.delegate:
        return attributes | _transfer("return_to_caller", tool.delegate.name)
    return attributes


def _transfer(mode: str, target: str) -> Json:
    return {"gen_ai.transfer.mode": mode, "gen_ai.transfer.target.name": target}


def _meant(turn: Turn, name: str) -> Tool | None:
    """The tool of a call that never ran. The conventions mark a transfer that fails, too."""
    try:
        return toolbox(turn.agent).get(name)
    except UsageError:  # The run reports it, if it matters.
        return None


def _step_attributes(step: Step) -> Json:
    if step.kind == "tool":
        # That a function hands off is known only once it has returned.
        transfer = _transfer("pass_control", step.handoff) if step.handoff else {}
        return transfer | {
            "gen_ai.tool.call.id": step.tool_call_id,
            "swarm.handoff": step.handoff,
            "swarm.decision": step.decision,
        }
    usage = step.usage or UsageInfo()  # Tokens stand on these spans only, so that a sum counts each once.
    return {
        "gen_ai.provider.name": _provider(step.provider),
        "gen_ai.request.model": step.model,
        "gen_ai.response.finish_reasons": [step.finish_reason] if step.finish_reason else None,
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def _run_content(turn: Turn, response: Response) -> Json:
    task = response.record.task
    answer = answer_text(response.messages) if response.stop_reason == "answer" else None
    return {
        "gen_ai.input.messages": _json([{"role": "user", "parts": _text_parts(task)}]) if task else None,
        "gen_ai.output.messages": _output(turn.masker.text(answer)) if answer else None,
    }


def _step_content(step: Step) -> Json:
    message = step.message
    return {
        "gen_ai.system_instructions": _json(_text_parts(step.instructions)) if step.instructions else None,
        "gen_ai.output.messages": message and _output(step.text, message.tool_calls, step.finish_reason),
        "gen_ai.tool.call.arguments": step.arguments,
        "gen_ai.tool.call.result": None if step.error else step.result,
        "swarm.context_change": _json(step.context_change) if step.context_change else None,
    }


def _output(text: str, calls: list[Json] | None = None, finish_reason: str | None = None) -> str:
    parts = _text_parts(text)
    for call in calls or ():
        part = {"type": "tool_call", "id": call["id"], **call["function"]}
        with suppress(ValueError):
            part["arguments"] = parse_json(part["arguments"])
        parts.append(part)
    reason = "tool_call" if finish_reason == "tool_calls" else finish_reason or "stop"
    return _json([{"role": "assistant", "parts": parts, "finish_reason": reason}])


def _text_parts(text: str | None) -> list[Json]:
    return [{"type": "text", "content": text}] if text else []


def _json(value: Any) -> str:
    return json_bytes(value).decode()
