"""One request to one endpoint, on whichever wire it needs."""

import re
from dataclasses import replace
from typing import Any

from ..base.effects import Closing, Flow
from ..base.text import Json, clip, json_bytes, parse_json
from ..errors import ModelError, UsageError
from .chat import ChatWire
from .merging import MALFORMED, Merger, Reply
from .request import Request
from .responses import ResponsesWire
from .retirements import retirement_notice, warn_once
from .transport import Chunks, offers_responses, read_whole
from .wire import Wire

WIRES: dict[str, Wire] = {"chat": ChatWire(), "responses": ResponsesWire()}
"""By the name that a provider's row gives as its `wire`."""

REJECTED_CALL_RETRIES = 2
REJECTED_CALL = "[The server refused your tool call. Call only the tools offered, with valid arguments. {}]"


def ask(request: Request, speaker: str) -> Flow[Reply]:
    """Send a request, and read its reply. Yields Swarm's stream chunks for `speaker` as they arrive."""
    if (notice := retirement_notice(request.model)) and request.endpoint.is_openai_itself:
        warn_once(notice)
    retries = REJECTED_CALL_RETRIES
    while True:
        wire = wire_for(request)
        reader = Reader(wire, request, speaker)
        body = wire.request(request)
        try:
            answer = yield from wire.send(request.endpoint.client, body)
            return (yield from reader.read(answer))
        except Exception as error:
            hide_keys(error, request)
            if reader.shown:
                raise
            if retries and _is_rejected_call(error):
                retries -= 1
                told = {"role": "user", "content": REJECTED_CALL.format(clip(str(error), 500))}
                request = replace(request, history=[*request.history, told])
            elif not wire.learn_from(error, request, body):
                _advise(error, request, speaker)
                raise


def read(answer: Any, request: Request, speaker: str) -> Flow[Reply]:
    """Read what something else got for a request: a chat completion, or an iterator of its chunks."""
    try:
        return (yield from Reader(WIRES["chat"], request, speaker).read(answer))
    except Exception as error:
        hide_keys(error, request)
        raise


def is_outage(error: Exception, request: Request) -> bool:
    """Whether the model is down or rate-limited, so that another might answer."""
    wire = WIRES.get(request.endpoint.provider.wire)
    return wire is not None and wire.is_outage(error)


def wire_for(request: Request) -> Wire:
    """The row's wire, except for the models that Chat Completions cannot serve."""
    name = request.endpoint.provider.wire
    if name == "chat" and _needs_responses(request):
        return WIRES["responses"]
    if name not in WIRES:
        provider = request.endpoint.provider.name
        raise UsageError(f"Provider {provider!r} names the wire {name!r}. Known: {', '.join(WIRES)}.")
    return WIRES[name]


def _needs_responses(request: Request) -> bool:
    endpoint = request.endpoint
    if request.model in endpoint.learnt.responses_models:
        return True
    if request.without_reasoning:  # Chat Completions then takes tools, and `stop` and `seed` too.
        return False
    pattern = endpoint.provider.responses_models
    if not pattern or not re.match(pattern, request.model):
        return False
    return offers_responses(endpoint.client)


class Reader:
    """Reads one answer, and yields Swarm's stream chunks for `speaker` as they arrive."""

    def __init__(self, wire: Wire, request: Request, speaker: str) -> None:
        self.wire, self.request, self.speaker = wire, request, speaker
        self.shown = False
        """Whether the consumer has seen anything. After that, nothing is tried again."""

    def read(self, answer: Any) -> Flow[Reply]:
        merger = Merger()
        try:
            if self.request.stream:
                yield from self._read_stream(Chunks(answer), merger)
            else:
                merger.add_whole(self.wire.read(read_whole(answer)))
            return merger.reply(self.request.endpoint.provider.name)
        except UsageError:  # It is a TypeError, but not the server's.
            raise
        except MALFORMED as error:
            raise ModelError(f"The reply does not have the shape of a model's answer: {error!r}") from error

    def _read_stream(self, chunks: Chunks, merger: Merger) -> Flow[None]:
        translate = self.wire.stream_reader()
        yield chunks.closing
        while not chunks.ended:
            try:
                piece = yield chunks.pull
            except Exception as error:
                arrived = chunks.failed(error)
            else:
                arrived = chunks.read(piece)
            for event in arrived:
                chunk = translate(event) if translate else event
                if delta := merger.add(chunk):
                    if not self.shown:
                        self.shown = True
                        delta["sender"] = self.speaker
                        yield {"delim": "start"}
                    yield delta
        yield Closing(None)
        if merger.finish_reason is None:
            raise ModelError("The stream ended before the reply was finished.")
        if self.shown:
            yield {"delim": "end"}


def whole_message_chunks(content: str | None, speaker: str) -> list[Json]:
    """The chunks of a message that was not streamed by a model."""
    delta = {"role": "assistant", "content": content, "tool_calls": None, "sender": speaker}
    return [{"delim": "start"}, delta, {"delim": "end"}]


def hide_keys(error: BaseException, request: Request) -> None:
    """Some servers quote the key that they refuse, and errors get printed and logged."""
    for key in request.endpoint.keys:
        if isinstance(key, str) and len(key) >= 8:  # A shorter one is a stand-in word.
            _hide(error, key)


def _hide(error: BaseException, key: str) -> None:
    if key in str(error):
        error.args = (str(error).replace(key, "<key>"),)
    for name in ("message", "body"):
        value = vars(error).get(name)
        if isinstance(value, str | dict | list) and key in str(value):
            hidden = json_bytes(value).replace(key.encode(), b"<key>")
            setattr(error, name, parse_json(hidden))


def _is_rejected_call(error: Exception) -> bool:
    """Whether the server checked the model's tool call itself, and refused it."""
    return getattr(error, "code", None) == "tool_use_failed"


def _advise(error: Exception, request: Request, speaker: str) -> None:
    if getattr(error, "status_code", None) != 404:
        return
    provider, model = request.endpoint.provider.name, request.model
    error.add_note(
        f"Agent {speaker!r} asked provider {provider!r} for model {model!r}. If it has no such "
        "model, or no longer has it, set Agent(model=...) or SWARM_MODEL. Otherwise check the address."
    )
    if notice := retirement_notice(model):
        error.add_note(notice)
