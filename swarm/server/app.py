"""The routes."""

import asyncio
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from .. import types
from ..agent import Agent
from ..base.effects import called
from ..base.text import Json, clip, legal_name
from ..core import AsyncSwarm
from ..errors import ResumeError, SwarmError, UnknownConversationError, UsageError
from ..schemas.base_schemas import ModelCard
from . import bodies, speakers
from .access import Access, unknown_caller
from .completion import Completion, Runs
from .refusals import INTERNAL, Refusal, json_response, logger, refusal_for
from .reply import Answer, visible

ONLY_OWNER = "default"
MAX_OWNER_LENGTH = 120
PAGE = 100


class Server(Starlette):
    """Run it with any ASGI server, or mount it in another app."""

    def __init__(
        self,
        agent: Agent,
        client: AsyncSwarm | None = None,
        *,
        token: str | None = None,
        approver_token: str | None = None,
        hosts: Iterable[str] = (),
        owner: Callable[[Request], Any] | None = None,
        context: Callable[[str, Request], Any] | None = None,
        model_override: str | None = None,
        max_body_bytes: int = 4 * 2**20,
        max_turns: int = 25,
        max_runs: int = 512,
    ) -> None:
        """
        Args:
            agent: Where every chat starts. Its name is the model's id.
            client: Its store, if it has one, keeps conversations.
            token: The API key that callers must send.
            approver_token: The API key that reads and decides pending calls.
            hosts: The host names to answer under. With neither these nor a token, loopback only.
            owner: Gives the id of the user who sent a request, or None to refuse it.
            context: Gives an owner's context variables. On a decision, the request is the approver's.
            max_turns: Model calls for one message.
            max_runs: Runs at once, in this process.
        """
        if not isinstance(agent, Agent) or not isinstance(client, AsyncSwarm | None):
            raise UsageError("Server takes an Agent and, optionally, an AsyncSwarm.")
        if hosts and not (token or owner):
            raise UsageError("hosts= opens the server to other machines, so it needs token= or owner=.")
        self._agent, self._client = agent, client or AsyncSwarm()
        self._client.agents = [*self._client.agents, agent]
        if approver_token and not self._client.store:
            raise UsageError("An approver token needs a store, where conversations wait for decisions.")
        self._access = Access(token, approver_token, hosts)
        self._owner, self._context = owner, context
        self._options: Json = {"max_turns": max_turns, "model_override": model_override}
        self._max_body_bytes, self._runs = max_body_bytes, Runs(max_runs)
        self._card = ModelCard(id=agent.name).model_dump()
        self._prefix = f"{legal_name(agent.name)}/"  # Swarms that share a store stay apart.
        self._speakers = speakers.Speakers(self._client, agent)
        routes = [
            Route("/health", _health),
            Route("/v1/models", self._models),
            Route("/v1/models/{model:path}", self._model),
            Route("/v1/chat/completions", self._chat, methods=["POST"]),
            Route("/v1/conversations/{name}", self._conversation),
            Route("/v1/pending", self._pending),
            Route("/v1/decisions", self._decide, methods=["POST"]),
        ]
        handlers = {
            HTTPException: _refuse,
            SwarmError: _refuse,
            ClientDisconnect: _hang_up,
            Exception: _crash,
        }
        super().__init__(routes=routes, exception_handlers=handlers)

    async def _models(self, request: Request) -> Response:
        await self._admit(request)
        return json_response({"object": "list", "data": [self._card]})

    async def _model(self, request: Request) -> Response:
        await self._admit(request)
        self._check_model(request.path_params["model"])
        return json_response(self._card)

    async def _chat(self, request: Request) -> Response:
        request, owner = await self._admit(request)
        asked = await bodies.read(request, bodies.ChatRequest)
        self._check_model(asked.model)
        messages, chat = asked.visible_messages(), [self._prefix, owner]
        stored_id = asked.conversation_id and self._stored_id(owner, asked.conversation_id)
        agent = await self._speakers.find(speakers.reply_digests(chat, messages))
        context = await self._context_of(owner, request)
        run = partial(self._client.run, agent, messages, context, conversation_id=stored_id, **self._options)
        reply = Answer(self._client, run, bool(asked.stream))

        async def note_speaker() -> None:
            if not stored_id:
                shown = [*messages, {"role": "assistant", "content": reply.text}]
                await self._speakers.note(speakers.digest(chat, shown), reply.response.agent)

        return Completion(asked, reply, self._runs, note_speaker)

    async def _conversation(self, request: Request) -> Response:
        _, owner = await self._admit(request)
        name = request.path_params["name"]
        stored = await self._client.peek(self._stored_id(owner, name))
        standing = {"conversation_id": name, "agent": stored.agent, "stop_reason": stored.stop_reason}
        return json_response(standing | {"messages": list(visible(stored.messages))})

    async def _pending(self, request: Request) -> Response:
        self._access.admit_approver(request)
        if not re.fullmatch("[0-9]{1,9}", offset := request.query_params.get("offset", "0")):
            raise Refusal(400, "invalid_request", "The offset must be a whole number.", "offset")
        assert self._client.store
        paused = await called(partial(self._client.store.list, pending=True), for_store=True)
        ids = [each.id for each in reversed(paused) if each.id.startswith(self._prefix)][int(offset) :]
        page = []
        for stored_id in ids[:PAGE]:
            try:
                page.append(self._for_approver(stored_id, await self._client.peek(stored_id)))
            except UnknownConversationError as error:  # It was deleted since it was listed.
                logger.warning("Left %r out of the pending list: %s", stored_id, error)
        return json_response({"object": "list", "data": page, "has_more": len(ids) > PAGE})

    async def _decide(self, request: Request) -> Response:
        self._access.admit_approver(request)
        request = bodies.limited(request, self._max_body_bytes)
        given = await bodies.read(request, bodies.Decisions)
        resume = partial(
            self._client.resume,
            stored_id := self._stored_id(given.owner, given.conversation_id),
            agent=self._agent,
            context_variables=await self._context_of(given.owner, request),
            **given.model_dump(include={"approve", "deny", "results"}),
        )
        try:  # The run is the owner's, so it goes on if the approver hangs up.
            return json_response(
                self._for_approver(stored_id, await asyncio.shield(self._runs.start(resume)))
            )
        except Exception as error:
            if type(error) is ResumeError:  # It says what is wrong with the decision, and names no more.
                raise Refusal(400, "invalid_decision", str(error)) from None
            raise refusal_for(error) from None

    async def _admit(self, request: Request) -> tuple[Request, str]:
        self._access.admit_user(request)
        request = bodies.limited(request, self._max_body_bytes)
        owner = await called(self._owner, request) if self._owner else ONLY_OWNER
        if not owner:
            raise unknown_caller()
        if not isinstance(owner, str):  # Two objects may print alike, and would then share conversations.
            raise UsageError(f"The owner function must return a str or None, not {type(owner).__name__}.")
        return request, owner

    async def _context_of(self, owner: str, request: Request) -> Any:
        return await called(self._context, owner, request) if self._context else None

    def _check_model(self, model: str) -> None:
        if model != self._card["id"]:
            message = f"There is no model {clip(model, 80)!r}. This server has {self._card['id']!r}."
            raise Refusal(404, "model_not_found", message, "model")

    def _stored_id(self, owner: str, name: str) -> str:
        """The owner is part of the id, and a name has no slash. So no name leads to another's conversation."""
        if not self._client.store:
            raise Refusal(400, "no_store", "This server keeps no conversations.", "conversation_id")
        if len(owner) > MAX_OWNER_LENGTH or not owner.isprintable():
            raise Refusal(400, "invalid_owner", f"An owner is up to {MAX_OWNER_LENGTH} printable characters.")
        if not re.fullmatch(bodies.NAME, name):
            raise UnknownConversationError(name)
        return f"{self._prefix}{owner}/{name}"

    def _for_approver(self, stored_id: str, stored: types.Response | types.Snapshot) -> Json:
        """The calls, and none of what was said."""
        owner, _, name = stored_id.removeprefix(self._prefix).rpartition("/")
        calls = [call.model_dump(exclude={"tool_call_id"}) for call in stored.pending]
        return {"owner": owner, "conversation_id": name, "stop_reason": stored.stop_reason, "pending": calls}


async def _health(request: Request) -> Response:
    return json_response({"status": "ok"})


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_for(error).response()


async def _hang_up(request: Request, error: Exception) -> Response:
    return Response(status_code=499)


async def _crash(request: Request, error: Exception) -> Response:
    """Starlette raises the error again afterwards, for the ASGI server to log."""
    return Refusal(*INTERNAL).response()
