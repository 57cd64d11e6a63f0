"""The HTTP client under the async SDK clients that we make.

The SDK's aiohttp client takes each request through httpx's auth, redirect, cookie and stream layers and then
through aiohttp's own. This one goes to aiohttp at once. It answers and fails in httpx's types, so retries and
errors stay the SDK's, and it steps aside for a proxy and for anything that hooks into httpx.
"""

from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any
from urllib.request import getproxies

import aiohttp
import httpx2
import openai

_FAILURES = (aiohttp.ClientError, TimeoutError)


class DirectClient(openai.DefaultAioHttpClient):
    def __init__(self) -> None:
        super().__init__()
        self._proxied = not getproxies().keys().isdisjoint(("http", "https", "all"))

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
        timeout = aiohttp.ClientTimeout(
            connect=seconds["pool"], sock_connect=seconds["connect"], sock_read=seconds["read"]
        )
        try:
            answer = await self._session.post(
                str(request.url),
                data=await request.aread(),
                headers=request.headers.multi_items(),
                timeout=timeout,
            )
            body: dict[str, Any] = {"stream": _Body(answer)} if stream else {"content": await answer.read()}
        except _FAILURES as error:
            raise _as_httpx(error) from None
        return httpx2.Response(answer.status, headers=answer.raw_headers, request=request, **body)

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
