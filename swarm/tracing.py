"""OpenTelemetry spans in the GenAI conventions, made from a run's steps when it ends.

No span is ever made current, so none can leak to the code that consumes a stream.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeVar

from .base.text import Json, content_text, json_bytes, parse_json
from .engine.client import Client
from .errors import UsageError, require
from .schemas.base_schemas import UsageInfo
from .schemas.steps import Step
from .types import Response

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

C = TypeVar("C", bound=Client)

_PROVIDER_NAMES = {"azure": "azure.ai.openai", "gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai"}


def instrument(client: C, *, tracer_provider: TracerProvider | None = None, content: bool = False) -> C:
    """Trace every run of `client`, which is returned. Its own `on_step` and `on_end` go on working.

    Args:
        tracer_provider: By default the global one, which drops all spans until the program sets one up.
        content: Also record instructions, messages, arguments and results.
    """
    if not isinstance(client, Client):
        raise UsageError(f"instrument takes a Swarm or an AsyncSwarm, not {type(client).__name__}.")
    tracer = require("opentelemetry.trace", "otel").get_tracer("swarm", tracer_provider=tracer_provider)
    own = client.on_end.own if isinstance(client.on_end, _OnEnd) else client.on_end
    client.on_end = _OnEnd(tracer, content, own)
    return client


@dataclass
class _OnEnd:
    tracer: Tracer
    content: bool
    own: Callable[[Response, BaseException | None], Any] | None

    def __call__(self, response: Response, error: BaseException | None) -> Any:
        _Trace(self.tracer, self.content, response).run(error)
        return self.own(response, error) if self.own else None


class _Trace:
    """The spans of one run."""

    def __init__(self, tracer: Tracer, content: bool, response: Response) -> None:
        self.tracer, self.content, self.response = tracer, content, response
        steps = response.record.steps
        self.ended = max([time.time(), *map(_end, steps)])
        self.threads: dict[str | None, list[Step]] = defaultdict(list)
        for step in steps:
            self.threads[step.parent_id].append(step)
        finished = {None, *(step.step_id for step in steps)}
        self.unfinished = [key for key in self.threads if key not in finished]
        """Delegations that the run ended inside of, outermost first. Their calls have no step yet."""

    def run(self, error: BaseException | None) -> None:
        response, record = self.response, self.response.record
        attributes = {
            "gen_ai.agent.name": record.agent_name,
            "swarm.run_id": record.run_id,
            "swarm.stop_reason": response.stop_reason,
            "swarm.final_agent": response.agent.name,
        }
        if self.content:
            attributes |= _run_content(response)
        started = min(map(_start, record.steps), default=self.ended)
        span = self._open("invoke_workflow", record.agent_name, None, started, attributes)
        if span.is_recording():
            self._agents(None, span, unfinished=True)
        # A consumer that leaves a stream early has not made the run fail.
        failed = error is not None and not isinstance(error, GeneratorExit)
        _close(span, self.ended, type(error).__name__ if failed else None)

    def _agents(self, thread: str | None, parent: Span, unfinished: bool = False) -> None:
        """One span for each stretch in which one agent holds the thread."""
        stretches = [list(steps) for _, steps in groupby(self.threads[thread], lambda step: step.agent)]
        inner = self.unfinished.pop(0) if unfinished and self.unfinished else None
        for steps in stretches:
            attributes = {
                "gen_ai.agent.name": steps[0].agent,
                "gen_ai.provider.name": next(filter(None, map(_provider, steps)), None),
            }
            span = self._open("invoke_agent", steps[0].agent, parent, min(map(_start, steps)), attributes)
            for step in steps:
                self._step(step, span)
            if inner and steps is stretches[-1]:
                self._agents(inner, span, unfinished=True)
                _close(span, self.ended)
            else:
                _close(span, max(map(_end, steps)), steps[-1].error if steps[-1].kind == "model" else None)
        if inner and not stretches:
            self._agents(inner, parent, unfinished=True)

    def _step(self, step: Step, parent: Span) -> None:
        attributes = {"gen_ai.agent.name": step.agent} | (_step_content(step) if self.content else {})
        if step.kind == "model":
            span = self._open("chat", step.model, parent, _start(step), attributes | _model_attributes(step))
        else:
            attributes |= {
                "gen_ai.tool.name": step.tool,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": step.tool_call_id,
                "swarm.handoff": step.handoff,
            }
            span = self._open("execute_tool", step.tool, parent, _start(step), attributes)
            self._agents(step.step_id, span)
        _close(span, _end(step), step.error)

    def _open(self, operation: str, name: str | None, parent: Span | None, at: float, more: Json) -> Span:
        from opentelemetry.trace import SpanKind, set_span_in_context

        common = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self.response.conversation_id}
        return self.tracer.start_span(
            f"{operation} {name}",
            context=set_span_in_context(parent) if parent else None,
            kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            attributes={key: value for key, value in (common | more).items() if value is not None},
            start_time=int(at * 1e9),
        )


def _close(span: Span, at: float, error: str | None = None) -> None:
    from opentelemetry.trace import StatusCode

    if error:  # Only the type: an exception's text may hold secrets.
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(int(at * 1e9))


def _start(step: Step) -> float:
    return step.started or 0


def _end(step: Step) -> float:
    return _start(step) + step.time


def _provider(step: Step) -> str | None:
    return _PROVIDER_NAMES.get(step.provider or "", step.provider)


def _model_attributes(step: Step) -> Json:
    """Tokens stand on these spans only, so that a sum over a trace counts each once."""
    usage, choice = step.usage or UsageInfo(), step.response and step.response.choices
    return {
        "gen_ai.provider.name": _provider(step),
        "gen_ai.request.model": step.model,
        "gen_ai.response.finish_reasons": [choice.finish_reason] if choice and choice.finish_reason else None,
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def _run_content(response: Response) -> Json:
    task, last = response.record.task, response.messages[-1] if response.messages else {}
    answered = response.stop_reason == "answer" and last.get("role") == "assistant"
    return {
        "gen_ai.input.messages": _json([{"role": "user", "parts": _text_parts(task)}]) if task else None,
        "gen_ai.output.messages": _output(last, "stop") if answered else None,
    }


def _step_content(step: Step) -> Json:
    choice = step.response and step.response.choices
    return {
        "gen_ai.system_instructions": _json(_text_parts(step.instructions)) if step.instructions else None,
        "gen_ai.output.messages": _output(vars(choice.message), choice.finish_reason) if choice else None,
        "gen_ai.tool.call.arguments": step.arguments,
        "gen_ai.tool.call.result": step.result,
        "swarm.context_change": _json(step.context_change) if step.context_change else None,
    }


def _output(message: Json, finish_reason: str | None) -> str:
    parts = _text_parts(message.get("content"))
    for call in message.get("tool_calls") or ():
        part = {"type": "tool_call", "id": call["id"], **call["function"]}
        with suppress(ValueError):
            part["arguments"] = parse_json(part["arguments"])
        parts.append(part)
    reason = "tool_call" if finish_reason == "tool_calls" else finish_reason or "stop"
    return _json([{"role": "assistant", "parts": parts, "finish_reason": reason}])


def _text_parts(content: Any) -> list[Json]:
    return [{"type": "text", "content": content_text(content)}] if content else []


def _json(value: Any) -> str:
    return json_bytes(value).decode()
