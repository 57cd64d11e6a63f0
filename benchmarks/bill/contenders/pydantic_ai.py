"""pydantic-ai, with a programmatic hand-off: an agent's output names the next one, which gets its messages."""

from pydantic import create_model
from pydantic_ai import Agent, ToolOutput
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from .. import scenario


def build(vendor, address, caches=False):
    name = scenario.MODELS[vendor]
    if vendor == "openai":
        model = OpenAIResponsesModel(name, provider=OpenAIProvider(base_url=f"{address}/v1"))
    else:
        model = AnthropicModel(name, provider=AnthropicProvider(base_url=address))
    handoffs = {
        each: ToolOutput(create_model(each), name=f"transfer_to_{each}", description=f"Transfer to {each}.")
        for each in scenario.AGENTS
    }
    agents = {
        each: Agent(
            model,
            name=each,
            instructions=scenario.instructions(each),
            tools=scenario.tools(each),
            output_type=[str, *(handoff for other, handoff in handoffs.items() if other != each)],
            # Without a limit of its own it streams, which changes nothing that is billed.
            model_settings={"max_tokens": 4096, "cache": caches},
        )
        for each in scenario.AGENTS
    }

    def start():
        messages, holder = [], scenario.AGENTS[0]

        def send(text):
            nonlocal messages, holder
            result = agents[holder].run_sync(text, message_history=messages)
            messages = result.all_messages()
            if isinstance(result.output, str):
                return result.output
            holder = type(result.output).__name__
            return send(None)

        return send

    return start
