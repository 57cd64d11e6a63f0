"""The MCP servers of one client, offered as tools. They start on first use and end with their owner."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING

from ..base.effects import Do, Flow, Together
from ..base.processes import PerProcess
from ..base.text import legal_name, tagged_name
from ..errors import require
from ..schemas.mcp import MCPConnection
from ..tools.tool import Tool
from ..tools.toolbox import renamed

if TYPE_CHECKING:
    from .server import McpServer

# How an agent uses a server, as opposed to which server it is.
_TERMS = {"allowed_tools", "approval", "enabled", "prefix", "timeout"}


class McpServers:
    def __init__(self) -> None:
        self._servers: PerProcess[dict[str, McpServer]] = PerProcess(dict)
        # Collection can happen on any thread, so it must not wait. `server.py` does the waiting at exit.
        weakref.finalize(self, _close, self._servers).atexit = False

    def tools(self, connections: list[MCPConnection], taken: Collection[str]) -> Flow[list[Tool]]:
        """The servers' tools, under names that are legal, distinct and not in `taken`."""
        if not self._servers.get():
            yield Do(partial(require, "mcp", "mcp"))  # Slow to import, so not on the caller's event loop.
        servers = [self._server(connection) for connection in connections]
        if cold := [_prepare(server) for server in servers if not server.ready]:
            yield Together(cold, limit=len(cold))
        offers = {
            tool: connection.server_name
            for server, connection in zip(servers, connections, strict=True)
            for tool in server.tools(connection)
        }
        return _named_apart(offers, taken)

    def close(self) -> None:
        """Returns when the child processes have gone. A later use starts them again."""
        wait(_close(self._servers))

    def _server(self, connection: MCPConnection) -> McpServer:
        # By value, so that agents which are rebuilt for each request share a server.
        key, servers = connection.model_dump_json(exclude=_TERMS), self._servers.get()
        if server := servers.get(key):
            return server
        from .server import McpServer

        return servers.setdefault(key, McpServer(connection.model_copy(deep=True)))


def _prepare(server: McpServer) -> Flow[None]:
    yield Do(server.prepare, inline=True)


def _close(servers: PerProcess[dict[str, McpServer]]) -> list[Future[None]]:
    own = servers.if_made() or {}
    return [own.pop(key).close() for key in list(own)]


def _named_apart(offers: dict[Tool, str], taken: Collection[str]) -> list[Tool]:
    """A contested name goes to no server, so that it never changes hands with the order of the list."""
    claims = Counter([*taken, *(tool.name for tool in offers)])
    tools = []
    for tool, server_name in offers.items():
        if claims[tool.name] > 1:
            name = legal_name(f"{server_name}_{tool.name}")
            while name in claims:
                name = tagged_name(f"{server_name}_{tool.name}", name)
            claims[name] = 1
            tool = renamed(tool, name)
        tools.append(tool)
    return tools
