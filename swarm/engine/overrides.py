"""Calling the methods that a Swarm program has overridden, and reading what they return."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..base.effects import Do, Flow
from ..base.text import Json
from ..models.exchange import Exchange
from ..models.merging import Reply
from ..tools.toolbox import Toolbox, toolbox
from ..types import Response, Result
from .context import private_copy
from .response import Stopwatch
from .run import Run
from .state import NOT_RUN, OpenCall, Thread
from .tool_call import Checked, Outcome, outcome_of, record


def ask_hook(
    hook: Callable[..., Any], run: Run, thread: Thread, tools: Toolbox, exchange: Exchange, provider: Any
) -> Flow[Reply]:
    """An overridden `get_chat_completion` knows only Swarm's fields, so the rest is folded into those."""
    agent, question, override = thread.agent, exchange.question, run.state.options.model_override
    if (
        provider is not agent.provider
        or question.tool_choice != agent.tool_choice
        or len(tools) > len(agent.functions)
    ):
        plain: Json = {
            "handoffs": [],
            "mcp_connections": [],
            "output_type": None,
            "instructions": question.instructions,
        }
        agent = agent.model_copy(
            update=plain
            | {"functions": list(tools.values()), "tool_choice": question.tool_choice, "provider": provider}
        )
    answer = yield Do(
        partial(
            hook,
            agent=agent,
            history=private_copy(question.history),
            context_variables=run.context,
            model_override=override if question.model == agent.model else question.model,
            stream=question.stream,
            debug=run.debug,
        )
    )
    return (yield from exchange.read(answer))


class KeyedId(str):
    """A provider's call id that carries our own through a hook, since `CallId` must never repeat."""

    key: str

    @classmethod
    def of(cls, call: OpenCall) -> "KeyedId":
        keyed = cls(call.id)
        keyed.key = call.key
        return keyed


def is_for_hook(thread: Thread, call: OpenCall, planned: Checked | Outcome) -> bool:
    """A hook gets the functions that may run, and unknown names, which may be tools of its own."""
    if isinstance(planned, Checked):
        return planned.tool.function is not None and planned.tool.handoff is None
    # It looks functions up by `__name__`, which must not become a way round a renamed tool's approval.
    alias = any(getattr(each, "__name__", None) == call.name for each in thread.agent.functions)
    return planned.error == "unknown tool" and not alias


def answer_by_hook(run: Run, thread: Thread, calls: list[OpenCall], tools: Toolbox) -> Flow[None]:
    """An overridden `handle_tool_calls` runs the calls, and we record what it reports."""
    from openai.types.chat import ChatCompletionMessageToolCall

    sent = []
    for call in calls:
        yield from run.commit({"kind": "claim", "call": call.key})
        function = {"name": call.name, "arguments": call.arguments}
        sent.append(
            ChatCompletionMessageToolCall.construct(id=KeyedId.of(call), type="function", function=function)
        )
    own = toolbox(thread.agent.model_copy(update={"handoffs": []}))
    functions = [*thread.agent.functions, *(tool for name, tool in tools.items() if name not in own)]
    watch, hook = Stopwatch(), run.services.hooks["handle_tool_calls"]
    try:
        report = yield Do(partial(hook, sent, functions, run.watch_context(), run.debug))
    except Exception as error:
        if so_far := getattr(error, "reported_so_far", None):  # From the stock method, through `super()`.
            yield from _record_report(run, thread, calls, so_far, watch.read())
        raise
    yield from _record_report(run, thread, calls, report, watch.read())


def _record_report(
    run: Run, thread: Thread, calls: list[OpenCall], report: Response, timing: Json
) -> Flow[None]:
    answers = {message.get("tool_call_id"): message for message in report.messages}
    steps = {step.tool_call_id: step for step in report.record.steps}
    # A report has one agent and one context for all its calls. Only the stock method's says whose they are.
    carrier = next((call_id for call_id, step in steps.items() if step.handoff), calls[-1].id)
    for call in calls:
        answer = answers.get(call.id, {"content": NOT_RUN})
        result = Result(value=answer.get("content"))
        result.final = report.output is not None and result.value == report.output
        if call.id == carrier:
            result.agent, result.context_variables = report.agent, report.context_variables
        outcome = outcome_of(result)
        outcome.images, outcome.timing = answer.get("images", []), timing
        outcome.error = getattr(steps.get(call.id), "error", None)
        yield from record(run, thread, call, outcome)
