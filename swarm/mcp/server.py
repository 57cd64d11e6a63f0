"""One MCP server through all its sessions: its tools and their calls.

Sessions live on one event loop in a background thread. So both clients, and any number of threads and loops,
can share a server, and no loop of the caller's has to outlast it.
"""

import asyncio
import atexit
import threading
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import mcp
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError

from ..base.loops import new_loop
from ..base.processes import PerProcess
from ..base.text import Json, clip, legal_name, printable
from ..errors import MCPError, ToolError, UsageError
from ..schemas.mcp import MCPConnection
from ..tools.annotations import tidy
from ..tools.tool import Tool, schema_check, tool_schema
from .listing import Listed
from .results import value_of
from .session import McpSession, logger

_UNKNOWN = "The call may or may not have taken effect, and was not sent again."
_UNREAD = (types.PARSE_ERROR, types.CONNECTION_CLOSED)
"""The SDK's codes for an answer that it could not read."""


class _Background:
    """The event loop, and every session that has not finished closing."""

    def __init__(self) -> None:
        self.loop = new_loop()
        self.sessions: dict[McpSession, McpServer] = {}
        threading.Thread(target=self.loop.run_forever, name="swarm-mcp", daemon=True).start()


_background = PerProcess(_Background)


@atexit.register
def _close_at_exit() -> None:
    if background := _background.if_made():
        for closing in [server.close() for server in background.sessions.copy().values()]:
            closing.result()


class McpServer:
    def __init__(self, connection: MCPConnection) -> None:
        self.connection = connection
        self._listed: dict[str, Listed] = {}
        self._offers: dict[str, tuple[object, dict[str, Tool]]] = {}
        self._background = _background.get()
        self._session: McpSession | None = None
        self._connecting: asyncio.Task[McpSession] | None = None
        self._closed = False

    @property
    def ready(self) -> bool:
        """Whether the list of tools is current and a call can be sent at once."""
        session = self._usable()
        return session is not None and not session.catalogue.due

    def _usable(self) -> McpSession | None:
        session = self._session
        return session if session and session.alive and not session.catalogue.stale else None

    def tools(self, connection: MCPConnection) -> list[Tool]:
        """The tools as `connection` offers them. Agents may share a server, each on its own terms."""
        key, listed = connection.model_dump_json(), self._listed
        source, tools = self._offers.get(key, (None, {}))
        if source is not listed:
            try:
                tools = self._compile(listed, connection)
            except UsageError as error:
                raise MCPError(f"Cannot use MCP server {connection.server_name!r}. {error}") from None
            self._offers[key] = listed, tools
        if connection.enabled is True:
            return list(tools.values())
        # Not cached: two gates with one name may be two users'.
        return [replace(tool, own_gates=connection.gates(name)) for name, tool in tools.items()]

    def prepare(self) -> Future[McpSession]:
        return asyncio.run_coroutine_threadsafe(self._prepare(), self._background.loop)

    def close(self) -> Future[None]:
        self._closed = True
        return asyncio.run_coroutine_threadsafe(self._close(), self._background.loop)

    async def _close(self) -> None:
        sessions = [session for session, server in self._background.sessions.items() if server is self]
        for session in sessions:
            session.close()
        await asyncio.gather(*(session.task for session in sessions))

    async def _prepare(self) -> McpSession:
        if self._session and self.ready:
            return self._session
        # Everyone who needs the server meanwhile shares one attempt, which none of them can cancel.
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._connect())
        return await asyncio.shield(self._connecting)

    async def _connect(self) -> McpSession:
        session, self._session = self._session, None
        if session and session.alive:
            await session.relist()
        if not session or not session.alive:
            if session:
                session.retire()
            session = await self._open()
        self._listed, self._session = session.catalogue.tools, session
        return session

    async def _open(self) -> McpSession:
        if self._closed:
            raise MCPError(f"The client of MCP server {self.connection.server_name!r} was closed.")
        session = McpSession(self.connection)
        self._background.sessions[session] = self
        session.task.add_done_callback(lambda _: self._background.sessions.pop(session))
        await session.opened
        return session

    def _compile(self, listed: dict[str, Listed], connection: MCPConnection) -> dict[str, Tool]:
        allowed, approval = connection.allowed_tools, connection.approval
        guarded = approval if isinstance(approval, list) else list(listed) if approval else []
        # A misspelt name must not leave the real tool unguarded.
        gated = connection.enabled if isinstance(connection.enabled, dict) else ()
        if unknown := {*(allowed or ()), *guarded, *gated} - listed.keys():
            raise UsageError(f"It has no tools named {sorted(unknown)}, only {list(listed)}.")
        tools = {}
        for name, tool in listed.items():
            if allowed is not None and name not in allowed:
                continue
            if tool.for_model:
                try:
                    tools[name] = self._tool(tool, connection, name in guarded)
                except (UsageError, RecursionError) as error:
                    self._leave_out(name, str(error))
            elif allowed:  # Otherwise nobody expects it.
                self._leave_out(name, "It is for an app's interface, not for a model")
        return tools

    def _leave_out(self, name: str, reason: str) -> None:
        problem = printable(clip(self.connection.redact(f"{name!r} is left out. {reason}"), 500))
        logger.warning("MCP server %r: tool %s.", self.connection.server_name, problem)

    def _tool(self, tool: Listed, connection: MCPConnection, approval: bool) -> Tool:
        if tool.flaw:
            raise UsageError(tool.flaw)
        name, check = legal_name(connection.prefix + tool.name), schema_check(tool.name, tool.parameters)
        try:
            parameters = {"type": "object", "properties": {}} | tidy(tool.parameters)
        except (AttributeError, TypeError) as error:  # A validator skips keywords that its draft lacks.
            raise UsageError(f"Its inputSchema has a keyword of the wrong shape: {error}") from None
        parameters.pop("$schema", None)
        schema = tool_schema(name, tool.description, parameters)
        # A read-only call may run again after a crash. An approved one must not, whatever the server says.
        read_only = tool.read_only and not approval
        function = partial(self._send, tool.name, connection.timeout)
        return Tool(name, schema, check, function, approval=approval, read_only=read_only, inline=True)

    def _send(self, name: str, timeout: float, /, **arguments: Any) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._call(name, arguments, timeout), self._background.loop)

    async def _call(self, name: str, arguments: Json, timeout: float) -> Any:
        try:
            session = self._usable() or await self._prepare()
        except MCPError as error:
            raise ToolError(f"The call was not sent. {str(error).splitlines()[0]}") from None
        try:
            result = await session.call(name, arguments, timeout)
        except TimeoutError:
            problem = f"gave no answer within {timeout:g} s. {_UNKNOWN}"
        except ConnectionClosedError:
            problem = f"{session.fault or 'went away'}. {_UNKNOWN}"
        except Exception as error:
            problem = f"failed: {session.explain(error)}"
            if not isinstance(error, mcp.MCPError) or error.code in _UNREAD:
                problem = f"{problem.rstrip('.')}. {_UNKNOWN}"
        else:
            return value_of(result, self.connection)
        raise ToolError(f"MCP server {self.connection.server_name!r} {problem}")
