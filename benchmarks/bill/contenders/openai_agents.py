"""openai-agents reaches Claude through its LiteLLM extension, where LiteLLM's docs say how to add markers.

On OpenAI it has no setting that puts a breakpoint after the instructions, so both rows are the same there.
"""

from agents import Agent, ModelSettings, OpenAIResponsesModel, Runner, function_tool
from agents.extensions.models.litellm_model import LitellmModel
from openai import AsyncOpenAI

from .. import scenario

MARKERS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]


def build(vendor, address, caches=False):
    name, settings = scenario.MODELS[vendor], ModelSettings()
    if vendor == "openai":
        model = OpenAIResponsesModel(name, AsyncOpenAI(base_url=f"{address}/v1"))
    else:
        model = LitellmModel(f"anthropic/{name}", base_url=address)
        settings = ModelSettings(extra_args={"cache_control_injection_points": MARKERS} if caches else None)
    agents = [
        Agent(
            name=each,
            model=model,
            model_settings=settings,
            instructions=scenario.instructions(each),
            tools=[function_tool(function) for function in scenario.tools(each)],
        )
        for each in scenario.AGENTS
    ]
    for agent in agents:
        agent.handoffs = [other for other in agents if other is not agent]

    def start():
        items, holder = [], agents[0]

        def send(text):
            nonlocal items, holder
            result = Runner.run_sync(holder, [*items, {"role": "user", "content": text}])
            items, holder = result.to_input_list(), result.last_agent
            return result.final_output

        return send

    return start
