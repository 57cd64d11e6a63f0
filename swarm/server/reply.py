"""A run as its caller sees it: the words that agents address to the user, and nothing else."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from typing import Any

from ..base.messages import answer_text, said, text_of
from ..base.speech import Speech
from ..base.text import Json
from ..core import AsyncStream, AsyncSwarm
from ..schemas.steps import Step, total_usage
from ..tools.output import is_typed
from ..types import Response
from .refusals import logger

WAITING = "This request is waiting for a decision."
NO_APPROVER = "It needs a person's decision, which cannot be given in this chat."
WITH_A_PERSON = "A person will answer you here."
NO_PERSON = "Sorry, no person can be reached in this chat."

Say = Callable[[str], Awaitable[None]]


class Answer:
    """`begin(context, stream=...)` starts the run. Once `outcome` has returned, `text` and `response` are whole."""

    response: Response
    _listener: Say

    def __init__(
        self,
        client: AsyncSwarm,
        begin: Callable[..., Awaitable[Any]],
        context: AbstractAsyncContextManager[Any],
        stream: bool,
    ) -> None:
        self._client, self._begin, self._context, self._stream = client, begin, context, stream
        self._speech, self._said = Speech(), list[str]()
        self._steps: list[Step] = []

    @property
    def text(self) -> str:
        return "".join(self._said)

    async def outcome(self, say: Say) -> Json:
        """All that a response is made from, as plain JSON. A streamed run also says each piece as it comes."""
        self._listener = say
        async with self._context as context:
            await self._run(partial(self._begin, context))
            while self.response.pending and not self.response.conversation_id:
                await self._run(self._deny_pending())
        if self.response.pending:
            await self._say_whole(WAITING)
        elif self.response.stop_reason == "human":
            await self._say_whole(WITH_A_PERSON if self.response.conversation_id else NO_PERSON)
        usage = total_usage(self._steps).model_dump(
            include={"prompt_tokens", "completion_tokens", "total_tokens"}
        )
        ending = {"agent": self.response.agent.name, "stop_reason": self.response.stop_reason}
        return {"text": self.text, "usage": None if None in usage.values() else usage, **ending}

    async def _run(self, begin: Callable[..., Awaitable[Any]]) -> None:
        started = await begin(stream=self._stream)
        if self._stream:
            async with aclosing(started):
                await self._follow(started)
        else:
            self.response = started
            if started.output is None:
                await self._say_whole(*_spoken(started.messages))
            else:  # A program will parse it, so remarks on the way are left out.
                self._speech, self._said = Speech(), []
                await self._say_whole(answer_text(started.messages))
        self._steps += self.response.record.steps

    async def _follow(self, chunks: AsyncStream) -> None:
        withheld, held = False, list[str]()
        async for chunk in chunks:
            if chunk.get("delim") == "start":
                # A typed answer may yet be sent back for correction, and what is streamed stays said.
                withheld, held = is_typed(chunks.agent.output_type), []
            if not withheld:
                await self._say(self._speech.of(chunk))
            elif chunk.get("content"):
                held.append(chunk["content"])
            elif chunk.get("event") == "tool_result":
                held.clear()
            elif chunk.get("event") == "handoff" and held:  # It stands, as the next agent has its turn.
                await self._say_whole("".join(held))
                withheld = False
        self.response = chunk["response"]
        if withheld:
            await self._say_whole(*_spoken(self.response.messages[-1:]))

    async def _say_whole(self, *messages: str) -> None:
        for text in messages:
            self._speech.begin_message()
            await self._say(self._speech.add(text))

    async def _say(self, piece: str) -> None:
        if piece:
            self._said.append(piece)
            if self._stream:
                await self._listener(piece)

    def _deny_pending(self) -> Callable[..., Awaitable[Any]]:
        """Nobody could ever decide a pause that is not stored. Told so, the agent can tell the user."""
        pending = self.response.pending
        names = ", ".join(call.name for call in pending)
        logger.warning("Denied %s: only a stored conversation can wait for a decision.", names)
        return partial(self._client.resume, self.response, deny={call.id: NO_APPROVER for call in pending})


def _spoken(messages: list[Json]) -> Iterator[str]:
    return map(text_of, said(messages))
