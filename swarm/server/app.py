"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ..agent import Agent
from ..base.effects import called
from ..base.messages import visible
from ..base.text import Json, clip
from ..core import AsyncSwarm
from ..errors import SwarmError, UnknownConversationError, UsageError
from ..schemas.base_schemas import ModelCard
from . import bodies
from .access import Access, unknown_caller
from .background import is_background
from .callers import caller_of, sender_of
from .chats import Chat, Chats
from .completion import Completion
from .ids import Ids
from .office import Office
from .refusals import INTERNAL, Refusal, json_response, logger, refusal_for
from .resends import Resends
from .runs import Runs
from .uploads import Uploads

ONLY_OWNER = "default"
NO_TOOLS = "-no-tools"
"""Ends the id of the second model."""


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
        upload_seconds: float = 60,
        linger_seconds: float = 30,
        detect_background: bool = True,
    ) -> None:
        """
        Args:
            agent: Where every chat starts. Its name is the model's id.
            client: Its store, if it has one, keeps conversations.
            token: The API key that callers must send.
            approver_token: The API key that decides pending calls, and answers for a `Human`.
            hosts: The host names to answer under. With neither these nor a token, loopback only.
            owner: Gives the id of the user who sent a request, or None to refuse it.
            context: Gives an owner's context variables. On a decision, the request is the approver's.
                A generator yields them, and goes on when the run has ended.
            max_turns: Model calls for one message.
            max_runs: Runs at once, in this process.
            upload_seconds: For a request's body to arrive.
            linger_seconds: How long a run goes on for a caller who has left and may send the request again.
            detect_background: Whether what looks like a chat UI's own prompt is answered with no tools.
        """
        if not isinstance(agent, Agent) or not isinstance(client, AsyncSwarm | None):
            raise UsageError("Server takes an Agent and, optionally, an AsyncSwarm.")
        if hosts and not (token or owner):
            raise UsageError("hosts= opens the server to other machines, so it needs token= or owner=.")
        if not (upload_seconds > 0 and linger_seconds >= 0):
            raise UsageError("upload_seconds must be more than 0, and linger_seconds 0 or more.")
        self._agent, self._client = agent, client or AsyncSwarm()
        self._client.agents = [*self._client.agents, agent]
        if approver_token and not self._client.store:
            raise UsageError("An approver token needs a store, where conversations wait for decisions.")
        self._access = Access(token, approver_token, hosts)
        self._owner, self._detect_background = owner, detect_background
        self._has_unnamed_users = context is not None and owner is None
        self._uploads, self._runs = Uploads(max_body_bytes, upload_seconds), Runs(max_runs)
        self._resends = Resends(self._client, self._runs, max_runs, linger_seconds)
        self._cards = [ModelCard(id=agent.name + ending).model_dump() for ending in ("", NO_TOOLS)]
        self._ids = Ids(self._client, agent)
        options: Json = {"max_turns": max_turns, "model_override": model_override}
        self._chats = Chats(agent, self._client, self._runs, self._resends, context, options)
        office = Office(agent, self._client, self._access, self._runs, self._resends, context, self._uploads)
        routes = [
            Route("/health", _health),
            Route("/v1/models", self._models),
            Route("/v1/models/{model:path}", self._model),
            Route("/v1/chat/completions", self._chat, methods=["POST"]),
            Route("/v1/conversations/{name}", self._conversation),
            Route("/v1/conversations/{name}", self._delete, methods=["DELETE"]),
            *office.routes,
        ]
        handlers = {
            HTTPException: _refuse,
            SwarmError: _refuse,
            ClientDisconnect: _hang_up,
            Exception: _crash,
        }
        super().__init__(routes=routes, exception_handlers=handlers, lifespan=self._lifespan)
        self.router.default = _no_route

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        """Without it nothing is lost, but the process may end before a context function has closed."""
        yield
        await asyncio.gather(self._resends.apart.end(), self._runs.end())

    async def _models(self, request: Request) -> Response:
        await self._admit(request)
        return json_response({"object": "list", "data": self._cards})

    async def _model(self, request: Request) -> Response:
        await self._admit(request)
        return json_response(self._card(request.path_params["model"]))

    async def _chat(self, request: Request) -> Response:
        request, owner = await self._admit(request)
        asked = await bodies.read(request, bodies.ChatRequest)
        has_tools = self._card(asked.model) is self._cards[0]
        is_screened = has_tools and self._detect_background and not asked.conversation_id
        if is_screened and is_background(asked.all_messages()):
            has_tools, asked.model = False, self._cards[1]["id"]  # The reply says which model it is from.
            logger.info("A request quotes a chat, so it is answered with no tools.")
        messages = asked.visible_messages() if has_tools else asked.task_messages()
        stored_id = asked.conversation_id and await self._ids.of(owner, asked.conversation_id)
        scope = [self._ids.prefixes[-1], owner]
        caller = await caller_of(request, scope, asked)
        sender = sender_of(request) if self._has_unnamed_users else None
        chat = Chat(request, owner, scope, sender, caller, messages, stored_id, bool(asked.stream))
        answer = self._chats.answer if has_tools else self._chats.answer_without_tools
        return Completion(asked, caller, self._resends.apart, partial(answer, chat))

    async def _conversation(self, request: Request) -> Response:
        _, owner = await self._admit(request)
        name = request.path_params["name"]
        stored = await self._client.peek(await self._ids.of(owner, name))
        standing = {"conversation_id": name, "agent": stored.agent, "stop_reason": stored.stop_reason}
        return json_response(standing | {"messages": visible(stored.messages)})

    async def _delete(self, request: Request) -> Response:
        _, owner = await self._admit(request)
        name = request.path_params["name"]
        stored_id = await self._ids.of(owner, name)
        if not await called(self._client.store.has, stored_id, for_store=True):  # Erasing is costly.
            raise UnknownConversationError(name)
        await called(self._client.store.delete, stored_id, for_store=True)
        return json_response({"conversation_id": name, "deleted": True})

    async def _admit(self, request: Request) -> tuple[Request, str]:
        self._access.admit_user(request)
        request = self._uploads.limited(request)
        owner = await called(self._owner, request) if self._owner else ONLY_OWNER
        if not owner:
            raise unknown_caller()
        if not isinstance(owner, str):  # Two objects may print alike, and would then share conversations.
            raise UsageError(f"The owner function must return a str or None, not {type(owner).__name__}.")
        return request, owner

    def _card(self, model: str) -> Json:
        names = (self._agent.name, *self._agent.former_names)
        if model in names:
            return self._cards[0]
        if model.removesuffix(NO_TOOLS) in names:
            return self._cards[1]
        known = " and ".join(repr(card["id"]) for card in self._cards)
        raise Refusal(
            404,
            "model_not_found",
            f"There is no model {clip(model, 80)!r}. This server has {known}.",
            "model",
        )


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] != "http":
        return await send({"type": "websocket.close"})
    path = scope["path"].rstrip("/")
    advice = "Use POST /v1/chat/completions, with a base URL that ends in /v1."
    if "/responses" in path:
        advice += (
            " In Vercel's AI SDK that is provider.chat(model), and in LangChain use_responses_api=False."
        )
    elif path.endswith("/conversations"):
        advice = "Read one at GET /v1/conversations/{id}. They cannot be listed here."
    elif not path.endswith(("/completions", "/messages", "/chat")):
        advice = f"It only chats, so take anything else, such as embeddings or audio, to a provider. {advice}"
    raise Refusal(404, "not_found", f"This server has no route {clip(path or '/', 80)!r}. {advice}")


async def _health(request: Request) -> Response:
    return json_response({"status": "ok"})


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_for(error).response()


async def _hang_up(request: Request, error: Exception) -> Response:
    return Response(status_code=499)


async def _crash(request: Request, error: Exception) -> Response:
    """Starlette raises the error again afterwards, for the ASGI server to log."""
    return Refusal(*INTERNAL).response()
