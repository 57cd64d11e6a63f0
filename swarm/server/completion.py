"""A reply on the wire, whole or as server-sent events, for as long as its caller listens."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..base.text import Json
from ..schemas.base_schemas import (
    ChatCompletionResponse,
    ChatCompletionResponseChoice,
    ChatCompletionResponseStreamChoice,
    ChatMessageResponse,
    DeltaMessage,
)
from .bodies import ChatRequest
from .callers import Caller
from .refusals import Refusal, refusal_for
from .reply import Say
from .runs import Runs, cancel_once

KEEP_ALIVE_SECONDS = 15.0
_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # Or nginx would hold the events back.
}
_FINISH_REASONS = {
    "max_turns": "length",
    "length": "length",
    "content_filter": "content_filter",
    "blocked": "content_filter",
}


class SwarmCompletion(ChatCompletionResponse):
    agent: str | None = None
    """Who gets the next message."""
    stop_reason: str | None = None


class Completion(Response):
    """`answer(say)` gives a `reply.Answer.outcome`. It may have said the text already, piece by piece."""

    def __init__(
        self,
        asked: ChatRequest,
        caller: Caller,
        tasks: Runs,
        answer: Callable[[Say], Coroutine[Any, Any, Json]],
    ) -> None:
        self._asked, self._caller, self._tasks, self._answer = asked, caller, tasks, answer
        self._created, self._has_spoken = int(time.time()), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        answering = self._tasks.start(lambda: self._answer(self._say))
        listening = asyncio.create_task(self._listen(receive))
        try:  # This outlasts a caller who leaves, so that a server which shuts down waits for the run.
            while not (await asyncio.wait([answering], timeout=KEEP_ALIVE_SECONDS))[0]:
                if self._asked.stream:  # Proxies drop a connection that stays silent.
                    await self._write(b": working\n\n")
        except asyncio.CancelledError:
            await self._fail(_shutting_down())
            raise
        finally:
            listening.cancel()
            cancel_once(answering)
        if answering.cancelled():  # Middleware around us expects some response, even one that nobody reads.
            await self._fail(_shutting_down())
        elif error := answering.exception():
            await self._fail(refusal_for(error))
        elif self._asked.stream:
            await self._end(self._last_events(answering.result()), _STREAM_HEADERS)
        else:
            body = self._whole(answering.result())
            await self._end(body, {"content-type": "application/json", "content-length": str(len(body))})

    async def _listen(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._caller.gone.set()

    async def _say(self, piece: str) -> None:
        self._has_spoken = True
        before, after = self._around_a_piece
        await self._write(before + to_json(piece) + after)

    @cached_property
    def _around_a_piece(self) -> tuple[bytes, bytes]:
        """Events differ only in their text, so one is built."""
        before, key, after = self._event(DeltaMessage(content="")).rpartition(b'"content":')
        return before + key, after.removeprefix(b'""')

    async def _write(self, events: bytes) -> None:
        """The status goes out with the first event, so that an early failure still gets its own."""
        if self._caller.gone.is_set():
            return
        try:
            if not self._caller.has_status:
                events = self._opening() + events
                await self._begin(200, _STREAM_HEADERS)
            await self._send({"type": "http.response.body", "body": events, "more_body": True})
        except OSError:  # How some servers tell that the caller has left.
            self._caller.gone.set()

    async def _begin(self, status: int, headers: dict[str, str]) -> None:
        self._caller.has_status = True
        lines = [
            (name.encode(), value.encode("latin-1")) for name, value in (headers | self._caller.told).items()
        ]
        await self._send({"type": "http.response.start", "status": status, "headers": lines})

    async def _end(self, body: bytes, headers: dict[str, str], status: int = 200) -> None:
        with suppress(OSError):
            if not self._caller.has_status:
                await self._begin(status, headers)
            await self._send({"type": "http.response.body", "body": body})

    async def _fail(self, refusal: Refusal) -> None:
        response = refusal.response()
        body = bytes(response.body)
        if self._caller.has_status:  # OpenAI's clients raise on an event with an `error`.
            body = b"data: %b\n\n" % body
        await self._end(body, dict(response.headers), response.status_code)

    def _whole(self, outcome: Json) -> bytes:
        message = ChatMessageResponse(role="assistant", content=outcome["text"])
        choice = ChatCompletionResponseChoice(index=0, message=message, finish_reason=_finish_reason(outcome))
        usage = {"usage": outcome["usage"]} if outcome["usage"] else {}
        return self._json("chat.completion", choices=[choice], **_ending(outcome), **usage)

    def _opening(self) -> bytes:
        return self._event(DeltaMessage(role="assistant", content=""))

    def _last_events(self, outcome: Json) -> bytes:
        events = b"" if self._caller.has_status else self._opening()
        if outcome["text"] and not self._has_spoken:
            events += self._event(DeltaMessage(content=outcome["text"]))
        events += self._event(DeltaMessage(), _finish_reason(outcome), **_ending(outcome))
        options = self._asked.stream_options
        if options and options.include_usage and outcome["usage"]:
            events += b"data: %b\n\n" % self._json(
                "chat.completion.chunk", choices=[], usage=outcome["usage"]
            )
        return events + b"data: [DONE]\n\n"

    def _event(self, delta: DeltaMessage, finish_reason: str | None = None, **fields: Any) -> bytes:
        choice = ChatCompletionResponseStreamChoice(index=0, delta=delta, finish_reason=finish_reason)
        return b"data: %b\n\n" % self._json("chat.completion.chunk", choices=[choice], **fields)

    def _json(self, kind: str, **fields: Any) -> bytes:
        head = {"id": f"chatcmpl-{self._caller.run_id}", "created": self._created, "model": self._asked.model}
        completion = SwarmCompletion.model_validate({**head, "object": kind, **fields})
        return completion.model_dump_json(exclude_unset=True).encode()


def _finish_reason(outcome: Json) -> str:
    return _FINISH_REASONS.get(outcome["stop_reason"] or "", "stop")


def _ending(outcome: Json) -> Json:
    return {"agent": outcome["agent"], "stop_reason": outcome["stop_reason"]}


def _shutting_down() -> Refusal:
    return Refusal(
        503, "shutting_down", "The server stopped before the reply was whole. Send the request again."
    )
