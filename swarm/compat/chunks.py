"""A streamed model call, as the iterator of SDK chunks that `get_chat_completion` returns.

It is started before it is returned, so that a refused request raises in the method, where programs retry.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

from ..base.effects import Flow, drive, drive_async
from ..base.text import Json
from ..middleware import Reply
from ..models.calls import SIGNATURES
from ..models.merging import UNSHOWN
from ..models.messages_turns import CHECKSUM

WHOLE = "whole reply"
"""The key of the last dict that the flow yields."""


class Chunks(Iterator[Any]):
    def __init__(self, flow: Flow[Any]) -> None:
        self._ours, self._first = drive(flow), list[Any]()

    def started(self) -> Self:
        self._first.append(next(self))
        return self

    def __next__(self) -> Any:
        if self._first:
            return self._first.pop()
        return next(_sdk_chunk(chunk) for chunk in self._ours if "delim" not in chunk)

    def close(self, *error: object) -> None:
        self._ours.close()

    def __enter__(self) -> Self:
        return self

    __exit__ = close


class AsyncChunks(AsyncIterator[Any]):
    def __init__(self, flow: Flow[Any]) -> None:
        self._ours, self._first = drive_async(flow, []), list[Any]()

    async def started(self) -> Self:
        self._first.append(await anext(self))
        return self

    async def __anext__(self) -> Any:
        if self._first:
            return self._first.pop()
        while "delim" in (chunk := await anext(self._ours)):
            pass
        return _sdk_chunk(chunk)

    async def close(self, *error: object) -> None:
        await self._ours.aclose()

    async def __aenter__(self) -> Self:
        return self

    __aexit__ = close


def _sdk_chunk(chunk: Json) -> Any:
    from openai.types.chat import ChatCompletionChunk

    choice: Json = {"index": 0, "delta": {key: value for key, value in chunk.items() if key != "sender"}}
    usage = None
    if reply := chunk.get(WHOLE):
        choice, usage = choice | {"delta": _unshown(reply), "finish_reason": reply.finish_reason}, reply.usage
        choice[UNSHOWN] = {key: reply.message.get(key) for key in ("refusal", CHECKSUM)}
    fields: Json = {"object": "chat.completion.chunk", "choices": [choice], "usage": usage}
    return ChatCompletionChunk.construct(**fields)


def _unshown(reply: Reply) -> Json:
    """A call's signature is in no chunk of ours, and its provider wants it back."""
    calls = enumerate(reply.message["tool_calls"] or ())
    signed = [
        {"index": at, **kept}
        for at, call in calls
        if (kept := {key: call[key] for key in SIGNATURES if key in call})
    ]
    return {"tool_calls": signed or None}
