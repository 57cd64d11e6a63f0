"""What an API that models speak must supply. A provider's row names its wire."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..base.effects import Flow
from ..base.text import Json
from .request import Request


class Wire(ABC):
    """It never changes. Replies are read into Chat Completions shapes, which is all that the rest knows."""

    @property
    def resumes(self) -> bool:
        """Whether its reply is the rest of a paused one."""
        return False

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

    def resuming(self, message: Json) -> "Wire | None":
        """The wire on which the same request gets the rest of a paused reply, if there is a way."""
        return None

    def learn_from(self, error: Exception, request: Request, body: Json) -> bool:
        """Note on the endpoint how a refusal says to ask instead. True if asking again may now work."""
        return False
