"""Asking for a prompt's start to be cached, on Chat Completions and Responses. A row's `caching` names the rules."""

import re
import zlib
from collections.abc import Callable

from ..base.effects import Flow, T
from ..base.text import Json
from .request import Request
from .sdk import Detour, detoured, is_stock

CACHE_CONTROL = {"type": "ephemeral"}
_FIELDS = re.compile(r"prompt_cache_(key|breakpoint)|cache_control")


def with_cache_markers(body: Json, request: Request) -> Json:
    """Not above a mocked or wrapped `create`, whose owner expects the messages as they were written."""
    is_due = _may_mark(request) and is_stock(request.endpoint.client.chat.completions)
    return _marked(body, request) if is_due else body


def marking_beneath_wrappers(sending: Flow[T], request: Request) -> Flow[T]:
    """So that a tracer does not raise the bill."""
    if not _may_mark(request) or is_stock(request.endpoint.client.chat.completions):
        return sending

    def marking() -> Flow[T]:
        with detoured(request.endpoint.client, lambda path, body: Detour(path, _marked(body, request))):
            return (yield from sending)

    return marking()


def _may_mark(request: Request) -> bool:
    endpoint = request.endpoint
    return bool(endpoint.provider.caching) and endpoint.is_at_home and not endpoint.learnt.refuses_caching


def _marked(body: Json, request: Request) -> Json:
    for name, mark in RULES.items():
        if asks_for(name, request):
            mark(body, request)
    return body


def refuses_cache_markers(error: Exception, request: Request) -> bool:
    """If so, that is noted."""
    endpoint = request.endpoint
    if getattr(error, "status_code", None) not in (400, 422) or endpoint.learnt.refuses_caching:
        return False
    endpoint.learnt.refuses_caching = bool(endpoint.provider.caching and _FIELDS.search(str(error)[:2000]))
    return endpoint.learnt.refuses_caching


def asks_for(rule: str, request: Request) -> bool:
    pattern = request.endpoint.provider.caching.get(rule)
    return bool(pattern is not None and re.match(pattern, request.model))


def _key(body: Json, request: Request) -> None:
    """One for all conversations with these instructions, so that they share what the breakpoint saved."""
    if "prompt_cache_key" not in request.settings:
        body["prompt_cache_key"] = f"swarm-{zlib.crc32(request.instructions.encode(errors='replace')):08x}"


def _breakpoint(body: Json, request: Request) -> None:
    """The provider sets another by itself, at the end."""
    if request.instructions and not _has_own_markers(body, "prompt_cache_breakpoint"):
        _mark(body, 0, {"prompt_cache_breakpoint": {"mode": "explicit"}})


def _parts(body: Json, request: Request) -> None:
    """On parts, as OpenRouter takes a request-wide marker to mean that only some of its upstreams may serve it."""
    if not ("input" in body or _has_own_markers(body, "cache_control") or request.setting("cache_control")):
        for position in (0, -1) if request.instructions else (-1,):
            _mark(body, position, {"cache_control": CACHE_CONTROL})


def _has_own_markers(body: Json, field: str) -> bool:
    """A request may hold only four, so an app that places any places all."""
    contents = (message.get("content") for message in body["input" if "input" in body else "messages"])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return any(isinstance(part, dict) and field in part for part in parts)


def _mark(body: Json, position: int, marker: Json) -> None:
    key, kind = ("input", "input_text") if "input" in body else ("messages", "text")
    messages = body[key]
    if content := messages[position].get("content"):
        *earlier, last = content if isinstance(content, list) else [{"type": kind, "text": content}]
        messages[position] = messages[position] | {"content": [*earlier, last | marker]}


RULES: dict[str, Callable[[Json, Request], None]] = {"key": _key, "breakpoint": _breakpoint, "parts": _parts}
