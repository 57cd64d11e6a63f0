"""API keys: checked before they go into a header, and fetched for each request where a function gives them."""

from collections.abc import Callable
from typing import Any

from ..base.effects import Do, Flow, finish, finish_async
from ..errors import UsageError

Key = str | Callable[[], Any]
"""A function may be sync or async, under either client."""


def checked_key(key: Any, provider: str) -> str:
    if not isinstance(key, str):
        raise UsageError(f"The key for provider {provider!r} must be a string, not {type(key).__name__}.")
    bare: str = key.strip()
    if not (bare.isascii() and bare.isprintable()):  # The HTTP library's own complaint would quote the key.
        raise UsageError(f"The key for provider {provider!r} holds characters that no header can carry.")
    return bare


class KeySource:
    """The SDK's sync client takes only a sync function, and its async client only an async one."""

    def __init__(self, function: Callable[[], Any], provider: str) -> None:
        self._function, self._provider = function, provider
        self._latest = ""

    def fetch(self) -> str:
        return finish(self._fetching())

    async def fetch_async(self) -> str:
        return await finish_async(self._fetching())

    def sign(self, request: Any) -> Any:
        """As httpx's `auth`, for a client whose default headers would displace the key."""
        request.headers["Authorization"] = f"Bearer {self._latest}"
        return request

    def _fetching(self) -> Flow[str]:
        key = checked_key((yield Do(self._function)), self._provider)
        if not key:
            raise UsageError(f"The key function for provider {self._provider!r} gave an empty key.")
        self._latest = key
        return key
