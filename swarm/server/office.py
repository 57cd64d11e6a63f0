"""The routes under the approver's token: calls that wait, and conversations that are with a person."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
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
from ..errors import UnknownConversationError
from ..graph import reachable
from . import bodies
from .access import Access
from .callers import KEY_HEADER, caller_of
from .ids import Ids, parts_of
from .refusals import Refusal, json_response, logger, refusal_for
from .resends import Job, Resends
from .runs import Runs
from .stranding import explained
from .uploads import Uploads

PAGE = 100


class Office:
    def __init__(
        self,
        first: Agent,
        client: AsyncSwarm,
        access: Access,
        runs: Runs,
        resends: Resends,
        context: Callable[[str, Request], Any] | None,
        uploads: Uploads,
    ) -> None:
        self._first, self._client, self._access, self._runs = first, client, access, runs
        self._resends, self._context, self._uploads, self._ids = resends, context, uploads, Ids(client, first)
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

        async def resume(act: Callable[[], Awaitable[None]]) -> Json:
            """The engine spends a decision once, so a second run would repeat nothing."""
            async with (
                explained(self._client, stored_id, to_staff=True),
                opened(self._context, given.owner, request) as context,
            ):
                response = await self._client.resume(
                    stored_id, agent=self._first, context_variables=context, **decisions
                )
            return _calls_of(stored_id, response)

        return await self._once(request, given, Job(resume, stored_id))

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
        stored_id = await self._ids.of(asked["owner"], asked["conversation_id"])
        return json_response(_transcript(stored_id, await self._with_a_person(stored_id)))

    async def _reply(self, request: Request) -> Response:
        given = await bodies.read(request := self._admit(request), bodies.PersonsReply)
        return await self._write(request, given, messages=[{"role": "assistant", "content": given.content}])

    async def _hand_back(self, request: Request) -> Response:
        given = await bodies.read(request := self._admit(request), bodies.HandBack)
        agent = _named(given.agent, reachable(self._client.agents), "agent") if given.agent else self._first
        return await self._write(request, given, agent=agent)

    async def _write(self, request: Request, given: bodies.ByApprover, **change: Any) -> Response:
        stored_id = await self._ids.of(given.owner, given.conversation_id)

        async def update(act: Callable[[], Awaitable[None]]) -> Json:
            await self._with_a_person(stored_id)
            await act()
            async with explained(self._client, stored_id, to_staff=True):
                await self._client.update(stored_id, by=given.by, **change)
            return _transcript(stored_id, await self._client.peek(stored_id))

        return await self._once(request, given, Job(update, stored_id))

    async def _once(self, request: Request, given: bodies.ByApprover, job: Job) -> Response:
        """The run is the owner's, so it goes on if the approver hangs up."""
        try:
            if KEY_HEADER not in request.headers:
                return json_response(await asyncio.shield(self._runs.start(partial(job.work, _nothing))))
            caller = await caller_of(request, [self._ids.prefixes[-1]], given)
            answer = await asyncio.shield(
                self._resends.apart.start(partial(self._resends.answer, caller, job))
            )
            return json_response(answer, headers=caller.told)
        except Exception as error:
            raise refusal_for(error) from None

    def _admit(self, request: Request) -> Request:
        self._access.admit_approver(request)
        return self._uploads.limited(request)

    async def _page(self, request: Request, **filters: Any) -> tuple[list[Any], bool]:
        if not re.fullmatch("[0-9]{1,9}", offset := request.query_params.get("offset", "0")):
            raise Refusal(400, "invalid_request", "The offset must be a whole number.", "offset")
        found = (await self._ids.listed(int(offset) + PAGE + 1, **filters))[int(offset) :]
        return found[:PAGE], len(found) > PAGE

    def _people(self) -> list[Agent]:
        return [agent for agent in reachable(self._client.agents) if isinstance(agent, Human)]

    async def _with_a_person(self, stored_id: str) -> types.Snapshot:
        """The token opens no other conversation."""
        stored = await self._client.peek(stored_id)
        if not any(stored.agent in (each.name, *each.former_names) for each in self._people()):
            raise Refusal(409, "not_with_a_person", "The conversation is not with a person.")
        return stored


async def _nothing() -> None:
    pass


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


def _transcript(stored_id: str, stored: types.Snapshot) -> Json:
    standing = {
        "agent": stored.agent,
        "stop_reason": stored.stop_reason,
        "messages": visible(stored.messages),
    }
    return parts_of(stored_id) | standing
