"""agno, as two agents, the first of which stops at its handoff tool.

Its own way to route, a `Team`, costs more, and gives the member a task instead of the conversation.
"""

import time

from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent, RunOutput
from agno.run.base import RunStatus
from agno.session import AgentSession
from agno.tools import tool
from openai import AsyncOpenAI

from .. import scenario


def build(workload):
    def blocking() -> str:
        return "support"

    async def unblocking() -> str:
        return "support"

    handoff = tool(name="transfer_to_support", description=scenario.HANDOFF, stop_after_tool_call=True)
    handoffs = [handoff(unblocking if workload.crowd else blocking)]
    model = OpenAIChat(id=scenario.MODEL, async_client=AsyncOpenAI(http_client=scenario.transport()))
    tools = scenario.tools(workload, asynchronous=workload.crowd)
    support = Agent(name="support", model=model, instructions=scenario.SUPPORT, tools=tools, telemetry=False)
    triage = Agent(name="triage", model=model, instructions=scenario.TRIAGE, tools=handoffs, telemetry=False)
    history = [Message(**message) for message in scenario.history(workload)]

    def asking(question):
        return [*history, Message(role="user", content=question)]

    def handed_over(question):
        messages = asking(question)
        assert triage.run(messages).tools[0].result == "support"
        return messages

    def plain(question):
        return support.run(handed_over(question)).content

    def streamed(question):
        events = support.run(handed_over(question), stream=True)
        return "".join(event.content or "" for event in events if isinstance(event, RunContentEvent))

    async def awaited(question):
        messages = asking(question)
        assert (await triage.arun(messages)).tools[0].result == "support"
        return (await support.arun(messages)).content

    return awaited if workload.crowd else streamed if workload.chunks else plain


def build_stored(workload):
    from agno.db.sqlite import SqliteDb  # Here, so that the other workloads do not carry SQLAlchemy.

    database = SqliteDb(db_file=scenario.database())
    model, tools = OpenAIChat(id=scenario.MODEL), scenario.tools(workload, asynchronous=False)

    def begin(name):
        database.upsert_session(
            AgentSession(session_id=name, agent_id="support", created_at=int(time.time()))
        )
        for number, (asked, answer) in enumerate(scenario.exchanges(workload)):
            run = RunOutput(
                run_id=f"{name}-{number}",
                agent_id="support",
                session_id=name,
                content=answer["content"],
                messages=[Message(**asked), Message(**answer)],
                status=RunStatus.completed,
            )
            database.upsert_run(run, session_id=name, run_index=number)
        support = Agent(
            id="support",
            model=model,
            instructions=scenario.SUPPORT,
            tools=tools,
            db=database,
            session_id=name,
            add_history_to_context=True,
            num_history_runs=workload.messages,  # All of them. It sends three unless told.
            cache_session=True,  # Its quickest setting: the session is not read again for each turn.
            telemetry=False,
        )
        return lambda question: support.run(question).content

    return begin
