"""openai-agents, on Chat Completions.

`lenient` tells the model of an unknown tool instead of raising, and `prompt` adds the recommended prefix.
`history` is "filter" for its `remove_all_tools`, "nested" for its summary at a handoff, or "hidden" for a
filter of ours that drops only the handoffs.
"""

from itertools import groupby

from agents import (
    Agent,
    ItemHelpers,
    MessageOutputItem,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    function_tool,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.extensions.handoff_prompt import prompt_with_handoff_instructions
from agents.run import ModelInputData
from openai import AsyncOpenAI

from ..conversation import MODEL


def build(roles, url, lenient=False, prompt=False, history=None):
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url))
    agents = [
        Agent(
            name=role.name,
            handoff_description=role.description,
            instructions=prompt_with_handoff_instructions(role.instructions) if prompt else role.instructions,
            tools=[function_tool(tool) for tool in role.tools],
            model=model,
        )
        for role in roles
    ]
    for each in agents:
        each.handoffs = [other for other in agents[1:] if other is not each]
    config = RunConfig(
        tracing_disabled=True,
        tool_not_found_behavior="return_error_to_model" if lenient else "raise_error",
        handoff_input_filter=remove_all_tools if history == "filter" else None,
        nest_handoff_history=history == "nested",
        call_model_input_filter=hide_handoffs if history == "hidden" else None,
    )
    agent, items = agents[0], []

    def send(message):
        nonlocal agent, items
        result = Runner.run_sync(agent, [*items, {"role": "user", "content": message}], run_config=config)
        # Otherwise what a handoff's filter removed would be back with the next message.
        agent, items = result.last_agent, result.to_input_list(mode="normalized")
        spoken = (item for item in result.new_items if isinstance(item, MessageOutputItem))
        return "\n\n".join(map(ItemHelpers.text_message_output, spoken))

    return send


def hide_handoffs(data):
    """Drop each handoff's call and result, and the prose of its reply. A refused one stays, with its error."""
    items = data.model_data.input
    # A handoff that lost to another in the same reply goes too.
    results = '{"assistant":', "Multiple handoffs detected"
    hidden = {item["call_id"] for item in items if str(item.get("output")).startswith(results)}
    kept = []
    for _, group in groupby(items, key=is_from_model):
        group = list(group)
        if any(item.get("call_id") in hidden for item in group):
            group = [item for item in group if item.get("role") != "assistant"]
        kept += [item for item in group if item.get("call_id") not in hidden]
    return ModelInputData(kept, data.model_data.instructions)


def is_from_model(item):
    return item.get("role") == "assistant" or item.get("type") == "function_call"
