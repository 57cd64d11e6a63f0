"""langgraph-swarm, with the checkpointer that its manual asks for. It tells the model of an unknown tool.

It recommends no prompt, so `prompt` borrows openai-agents'. It has no ready filter, so both kinds of `history`
are middleware of ours: "filter" does what `remove_all_tools` does there, and "hidden" drops only the handoffs.
"""

from agents.extensions.handoff_prompt import prompt_with_handoff_instructions
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph_swarm import create_handoff_tool, create_swarm

from ..conversation import MODEL


def build(roles, url, prompt=False, history=None):
    model = ChatOpenAI(model=MODEL, base_url=url)
    middleware = {None: [], "filter": [remove_all_tools], "hidden": [hide_handoffs]}[history]
    agents = []
    for role in roles:
        handoffs = [
            create_handoff_tool(
                agent_name=other.name, description=f"Transfer to {other.name}. {other.description}"
            )
            for other in roles[1:]
            if other is not role
        ]
        system = prompt_with_handoff_instructions(role.instructions) if prompt else role.instructions
        tools = [*role.tools, *handoffs]
        agents.append(create_agent(model, tools, system_prompt=system, name=role.name, middleware=middleware))
    app = create_swarm(agents, default_active_agent=roles[0].name).compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}

    def send(message):
        messages = app.invoke({"messages": [{"role": "user", "content": message}]}, config)["messages"]
        asked = max(position for position, each in enumerate(messages) if each.type == "human")
        return "\n\n".join(each.text for each in messages[asked:] if each.type == "ai" and each.text)

    return send


def is_handoff_result(message):
    return message.type == "tool" and message.text.startswith("Successfully transferred")


@wrap_model_call
def remove_all_tools(request, ask):
    """Drop every call and result up to the last handoff, and keep the prose."""
    messages = request.messages
    end = max((position + 1 for position, each in enumerate(messages) if is_handoff_result(each)), default=0)
    prose = [each for each in messages[:end] if each.type != "tool" and each.text]
    earlier = [AIMessage(each.text) if each.type == "ai" else each for each in prose]
    return ask(request.override(messages=earlier + messages[end:]))


@wrap_model_call
def hide_handoffs(request, ask):
    """Drop each handoff's call and result, and the prose of its reply. A refused one stays, with its error."""
    results = [each for each in request.messages if each.type == "tool"]
    hidden = {each.tool_call_id for each in results if is_handoff_result(each)}
    # A handoff loses the results of the reply's other calls, and a call cannot be sent without one.
    answered = {each.tool_call_id for each in results} - hidden
    kept = []
    for each in request.messages:
        if each.type == "ai" and any(call["id"] in hidden for call in each.tool_calls):
            if calls := [call for call in each.tool_calls if call["id"] in answered]:
                kept.append(AIMessage("", tool_calls=calls))
        elif not is_handoff_result(each):
            kept.append(each)
    return ask(request.override(messages=kept))
