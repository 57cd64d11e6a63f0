"""The routes under the approver's token: calls that wait, and conversations that are with a person."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import types
from ..agent import Agent, Human
from ..base.messages import visible
from ..base.opening import opened
from ..base.text import Json, clip
from ..core import AsyncSwarm
from ..errors import ResumeError, UnknownConversationError
from ..graph import reachable
from . import bodies
from .access import Access
from .completion import Runs
from .ids import Ids, parts_of
from .refusals import Refusal, json_response, logger, refusal_for

PAGE = 100


class Office:
    def __init__(
        self,
        first: Agent,
        client: AsyncSwarm,
        access: Access,
        runs: Runs,
        context: Callable[[str, Request], Any] | None,
        max_body_bytes: int,
    ) -> None:
        self._first, self._client, self._access, self._runs = first, client, access, runs
        self._context, self._max_body_bytes, self._ids = context, max_body_bytes, Ids(client, first)
        self.routes = [
            Route("/v1/pending", self._pending),
            Route("/v1/decisions", self._decide, methods=["POST"]),
            Route("/v1/desk", self._desk),
            Route("/v1/desk/conversation", self._read),
            Route("/v1/desk/reply", self._reply, methods=["POST"]),
            Route("/v1/desk/hand_back", self._hand_back, methods=["POST"]),
        ]

    async def _pending(self, request: Request) -> Response:
        request = self._admit(request)
        paused, has_more = await self._page(request, pending=True)
        page = []
        for each in paused:
            try:
                page.append(_calls_of(each.id, await self._client.peek(each.id)))
            except UnknownConversationError as error:  # It was deleted since it was listed.
                logger.warning("Left %r out of the pending list: %s", each.id, error)
        return json_response({"object": "list", "data": page, "has_more": has_more})

    async def _decide(self, request: Request) -> Response:
        request = self._admit(request)
        given = await bodies.read(request, bodies.Decisions)
        stored_id = await self._ids.of(given.owner, given.conversation_id)
        decisions = given.model_dump(exclude={"owner", "conversation_id"})

        async def resume() -> Any:
            async with opened(self._context, given.owner, request) as context:
                return await self._client.resume(
                    stored_id, agent=self._first, context_variables=context, **decisions
                )

        try:  # The run is the owner's, so it goes on if the approver hangs up.
            return json_response(_calls_of(stored_id, await asyncio.shield(self._runs.start(resume))))
        except Exception as error:
            if type(error) is ResumeError:  # It says what is wrong with the decision, and names no more.
                raise Refusal(400, "invalid_decision", str(error)) from None
            raise refusal_for(error) from None

    async def _desk(self, request: Request) -> Response:
        request, people = self._admit(request), self._people()
        if name := request.query_params.get("agent"):
            people = [_named(name, people, "person")]
        queue, has_more = await self._page(request, agent=people)
        names = {name: each.name for each in people for name in (each.name, *each.former_names)}
        page = [parts_of(each.id) | {"agent": names[each.agent], "since": each.since} for each in queue]
        return json_response({"object": "list", "data": page, "has_more": has_more})

    async def _read(self, request: Request) -> Response:
        asked = self._admit(request).query_params
        if not (asked.get("owner") and asked.get("conversation_id")):
            raise Refusal(400, "invalid_request", "Name the conversation with ?owner= and &conversation_id=.")
        return _transcript(*await self._with_a_person(asked["owner"], asked["conversation_id"]))

    async def _reply(self, request: Request) -> Response:
        given = await bodies.read(self._admit(request), bodies.PersonsReply)
        return await self._write(given, messages=[{"role": "assistant", "content": given.content}])

    async def _hand_back(self, request: Request) -> Response:
        given = await bodies.read(self._admit(request), bodies.HandBack)
        agent = _named(given.agent, reachable(self._client.agents), "agent") if given.agent else self._first
        return await self._write(given, agent=agent)

    async def _write(self, given: bodies.ByApprover, **change: Any) -> Response:
        stored_id, _ = await self._with_a_person(given.owner, given.conversation_id)
        await self._client.update(stored_id, by=given.by, **change)
        return _transcript(stored_id, await self._client.peek(stored_id))

    def _admit(self, request: Request) -> Request:
        self._access.admit_approver(request)
        return bodies.limited(request, self._max_body_bytes)

    async def _page(self, request: Request, **filters: Any) -> tuple[list[Any], bool]:
        if not re.fullmatch("[0-9]{1,9}", offset := request.query_params.get("offset", "0")):
            raise Refusal(400, "invalid_request", "The offset must be a whole number.", "offset")
        found = (await self._ids.listed(int(offset) + PAGE + 1, **filters))[int(offset) :]
        return found[:PAGE], len(found) > PAGE

    def _people(self) -> list[Agent]:
        return [agent for agent in reachable(self._client.agents) if isinstance(agent, Human)]

    async def _with_a_person(self, owner: str, name: str) -> tuple[str, types.Snapshot]:
        """The token opens no other conversation."""
        stored = await self._client.peek(stored_id := await self._ids.of(owner, name))
        if not any(stored.agent in (each.name, *each.former_names) for each in self._people()):
            raise Refusal(409, "not_with_a_person", "The conversation is not with a person.")
        return stored_id, stored


def _named(name: str, agents: list[Agent], kind: str) -> Agent:
    if found := next((agent for agent in agents if agent.name == name), None):
        return found
    known = ", ".join(agent.name for agent in agents) or "none"
    raise Refusal(
        400, "unknown_agent", f"There is no {kind} named {clip(name, 80)!r}. There are: {known}.", "agent"
    )


def _calls_of(stored_id: str, stored: types.Response | types.Snapshot) -> Json:
    """The calls, and none of what was said."""
    calls = [call.model_dump(exclude={"tool_call_id"}) for call in stored.pending]
    return parts_of(stored_id) | {"stop_reason": stored.stop_reason, "pending": calls}


def _transcript(stored_id: str, stored: types.Snapshot) -> Response:
    standing = {
        "agent": stored.agent,
        "stop_reason": stored.stop_reason,
        "messages": visible(stored.messages),
    }
    return json_response(parts_of(stored_id) | standing)
