"""The Messages API, through a client of ours whose `chat.completions.create` is traced or mocked.

A tracer must see each call, and a mock must catch it, but neither should change what Claude gets. So we call
their `create` in Chat Completions shapes, and translate what then reaches our client.
"""

import time
from collections.abc import Callable
from typing import Any

from ..base.effects import Flow
from ..base.text import Json
from .merging import MALFORMED
from .messages import MessagesWire, Prompt, as_chat, path_for
from .request import Request
from .sdk import Detour, detoured
from .transport import create


class WrappedMessagesWire(MessagesWire):
    def request(self, request: Request) -> Json:
        return Prompt(as_chat(request), request)

    def send(self, client: Any, body: Json) -> Flow[Any]:
        assert isinstance(body, Prompt)

        def translate(path: str, chat: Json) -> Detour:
            # The wrapper may make a call of its own as well, which need not be like ours.
            read = self._reader(chat["model"], bool(chat.get("stream")))
            sent = self.translated(chat, body.request)
            body.checksum = sent.checksum
            return Detour(path_for(client), sent, read)

        with detoured(client, translate):
            return (yield create(client.chat.completions, body))

    def read(self, whole: Json) -> Json:
        return whole

    def stream_reader(self) -> None:
        return None

    def _reader(self, model: str, stream: bool) -> Callable[[Json], Json]:
        """Gives the fields that tracers expect, too."""
        read = super().stream_reader() if stream else super().read
        kind = "chat.completion.chunk" if stream else "chat.completion"
        head = {"id": "", "object": kind, "created": int(time.time()), "model": model, "choices": []}

        def as_openais(answer: Json) -> Json:
            assert read
            try:
                head["id"] = answer.get("message", answer).get("id") or head["id"]
                chat = read(answer)
            except MALFORMED as error:
                return head | {"error": f"it does not have the shape of a model's answer: {error!r}"}
            choices = [{"index": 0, **choice} for choice in chat.get("choices", ())]
            # Only the type tells a ping from a hosted tool's progress.
            return head | chat | {"choices": choices, "type": answer.get("type")}

        return as_openais
