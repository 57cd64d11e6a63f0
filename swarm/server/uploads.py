"""Bodies on their way in: how large each may be, how long it may take, and how much all may hold."""

import asyncio
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import Message

from .refusals import Refusal

BODIES_AT_ONCE = 16
"""All unfinished uploads together may hold as much as this many of the largest, or of 4 MiB if that is more."""
CONNECTION_BYTES = 2**15
"""Counted for each, so that empty ones are limited too."""


@dataclass(eq=False)
class _Upload:
    deadline: asyncio.Timeout
    is_crowded_out: bool = False


class Uploads:
    def __init__(self, max_bytes: int, seconds: float) -> None:
        self._max_bytes, self._seconds = max_bytes, seconds
        self._room = BODIES_AT_ONCE * max(max_bytes, 4 * 2**20)
        self._held: dict[_Upload, int] = {}
        """The oldest first."""

    def limited(self, request: Request) -> Request:
        """The same request, with a body that nobody can read past the limits."""
        is_read = False

        async def receive() -> Message:
            nonlocal is_read
            if is_read:
                return await request.receive()
            body, is_read = await self._read(request), True
            return {"type": "http.request", "body": body}

        return Request(request.scope, receive)

    async def _read(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        upload, body = _Upload(asyncio.timeout(self._seconds)), bytearray()
        try:
            async with upload.deadline:
                self._hold(upload, CONNECTION_BYTES)
                async for piece in request.stream():
                    self._check_size(len(body) + len(piece))
                    self._hold(upload, len(piece))
                    body += piece
            return bytes(body)
        except TimeoutError:
            raise self._given_up(upload) from None
        finally:
            body.clear()  # An error's traceback would keep it until the next collection.
            self._room += self._held.pop(upload, 0)

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise Refusal(413, "request_too_large", f"The body is larger than {self._max_bytes} bytes.")

    def _hold(self, upload: _Upload, size: int) -> None:
        """The oldest give way. If newcomers were refused instead, stalled uploads would shut everyone out."""
        if upload.is_crowded_out:
            raise TimeoutError
        self._held[upload] = self._held.get(upload, 0) + size
        self._room -= size
        while self._room < 0:
            oldest = next(iter(self._held))
            self._room += self._held.pop(oldest)
            oldest.is_crowded_out = True
            if not oldest.deadline.expired():
                oldest.deadline.reschedule(0)

    def _given_up(self, upload: _Upload) -> Refusal:
        if upload.is_crowded_out:
            refusal = Refusal(
                429, "too_many_uploads", "The server has no room for this upload. Try again shortly."
            )
        else:
            refusal = Refusal(
                408, "upload_timeout", f"The body did not arrive within {self._seconds:g} seconds."
            )
        refusal.headers = {"connection": "close"}
        return refusal
