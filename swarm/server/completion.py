"""A reply on the wire, whole or as server-sent events, for as long as its caller listens."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..base.text import json_bytes
from ..schemas.base_schemas import (
    ChatCompletionResponse,
    ChatCompletionResponseChoice,
    ChatCompletionResponseStreamChoice,
    ChatMessageResponse,
    DeltaMessage,
    new_id,
)
from .bodies import ChatRequest
from .refusals import Refusal, refusal_for
from .reply import Answer

KEEP_ALIVE_SECONDS = 15.0
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the events back.
]
_FINISH_REASONS = {
    "max_turns": "length",
    "length": "length",
    "content_filter": "content_filter",
    "blocked": "content_filter",
}


class Runs:
    """Each run has a task of its own, which is cancelled at most once.

    Starlette's cancel scopes cancel every `await` anew, so a run inside of one could not finish closing
    its provider connection.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.tasks: set[asyncio.Task[Any]] = set()

    def start(self, run: Callable[[], Coroutine[Any, Any, Any]]) -> asyncio.Task[Any]:
        if len(self.tasks) >= self.limit:
            raise Refusal(429, "too_many_runs", "The server is at its limit of runs. Try again shortly.")
        self.tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self.tasks.remove)
        return task


class SwarmCompletion(ChatCompletionResponse):
    agent: str | None = None
    """Who gets the next message."""
    stop_reason: str | None = None


class Completion(Response):
    """`after` is awaited once the reply is whole, before the caller can know that it is."""

    def __init__(self, asked: ChatRequest, reply: Answer, runs: Runs, after: Callable[[], Awaitable[None]]):
        self._asked, self._reply, self._runs, self._after = asked, reply, runs, after
        self._head = {"id": f"chatcmpl-{new_id()}", "created": int(time.time()), "model": asked.model}
        self._begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        run = self._runs.start(lambda: self._run(send))
        gone = asyncio.create_task(_disconnect(receive))
        try:
            while not (run.done() or gone.done()):
                done, _ = await asyncio.wait(
                    (run, gone), timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if not done and self._asked.stream:  # Proxies drop a connection that stays silent.
                    await self._write(send, b": working\n\n")
        finally:
            gone.cancel()
            abandoned = run.cancel()
        if abandoned:  # Middleware around us expects some response, even one that nobody reads.
            await (
                self._write(send, b"", more=False)
                if self._begun
                else Response(b"", 499)(scope, receive, send)
            )
        elif refusal := run.result():
            await self._fail(refusal, scope, receive, send)
        elif self._asked.stream:
            await self._write(send, self._last_events(), more=False)
        else:
            await Response(self._whole(), media_type="application/json")(scope, receive, send)

    async def _run(self, send: Send) -> Refusal | None:
        try:
            async with aclosing(self._reply.pieces()) as pieces:
                async for piece in pieces:
                    if self._asked.stream:
                        await self._write(send, self._event(DeltaMessage(content=piece)))
            await self._after()
        except Exception as error:
            return refusal_for(error)
        return None

    async def _write(self, send: Send, events: bytes, more: bool = True) -> None:
        """The status goes out with the first event, so that an early failure still gets its own."""
        if not self._begun:
            self._begun = True
            await send({"type": "http.response.start", "status": 200, "headers": list(_STREAM_HEADERS)})
            events = self._event(DeltaMessage(role="assistant", content="")) + events
        await send({"type": "http.response.body", "body": events, "more_body": more})

    async def _fail(self, refusal: Refusal, scope: Scope, receive: Receive, send: Send) -> None:
        if self._begun:  # OpenAI's clients raise on an event with an `error`.
            await self._write(send, b"data: %b\n\n" % json_bytes(refusal.body()), more=False)
        else:
            await refusal.response()(scope, receive, send)

    def _whole(self) -> bytes:
        message = ChatMessageResponse(role="assistant", content=self._reply.text)
        choice = ChatCompletionResponseChoice(index=0, message=message, finish_reason=self._finish_reason())
        return self._json("chat.completion", choices=[choice], **self._ending(), **self._usage())

    def _last_events(self) -> bytes:
        events = self._event(DeltaMessage(), self._finish_reason(), **self._ending())
        options = self._asked.stream_options
        if options and options.include_usage and (usage := self._usage()):
            events += b"data: %b\n\n" % self._json("chat.completion.chunk", choices=[], **usage)
        return events + b"data: [DONE]\n\n"

    def _event(self, delta: DeltaMessage, finish_reason: str | None = None, **fields: Any) -> bytes:
        choice = ChatCompletionResponseStreamChoice(index=0, delta=delta, finish_reason=finish_reason)
        return b"data: %b\n\n" % self._json("chat.completion.chunk", choices=[choice], **fields)

    def _json(self, kind: str, **fields: Any) -> bytes:
        completion = SwarmCompletion.model_validate({**self._head, "object": kind, **fields})
        return completion.model_dump_json(exclude_unset=True).encode()

    def _finish_reason(self) -> str:
        return _FINISH_REASONS.get(self._reply.response.stop_reason or "", "stop")

    def _ending(self) -> dict[str, Any]:
        return {"agent": self._reply.response.agent.name, "stop_reason": self._reply.response.stop_reason}

    def _usage(self) -> dict[str, Any]:
        counts = self._reply.usage.model_dump(include={"prompt_tokens", "completion_tokens", "total_tokens"})
        return {} if None in counts.values() else {"usage": counts}


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
