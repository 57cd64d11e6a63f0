"""The HTTP client under the async SDK clients that we make.

The SDK's aiohttp client takes each request through httpx's auth, redirect, cookie and stream layers and then
through aiohttp's own. This one goes to aiohttp at once. It answers and fails in httpx's types, so retries and
errors stay the SDK's, and it steps aside for a proxy and for anything that hooks into httpx.
"""

from collections.abc import AsyncIterator
from functools import cached_property, lru_cache
from typing import Any
from urllib.request import getproxies

import aiohttp
import httpx2
import openai

_FAILURES = (aiohttp.ClientError, TimeoutError)


@lru_cache(maxsize=16)
def _timeout(pool: float | None, connect: float | None, read: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=pool, sock_connect=connect, sock_read=read)


class DirectClient(openai.DefaultAioHttpClient):
    def __init__(self) -> None:
        super().__init__()
        self._proxied = not getproxies().keys().isdisjoint(("http", "https", "all"))
        self._last_headers: tuple[list[tuple[bytes, bytes]], list[tuple[str, str]]] = [], []

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        limits = openai.DEFAULT_CONNECTION_LIMITS
        connector = aiohttp.TCPConnector(
            limit=limits.max_connections or 0,
            keepalive_timeout=limits.keepalive_expiry,
            ssl=httpx2.create_ssl_context(),
        )
        # httpx asked for the encodings, so it decodes them.
        return aiohttp.ClientSession(connector=connector, auto_decompress=False)

    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        if options or self._proxied or self._is_hooked() or request.url.userinfo or request.method != "POST":
            return await super().send(request, stream=stream, **options)
        seconds = request.extensions["timeout"]
        # aiohttp would otherwise search for the payload's type.
        payload = aiohttp.BytesPayload(await request.aread(), content_type="application/json")
        try:
            answer = await self._session.post(
                str(request.url),
                data=payload,
                headers=self._decoded(request.headers),
                timeout=_timeout(seconds["pool"], seconds["connect"], seconds["read"]),
            )
            body: dict[str, Any] = {"stream": _Body(answer)} if stream else {"content": await answer.read()}
        except _FAILURES as error:
            raise _as_httpx(error) from None
        return httpx2.Response(answer.status, headers=answer.raw_headers, request=request, **body)

    def _decoded(self, headers: httpx2.Headers) -> list[tuple[str, str]]:
        """From one request to the next only the length differs, which aiohttp works out."""
        raw = [pair for pair in headers.raw if pair[0] != b"Content-Length"]
        if raw != self._last_headers[0]:
            self._last_headers = raw, [pair for pair in headers.multi_items() if pair[0] != "content-length"]
        return self._last_headers[1]

    def _is_hooked(self) -> bool:
        send = httpx2.AsyncClient.send
        patched = hasattr(send, "__wrapped__") or getattr(send, "__module__", None) != "httpx2._client"
        return patched or any(self.event_hooks.values()) or self.auth is not None

    async def aclose(self) -> None:
        if session := vars(self).pop("_session", None):
            await session.close()
        await super().aclose()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, answer: aiohttp.ClientResponse) -> None:
        self._answer = answer

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._answer.content.iter_any():
                yield piece
        except _FAILURES as error:
            raise _as_httpx(error) from None

    async def aclose(self) -> None:
        self._answer.release()  # Hangs up, unless the body was read to its end.


def _as_httpx(error: Exception) -> httpx2.TransportError:
    """Without the original, whose repr may hold the request's headers and so the key."""
    kind = httpx2.TimeoutException if isinstance(error, TimeoutError) else httpx2.TransportError
    return kind(f"{type(error).__name__}: {error}")
