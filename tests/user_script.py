"""A user's program, for type checkers only. Each `type: ignore` marks a slip that they must catch."""

from typing import Any, assert_type

from swarm import Agent, AsyncStream, AsyncSwarm, CallId, PendingCall, Response, Result, Stream, Swarm, tool
from swarm.history import last_exchanges
from swarm.schemas import MCPConnection


class Desk(Agent):
    floor: int = 0


class Reception(Desk):
    name: str = "Reception"
    system_prompt: str = "A field of its own."


@tool
def look_up(order_id: str) -> str:
    return order_id


@tool(approval=True)
def refund(amount: float, key: CallId) -> Result:
    return Result(value=amount, agent=desks[0], context_variables={"key": key})


@tool(read_only=True, timeout=2)
async def stock(item: str) -> int:
    return len(item)


desks = [Desk(name="Sales", floor=1), Desk(agent_name="Refunds", system_prompt="Refund.", tools=[refund])]
triage = Agent(
    functions=[look_up, stock, desks[0].as_tool(), {"type": "function"}],
    handoffs=desks,
    history=last_exchanges(3),
    mcp_connections=MCPConnection(command="server"),
)
triage.handoffs.append(Agent(agent_name="Other", model_name="small"))
messages = [{"role": "user", "content": "Hi"}]

assert_type(desks[0].floor, int)
assert_type(look_up("A-17"), str)
assert_type(tool(look_up, approval=True)("A-17"), str)


def converse(client: Swarm, stream: bool) -> None:
    paused = client.run(triage, messages, {"user": "Ada"}, conversation_id="c1")
    assert_type(paused, Response)
    assert_type(paused.agent, Agent)
    assert_type(paused.pending, list[PendingCall])
    assert_type(client.run(triage, messages, stream=True), Stream)
    assert_type(client.run(triage, messages, stream=stream), Response | Stream)
    assert_type(client.resume(paused, approve=[paused.pending[0].id]), Response)
    for chunk in client.resume("c1", deny={"id": "No."}, stream=True):
        assert_type(chunk, dict[str, Any])


async def converse_async(stream: bool) -> None:
    async with AsyncSwarm() as client:
        assert_type(await stock("tea"), int)
        assert_type(await client.run(triage, messages), Response)
        assert_type(await client.run(triage, messages, stream=True), AsyncStream)
        assert_type(await client.run(triage, messages, stream=stream), Response | AsyncStream)
        assert_type(await client.resume("c1", results={"id": 1}), Response)
        async for chunk in await client.resume("c1", stream=True):
            assert_type(chunk, dict[str, Any])


def slips(client: Swarm) -> None:
    Agent(functions=[look_up("A-17")])  # type: ignore[list-item]
    Agent(handoffs=["Sales"])  # type: ignore[list-item]
    Desk(floor="first")  # type: ignore[arg-type]
    Result(agent="Sales")  # type: ignore[arg-type]
    tool(look_up, aproval=True)  # type: ignore[call-overload]
    client.run(triage, messages, conversaton_id="c1")  # type: ignore[call-overload]
    print(triage.agent_name)  # type: ignore[attr-defined]
