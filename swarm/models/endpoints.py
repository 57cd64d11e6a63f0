"""Which client a request goes through, with which key. No provider ever gets another's key."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import UsageError
from .keys import Key, KeySource, checked_key
from .providers import PROVIDERS, Provider, is_home, provider_at
from .sdk import make_client

NO_MODEL = """No model is configured. Do one of these:
  - set OPENAI_API_KEY, or pass Swarm(api_key=...)
  - name a provider: Swarm(provider="ollama"), or set SWARM_PROVIDER and SWARM_MODEL
  - run a small model in this process, with no key: Swarm(provider="local")
  - pass any OpenAI-compatible client: Swarm(client=...)"""


@dataclass(slots=True)
class Learnt:
    """What a server's refusals have told us, so that only one request has to fail."""

    responses_models: set[str] = field(default_factory=set)
    """Models that need the Responses API."""
    lacks_responses: bool = False
    """It has only Chat Completions, though its refusals point to the Responses API."""
    lacks_messages: bool = False
    """It has only Chat Completions, though its row names the Messages API."""
    unforced_models: set[str] = field(default_factory=set)
    """Models that refuse a `tool_choice` that forces a call."""
    refuses_stream_options: bool = False
    refuses_caching: bool = False
    one_system_message: bool = False
    unreadable: set[int] = field(default_factory=set)
    """Marks of the messages whose reasoning, signatures or ids it refused. See `disowning.py`."""


class _Owner(NamedTuple):
    """Connections cannot cross a fork, nor can async ones go from one event loop to another."""

    process: int
    loop: asyncio.AbstractEventLoop | None


class _Made(NamedTuple):
    client: Any
    close: Callable[[], Any] | None


class Endpoint:
    """A provider and its client. A client that is not given is made on first use, and is ours to close."""

    def __init__(self, provider: Provider, client: Any = None, *, is_async: bool = False) -> None:
        self.provider = provider
        self.learnt = Learnt() if client is None else _learnt_through(client)
        self._given = client
        self._is_async = is_async and provider.name != "local"
        self._made: dict[_Owner, _Made] = {}
        self._lock = threading.Lock()

    @property
    def client(self) -> Any:
        if self._given is not None:
            return self._given
        owner = _Owner(os.getpid(), _running_loop() if self._is_async else None)
        made = self._made.get(owner) or self._make_for(owner)
        return made.client

    @property
    def keys(self) -> list[Any]:
        """What may be its API key. No client is made to find out."""
        row = self.provider
        clients = [self._given, *(made.client for made in self._made.values())]
        in_use = [getattr(client, "api_key", None) for client in clients]  # A program may have changed it.
        return [row.api_key, os.environ.get(row.key_variable or ""), *in_use]

    @property
    def is_given(self) -> bool:
        return self._given is not None

    @cached_property
    def is_at_home(self) -> bool:
        """Whether the address is the provider's own. A gateway in its place may refuse what it would take."""
        return is_home(
            self.provider, str(getattr(self._given, "base_url", None) or self.provider.base_url or "")
        )

    def closers(self) -> list[Any]:
        """Forget the clients made so far. Returns what closes those that this loop or thread can."""
        made, self._made = self._made, {}
        within_reach = [each for owner, each in made.items() if owner.loop in (None, _running_loop())]
        return [each.close for each in within_reach if each.close]

    def _make_for(self, owner: _Owner) -> _Made:
        with self._lock:
            if made := self._made.get(owner):  # Another thread was first.
                return made
            client = _make_client(self.provider, self._is_async)
            made = _Made(client, self._closer(client, owner))
            # A new dict, as other threads read the old one without the lock.
            in_use = {other: each for other, each in self._made.items() if not _has_ended(other)}
            self._made = in_use | {owner: made}
            return made

    def _closer(self, client: Any, owner: _Owner) -> Callable[[], Any] | None:
        """What closes a client. It also runs by itself, for programs that never call `close`."""
        if owner.loop:
            keeper = _close_at_end(client)
            with suppress(StopIteration):
                keeper.asend(None).send(None)  # Runs it to its `yield`, which makes it known to the loop.
            return keeper.aclose
        if self._is_async or not hasattr(client, "close"):  # Only a loop can close an async client.
            return None
        return weakref.finalize(self, client.close)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _has_ended(owner: _Owner) -> bool:
    return owner.loop is not None and owner.loop.is_closed()


async def _close_at_end(client: Any) -> AsyncGenerator[None, None]:
    """A loop finalizes its async generators when they are collected and when it shuts down."""
    try:
        yield
    finally:
        await client.close()


_learnt_by_id: dict[int, Learnt] = {}


def _learnt_through(client: Any) -> Learnt:
    """Kept for as long as a given client lives, without keeping it alive. It need not be hashable."""
    try:
        weakref.ref(client)
        anchor = client
    except TypeError:  # As for a SimpleNamespace. What it sends its requests with stands in for it.
        create = getattr(getattr(client.chat, "completions", None), "create", None)
        anchor = getattr(create, "__self__", create)
    if id(anchor) not in _learnt_by_id:
        try:
            weakref.finalize(anchor, _learnt_by_id.pop, id(anchor), None)
        except TypeError:
            return Learnt()
    return _learnt_by_id.setdefault(id(anchor), Learnt())


class Endpoints:
    """A swarm client's own endpoint, and those that its agents name."""

    def __init__(
        self, client: Any, provider: Any, api_key: Key | None, base_url: str | None, is_async: bool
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
        if named := os.environ.get("SWARM_PROVIDER"):
            variable_applies = named == endpoint.provider.name
        else:
            variable_applies = endpoint is self.default
        from_variable = os.environ.get("SWARM_MODEL") if variable_applies else None
        model = from_variable or endpoint.provider.default_model
        # What stands behind a client that we were given cannot be known.
        if not (model or endpoint.is_given or endpoint.provider.openai_models):
            raise UsageError(
                f"Provider {endpoint.provider.name!r} has no default model. "
                "Name one with Agent(model=...), model_override= or --model, or set SWARM_MODEL."
            )
        return model

    def closers(self) -> list[Any]:
        return [close for each in (self.default, *self._others.values()) for close in each.closers()]


def _around(client: Any, provider: str | Provider | None) -> Endpoint:
    if not hasattr(client, "chat"):
        raise UsageError(
            f"A client needs chat.completions.create, and {type(client).__name__} has none. "
            'Name the provider instead, as in Swarm(provider="anthropic").'
        )
    if provider is None:
        provider = _provider_behind(client)
    return Endpoint(_configured(provider), client)


def _provider_behind(client: Any) -> Provider:
    if type(client).__name__.endswith("AzureOpenAI"):
        return Provider.named("azure")
    url = str(getattr(client, "base_url", ""))
    return provider_at(url) if url.startswith("http") else Provider("client")


def _default_row(provider: str | Provider | None, api_key: Key | None, base_url: str | None) -> Provider:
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
    return provider if isinstance(provider, Provider) else Provider.named(provider)


def _make_client(row: Provider, is_async: bool) -> Any:
    if row.name == "local":
        from .local import LocalClient

        return LocalClient()
    given = row.api_key or os.environ.get(row.key_variable or "", "")
    key = KeySource(given, row.name) if callable(given) else checked_key(given, row.name)
    for_openai = row.key_variable == "OPENAI_API_KEY"
    if row.needs_key and not key:
        variable = row.key_variable or "its key_variable"
        advice = f"Provider {row.name!r} needs a key: set {variable}, or pass api_key=."
        raise UsageError(NO_MODEL if for_openai else advice)
    if not row.base_url:
        raise UsageError(
            f"Provider {row.name!r} needs an address: set {row.name.upper()}_BASE_URL, or pass base_url=."
        )
    return make_client(row.base_url, key or "none", is_async=is_async, for_openai=for_openai)
