"""One request to one endpoint, on whichever wire it needs."""

import re
from dataclasses import replace
from typing import Any

from ..base.effects import Flow
from ..base.text import Json, clip, json_bytes, parse_json
from ..errors import UsageError
from .caching import marking_beneath_wrappers, refuses_cache_markers
from .chat import ChatWire
from .disowning import refuses_its_own, without_unreadable
from .endings import PAUSED, NoAnswerError
from .endpoints import Endpoint
from .merging import Reply
from .messages import MessagesWire
from .messages_wrapped import WrappedMessagesWire
from .outages import backing_off, is_drop, is_outage, is_overload
from .reading import Reader
from .request import Request
from .responses import ResponsesWire
from .retirements import retirement_notice, warn_once
from .sdk import can_detour, is_stock_client
from .transport import offers_responses
from .wire import Wire

WIRES: dict[str, Wire] = {"chat": ChatWire(), "responses": ResponsesWire(), "messages": MessagesWire()}
"""By the name that a provider's row gives as its `wire`."""

RETRIES = 2
"""How often one request is put again, for rejected calls and replies that cannot stand together."""
MOST_PAUSES = 10
"""How often a turn that hosted tools have paused is continued."""
REJECTED_CALL = "[The server refused your tool call. Call only the tools offered, with valid arguments. {}]"


def ask(request: Request, speaker: str) -> Flow[Reply]:
    """Send a request, and read its reply. Yields Swarm's stream chunks for `speaker` as they arrive."""
    is_openai = request.endpoint.provider.name == "openai"
    if is_openai and (notice := retirement_notice(request.model)) and request.endpoint.is_at_home:
        warn_once(notice)
    retries, drops, pauses, reader = RETRIES, 0, 0, None
    resuming: Wire | None = None
    while True:
        if request.endpoint.learnt.unreadable:
            request = without_unreadable(request)
        wire = resuming or wire_for(request)
        reader = Reader(wire, request, speaker, reader)
        body, answer = wire.request(request), None
        try:
            answer = yield from marking_beneath_wrappers(wire.send(request.endpoint.client, body), request)
            reply = yield from reader.read(answer)
        except Exception as error:
            _note_failure(error, request, reader)
            if reader.said:
                raise
            # The SDK's own retries end where an answer's body begins.
            may_retry = answer is not None and drops < _max_retries(request)
            if may_retry and (reader.was_cut or is_drop(error)):
                drops += 1
            elif may_retry and is_overload(error):
                yield backing_off(drops)
                drops += 1
            elif retries and getattr(error, "code", None) == "tool_use_failed":
                retries -= 1  # The server checked the model's call itself, and refused it.
                request = _telling(request, REJECTED_CALL.format(clip(str(error), 500)))
            elif resuming or not _has_learnt(error, request, wire, body):
                _advise(error, request, speaker)
                raise
            continue
        if not (fault := reader.fault):
            wire.note(reply.message, request, body)
            return reply
        is_spent = pauses == MOST_PAUSES or (
            request.affords_more and not request.affords_more(request, reader.usage)
        )
        if fault is PAUSED and not is_spent and (resuming := wire.resuming(reply.message)):
            pauses += 1
            continue
        if not retries or is_spent or (reader.said and not fault.told):
            yield from reader.close()
            raise reader.failure(fault)
        retries, resuming = retries - 1, None
        if fault.told:
            request = _telling(request, fault.told, reply.message["content"] if reader.said else None)


def _note_failure(error: Exception, request: Request, reader: Reader) -> None:
    hide_keys(error, request)
    if reader.usage:  # What was reported before it is billed.
        vars(error)["usage"] = reader.usage


def _has_learnt(error: Exception, request: Request, wire: Wire, body: Json) -> bool:
    """Whether a refusal has told how to ask instead."""
    return (
        refuses_its_own(error, request)
        or refuses_cache_markers(error, request)
        or wire.learn_from(error, request, body)
    )


def _telling(request: Request, note: str, said: str | None = None) -> Request:
    """For this request alone. What the consumer has seen, the model is shown too, so as not to repeat it."""
    seen = [{"role": "assistant", "content": said}] if said else []
    told = {"role": "user", "content": note, "correction": True}
    return replace(request, history=[*request.history, *seen, told])


def read(answer: Any, request: Request, speaker: str, *, verbatim: bool = False) -> Flow[Reply]:
    """Read what something else got for a request: a chat completion, or an iterator of its chunks.

    It cannot be asked for again, so a reply that cannot stand raises at once. A `verbatim` one is neither mended
    nor judged: the later requests of a recording hold it as it was.
    """
    reader = Reader(WIRES["chat"], request, speaker, verbatim=verbatim)
    try:
        reply = yield from reader.read(answer)
        if reader.fault:
            raise reader.failure(reader.fault)
    except Exception as error:
        _note_failure(error, request, reader)
        if isinstance(error, NoAnswerError):
            yield from reader.close()
        raise
    return reply


def may_fall_back(error: Exception, request: Request, streamed: bool) -> bool:
    """Whether the model is down, rate-limited or mute, so that another might answer, with nothing said twice."""
    if error.said if isinstance(error, NoAnswerError) else streamed:
        return False
    return is_outage(error)


def wire_for(request: Request) -> Wire:
    """The row's wire, unless the model or the client needs another."""
    name = request.endpoint.provider.wire
    if name == "chat" and _needs_responses(request):
        return WIRES["responses"]
    if name == "messages":
        return _messages_wire(request.endpoint)
    if name not in WIRES:
        provider = request.endpoint.provider.name
        raise UsageError(f"Provider {provider!r} names the wire {name!r}. Known: {', '.join(WIRES)}.")
    return WIRES[name]


def _messages_wire(endpoint: Endpoint) -> Wire:
    """A client that the app made is for Chat Completions."""
    client = endpoint.client
    if endpoint.is_given or endpoint.learnt.lacks_messages:
        return WIRES["chat"]
    if is_stock_client(client, client.chat.completions):
        return WIRES["messages"]
    return WrappedMessagesWire() if can_detour(client) else WIRES["chat"]


def _needs_responses(request: Request) -> bool:
    endpoint = request.endpoint
    if request.model in endpoint.learnt.responses_models:
        return True
    if request.hosted_tools and endpoint.provider.hosted_tools_wire == "responses":
        return hasattr(endpoint.client, "responses")
    if request.without_reasoning:  # Chat Completions then takes tools, and `stop` and `seed` too.
        return False
    pattern = endpoint.provider.responses_models
    if not pattern or not re.match(pattern, request.model):
        return False
    return offers_responses(endpoint.client)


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


def _max_retries(request: Request) -> int:
    retries = getattr(request.endpoint.client, "max_retries", 0)
    return retries if isinstance(retries, int) else 0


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
