"""A model that says what it is told to."""

import json
import threading
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ..base.text import Json


def call(name: str, arguments: Json | str | None = None, /, **keywords: Any) -> Json:
    """A scripted tool call. Arguments given as text are sent as they are, valid or not."""
    text = arguments if isinstance(arguments, str) else json.dumps((arguments or {}) | keywords)
    return {"type": "function", "function": {"name": name, "arguments": text}}


class ScriptedClient:
    """Gives its replies in order, to `Swarm` or `AsyncSwarm`, plain or streamed.

    A reply is a text, a `call(...)`, a list of those, a whole message dict, an exception to raise, or a
    function from the request to one of these. `requests` holds what was asked.
    """

    def __init__(self, *replies: Any) -> None:
        self.replies = deque(replies)
        self.requests: list[Json] = []
        self.chat = SimpleNamespace(completions=SimpleNamespace(create=self.create))
        self._lock = threading.Lock()

    def create(self, **request: Any) -> Any:
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            if not self.replies:
                raise AssertionError(
                    f"The script has no reply for request {number}: {request['messages'][-1]}"
                )
            reply = self.replies.popleft()
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        return completion(reply, bool(request.get("stream")), number)


def completion(reply: Any, stream: bool, number: int = 0) -> Json | Iterator[Json]:
    """A scripted reply as a server would send it."""
    message = _message(reply, number)
    finish_reason = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
    usage = message.pop("usage", None)
    if stream:
        return _chunks(message, finish_reason, usage)
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": usage}


def _message(reply: Any, number: int) -> Json:
    if isinstance(reply, dict) and "function" not in reply:
        message = dict(reply)
    else:
        parts = reply if isinstance(reply, list) else [reply]
        text = "".join(part for part in parts if isinstance(part, str))
        message = {
            "content": text or None,
            "tool_calls": [part for part in parts if not isinstance(part, str)],
        }
    calls = [{"id": f"call_{number}_{at}"} | each for at, each in enumerate(message.get("tool_calls") or ())]
    return {"role": "assistant", "content": None} | message | {"tool_calls": calls or None}


def _chunks(message: Json, finish_reason: str, usage: Json | None) -> Iterator[Json]:
    text = message["content"] or ""
    deltas = [message | {"content": None, "tool_calls": None}]
    deltas += ({"content": text[at : at + 4]} for at in range(0, len(text), 4))
    deltas += ({"tool_calls": [each | {"index": at}]} for at, each in enumerate(message["tool_calls"] or ()))
    for delta in deltas:
        yield {"choices": [{"index": 0, "delta": delta}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage}
