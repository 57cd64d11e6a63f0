"""What Swarm's overridable methods do when a program calls them, as through `super()`.

The loop itself uses none of this. It calls a method only if the program has replaced it.
"""

from typing import Any

from ..agent import Agent, names_a_model
from ..base.effects import Flow
from ..base.messages import read_messages
from ..base.text import Json
from ..models.exchange import Exchange
from ..models.merging import Merger
from ..models.transport import plain
from ..schemas.base_schemas import new_id
from ..tools.results import as_result
from ..types import Response, Result
from .loop import converse
from .model_turn import models_to_try, prepare
from .run import Run
from .start import start
from .tool_call import outcome_of
from .tool_turn import answer_calls

NAMES = ("get_chat_completion", "handle_tool_calls", "handle_function_result")


def chat_completion(
    run: Run, agent: Agent, history: Any, context: Json, model_override: str | None
) -> Flow[Any]:
    agent = agent.model_copy(update={"history": None})  # The loop has applied the filter.
    yield from start(run, agent, read_messages(history), {}, {"model_override": model_override}, None)
    run.context, thread = context, run.state.thread
    question = yield from prepare(run, thread, (yield from run.tools_of(thread)))
    provider, question.model = next(models_to_try(run, agent))
    question.by_default = not model_override and not names_a_model(agent)
    from openai.types.chat import ChatCompletion, ChatCompletionChunk

    reply = yield from Exchange(run.services.endpoints[provider], question, agent.name).ask()
    part = "delta" if question.stream else "message"
    choice = {"index": 0, part: reply.message, "finish_reason": reply.finish_reason}
    whole: Any = {"choices": [choice], "usage": reply.usage}
    return [ChatCompletionChunk.construct(**whole)] if question.stream else ChatCompletion.construct(**whole)


def tool_calls(run: Run, calls: Any, functions: list[Any], context: Json) -> Flow[Response]:
    """Whoever calls this has decided that the calls run, so none waits for approval."""
    agent = Agent(name="This agent", functions=list(functions))
    yield from start(run, agent, [], {}, {}, None)
    run.context, thread, merger = context, run.state.thread, Merger()
    merger.add_whole({"choices": [{"message": {"tool_calls": plain(list(calls), _CALL)}}]})
    message = merger.reply("").message
    keys = [getattr(getattr(call, "id", None), "key", None) or new_id() for call in calls]
    run.state.apply(
        {"kind": "reply", "thread": None, "message": message, "keys": keys, "stop": None, "tokens": 0}
    )
    for call in thread.calls:
        call.needs, call.decision = "approval", {}
    try:
        yield from answer_calls(run, thread, (yield from run.tools_of(thread)), converse)
    except Exception as error:
        vars(error)["reported_so_far"] = _report(run, agent)
        raise
    return _report(run, agent)


def _report(run: Run, agent: Agent) -> Response:
    report, context = run.response(), run.context
    return Response(
        messages=[each for each in report.messages if each["role"] == "tool"],
        agent=None if report.agent is agent else report.agent,  # type: ignore[arg-type]
        context_variables={path[0]: context[path[0]] for path in run.state.changes if path[0] in context},
        record=report.record,
        output=run.state.thread.final,
    )


def function_result(returned: Any) -> Result:
    result = as_result(returned)
    outcome = outcome_of(result)
    return (
        result if result is returned or outcome.images else result.model_copy(update={"value": outcome.text})
    )


_CALL = {"id": None, "function": {"name": None, "arguments": None}}
