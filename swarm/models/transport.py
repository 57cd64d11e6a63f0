"""Sending a request through a client, and reading what comes back as plain dicts.

`create` spends most of a call's CPU on walking the request and on building reply objects. For a stock
client we therefore post the bytes through the SDK's own `request`, which keeps its auth, retries and errors.
Anything that mocks, wraps or instruments `create` must still see the call, so there we step aside.
"""

from functools import cache, partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from ..base.effects import END, Do, Flow
from ..base.text import Json, clip, json_bytes, parse_json
from ..errors import ModelError
from .body import Body, check_size, is_http, sdk_error
from .providers import Provider
from .request import SDK_OPTIONS
from .sdk import is_stock, is_stock_client, plain_post, post_defaults

_OPTION_NAMES = dict(zip(SDK_OPTIONS, ("headers", "params", "timeout"), strict=True))
_HEARTBEATS = ("ping", "keepalive", "keep_alive", "heartbeat", "response.in_progress", "response.queued")


def post(client: Any, resource: Any, path: str, request: Json, **options: Any) -> Flow[Any]:
    """Returns a stock client's HTTP response, unread so that we can limit it, or what another's `create` gives."""
    if not is_stock_client(client, resource):
        return (yield create(resource, request))
    response_type, unset = post_defaults()
    body = dict(request)
    options |= {name: body.pop(key) for key, name in _OPTION_NAMES.items() if key in body}
    body |= body.pop("extra_body", None) or {}
    kind = type(client).__name__
    # Azure's client reads the deployment from the body, so it needs a dict.
    payload = {"body": _sendable(body)} if "Azure" in kind else {"content": json_bytes(body)}
    if not options and "content" in payload and (ready := plain_post(path, payload["content"])):
        send = partial(client.request, response_type, ready, stream=True)
    else:
        send = partial(
            client.post, path, cast_to=response_type, options=unset | options, stream=True, **payload
        )
    try:
        return (yield Do(send, inline=kind.startswith("Async")))
    except Exception as error:
        import httpx2

        if isinstance(error, httpx2.RequestError):  # The SDK lets these through from an error's body.
            raise sdk_error(error, error.request) from error
        raise


def offers_responses(client: Any) -> bool:
    """Not if only its chat calls are mocked or wrapped, as the other wire would slip past that."""
    resource = getattr(client, "responses", None)
    if resource is None:
        return False
    only_chat_is_wrapped = not is_stock(client.chat.completions) and is_stock(resource)
    return not only_chat_is_wrapped


def create(resource: Any, request: Json) -> Do:
    request = _sendable(request)
    if known := _keywords(resource.__class__):  # The SDK refuses other keywords, such as `top_k`.
        extras = {key: request.pop(key) for key in request.keys() - known}
        if extras:
            request["extra_body"] = extras | request.get("extra_body", {})
    cannot_block = type(resource).__name__ in ("AsyncCompletions", "AsyncResponses") and is_stock(resource)
    return Do(partial(resource.create, **request), inline=cannot_block)


def read_whole(answer: Any, row: Provider) -> Flow[Json]:
    if not is_http(answer):
        whole: Json = plain(answer)
        return whole
    if answer.is_closed:  # All of it came at once.
        check_size(len(answer.content), row)
        return _decode(answer.content)
    return _decode((yield from Body(answer, row, is_stream=False).whole()))


def is_heartbeat(event: Json) -> bool:
    """Whether an event says only that the server is still there."""
    if "type" in event:
        return event["type"] in _HEARTBEATS
    deltas = (choice.get("delta") or {} for choice in event.get("choices") or ())
    return not any(value for delta in deltas for key, value in delta.items() if key != "role")


class Chunks:
    """A streamed answer. Until it has `ended`, give each piece of its body to `read`, and an error to `failed`."""

    def __init__(self, body: Body) -> None:
        self._body, self._size = body, 0
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._unframed: list[bytes] = []
        """The lines of a JSON body that came in place of events."""
        self.ended = self.said_done = False

    def read(self, piece: Any) -> list[Json]:
        if piece is END:
            self.ended = True
            return self._events(b"\n\n") + self._unframed_failure()
        if not self._body.is_bytes:
            return [plain(piece)]
        self._size += len(piece)
        if self._size > self._body.row.max_reply_bytes:  # Asked here first, to spare each piece a call.
            check_size(self._size, self._body.row)
        is_between_events = not (self._partial or self._data)
        if is_between_events and piece.startswith(b"data: {") and piece.endswith(b"}\n\n"):
            try:  # Most pieces are one whole event.
                return [from_json(piece[6:])]
            except ValueError:
                pass
        return self._events(piece)

    def failed(self, error: Exception) -> list[Json]:
        self.ended = True
        if type(error).__name__ == "APIError" and (failure := getattr(error, "body", None)):
            return [{"error": failure}]  # The SDK's way to report a failure inside the stream.
        return self._body.fail(error)

    def _events(self, piece: bytes) -> list[Json]:
        """Server-sent events, read from bytes: decoding line by line would cost more than all the rest."""
        self._partial.append(piece)
        if b"\n" not in piece:
            return []
        *lines, rest = b"".join(self._partial).split(b"\n")
        self._partial = [rest] if rest else []
        events, data = [], self._data
        for line in lines:
            if line.startswith(b"data:"):
                if not data and line[5:].strip() == b"[DONE]":
                    self.ended = self.said_done = True
                    break
                data.append(line[5:])
            elif data and not line.strip():
                event = b"\n".join(data)
                data.clear()
                if event.strip():
                    events.append(_decode(event))
            elif line.startswith(b"error:"):  # As older builds of llama-server report one.
                events.append({"error": _parsed(line[6:]) or line[6:].decode(errors="replace")})
            elif self._unframed or line.startswith((b"{", b"[")):
                self._unframed.append(line)
        return events

    def _unframed_failure(self) -> list[Json]:
        """Gateways that have already sent their 200 may go on with an ordinary error body."""
        body: Any = _parsed(b"\n".join(self._unframed)) if self._unframed else None
        return [body] if _is_failure(body) else []


def _parsed(data: bytes) -> Any:
    """None if it is not JSON. An error comes out of the list that Gemini puts it in."""
    try:
        value = parse_json(data)
    except ValueError:
        return None
    if type(value) is list and value and _is_failure(value[0]):
        return value[0]
    return value


def _is_failure(body: Any) -> bool:
    return type(body) is dict and bool(body.get("error"))


def _decode(data: bytes) -> Json:
    decoded = _parsed(data)
    if type(decoded) is not dict:
        raise ModelError(f"The server's reply is not a JSON object: {clip(repr(data[:300]))}")
    return decoded


@cache
def _keywords(resource: Any) -> frozenset[str]:
    if not resource.__module__.startswith("openai."):
        return frozenset()
    # Not from the signature of `create`, which a mock or a wrapper may hide.
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Chat
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Responses

    fields = (Responses if resource.__name__.endswith("Responses") else Chat).__annotations__
    return frozenset({*fields, *SDK_OPTIONS, "extra_body"})


def _sendable(request: Json) -> Json:
    """A copy that can be encoded, and that a wrapper may change without harming the history."""
    shared = [key for key in ("messages", "input", "tools") if key in request]
    return request | {key: parse_json(json_bytes(request[key])) for key in shared}


_MESSAGE = {
    "content": None,
    "tool_calls": {"id": None, "index": None, "function": {"name": None, "arguments": None}},
}
_COMPLETION = {
    "choices": {"message": _MESSAGE, "delta": _MESSAGE, "finish_reason": None},
    "usage": dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens")),
}


def plain(value: Any, fields: Any = _COMPLETION) -> Any:
    """An SDK object, or a mock of one, as dicts. A mock has every attribute, so only known ones are read."""
    if isinstance(value, BaseModel):
        return value.model_dump(warnings=False)
    if isinstance(value, list | tuple):
        return [plain(item, fields) for item in value]
    if value is None or isinstance(value, str | int | dict):
        return value
    if fields is None:
        return None
    read = {name: plain(getattr(value, name, None), inner) for name, inner in fields.items()}
    for name in ("tool_calls", "choices"):
        if not isinstance(read.get(name), list):
            read.pop(name, None)
    return read
