"""OpenAI's Responses API, translated from and to Chat Completions shapes."""

from collections.abc import Callable
from typing import Any

from ..base.effects import Flow
from ..base.text import Json
from .caching import with_cache_markers
from .chat import chat_body, wants_one_system_message
from .request import Request
from .responses_input import translated
from .responses_output import ITEMS, EventReader, as_completion
from .transport import post
from .wire import Wire

REPLAYED = (ITEMS, "phase")


class ResponsesWire(Wire):
    def request(self, request: Request) -> Json:
        return translated(with_cache_markers(chat_body(request, REPLAYED), request))

    def send(self, client: Any, body: Json) -> Flow[Any]:
        return post(client, client.responses, "/responses", body)

    def read(self, whole: Json) -> Json:
        return as_completion(whole)

    def stream_reader(self) -> Callable[[Json], Json]:
        return EventReader()

    def learn_from(self, error: Exception, request: Request, body: Json) -> bool:
        """A gateway passes on OpenAI's advice to come here, even if it has no such route."""
        learnt = request.endpoint.learnt
        if getattr(error, "status_code", None) != 404 or request.model not in learnt.responses_models:
            return wants_one_system_message(error, request, body["input"])
        if request.without_reasoning:  # Then there is nothing left to try.
            return False
        learnt.lacks_responses = True
        if request.without_reasoning:
            learnt.responses_models.discard(request.model)
        return request.without_reasoning
