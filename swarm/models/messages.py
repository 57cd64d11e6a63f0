"""Anthropic's Messages API, translated from and to Chat Completions shapes."""

from collections.abc import Callable
from typing import Any

from ..base.effects import Flow
from ..base.text import Json
from ..errors import logger
from .chat import refuses_forced_call
from .messages_input import messages_body
from .messages_output import EventReader, as_completion
from .messages_turns import CHECKSUM, checksum_of
from .request import Request
from .transport import post
from .wire import Wire

VERSION = "2026-10-21"
SAMPLING_VERSION = "2023-06-01"
"""The last that has these settings, for the older models that take them."""
NO_ROUTE = "Provider %r has no /v1/messages, so this client now asks it on Chat Completions, with no cache."
_SAMPLING = frozenset({"temperature", "top_p", "top_k"})


class MessagesWire(Wire):
    def request(self, request: Request) -> Json:
        body, endpoint = messages_body(request), request.endpoint
        samples = not _SAMPLING.isdisjoint([*body, *(body.get("extra_body") or ())])
        headers = {"anthropic-version": SAMPLING_VERSION if samples else VERSION}
        if not callable(
            endpoint.provider.api_key
        ):  # Anthropic takes the bearer token, but not every gateway.
            headers["x-api-key"] = endpoint.client.api_key
        return body | {"extra_headers": headers | dict(body.get("extra_headers") or {})}

    def send(self, client: Any, body: Json) -> Flow[Any]:
        # Anthropic's own SDK reads ANTHROPIC_BASE_URL as an address without the version.
        path = "/messages" if client.base_url.path.endswith("/v1/") else "/v1/messages"
        # A redirect to another host would take x-api-key with it.
        return post(client, client.chat.completions, path, body, follow_redirects=False)

    def read(self, whole: Json) -> Json:
        return as_completion(whole)

    def stream_reader(self) -> Callable[[Json], Json]:
        return EventReader()

    def note(self, message: Json, request: Request, body: Json) -> None:
        message |= {"provider": request.endpoint.provider.name, CHECKSUM: checksum_of(body)}

    def learn_from(self, error: Exception, request: Request, body: Json) -> bool:
        """A gateway may have only Chat Completions. Anthropic's own 404 is for a model, and has a type."""
        endpoint, is_not_found = request.endpoint, getattr(error, "status_code", None) in (404, 405)
        if is_not_found and getattr(error, "type", None) != "not_found_error" and not endpoint.is_at_home:
            logger.warning(NO_ROUTE, endpoint.provider.name)
            endpoint.learnt.lacks_messages = True
            return True
        return refuses_forced_call(error, request)
