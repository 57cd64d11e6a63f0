"""A model's turn: what the agent asks, of which model, and what the reply means for the thread."""

import inspect
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from ..agent import Agent, as_list, names_a_model
from ..base.effects import Do, Flow
from ..base.text import Json, legal_name, well_formed
from ..errors import ArgumentError, UsageError
from ..history import estimate_tokens
from ..models.exchange import Exchange, is_outage, whole_message_chunks
from ..models.merging import Reply
from ..models.request import Request, chosen_tool
from ..schemas.steps import Step
from ..tools import output as typed
from ..tools.toolbox import Toolbox
from .context import private_copy
from .overrides import ask_hook
from .response import Stopwatch, reply_fields
from .run import Run
from .state import Thread

_OURS = ("messages", "model", "stream", "tools")


def take_turn(run: Run, thread: Thread, tools: Toolbox) -> Flow[None]:
    agent: Agent = thread.agent
    question = yield from prepare(run, thread, tools)
    asked: Json = {"agent": agent.name, "parent_id": thread.key}
    asked |= run.prompt_fields(question.instructions, tools)
    hook, wrap = run.services.hooks.get("get_chat_completion"), run.services.wrap_model
    candidates = list(models_to_try(run, agent))
    by_default = not _chosen_model(run, agent)
    for provider, model in candidates:
        question.by_default = by_default and (provider, model) == candidates[0]
        endpoint, question.model, watch = run.services.endpoints[provider], model, Stopwatch()
        question.endpoint = endpoint
        exchange = Exchange(endpoint, question, agent.name)
        step: Json = {**asked, "model": model, "provider": endpoint.provider.name}
        asking = ask_hook(hook, run, thread, tools, exchange, provider) if hook else exchange.ask()
        try:
            reply = yield from (wrap(exchange, asking) if wrap else asking)
            break
        except Exception as error:
            yield from run.commit(
                {"kind": "failure"}, Step(**step, **watch.read(), error=type(error).__name__)
            )
            if exchange.shown or not is_outage(error, question) or (provider, model) == candidates[-1]:
                raise
    if question.stream and not exchange.shown:
        yield from whole_message_chunks(None, agent.name)
    entry = _entry(run, thread, question, reply)
    rewritten = _judge_output(run, thread, entry)
    yield from run.commit(entry, Step(**step, **watch.read(), **reply_fields(reply, agent.name)))
    if rewritten and question.stream:
        yield from whole_message_chunks(entry["message"]["content"], agent.name)


def prepare(run: Run, thread: Thread, tools: Toolbox) -> Flow[Request]:
    agent: Agent = thread.agent
    instructions, settings, history = agent.instructions, agent.model_settings, thread.history
    if callable(instructions):
        instructions = yield _with_context(instructions, run.context)
    if callable(settings):
        settings = yield _with_context(settings, run.context)
    if callable(agent.history):
        wanted = {"agent": agent} if "agent" in inspect.signature(agent.history).parameters else {}
        history = yield Do(partial(agent.history, _for_filter(agent.history, history), **wanted))
    _check(agent, instructions, settings, history)
    text = well_formed(instructions or "")
    if run.output_of(thread):
        text = f"{text}\n\n{typed.INSTRUCTION}".lstrip()
    chosen: Json = dict(settings or {})
    run.temperatures.add(chosen.get("temperature"))
    run.stop_setting = chosen.get("stop")
    parallel_is_unset = agent.parallel_tool_calls and "parallel_tool_calls" not in agent.model_fields_set
    return Request(
        endpoint=run.services.endpoints[agent.provider],
        model=agent.model,
        instructions=text,
        history=history,
        tools=list(tools.values()),
        tool_choice=_tool_choice(thread, tools),
        parallel_tool_calls=None if parallel_is_unset else agent.parallel_tool_calls,
        settings=chosen,
        stream=run.stream and thread.key is None,  # A delegate speaks to its caller, not to the user.
    )


def models_to_try(run: Run, agent: Agent) -> Iterator[tuple[Any, str]]:
    """The agent's provider and model, then its fallbacks."""
    tried = [(agent.provider, _chosen_model(run, agent) or agent.model)]
    yield tried[0]
    for each in as_list(agent.fallback):
        each = {"model": each} if isinstance(each, str) else each
        if not isinstance(each, dict) or "model" not in each or each.keys() - {"model", "provider"}:
            raise UsageError(
                f'A fallback of {agent.name!r} must be a model name or {{"provider": ..., "model": ...}}.'
            )
        if (candidate := (each.get("provider", agent.provider), each["model"])) not in tried:
            tried.append(candidate)
            yield candidate


def _chosen_model(run: Run, agent: Agent) -> str | None:
    endpoints, override = run.services.endpoints, run.state.options.model_override
    if override or names_a_model(agent):
        return override or agent.model
    return endpoints.model_for(endpoints[agent.provider])


def _for_filter(keep: Callable[..., Any], history: list[Json]) -> list[Json]:
    """A copy, as a filter of the user's may edit messages in place. Ours do not."""
    ours = getattr(keep, "__module__", None) == estimate_tokens.__module__
    return list(history) if ours else [private_copy(message) for message in history]


def _with_context(function: Callable[..., Any], context: Json) -> Do:
    parameters = inspect.signature(function).parameters
    view = defaultdict(str, context)
    if (named := parameters.get("context_variables")) and named.kind is not named.POSITIONAL_ONLY:
        return Do(partial(function, context_variables=view))
    first = next((each for each in parameters.values() if each.kind <= each.VAR_POSITIONAL), None)
    # In `lambda name=name:` the parameter is taken, and would put the whole context into the prompt.
    takes_it = first and (first.default is first.empty or isinstance(first.default, dict | None))
    return Do(partial(function, view) if takes_it else function)


def _check(agent: Agent, instructions: Any, settings: Any, history: Any) -> None:
    for name, value, kind in (("instructions", instructions, str), ("model_settings", settings, Mapping)):
        if value is not None and not isinstance(value, kind):
            raise UsageError(
                f"The {name} of {agent.name!r} must give a {kind.__name__}, not {type(value).__name__}."
            )
    if not isinstance(history, list):
        raise UsageError(f"The history filter of {agent.name!r} must return a list of messages.")
    if settings and (ours := [key for key in _OURS if key in settings]):
        raise UsageError(
            f"The model_settings of {agent.name!r} cannot set {ours[0]!r}: the agent or the run does."
        )


def _tool_choice(thread: Thread, tools: Toolbox) -> str | Json | None:
    """A forced choice relaxes once obeyed, or no answer could ever come."""
    if thread.history and thread.history[-1].get("correction") and typed.FINAL_ANSWER in tools:
        return typed.FINAL_ANSWER
    choice: str | Json | None = thread.agent.tool_choice or None
    if name := chosen_tool(choice):
        if name not in tools:
            raise UsageError(
                f"The tool_choice of {thread.agent.name!r} is {name!r}, which is not one of its tools."
            )
        return None if name in thread.called else choice
    return None if choice in ("required", "any") and thread.called else choice


def _entry(run: Run, thread: Thread, question: Request, reply: Reply) -> Json:
    message = reply.message
    message["sender"] = thread.agent.name
    calls = message["tool_calls"] or ()
    stop = None
    if not calls:  # The calls decide, as servers end replies with calls by "stop" too.
        cut = reply.finish_reason if reply.finish_reason in ("length", "content_filter") else None
        stop = "refusal" if message.get("refusal") else cut or "answer"
    tokens = (reply.usage or {}).get("total_tokens")
    if type(tokens) is not int:  # A budget must hold on a server that reports nothing, too.
        seen = [
            {"content": f"{question.instructions}{[tool.schema for tool in question.tools]}"},
            *question.history,
            message,
        ]
        tokens = sum(map(estimate_tokens, seen)) if run.state.options.token_budget else 0
    keys = [f"{legal_name(call['id'])}-{os.urandom(8).hex()}" for call in calls]
    return {
        "kind": "reply",
        "thread": thread.key,
        "message": message,
        "keys": keys,
        "stop": stop,
        "tokens": tokens,
    }


def _judge_output(run: Run, thread: Thread, entry: Json) -> bool:
    """Make a valid typed answer the last message, or have it corrected. True if a call became text."""
    output = run.output_of(thread)
    if output is None or not (run.state.options.execute_tools or thread.key):
        return False
    message = entry["message"]
    calls = [call["function"] for call in message["tool_calls"] or ()]
    if entry["stop"] != "answer" and [call["name"] for call in calls] != [typed.FINAL_ANSWER]:
        return False
    try:
        value = (
            output.from_call(calls[0]["arguments"]) if calls else output.from_text(message["content"] or "")
        )
    except ArgumentError as error:
        entry |= {"stop": None, "bad_output": 1}
        if not calls:  # A bad call is answered like any other.
            entry["correction"] = f"That answer cannot be used. {error} {typed.INSTRUCTION}"
        return False
    if thread.key is None:
        run.output = value
    entry |= {
        "message": message | {"content": output.shape.dump(value), "tool_calls": None},
        "keys": [],
        "stop": "answer",
    }
    return bool(calls)
