"""An answer's pieces as they arrive, within limits of time and size.

HTTP clients time each read alone, so a comment or a single byte starts the wait anew. Here only progress does.
"""

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from math import inf
from time import monotonic
from typing import Any, NoReturn

from ..base.effects import END, Closing, Do, Flow, Pull
from ..errors import ModelError
from .providers import Provider

_GRACE = 0.25
"""Seconds for a finished stream's body to end. Only then can its connection be used again."""


class Body:
    """Of an HTTP response, whose pieces are bytes, or of what a client made of one, whose pieces are chunks."""

    def __init__(self, answer: Any, row: Provider, *, is_stream: bool = True) -> None:
        self.is_bytes = is_http(answer)
        self.has_moved = True
        """For the reader to set, when the latest piece took the reply further."""
        if self.is_bytes:
            is_async = _is_async_iterable(answer.stream)
            self.pull = Pull(_async_pieces(answer) if is_async else _pieces(answer))
            self.closing = Closing(answer.aclose if is_async else answer.close)
        else:
            is_async = _is_async_iterable(answer)
            self.pull = Pull(aiter(answer) if is_async else iter(answer))
            self.closing = Closing(getattr(answer, "aclose", None) or getattr(answer, "close", None))
        self.row, self._is_async = row, is_async
        self._response: Any = answer if self.is_bytes else getattr(answer, "response", None)
        self._patience = self._deadline = self._due = inf
        if not is_http(self._response):  # A mock, or a model in this process.
            self._response = None
            return
        self._patience = _read_timeout(self._response)
        if is_stream:
            self._deadline = monotonic() + row.max_stream_seconds

    def next_pull(self) -> Pull | Do:
        """What to yield for the next piece. The clock starts here, so a slow consumer is not the server's fault."""
        now = monotonic()
        if self.has_moved:
            self.has_moved, self._due = False, now + self._patience
            if self.is_bytes and self._due <= self._deadline:  # The client's own timeout will do.
                return self.pull
        if self._response is None:
            return self.pull
        if not self.is_bytes:
            check_size(self._response.num_bytes_downloaded, self.row)
        return self._pull_until(min(self._due, self._deadline))

    def whole(self) -> Flow[bytes]:
        pieces: list[bytes] = []
        size, may_block = 0, self.pull.direct()
        try:
            while True:
                pull = self.next_pull()
                piece = _perform(pull) if may_block else (yield pull)
                if piece is END:
                    return b"".join(pieces)
                size += len(piece)
                check_size(size, self.row)
                pieces.append(piece)
        except Exception as error:
            yield self.closing  # Only now: a body that ends, or whose read is interrupted, closes itself.
            yield Closing(None)
            self.fail(error)

    def drain(self) -> Flow[None]:
        """Once the reply is whole, nothing that follows can fail it."""
        until = inf if self._response is None else monotonic() + _GRACE
        piece, may_block = None, self.pull.direct()
        try:
            while piece is not END:
                pull = self._pull_until(until)
                piece = _perform(pull) if may_block else (yield pull)
        except Exception:
            return

    def fail(self, error: Exception) -> NoReturn:
        """With the SDK's own types for a broken connection, as `create` would raise them."""
        if self._response is None or isinstance(error, ModelError):
            raise error
        if not (self.is_bytes or isinstance(error, TimeoutError)):  # The client has seen to that.
            raise error
        failure = sdk_error(error, self._response.request)
        if monotonic() >= self._deadline:
            failure.add_note(f"The stream outlasted max_stream_seconds of provider {self.row.name!r}.")
        raise failure from error

    def _pull_until(self, until: float) -> Pull | Do:
        if until == inf:
            return self.pull
        left = _left(until)
        if self._is_async:
            if getattr(self._response.stream, "has_arrived", False):  # A timer costs more than the read.
                return self.pull
            return Do(partial(anext, self.pull.iterator, END), inline=True, timeout=left)
        extensions = self._response.extensions
        socket = extensions.get("network_stream")
        if not hasattr(socket, "__dict__") or extensions.get("http_version") == b"HTTP/2":  # That is shared.
            return self.pull
        return Do(partial(_reading_until, until, socket, partial(next, self.pull.iterator, END)))


def _pieces(answer: Any) -> Iterator[bytes]:
    """`iter_bytes` takes each piece through a decoder and two buffers, even if there is nothing to decode."""
    if not _is_raw(answer):
        yield from answer.iter_bytes()
        return
    answer.is_stream_consumed = True
    try:
        yield from answer.stream
    finally:
        answer.close()


async def _async_pieces(answer: Any) -> AsyncIterator[bytes]:
    is_raw = _is_raw(answer)
    answer.is_stream_consumed |= is_raw
    try:
        async for piece in answer.stream if is_raw else answer.aiter_bytes():
            yield piece
    finally:
        await answer.aclose()


def _is_raw(answer: Any) -> bool:
    return not (answer.is_closed or answer.is_stream_consumed or "content-encoding" in answer.headers)


def _perform(pull: Pull | Do) -> Any:
    """As the sync driver would, without the trip there."""
    return next(pull.iterator, END) if isinstance(pull, Pull) else pull.function()


def sdk_error(error: Exception, request: Any) -> Exception:
    import httpx2
    import openai

    is_late = isinstance(error, TimeoutError | httpx2.TimeoutException)
    return (openai.APITimeoutError if is_late else openai.APIConnectionError)(request=request)


def _reading_until(until: float, socket: Any, function: Callable[[], Any]) -> Any:
    """Call it with the connection's reads cut short. httpcore fixes their timeout when a body begins."""
    read, owner = socket.read, threading.get_ident()

    def hurried(max_bytes: int, timeout: float | None = None) -> Any:
        # At the body's end the connection goes back to the pool, and another thread may have it at once.
        return read(max_bytes, _left(until) if threading.get_ident() == owner else timeout)

    socket.read = hurried
    try:
        return function()
    finally:
        vars(socket).pop("read", None)


def _left(until: float) -> float:
    left = until - monotonic()
    if left <= 0:
        raise TimeoutError
    return left


def _read_timeout(response: Any) -> float:
    try:
        return float(response.request.extensions["timeout"]["read"])
    except (RuntimeError, LookupError, TypeError):  # It has no request, or that has no timeout.
        return inf


def check_size(size: int, row: Provider) -> None:
    if size > row.max_reply_bytes:
        raise ModelError(
            f"The reply of provider {row.name!r} is over the limit of {row.max_reply_bytes:,} bytes. "
            "Set max_tokens, or raise the provider's max_reply_bytes."
        )


def is_http(answer: Any) -> bool:
    return type(answer).__name__ == "Response" and type(answer).__module__.startswith("httpx")


def _is_async_iterable(answer: Any) -> bool:
    return hasattr(answer, "__aiter__") and not hasattr(answer, "__iter__")
