"""`agent.run(task)`: one task, and only its result back."""

import os
from functools import lru_cache
from typing import Any

from .agent import Agent
from .base.messages import answer_text
from .base.text import Json
from .core import AsyncSwarm, Swarm
from .errors import OutputError, UsageError
from .tools.output import is_typed
from .types import Response


def run_task(agent: Agent, task: str | list[Any], client: Any, options: Json) -> Any:
    messages, swarm = _messages(task, options), _client(Swarm, client)
    return _result(swarm.run(agent, messages, **{"max_turns": agent.max_loops} | options), options)


async def run_task_async(agent: Agent, task: str | list[Any], client: Any, options: Json) -> Any:
    messages, swarm = _messages(task, options), _client(AsyncSwarm, client)
    return _result(await swarm.run(agent, messages, **{"max_turns": agent.max_loops} | options), options)


def _messages(task: str | list[Any], options: Json) -> list[Any]:
    if not isinstance(task, str | list) or options.get("stream"):
        raise UsageError("agent.run takes a text or a list of messages, and does not stream. See Swarm.run.")
    if isinstance(task, list) and not all(isinstance(each, dict) and "type" in each for each in task):
        return task
    return [{"role": "user", "content": task}]


def _client(kind: Any, given: Any) -> Any:
    if given is None:
        names = ("SWARM_PROVIDER", "OPENAI_BASE_URL", "OPENAI_API_KEY")
        return _shared_client(kind, tuple(map(os.environ.get, names)))
    if isinstance(given, Swarm | AsyncSwarm) and not isinstance(given, kind):
        raise UsageError("agent.run takes a Swarm, and agent.run_async an AsyncSwarm.")
    return given if isinstance(given, kind) else kind(given)


def _result(response: Response, options: Json) -> Any:
    typed = is_typed(options.get("output_type") or response.agent.output_type)
    if response.stop_reason == "answer":
        text = answer_text(response.messages)
        is_null = typed and text == "null"  # None is a valid output of an optional type.
        return text if response.output is None and not is_null else response.output
    if response.pending and all(call.needs == "result" for call in response.pending):
        return response.pending
    last = response.record.steps[-1] if response.record.steps else None
    is_cut_off = response.stop_reason == "max_turns" and not typed
    if is_cut_off and last and last.tool and not (last.error or last.handoff):
        return last.result  # With max_loops=1, a tool's result is all that a run can give.
    advice = {"max_turns": "Raise max_loops.", "pending": "A call needs approval: use Swarm.run and resume."}
    error = OutputError(
        f"{response.agent.name} stopped without a result ({response.stop_reason}). "
        f"{advice.get(response.stop_reason or '', 'What it said is in the response of this error.')}"
    )
    error.response = response
    raise error


@lru_cache(maxsize=2)
def _shared_client(kind: type[Swarm | AsyncSwarm], environment: tuple[str | None, ...]) -> Swarm | AsyncSwarm:
    """Keyed by the environment, so that setting a key later in a notebook takes effect."""
    return kind()
