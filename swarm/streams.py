"""What `stream=True` returns. Nothing happens between pulls, so dropping a stream stops its run."""

from collections.abc import AsyncIterator, Iterator

from .agent import Agent
from .base.effects import Flow, drive, drive_async
from .base.text import Json
from .engine.run import Run
from .types import Response


class _RunView:
    _run: Run

    @property
    def agent(self) -> Agent:
        """The agent whose turn it is, once the first chunk has come."""
        return self._run.state.thread.agent  # type: ignore[no-any-return]

    def stop(self) -> None:
        """Let this turn and its tools finish, then end with a response whose reason is `max_turns`."""
        self._run.stop_asked = True


class Stream(_RunView, Iterator[Json]):
    def __init__(self, run: Run, flow: Flow[Response]) -> None:
        self._run, self._chunks = run, drive(flow)

    def __next__(self) -> Json:
        return next(self._chunks)

    def close(self) -> None:
        """End the run now and release its connection."""
        self._chunks.close()


class AsyncStream(_RunView, AsyncIterator[Json]):
    def __init__(self, run: Run, flow: Flow[Response]) -> None:
        self._run, self._chunks = run, drive_async(flow, [])

    async def __anext__(self) -> Json:
        return await anext(self._chunks)

    async def aclose(self) -> None:
        """End the run now and release its connection."""
        await self._chunks.aclose()
