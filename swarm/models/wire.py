"""What an API that models speak must supply. A provider's row names its wire."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..base.effects import Flow
from ..base.text import Json
from ..errors import ModelError
from .complaints import complaint_in
from .refusals import RefusedError, refusal_of
from .request import Request


class Wire(ABC):
    """Holds no state. Replies are read into Chat Completions shapes, which is all that the rest knows."""

    @abstractmethod
    def request(self, request: Request) -> Json:
        """The body to send, with any `SDK_OPTIONS` beside its fields."""

    @abstractmethod
    def send(self, client: Any, body: Json) -> Flow[Any]:
        """Returns the answer unread: an HTTP response, or what a client made of one."""

    @abstractmethod
    def read(self, whole: Json) -> Json:
        """An unstreamed reply, as a chat completion."""

    @abstractmethod
    def stream_reader(self) -> Callable[[Json], Json] | None:
        """What turns each event of one stream into a chat chunk. None if the events are that already."""

    def note(self, message: Json, request: Request, body: Json) -> None:  # noqa: B027
        """Add to a reply what later requests need to know of the one that it answers."""

    def learn_from(self, error: Exception, request: Request, body: Json) -> bool:
        """Note on the endpoint how a refusal says to ask instead. True if asking again may now work."""
        return False

    def is_outage(self, error: Exception) -> bool:
        """Whether the model is down or rate-limited, so that another might answer."""
        complaint = complaint_in(error)
        if complaint and complaint.status and _is_outage_status(complaint.status):
            return refusal_of(error) != "content"  # Gateways pass a policy's block on as their own failure.
        if isinstance(error, RefusedError):
            return False
        if isinstance(error, ModelError):  # A reply that failed, unless it failed for what we sent.
            return refusal_of(error) in (None, "unknown")
        openai = sys.modules.get("openai")  # It is slow to import, and if nobody has, this is not its error.
        return openai is not None and isinstance(error, openai.APIConnectionError)


def _is_outage_status(status: int) -> bool:
    return status in (408, 429) or status >= 500
