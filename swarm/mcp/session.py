"""One life of a connection to an MCP server, from start to death. Runs on the MCP event loop only."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio
import httpx2
import mcp
from anyio.abc import TaskGroup
from mcp import types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from ..base.loops import threads_are_greenlets
from ..base.text import clip, printable
from ..errors import MCPError
from ..schemas.mcp import MCPConnection
from . import limits
from .catalogue import PATIENCE, Catalogue
from .listing import Sieve

logger = logging.getLogger("swarm.mcp")

_STDERR_LINE = 65_536


class McpSession:
    """Opens in `task`, and closes there too: anyio's scopes must be left by the task that entered them."""

    _client: mcp.Client
    _tasks: TaskGroup

    def __init__(self, connection: MCPConnection) -> None:
        self.connection = connection
        self.catalogue = Catalogue()
        self.fault: str | None = None  # what the server did that made us hang up
        self._had_stream = False
        self._hung_up: Callable[[], bool] = lambda: False
        self._clues: deque[str] = deque(maxlen=10)  # the end of its stderr, or its HTTP status
        self._calls = 0
        self._retired = False
        self._scope = anyio.CancelScope()
        self.opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._hold())

    @property
    def alive(self) -> bool:
        return self.opened.done() and not (self._retired or self._hung_up())

    def retire(self) -> None:
        """Take no more calls, and close when those under way are over: they may be other conversations'."""
        self._retired = True
        if not self._calls:
            self.close()

    def close(self) -> None:
        self._retired = True
        self._scope.cancel()

    async def call(self, name: str, arguments: dict[str, Any], timeout: float) -> types.CallToolResult:
        self._calls += 1
        try:
            # The SDK's own timeout does not cover writing to a server that has stopped reading.
            with anyio.fail_after(timeout):
                return await self._client.call_tool(name, arguments)
        except TimeoutError:
            self.catalogue.stale = True  # listing the tools again tells a slow tool from a hung server
            raise
        except ConnectionClosedError:
            self._retired = True
            raise
        except mcp.MCPError:
            self.catalogue.doubt()  # the tool may have gone, or take other arguments now
            raise
        finally:
            self._calls -= 1
            if self._retired:
                self.retire()

    async def relist(self) -> None:
        name, limit = self.connection.server_name, self.connection.connect_timeout
        needed = self.catalogue.stale
        try:
            with anyio.fail_after(limit if needed else min(limit, PATIENCE)):
                await self.catalogue.fetch(self._client, self._tasks)
        except Exception as error:
            if needed or not self.alive:
                logger.warning("MCP server %r is given up: %s", name, self.explain(error))
                self.retire()
            else:  # It may only be busy, and a new child would have lost this one's state.
                logger.warning("MCP server %r keeps its last list of tools: %s", name, self.explain(error))
                self.catalogue.put_off()

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self.connection.redact(str(error) or type(error).__name__)

    async def _hold(self) -> None:
        reason = "the client was closed"
        try:
            with self._scope:
                self._scope.deadline = anyio.current_time() + self.connection.connect_timeout
                await self._serve()
            if not self._retired:
                reason = f"no answer within {self.connection.connect_timeout:g} s (`connect_timeout`)"
        except Exception as error:
            reason = self.explain(error)
        self._retired = True
        # Only now that the child has gone. The cause is not chained, as its text has not been redacted.
        if not self.opened.done():
            reason = f"it {self.fault}" if self.fault else reason
            summary = f"Could not connect to MCP server {self.connection.server_name!r}: {reason}"
            self.opened.set_exception(MCPError("\n  ".join([summary, *self._clues.copy()])))

    async def _serve(self) -> None:
        transport = self._http(self.connection.url) if self.connection.url else self._stdio()
        # A result that misses its own output schema is still what the call did, so the model should see it.
        client = mcp.Client(
            transport, cache=None, message_handler=self.catalogue.notice, validate_tool_results=False
        )
        async with client as self._client, anyio.create_task_group() as self._tasks:
            await self.catalogue.fetch(client, self._tasks)
            self._scope.deadline = float("inf")
            self.opened.set_result(None)
            await anyio.sleep_forever()

    def _hang_up(self, fault: str) -> None:
        self.fault = fault
        self.retire()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        server = mcp.StdioServerParameters(
            **self.connection.model_dump(include={"command", "args", "env", "cwd"}),
            encoding=limits.limited_encoding(self._hang_up),
        )
        ours, theirs = os.pipe()
        reader = threading.Thread(target=self._read_stderr, args=[ours], name="swarm-mcp-stderr", daemon=True)
        reader.start()
        try:
            with open(theirs, "w") as stderr:
                async with stdio_client(server, stderr) as streams:
                    # The SDK shows a death only by failing the next call, which then seems to be sent.
                    incoming: Any = streams[0]
                    self._hung_up = lambda: not incoming.statistics().open_send_streams
                    yield Sieve(incoming), streams[1]
        finally:
            reader.join(0.1)  # for its last words; a grandchild may hold the pipe for longer

    def _read_stderr(self, pipe: int) -> None:
        with _open_pipe(pipe) as lines:
            while line := lines.readline(_STDERR_LINE):
                text = printable(clip(self.connection.redact(line.rstrip()), 500))
                self._clues.append(text)
                logger.debug("%s: %s", self.connection.server_name, text)
                while line and not line.endswith("\n"):  # The rest could begin in the middle of a secret.
                    line = lines.readline(_STDERR_LINE)

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        # No timeout here: calls have their own.
        hooks: dict[str, list[Callable[..., Awaitable[None]]]] = {"response": [self._inspect]}
        async with (
            httpx2.AsyncClient(headers=self.connection.headers, timeout=None, event_hooks=hooks) as http,
            streamable_http_client(
                url,
                http_client=http,
                max_sse_event_size=limits.MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield Sieve(streams[0]), streams[1]

    async def _inspect(self, response: httpx2.Response) -> None:
        limits.limit_body(response)
        if response.request.method == "GET":  # An older server's announcements come on this stream.
            if self._had_stream:
                self.catalogue.doubt()
            self._had_stream = True
        if response.is_error and response.request.method == "POST":
            self._clues.clear()
            self._clues.append(f"HTTP {response.status_code} {response.reason_phrase}")
            # The server has forgotten the session. The protocol says 404; many servers say 400.
            if response.status_code in (400, 404) and "mcp-session-id" in response.request.headers:
                self._retired = True


def _open_pipe(pipe: int) -> Any:
    if threads_are_greenlets():  # A plain read would stop them all.
        from gevent.fileobject import FileObject

        return FileObject(pipe, "r", encoding="utf-8", errors="replace")
    return open(pipe, encoding="utf-8", errors="replace")
