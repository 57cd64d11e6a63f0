"""Which client a request goes through, with which key. No provider ever gets another's key."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..errors import UsageError
from .providers import PROVIDERS, Provider, provider_at
from .sdk import make_client

NO_MODEL = """No model is configured. Do one of these:
  - set OPENAI_API_KEY, or pass Swarm(api_key=...)
  - name a provider: Swarm(provider="ollama"), or set SWARM_PROVIDER and SWARM_MODEL
  - run a small model in this process, with no key: Swarm(provider="local")
  - pass any OpenAI-compatible client: Swarm(client=...)"""


class Endpoint:
    """A provider and its client. A client that is not given is made on first use, and is ours to close."""

    def __init__(self, provider: Provider, client: Any = None, *, is_async: bool = False) -> None:
        self.provider = provider
        self.responses_models: set[str] = set()
        """Models that the server has said need the Responses API."""
        self._given, self._is_async = client, is_async and provider.name != "local"
        self._made: dict[Any, tuple[Any, Any]] = {}
        self._lock = threading.Lock()

    @property
    def client(self) -> Any:
        if self._given is not None:
            return self._given
        # Connections belong to one event loop and to one process.
        owner = (os.getpid(), asyncio._get_running_loop() if self._is_async else None)
        if owner not in self._made:
            with self._lock:
                if owner not in self._made:
                    self._made = {
                        key: made for key, made in self._made.items() if not (key[1] and key[1].is_closed())
                    }
                    client = _make_client(self.provider, self._is_async)
                    self._made[owner] = client, self._closer(client, owner[1])
        return self._made[owner][0]

    @property
    def keys(self) -> list[Any]:
        """What may be its API key. No client is made to find out."""
        row = self.provider
        return [row.api_key, os.environ.get(row.key_variable or ""), getattr(self._given, "api_key", None)]

    @property
    def may_have_default(self) -> bool:
        """What stands behind a client that we were given cannot be known."""
        return self._given is not None or self.provider.openai_models

    @property
    def is_openai_itself(self) -> bool:
        address = str(getattr(self._given, "base_url", None) or self.provider.base_url or "")
        return self.provider.name == "openai" and provider_at(address).name == "openai"

    def closers(self) -> list[Any]:
        """Forget the clients made so far. Returns what closes those that this loop or thread can."""
        made, self._made = self._made, {}
        here = asyncio._get_running_loop()
        return [close for (_, loop), (_, close) in made.items() if close and loop in (None, here)]

    def _closer(self, client: Any, loop: asyncio.AbstractEventLoop | None) -> Any:
        if loop is None:
            return (
                None
                if self._is_async or not hasattr(client, "close")
                else weakref.finalize(self, client.close)
            )
        keeper = _close_at_end(client)
        with suppress(StopIteration):
            keeper.asend(None).send(None)
        return keeper.aclose


async def _close_at_end(client: Any) -> AsyncGenerator[None, None]:
    """A loop finalizes its async generators when they are collected and when it shuts down."""
    try:
        yield
    finally:
        await client.close()


class Endpoints:
    """A swarm client's own endpoint, and those that its agents name."""

    def __init__(
        self, client: Any, provider: Any, api_key: str | None, base_url: str | None, is_async: bool
    ) -> None:
        if isinstance(client, str):
            client, api_key = None, client
        if provider is not None and not isinstance(provider, str | Provider):
            client, provider = provider, None
        if client is not None and (api_key or base_url):
            raise UsageError("api_key= and base_url= build a client, so they cannot be given beside one.")
        self._is_async = is_async
        self._others: dict[Any, Endpoint] = {}
        if client is not None:
            self.default = _around(client, provider)
        else:
            self.default = Endpoint(_default_row(provider, api_key, base_url), is_async=is_async)

    def __getitem__(self, provider: Any) -> Endpoint:
        if provider is None or provider == self.default.provider.name:
            return self.default
        if not isinstance(provider, str | Provider):
            return _around(provider, None)
        key = provider if isinstance(provider, str) else (repr(provider), provider.api_key)
        if key not in self._others:
            self._others.setdefault(key, Endpoint(_configured(provider), is_async=self._is_async))
        return self._others[key]

    def model_for(self, endpoint: Endpoint) -> str | None:
        """The model for agents that name none. None stands for this library's default."""
        named = os.environ.get("SWARM_PROVIDER")
        applies = named == endpoint.provider.name if named else endpoint is self.default
        model = (applies and os.environ.get("SWARM_MODEL")) or endpoint.provider.default_model
        if not model and not endpoint.may_have_default:
            raise UsageError(
                f"Provider {endpoint.provider.name!r} has no default model. "
                "Name one with Agent(model=...), model_override= or --model, or set SWARM_MODEL."
            )
        return model

    def closers(self) -> list[Any]:
        return [close for each in (self.default, *self._others.values()) for close in each.closers()]


def _around(client: Any, provider: str | Provider | None) -> Endpoint:
    if not hasattr(client, "chat"):
        raise UsageError(f"A client needs chat.completions.create, and {type(client).__name__} has none.")
    if provider is None:
        url = str(getattr(client, "base_url", ""))
        provider = provider_at(url) if url.startswith("http") else Provider("client")
        provider = "azure" if type(client).__name__.endswith("AzureOpenAI") else provider
    return Endpoint(Provider.named(provider) if isinstance(provider, str) else provider, client)


def _default_row(provider: str | Provider | None, api_key: str | None, base_url: str | None) -> Provider:
    if provider is None and not api_key and not base_url:  # A key or address in code is not for it.
        provider = os.environ.get("SWARM_PROVIDER") or None
    if provider is not None:
        row = _configured(provider)
    elif base_url:
        row = provider_at(base_url)
    elif address := os.environ.get("OPENAI_BASE_URL"):  # The SDK's own pair of variables.
        row = replace(provider_at(address), base_url=address, key_variable="OPENAI_API_KEY")
    else:
        row = PROVIDERS["openai"]
    return replace(row, api_key=api_key or row.api_key, base_url=base_url or row.base_url)


def _configured(provider: str | Provider) -> Provider:
    """A name's row, at the address that the environment may give it."""
    if isinstance(provider, Provider):
        return provider
    address = os.environ.get(f"{provider.upper()}_BASE_URL")
    if provider == "azure" and not address and (resource := os.environ.get("AZURE_OPENAI_ENDPOINT")):
        address = f"{resource.rstrip('/')}/openai/v1"
    return Provider.named(provider, base_url=address) if address else Provider.named(provider)


def _make_client(row: Provider, is_async: bool) -> Any:
    if row.name == "local":
        from .local import LocalClient

        return LocalClient()
    key = (row.api_key or os.environ.get(row.key_variable or "", "")).strip()
    if row.needs_key and not key:
        own = f"Provider {row.name!r} needs a key: set {row.key_variable or 'its key_variable'}, or pass api_key=."
        raise UsageError(NO_MODEL if row.key_variable == "OPENAI_API_KEY" else own)
    if not (key.isascii() and key.isprintable()):  # The HTTP library's own complaint would quote the key.
        raise UsageError(f"The key for provider {row.name!r} holds characters that no header can carry.")
    if not row.base_url:
        raise UsageError(
            f"Provider {row.name!r} needs an address: set {row.name.upper()}_BASE_URL, or pass base_url=."
        )
    for_openai = row.key_variable == "OPENAI_API_KEY"
    return make_client(row.base_url, key or "none", is_async=is_async, for_openai=for_openai)
