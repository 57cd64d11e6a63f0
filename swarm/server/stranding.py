"""Stored conversations that this version of the swarm cannot go on with."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ..base.effects import called
from ..core import AsyncSwarm, needs
from ..directory import Directory
from ..errors import ResumeError, StoreError, UsageError
from .refusals import Refusal, logger


@asynccontextmanager
async def explained(client: AsyncSwarm, stored_id: str, *, to_staff: bool) -> AsyncIterator[None]:
    """Inside it, a missing agent is a refusal and not a crash. Only staff learn the agents' names."""
    try:
        yield
    except ResumeError as error:
        if type(error) is not ResumeError:
            raise
        if to_staff:  # It says what is wrong with the decision, and names no more.
            raise Refusal(400, "invalid_decision", str(error)) from None
        logger.warning("A request to %r was sent again, and cannot go on. %s", stored_id, error)
        message = "This request was sent before, and its run can no longer go on. Read the conversation."
        raise Refusal(409, "request_interrupted", message) from None
    except UsageError:
        if not (problem := await _missing_agent(client, stored_id)):
            raise
        logger.warning("Conversation %r is stranded. %s", stored_id, problem)
        vague = "The conversation is with an agent that this server no longer has. Start another."
        raise Refusal(409, "agent_removed", f"{problem} Nothing changed." if to_staff else vague) from None


async def _missing_agent(client: AsyncSwarm, stored_id: str) -> str | None:
    with suppress(StoreError):
        entries, _ = await called(client.store.read, stored_id, for_store=True)
        directory = Directory(client.agents)
        try:
            for need in needs(entries):
                directory.find(need.agent)
        except UsageError as error:
            return str(error)
    return None
