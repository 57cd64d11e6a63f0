"""The HTTP client under the async SDK clients that we make.

The SDK's aiohttp client takes each request through httpx's auth, redirect, cookie and stream layers and then
through aiohttp's own. This one goes to aiohttp at once. It answers and fails in httpx's types, so retries and
errors stay the SDK's, and it steps aside for a proxy and for anything that hooks into httpx.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property, lru_cache
from typing import Any
from urllib.request import getproxies

import aiohttp
import httpx2
import openai

from .certificates import ssl_context
from .heads import LARGEST_ERROR, LARGEST_HEAD

_FAILURES = (aiohttp.ClientError, TimeoutError)
_SMALL = 64 * 1024
"""A whole reply of up to this many bytes is read at once, which costs less than passing on its pieces."""


@lru_cache(maxsize=16)
def _timeout(pool: float | None, connect: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=pool, sock_connect=connect)


class DirectClient(openai.DefaultAioHttpClient):
    def __init__(self) -> None:
        self._ssl_context = ssl_context()
        super().__init__(verify=self._ssl_context)
        self._proxied = not getproxies().keys().isdisjoint(("http", "https", "all"))
        self._last_headers: tuple[list[tuple[bytes, bytes]], list[tuple[str, str]]] = [], []

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        limits = openai.DEFAULT_CONNECTION_LIMITS
        connector = aiohttp.TCPConnector(
            limit=limits.max_connections or 0,
            keepalive_timeout=limits.keepalive_expiry,
            ssl=self._ssl_context,
        )
        # httpx asked for the encodings, so it decodes them. It keeps the cookies too, as in a sync client.
        return aiohttp.ClientSession(
            connector=connector,
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=LARGEST_HEAD,
            max_field_size=LARGEST_HEAD,
            max_headers=LARGEST_HEAD // 16,
        )

    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        follows = options.pop("follow_redirects", self.follow_redirects)
        if options or self._proxied or self._is_hooked() or request.url.userinfo or request.method != "POST":
            return await super().send(request, stream=stream, follow_redirects=follows, **options)
        for _ in range(self.max_redirects + 1):
            try:
                response = await self._exchange(request, stream)
            except _FAILURES as error:
                raise _as_httpx(error) from None
            if response.status_code < 300 or not (response.has_redirect_location and follows):
                return response
            # By httpx's rules, which say what becomes of the method, the host, the key and the cookies.
            request = self._build_redirect_request(request, response)
            await response.aclose()
        raise httpx2.TooManyRedirects("Exceeded maximum allowed redirects.", request=request)

    async def _exchange(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        seconds, payload = request.extensions["timeout"], None
        if request.method == "POST":  # aiohttp would otherwise search for the payload's type.
            payload = aiohttp.BytesPayload(await request.aread(), content_type="application/json")
        async with asyncio.timeout(seconds["read"]):  # aiohttp's own starts anew with each byte.
            answer = await self._session.request(
                request.method,
                str(request.url),
                data=payload,
                headers=self._decoded(request.headers),
                allow_redirects=False,
                timeout=_timeout(seconds["pool"], seconds["connect"]),
            )
            if answer.status >= 300:
                response = _whole(answer, await _error_body(answer), request)
            elif stream and not _is_small_reply(answer):
                body = _Body(answer, seconds["read"])
                response = httpx2.Response(
                    answer.status, headers=answer.raw_headers, request=request, stream=body
                )
            else:
                response = _whole(answer, await answer.read(), request)
        if "set-cookie" in answer.headers:
            self.cookies.extract_cookies(response)
        return response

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
    def __init__(self, answer: aiohttp.ClientResponse, patience: float | None) -> None:
        self._answer = answer
        # Only now: most replies are read whole, within the request's own timeout, and timers cost.
        protocol = answer.connection.protocol if answer.connection else None
        if protocol is not None and not self.has_arrived:
            protocol.read_timeout = patience
            if protocol.transport and protocol.transport.is_reading():  # Or it starts when reading does.
                protocol.start_timeout()

    @property
    def has_arrived(self) -> bool:
        return self._answer.content.is_eof()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._answer.content.iter_any():
                yield piece
        except _FAILURES as error:
            raise _as_httpx(error) from None

    async def aclose(self) -> None:
        self._answer.release()  # Hangs up, unless the body was read to its end.


def _whole(answer: aiohttp.ClientResponse, content: bytes, request: httpx2.Request) -> httpx2.Response:
    known: dict[str, Any] = {"headers": answer.raw_headers, "request": request}
    if answer.status >= 300 or "content-encoding" in answer.headers:
        return httpx2.Response(answer.status, content=content, **known)
    response = httpx2.Response(answer.status, stream=httpx2.ByteStream(content), **known)
    response._content = content  # So `read` has nothing to decode. If httpx renames it, that does the work.
    response.read()
    response.is_closed = response.is_stream_consumed = True
    return response


def _is_small_reply(answer: aiohttp.ClientResponse) -> bool:
    size = answer.content.total_bytes if answer.content.is_eof() else answer.content_length
    return size is not None and size <= _SMALL and "json" in answer.headers.get("content-type", "")


async def _error_body(answer: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async with answer:
        async for piece in answer.content.iter_any():
            body += piece
            if len(body) > LARGEST_ERROR:
                raise aiohttp.ClientPayloadError("The error's body is too large.")
    return bytes(body)


def _as_httpx(error: Exception) -> httpx2.TransportError:
    """Without the original, whose repr may hold the request's headers and so the key."""
    kind = httpx2.TimeoutException if isinstance(error, TimeoutError) else httpx2.TransportError
    return kind(f"{type(error).__name__}: {error}")
