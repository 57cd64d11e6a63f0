"""The size limit on one message from a server. The SDK would buffer a line or a body without end."""

import codecs
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from encodings import utf_8
from typing import Any

import httpx2

MAX_MESSAGE_BYTES = 64 * 2**20

_ENCODING = "swarm_limited_utf_8"
_on_overflow: ContextVar[Callable[[str], None]] = ContextVar("on_overflow")


def limited_encoding(on_overflow: Callable[[str], None]) -> str:
    """UTF-8 with a limit on lines, for the child that the current task is about to start.

    The encoding is all that the SDK lets us put between a child's output and its buffer. The other way is a
    transport of our own, which would have to start and kill process trees on every platform.
    """
    _on_overflow.set(on_overflow)
    return _ENCODING


class _LineDecoder(utf_8.IncrementalDecoder):
    _unfinished = 0
    """The bytes since the last line break."""

    def decode(self, input: Any, final: bool = False) -> str:
        first_break = input.find(b"\n")
        self._unfinished += len(input) if first_break < 0 else first_break
        if self._unfinished > MAX_MESSAGE_BYTES:
            _on_overflow.get()(_too_large())
            raise ValueError(_too_large())
        if first_break >= 0:  # Whole lines within one read of a pipe are far below the limit.
            self._unfinished = len(input) - input.rfind(b"\n") - 1
        return super().decode(input, final)


_CODEC = codecs.CodecInfo(codecs.utf_8_encode, utf_8.decode, incrementaldecoder=_LineDecoder, name=_ENCODING)
codecs.register({_ENCODING: _CODEC}.get)


def limit_body(response: httpx2.Response) -> None:
    """Counts bytes after decompression. A stream of events may go on for ever: the SDK limits each event."""
    if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        return
    unlimited = response.aiter_bytes

    async def limited(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        size = 0
        async with aclosing(unlimited(chunk_size)) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                    raise httpx2.StreamError(_too_large())
                yield chunk

    response.aiter_bytes = limited  # type: ignore[method-assign]


def _too_large() -> str:
    return f"sent a message over the {MAX_MESSAGE_BYTES} byte limit"
