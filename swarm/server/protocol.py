"""For `swarm serve`: uvicorn waits for a request's headers for ever, and no app gets to see such a connection."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 30.0


class PunctualHttp(H11Protocol):
    """Closes a connection that is between requests at two looks running, with none begun meanwhile."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def _look_later(self) -> None:
        self._next_look = self.loop.call_later(HEADER_SECONDS, self._look, self._waiting_after())

    def _look(self, before: object) -> None:
        if before is not None and before is self._waiting_after():
            self.transport.close()
        else:
            self._look_later()

    def _waiting_after(self) -> object:
        """The last request, or the connection itself if there was none. None while a request is being answered."""
        if self.cycle is None:
            return self
        return self.cycle if self.cycle.response_complete else None
