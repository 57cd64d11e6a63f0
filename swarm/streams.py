"""What `stream=True` returns."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from itertools import takewhile
from typing import Self

from .agent import Agent
from .base.effects import Flow, drive, drive_async, finish, finish_async
from .base.speech import Speech
from .base.text import Json
from .engine.client import BEGUN
from .engine.run import Run
from .types import Response


class _RunView:
    """Nothing happens between pulls, so dropping a stream stops its run."""

    _run: Run
    response: Response | None = None
    """Once `texts` has come to its end."""

    @property
    def agent(self) -> Agent:
        """The agent whose turn it is, once the first chunk has come."""
        return self._run.state.root.agent

    def stop(self) -> None:
        """Let this turn and its tools finish, then end with a response whose reason is `stopped`."""
        self._run.stop_asked = True

    def _may_start(self) -> bool:
        if self._run.first_message is not None:
            return False
        self._run.announces_start = True
        return True


class Stream(_RunView, Iterator[Json]):
    def __init__(self, run: Run, flow: Flow[Response]) -> None:
        self._run, self._chunks, self._early = run, drive(flow), list[Json]()

    def __next__(self) -> Json:
        return self._early.pop(0) if self._early else next(self._chunks)

    def start(self) -> Self:
        """Go as far as the first model call now, so that a refusal is raised here and not by the first chunk."""
        if self._may_start():
            self._early += takewhile(lambda chunk: chunk is not BEGUN, self._chunks)
        return self

    def texts(self) -> Iterator[str]:
        """Only what agents say to the user, with a blank line between messages. It closes the stream."""
        speech = Speech()
        with closing(self):
            for chunk in self:
                self.response = chunk.get("response")
                if text := speech.of(chunk):
                    yield text

    def close(self) -> None:
        """End the run now and release its connection."""
        self._chunks.close()
        finish(self._run.released())


class AsyncStream(_RunView, AsyncIterator[Json]):
    def __init__(self, run: Run, flow: Flow[Response]) -> None:
        self._run, self._chunks, self._early = run, drive_async(flow, []), list[Json]()

    async def __anext__(self) -> Json:
        return self._early.pop(0) if self._early else await anext(self._chunks)

    async def start(self) -> Self:
        """Go as far as the first model call now, so that a refusal is raised here and not by the first chunk."""
        if self._may_start():
            while (chunk := await anext(self._chunks, BEGUN)) is not BEGUN:
                self._early.append(chunk)
        return self

    async def texts(self) -> AsyncIterator[str]:
        """Only what agents say to the user, with a blank line between messages. It closes the stream."""
        speech = Speech()
        async with aclosing(self):
            async for chunk in self:
                self.response = chunk.get("response")
                if text := speech.of(chunk):
                    yield text

    async def aclose(self) -> None:
        """End the run now and release its connection."""
        await self._chunks.aclose()
        await finish_async(self._run.released())

    def __del__(self) -> None:
        self._run.release()  # The event loop closes the rest later, when the next message may have come.
