"""The routes."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ..agent import Agent, Human
from ..base.effects import called
from ..base.messages import visible
from ..base.opening import opened
from ..base.text import Json, clip
from ..core import AsyncSwarm
from ..errors import SwarmError, UnknownConversationError, UsageError
from ..schemas.base_schemas import ModelCard
from . import bodies, speakers
from .access import Access, unknown_caller
from .completion import Completion, Runs
from .ids import Ids
from .office import Office
from .refusals import INTERNAL, Refusal, json_response, refusal_for
from .reply import Answer

ONLY_OWNER = "default"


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
            approver_token: The API key that decides pending calls, and answers for a `Human`.
            hosts: The host names to answer under. With neither these nor a token, loopback only.
            owner: Gives the id of the user who sent a request, or None to refuse it.
            context: Gives an owner's context variables. On a decision, the request is the approver's.
                A generator yields them, and goes on when the run has ended.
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
        self._options: Json = {"max_turns": max_turns, "model_override": model_override, "first_agent": agent}
        self._max_body_bytes, self._runs = max_body_bytes, Runs(max_runs)
        self._card = ModelCard(id=agent.name).model_dump()
        self._ids = Ids(self._client, agent)
        office = Office(agent, self._client, self._access, self._runs, context, max_body_bytes)
        self._speakers = speakers.Speakers(self._client, agent)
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
        messages, chat = asked.visible_messages(), [self._ids.prefixes[-1], owner]
        stored_id = asked.conversation_id and await self._ids.of(owner, asked.conversation_id)
        agent = await self._speakers.find(speakers.reply_digests(chat, messages))
        run = partial(self._client.run, agent, messages, conversation_id=stored_id, **self._options)
        reply = Answer(self._client, run, opened(self._context, owner, request), bool(asked.stream))

        async def note_speaker() -> None:
            if not stored_id:  # No person could see this chat, so none may keep it.
                shown = [*messages, {"role": "assistant", "content": reply.text}]
                speaker = self._agent if isinstance(reply.response.agent, Human) else reply.response.agent
                await self._speakers.note(speakers.digest(chat, shown), speaker)

        return Completion(asked, reply, self._runs, note_speaker)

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
        request = bodies.limited(request, self._max_body_bytes)
        owner = await called(self._owner, request) if self._owner else ONLY_OWNER
        if not owner:
            raise unknown_caller()
        if not isinstance(owner, str):  # Two objects may print alike, and would then share conversations.
            raise UsageError(f"The owner function must return a str or None, not {type(owner).__name__}.")
        return request, owner

    def _check_model(self, model: str) -> None:
        if model not in (self._agent.name, *self._agent.former_names):
            message = f"There is no model {clip(model, 80)!r}. This server has {self._card['id']!r}."
            raise Refusal(404, "model_not_found", message, "model")


async def _health(request: Request) -> Response:
    return json_response({"status": "ok"})


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_for(error).response()


async def _hang_up(request: Request, error: Exception) -> Response:
    return Response(status_code=499)


async def _crash(request: Request, error: Exception) -> Response:
    """Starlette raises the error again afterwards, for the ASGI server to log."""
    return Refusal(*INTERNAL).response()
