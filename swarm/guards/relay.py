"""Passing on a part of a streamed message, while the rest is held."""

from collections.abc import Callable, Iterator

from ..base.effects import Flow, each_chunk
from ..base.text import Json
from ..middleware import Reply


class Relay:
    """If it shows nothing, the engine sends the message whole, as it does any that was not streamed."""

    def __init__(self, speaker: str) -> None:
        self._speaker = speaker
        self.is_open = False

    def listen(self, asking: Flow[Reply], take: Callable[[Json], Flow[None]]) -> Flow[Reply]:
        try:
            return (yield from each_chunk(asking, take))
        except Exception:
            yield from self.close(None)
            raise

    def show(self, delta: Json) -> Iterator[Json]:
        delta = {"role": "assistant", "content": None, "tool_calls": None} | delta
        if not self.is_open:
            self.is_open, delta["sender"] = True, self._speaker
            yield {"delim": "start"}
        yield delta

    def close(self, calls: list[Json] | None) -> Iterator[Json]:
        if not self.is_open:
            return
        if calls:
            yield from self.show({"tool_calls": [call | {"index": at} for at, call in enumerate(calls)]})
        self.is_open = False
        yield {"delim": "end"}
