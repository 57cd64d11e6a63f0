"""The tools of one session, and how long that list can be trusted. Runs on the MCP event loop only."""

import asyncio
import time
from contextlib import suppress

import anyio
import mcp
from anyio.abc import TaskGroup
from mcp import types

from .listing import Listed, listed_on

DEFAULT_LIFE = 60.0
"""Seconds. Even where changes are announced, a connection can die without a sign."""
PATIENCE = 5.0
"""Seconds to wait for what a run can do without."""


class Catalogue:
    def __init__(self) -> None:
        self.tools: dict[str, Listed] = {}
        self.stale = False
        """The server must list its tools again before anything else is asked of it."""
        self._doubted = False
        self._expires = 0.0
        self._subscribed: asyncio.Event | None = None
        """There while a subscription is asked for or open."""
        self._hears_changes = False

    @property
    def due(self) -> bool:
        """The list may have changed. It still serves if no newer one can be had."""
        return self._doubted or time.monotonic() >= self._expires

    def doubt(self) -> None:
        self._doubted = True

    def put_off(self) -> None:
        self._doubted, self._expires = False, time.monotonic() + PATIENCE

    async def notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.stale = True

    async def fetch(self, client: mcp.Client, tasks: TaskGroup) -> None:
        await self._subscribe(client, tasks)  # First, so that no change falls between the two.
        self.stale = self._doubted = False
        tools: dict[str, Listed] = {}
        lives = []
        seen: set[str | None] = set()
        cursor = None
        while cursor not in seen:  # ends on None, with which it began, or on a server that goes in circles
            seen.add(cursor)
            page = await client.list_tools(cursor=cursor)
            tools.update((tool.name, tool) for tool in listed_on(page))
            lives.append(self._life(page))
            cursor = page.next_cursor
        self._expires = time.monotonic() + min(lives)
        if tools != self.tools:  # What was compiled from an equal list stays, and so does its order.
            self.tools = tools

    def _life(self, page: types.ListToolsResult) -> float:
        # Zero is what servers send unless their author thought about it, so announcements count for more.
        if "ttl_ms" not in page.model_fields_set or (not page.ttl_ms and self._hears_changes):
            return DEFAULT_LIFE
        return page.ttl_ms / 1000

    async def _subscribe(self, client: mcp.Client, tasks: TaskGroup) -> None:
        """Newer servers announce changes only on request; older ones refuse this and announce anyway."""
        capability = client.server_capabilities.tools
        if capability and capability.list_changed and not self._subscribed:
            self._subscribed = answered = asyncio.Event()
            tasks.start_soon(self._listen, client, answered)
            with anyio.move_on_after(PATIENCE / 2):
                await answered.wait()

    async def _listen(self, client: mcp.Client, answered: asyncio.Event) -> None:
        """The next `fetch` subscribes again, so an idle client never hammers a server that drops it."""
        with suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                self._hears_changes = bool(changes.honored.tools_list_changed)
                self.doubt()  # The answer may have come after the list.
                answered.set()
                async for _ in changes:  # `notice` gets them too.
                    pass
        if self._hears_changes:
            self.doubt()
        self._subscribed, self._hears_changes = None, False
        answered.set()
