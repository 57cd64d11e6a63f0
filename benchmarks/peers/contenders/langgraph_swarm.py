"""langgraph-swarm, with a checkpointer only where the others store the conversation too."""

import sqlite3

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk, convert_to_messages
from langchain_openai import ChatOpenAI
from langgraph_swarm import create_handoff_tool, create_swarm

from .. import scenario


def build(workload):
    model = ChatOpenAI(model=scenario.MODEL, http_async_client=scenario.transport())
    tools = scenario.tools(workload, asynchronous=workload.crowd)
    support = create_agent(model, tools, system_prompt=scenario.SUPPORT, name="support")
    handoff = create_handoff_tool(agent_name="support", description=scenario.HANDOFF)
    triage = create_agent(model, [handoff], system_prompt=scenario.TRIAGE, name="triage")
    app = create_swarm([triage, support], default_active_agent="triage").compile()
    history = convert_to_messages(scenario.history(workload))

    def state(question):
        return {"messages": [*history, {"role": "user", "content": question}]}

    def plain(question):
        return app.invoke(state(question))["messages"][-1].content

    def streamed(question):
        events = app.stream(state(question), stream_mode="messages", subgraphs=True)
        return "".join(chunk.content for _, (chunk, _) in events if isinstance(chunk, AIMessageChunk))

    async def awaited(question):
        return (await app.ainvoke(state(question)))["messages"][-1].content

    return awaited if workload.crowd else streamed if workload.chunks else plain


def build_stored(workload):
    """One agent needs no swarm around it, which would write checkpoints of its own."""
    from langgraph.checkpoint.sqlite import SqliteSaver

    saver = SqliteSaver(sqlite3.connect(scenario.database(), check_same_thread=False))
    model, tools = ChatOpenAI(model=scenario.MODEL), scenario.tools(workload, asynchronous=False)
    support = create_agent(model, tools, system_prompt=scenario.SUPPORT, checkpointer=saver)

    def begin(name):
        thread = {"configurable": {"thread_id": name}}
        support.update_state(thread, {"messages": scenario.history(workload)}, as_node="model")

        def converse(question):
            state = support.invoke({"messages": [{"role": "user", "content": question}]}, thread)
            return state["messages"][-1].content

        return converse

    return begin
