"""One MCP server through all its sessions: its tools, their calls and their results.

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

from mcp import types
from mcp.shared.exceptions import ConnectionClosedError

from ..base.loops import new_loop
from ..base.processes import PerProcess
from ..base.text import Json, legal_name
from ..errors import MCPError, ToolError, UsageError
from ..schemas.mcp import MCPConnection
from ..tools.annotations import tidy
from ..tools.results import as_text
from ..tools.tool import Tool, schema_check, tool_schema
from ..types import Image
from .session import McpSession

_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}  # Providers refuse the rest.
_UNKNOWN = "The call may or may not have taken effect, and was not sent again."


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
        self._listed: dict[str, types.Tool] = {}
        self._offers: dict[str, tuple[object, dict[str, Tool]]] = {}
        self._background = _background.get()
        self._session: McpSession | None = None
        self._connecting: asyncio.Task[McpSession] | None = None
        self._closed = False

    @property
    def ready(self) -> bool:
        """Whether the list of tools is current and a call can be sent at once."""
        session = self._session
        return session is not None and session.alive and not session.stale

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
        self._listed, self._session = session.tools, session
        return session

    async def _open(self) -> McpSession:
        if self._closed:
            raise MCPError(f"The client of MCP server {self.connection.server_name!r} was closed.")
        session = McpSession(self.connection)
        self._background.sessions[session] = self
        session.task.add_done_callback(lambda _: self._background.sessions.pop(session))
        await session.opened
        return session

    def _compile(self, listed: dict[str, types.Tool], connection: MCPConnection) -> dict[str, Tool]:
        allowed, approval = connection.allowed_tools, connection.approval
        guarded = approval if isinstance(approval, list) else list(listed) if approval else []
        # A misspelt name must not leave the real tool unguarded.
        gated = connection.enabled if isinstance(connection.enabled, dict) else ()
        if unknown := {*(allowed or ()), *guarded, *gated} - listed.keys():
            raise UsageError(f"It has no tools named {sorted(unknown)}, only {list(listed)}.")
        offered = [tool for name, tool in listed.items() if allowed is None or name in allowed]
        return {tool.name: self._tool(tool, connection, tool.name in guarded) for tool in offered}

    def _tool(self, tool: types.Tool, connection: MCPConnection, approval: bool) -> Tool:
        name = legal_name(connection.prefix + tool.name)
        try:
            check = schema_check(tool.name, tool.input_schema)
        except UsageError as error:
            raise UsageError(f"{error}. You can leave it out with allowed_tools=[...].") from None
        parameters = {"type": "object", "properties": {}} | tidy(tool.input_schema)
        parameters.pop("$schema", None)
        schema = tool_schema(name, tool.description or tool.title or "", parameters)
        # A read-only call may run again after a crash. An approved one must not, whatever the server says.
        read_only = bool(tool.annotations and tool.annotations.read_only_hint) and not approval
        function = partial(self._send, tool.name, connection.timeout)
        return Tool(name, schema, check, function, approval=approval, read_only=read_only, inline=True)

    def _send(self, name: str, timeout: float, /, **arguments: Any) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._call(name, arguments, timeout), self._background.loop)

    async def _call(self, name: str, arguments: Json, timeout: float) -> Any:
        try:
            session = await self._prepare()
        except MCPError as error:
            raise ToolError(f"The call was not sent. {str(error).splitlines()[0]}") from None
        try:
            result = await session.call(name, arguments, timeout)
        except TimeoutError:
            problem = f"gave no answer within {timeout:g} s. {_UNKNOWN}"
        except ConnectionClosedError:
            problem = f"went away. {_UNKNOWN}"
        except Exception as error:
            problem = f"failed: {session.explain(error)}"
        else:
            return self._value(result)
        raise ToolError(f"MCP server {self.connection.server_name!r} {problem}")

    def _value(self, result: types.CallToolResult) -> str | list[str | Image]:
        parts = [_part(block) for block in result.content]
        has_text = any(isinstance(block, types.TextContent) and block.text for block in result.content)
        if result.structured_content is not None and not has_text:  # The protocol has text repeat it.
            parts.append(_without_media(as_text(result.structured_content), result.content))
        text = "\n".join(part for part in parts if isinstance(part, str))
        if result.is_error:
            raise ToolError(self.connection.redact(text) or "The tool failed, and did not say why.")
        return parts if any(isinstance(part, Image) for part in parts) else text or "Done, with no output."


def _without_media(structured: str, blocks: list[types.ContentBlock]) -> str:
    """Structured content may repeat an image or a file in base64, which as text would flood the model."""
    for block in blocks:
        holder = getattr(block, "resource", block)
        if data := getattr(holder, "data", None) or getattr(holder, "blob", None):
            structured = structured.replace(f'"{data}"', '"..."')
    return structured


def _part(block: types.ContentBlock) -> str | Image:
    """What the model can be given of a block. The rest is described, so that it does not look empty."""
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case (
            types.ImageContent(data=data, mime_type=kind)
            | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mime_type=str(kind)))
        ) if kind in _IMAGE_TYPES:
            return Image(f"data:{kind};base64,{data}")
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource():
            return (
                f"[{block.resource.uri}: {block.resource.mime_type or 'binary'} data, which cannot be shown]"
            )
    return f"[{block.mime_type} data, which cannot be shown]"
