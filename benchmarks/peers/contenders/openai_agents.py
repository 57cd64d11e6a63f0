"""openai-agents, on Chat Completions. It is async inside, so it is awaited on a loop that stays open."""

import asyncio

from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    input_guardrail,
    output_guardrail,
    set_trace_processors,
    set_tracing_disabled,
)
from agents.tracing.processor_interface import TracingExporter
from agents.tracing.processors import BatchTraceProcessor
from openai import AsyncOpenAI

from .. import scenario


def build(workload):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(scenario.MODEL, AsyncOpenAI(http_client=scenario.transport()))
    tools = [function_tool(function) for function in scenario.tools(workload, asynchronous=True)]
    support = Agent(name="support", model=model, instructions=scenario.SUPPORT, tools=tools)
    triage = Agent(name="triage", model=model, instructions=scenario.TRIAGE, handoffs=[support])
    history = scenario.history(workload)

    async def plain(question):
        return (await Runner.run(triage, [*history, {"role": "user", "content": question}])).final_output

    async def streamed(question):
        result = Runner.run_streamed(triage, [*history, {"role": "user", "content": question}])
        pieces = []
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                pieces.append(event.data.delta)
        return "".join(pieces)

    return streamed if workload.chunks else plain


def build_stored(workload):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(scenario.MODEL, AsyncOpenAI())
    tools = [function_tool(function) for function in scenario.tools(workload, asynchronous=True)]
    support = Agent(name="support", model=model, instructions=scenario.SUPPORT, tools=tools)

    def begin(name):
        session = SQLiteSession(name, scenario.database())  # Kept, so that no turn pays for opening it.
        asyncio.run(session.add_items(scenario.history(workload)))

        async def converse(question):
            return (await Runner.run(support, question, session=session)).final_output

        return converse

    return begin


def build_guarded(workload):
    class Nowhere(TracingExporter):
        def export(self, items):
            pass

    @input_guardrail(run_in_parallel=False)  # As ours: what it stops must not reach the model.
    async def proper_input(context, agent, text):
        return GuardrailFunctionOutput(None, scenario.is_improper(text))

    @output_guardrail
    async def proper_output(context, agent, text):
        return GuardrailFunctionOutput(None, scenario.is_improper(text))

    set_trace_processors([BatchTraceProcessor(Nowhere())])  # In place of the one that posts to OpenAI.
    set_tracing_disabled(False)
    model = OpenAIChatCompletionsModel(scenario.MODEL, AsyncOpenAI())
    look_up, *others = scenario.tools(workload, asynchronous=True)
    gated = function_tool(look_up, is_enabled=lambda run, agent: run.context["verified"])
    tools = [gated, *map(function_tool, others)]
    support = Agent(
        name="support",
        model=model,
        instructions=scenario.SUPPORT,
        tools=tools,
        output_guardrails=[proper_output],
    )
    triage = Agent(
        name="triage",
        model=model,
        instructions=scenario.TRIAGE,
        handoffs=[support],
        input_guardrails=[proper_input],
    )
    settings = RunConfig(trace_include_sensitive_data=False)  # Our spans hold no text either.

    async def converse(question):
        result = await Runner.run(triage, question, context={"verified": True}, run_config=settings)
        return result.final_output

    return converse
