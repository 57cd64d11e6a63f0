"""Anthropic's Messages API, translated from and to Chat Completions shapes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..base.effects import Flow
from ..base.text import Json
from ..errors import logger
from .chat import chat_body, refuses_forced_call
from .messages_input import messages_body
from .messages_output import BLOCKS, PAUSED_TURN, EventReader, as_completion
from .messages_turns import CHECKSUM
from .request import Request
from .transport import post
from .wire import Wire

VERSION = "2026-10-21"
SAMPLING_VERSION = "2023-06-01"
"""The last that has these settings, for the older models that take them."""
NO_ROUTE = "Provider %r has no /v1/messages, so this client now asks it on Chat Completions, with no cache."
_SAMPLING = frozenset({"temperature", "top_p", "top_k"})


class Prompt(dict[str, Any]):
    """A body, with what is known of it and is not sent."""

    def __init__(self, body: Json, request: Request, checksum: str | None = None) -> None:
        super().__init__(body)
        self.request, self.checksum = request, checksum


@dataclass(frozen=True)
class MessagesWire(Wire):
    blocks: list[Json] = field(default_factory=list)
    """Of a turn that the provider has paused. The reply goes on from them."""
    container: str | None = None
    """Where that turn's code runs."""

    @property
    def resumes(self) -> bool:
        return bool(self.blocks)

    def request(self, request: Request) -> Json:
        return self.translated(as_chat(request), request)

    def send(self, client: Any, body: Json) -> Flow[Any]:
        # A redirect to another host would take x-api-key with it.
        return post(client, client.chat.completions, path_for(client), body, follow_redirects=False)

    def read(self, whole: Json) -> Json:
        return as_completion(whole, self.blocks)

    def stream_reader(self) -> Callable[[Json], Json] | None:
        return EventReader(self.blocks)

    def note(self, message: Json, request: Request, body: Json) -> None:
        if isinstance(body, Prompt) and body.checksum:
            message |= {"provider": request.endpoint.provider.name, CHECKSUM: body.checksum}

    def resuming(self, message: Json) -> Wire | None:
        paused = message.get(PAUSED_TURN)
        return paused and replace(
            self, blocks=paused["blocks"], container=paused["container"] or self.container
        )

    def learn_from(self, error: Exception, request: Request, body: Json) -> bool:
        """A gateway may have only Chat Completions. Anthropic's own 404 is for a model, and has a type."""
        endpoint, is_not_found = request.endpoint, getattr(error, "status_code", None) in (404, 405)
        if is_not_found and getattr(error, "type", None) != "not_found_error" and not endpoint.is_at_home:
            logger.warning(NO_ROUTE, endpoint.provider.name)
            endpoint.learnt.lacks_messages = True
            return True
        return refuses_forced_call(error, request)

    def translated(self, chat: Json, request: Request) -> Prompt:
        fields, checksum = messages_body(chat, request)
        body = Prompt(fields, request, checksum)
        body["extra_headers"] = _headers(body, request)
        if self.blocks:
            body["messages"].append({"role": "assistant", "content": self.blocks})
        if self.container:
            body.setdefault("container", self.container)
        return body


def as_chat(request: Request) -> Json:
    return chat_body(request, (BLOCKS, CHECKSUM), mends_turns=False)


def path_for(client: Any) -> str:
    """Anthropic's own SDK reads ANTHROPIC_BASE_URL as an address without the version."""
    return "/messages" if client.base_url.path.endswith("/v1/") else "/v1/messages"


def _headers(body: Json, request: Request) -> Json:
    samples = not _SAMPLING.isdisjoint([*body, *(body.get("extra_body") or ())])
    headers = {"anthropic-version": SAMPLING_VERSION if samples else VERSION}
    # Anthropic takes the bearer token, but not every gateway does.
    if not callable(request.endpoint.provider.api_key):
        headers["x-api-key"] = request.endpoint.client.api_key
    return headers | dict(body.get("extra_headers") or {})
