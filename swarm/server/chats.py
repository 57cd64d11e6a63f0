"""From a chat request to the run that answers it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.requests import Request

from ..agent import Agent, Human
from ..base.containers import read_context
from ..base.effects import finish_async
from ..base.gates import all_open
from ..base.opening import opened
from ..base.text import Json
from ..core import AsyncSwarm
from ..errors import DisabledError, StoreError, ToolError
from ..graph import reachable
from ..middleware import Event, Middleware, RunCall, ToolCall, Turn
from .background import NoTools, without_tools
from .callers import CHAT_HEADER, Caller
from .digests import digest
from .refusals import Refusal
from .reply import Answer, Say
from .resends import Job, Resends
from .runs import Runs, until_unwanted
from .speakers import Speakers
from .stranding import explained


@dataclass
class Chat:
    request: Request
    owner: str
    scope: list[str]
    """Names the swarm and the owner."""
    sender: str | None
    """Set if users may differ though their owner does not."""
    caller: Caller
    messages: list[Json]
    stored_id: str | None
    stream: bool


class Chats:
    def __init__(
        self,
        first: Agent,
        client: AsyncSwarm,
        runs: Runs,
        resends: Resends,
        context: Callable[[str, Request], Any] | None,
        options: Json,
    ) -> None:
        self._first, self._client, self._runs, self._resends = first, client, runs, resends
        self._context, self._options, self._speakers = context, options, Speakers(client, first)

    async def answer(self, chat: Chat, say: Say) -> Json:
        has_run = False

        async def work(act: Callable[[], Awaitable[None]]) -> Json:
            nonlocal has_run
            has_run = True
            outcome = await (self._stored(chat, say) if chat.stored_id else self._unstored(chat, say, act))
            return outcome | {"sender": _salted_sender(chat)}

        outcome = await self._resends.answer(chat.caller, Job(work, chat.stored_id))
        if outcome["sender"] != _salted_sender(chat):
            raise Refusal(
                409,
                "sender_differs",
                "This request was sent before with other headers, so it is not run again, and the answer may be "
                "another user's. The server needs an owner function to tell.",
            )
        if not has_run:
            await self._check_gates(chat, outcome["agent"])
        return outcome

    async def answer_without_tools(self, chat: Chat, say: Say) -> Json:
        """It can repeat nothing and is no part of any chat, so nothing is kept of it."""
        reply = self._reply(chat, without_tools(self._first), chat.stream, middleware=NoTools())
        return await until_unwanted(self._runs.start(partial(reply.outcome, say)), chat.caller.gone.wait())

    async def _stored(self, chat: Chat, say: Say) -> Json:
        """Under one run id the engine stores the message once, and goes on from where an earlier try stopped."""
        assert chat.stored_id
        stream = chat.stream and not chat.caller.is_resend  # A stream would lack what was said before.
        reply = self._reply(
            chat, self._first, stream, conversation_id=chat.stored_id, run_id=chat.caller.run_id
        )
        async with explained(self._client, chat.stored_id, to_staff=False):
            return await reply.outcome(say)

    async def _unstored(self, chat: Chat, say: Say, act: Callable[[], Awaitable[None]]) -> Json:
        named = chat.request.headers.get(CHAT_HEADER)
        scope = [*chat.scope, named] if named else chat.scope
        agent = await self._speakers.find(scope, chat.messages)
        reply = self._reply(chat, agent, chat.stream, first_agent=self._first, middleware=_BeforeActing(act))
        outcome = await reply.outcome(say)
        # No person could see this chat, so none may keep it.
        speaker = self._first if isinstance(reply.response.agent, Human) else reply.response.agent
        await self._speakers.note(
            scope, [*chat.messages, {"role": "assistant", "content": reply.text}], speaker
        )
        return outcome

    def _reply(self, chat: Chat, agent: Agent, stream: bool, **options: Any) -> Answer:
        run = partial(self._client.run, agent, chat.messages, **self._options, **options)
        return Answer(self._client, run, opened(self._context, chat.owner, chat.request), stream)

    async def _check_gates(self, chat: Chat, speaker: str) -> None:
        """Whoever would be refused a run now is refused an earlier run's answer too."""
        async with opened(self._context, chat.owner, chat.request) as context:
            for agent in (self._first, *(each for each in reachable([self._first]) if each.name == speaker)):
                if await finish_async(all_open([agent.enabled], read_context(context))):
                    return
            raise DisabledError(speaker)


def _salted_sender(chat: Chat) -> str | None:
    return chat.sender and digest(chat.caller.run_id, chat.sender)


class _BeforeActing(Middleware):
    """A chat with no id cannot be resumed, so once a tool has begun, its request must never run again."""

    def __init__(self, act: Callable[[], Awaitable[None]]) -> None:
        self._act, self._has_acted, self._mutex = act, False, asyncio.Lock()
        self._outage: StoreError | None = None

    async def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Any:
        if not (call.tool.read_only or call.tool.handoff):
            async with self._mutex:
                if not self._has_acted:
                    await self._note()
        return run(call)

    async def _note(self) -> None:
        try:
            await self._act()
        except StoreError as error:
            self._outage = error
            raise ToolError("not run.") from None
        self._has_acted = True

    def event(self, turn: Turn, event: Event) -> None:
        """An error in `call` counts as the tool's. One here ends the run, so that a resend can try again."""
        if event.step and self._outage:
            raise self._outage
