"""A run as its caller sees it: the words that agents address to the user, and nothing else."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from typing import Any

from ..base.messages import answer_text, said, text_of
from ..base.text import Json, well_formed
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

    def __init__(
        self,
        client: AsyncSwarm,
        begin: Callable[..., Awaitable[Any]],
        context: AbstractAsyncContextManager[Any],
        stream: bool,
    ) -> None:
        self._client, self._begin, self._context, self._stream = client, begin, context, stream
        self._said: list[str] = []
        self._steps: list[Step] = []

    @property
    def text(self) -> str:
        return "".join(self._said)

    async def outcome(self, say: Say) -> Json:
        """All that a response is made from, as plain JSON. A streamed run also says each piece as it comes."""
        async with aclosing(self._pieces()) as pieces:
            async for piece in pieces:
                if self._stream:
                    await say(piece)
        usage = total_usage(self._steps).model_dump(
            include={"prompt_tokens", "completion_tokens", "total_tokens"}
        )
        ending = {"agent": self.response.agent.name, "stop_reason": self.response.stop_reason}
        return {"text": self.text, "usage": None if None in usage.values() else usage, **ending}

    async def _pieces(self) -> AsyncGenerator[str, None]:
        async with self._context as context, aclosing(self._run(partial(self._begin, context))) as pieces:
            async for piece in pieces:
                yield piece
        if self.response.pending:
            yield self._say(WAITING)
        elif self.response.stop_reason == "human":
            yield self._say(WITH_A_PERSON if self.response.conversation_id else NO_PERSON)

    async def _run(self, begin: Callable[..., Awaitable[Any]]) -> AsyncGenerator[str, None]:
        while True:
            outcome = await begin(stream=self._stream)
            if self._stream:
                async with aclosing(outcome), aclosing(self._as_they_come(outcome)) as pieces:
                    async for piece in pieces:
                        yield piece
            else:
                self.response = outcome
                texts = _spoken(outcome.messages)
                if outcome.output is not None:  # A program will parse it, so remarks on the way are left out.
                    self._said.clear()
                    texts = iter([answer_text(outcome.messages)])
                for text in texts:
                    yield self._say(text)
            self._steps += self.response.record.steps
            if not self.response.pending or self.response.conversation_id:
                break
            begin = self._deny_pending()

    async def _as_they_come(self, chunks: AsyncStream) -> AsyncGenerator[str, None]:
        opening = withheld = False
        half, held = "", list[str]()
        async for chunk in chunks:
            if chunk.get("delim") == "start":
                # A typed answer may yet be sent back for correction, and what is streamed stays said.
                opening, withheld = True, is_typed(chunks.agent.output_type)
                held.clear()
            elif "response" in chunk:
                self.response = chunk["response"]
            elif chunk.get("event") == "tool_result":
                held.clear()
            elif chunk.get("event") == "handoff" and held:  # It stands, as the next agent has its turn.
                yield self._say(well_formed("".join(held)))
                withheld, held = False, []
            elif withheld and chunk.get("content"):
                held.append(chunk["content"])
            elif not withheld and (text := chunk.get("content") or chunk.get("refusal")):
                text, half = half + text, ""
                if "\ud800" <= text[-1] <= "\udbff":  # The chunk ends inside an emoji.
                    text, half = text[:-1], text[-1]
                yield self._say(well_formed(text), opening)
                opening = False
        for text in _spoken(self.response.messages[-1:] if withheld else []):
            yield self._say(text)

    def _say(self, text: str, new_message: bool = True) -> str:
        self._said.append(f"\n\n{text}" if new_message and self._said else text)
        return self._said[-1]

    def _deny_pending(self) -> Callable[..., Awaitable[Any]]:
        """Nobody could ever decide a pause that is not stored. Told so, the agent can tell the user."""
        pending = self.response.pending
        names = ", ".join(call.name for call in pending)
        logger.warning("Denied %s: only a stored conversation can wait for a decision.", names)
        return partial(self._client.resume, self.response, deny={call.id: NO_APPROVER for call in pending})


def _spoken(messages: list[Json]) -> Iterator[str]:
    return map(text_of, said(messages))
