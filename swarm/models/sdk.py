"""Making the openai SDK's clients, and all that we know of its insides.

Where a private part is missing, the SDK's public way takes over:

- `client._build_request` and the fields of its argument. Without them the SDK builds every request.
- `client._process_response_data`. Without it, or the former, there are no detours: a wrapped client asks
  Claude on Chat Completions, and sends no cache markers.
- `resource._client`, and the modules that define the clients. Without them requests go through `create`.
- `FinalRequestOptions`. Without it the client's `post` makes them for each request.
- The network backend of its HTTP client's pool. Without it a request takes two writes, and each read of an
  answer's head has a timeout of its own.

The SDK is slow to import, so nothing here imports it until a client is made or used.
"""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from ..base.text import Json
from .keys import KeySource
from .one_write import OneWriteBackend


def make_client(base_url: str, key: str | KeySource, *, is_async: bool, for_openai: bool) -> Any:
    """The SDK reads OpenAI's variables for any address. Unless it is `for_openai`, that is undone."""
    import openai

    from .certificates import ssl_context

    headers = None if for_openai else _without_openais_headers(key if isinstance(key, str) else "none")
    settings: Json = {"api_key": key, "base_url": base_url, "default_headers": headers}
    if isinstance(key, KeySource):
        settings["api_key"] = key.fetch_async if is_async else key.fetch
    client: Any
    http: Any
    if is_async:
        from .async_http import DirectClient

        http = DirectClient()
        client = openai.AsyncOpenAI(**settings, http_client=http)
    else:
        http = openai.DefaultHttpxClient(verify=ssl_context())
        with suppress(AttributeError):
            pool = http._transport._pool
            pool._network_backend = OneWriteBackend(pool._network_backend)
        client = openai.OpenAI(**settings, http_client=http)
    if isinstance(key, KeySource) and "authorization" in map(str.lower, headers or ()):
        http.auth = key.sign
    if not for_openai:
        client.organization = client.project = client.admin_api_key = None
    if hasattr(type(client), "_build_request"):
        client._build_request = _RequestTemplates(client, http)
        if hasattr(client, "_process_response_data"):
            client._process_response_data = partial(_process_data, weakref.ref(client))
    return client


def _without_openais_headers(key: str) -> Json:
    """Default headers that cancel `OPENAI_CUSTOM_HEADERS`. A secret must not depend on a private name."""
    from openai import omit

    needed = {
        "authorization": f"Bearer {key}",
        "accept": "application/json",
        "content-type": "application/json",
    }
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return {name: needed.get(name.lower(), omit) for name in names}


class _RequestTemplates:
    """Stands in for one client's `_build_request`, the method that the SDK's Azure client overrides too.

    The SDK parses the URL and merges some twenty headers anew for each request, which is a quarter of what
    a call costs. The result differs only in the body, so the SDK builds the first request and later ones
    are copies. Retries, and requests with options of their own, are still built by the SDK.
    """

    def __init__(self, client: Any, http: Any) -> None:
        import httpx2
        from openai import NotGiven

        self._httpx, self._not_given = httpx2, NotGiven
        self._client = weakref.ref(client)  # A cycle would keep its connections open.
        self._http = http
        self._settings: tuple[Any, ...] = ()
        self._templates: dict[str, Any] = {}

    def __call__(self, options: Any, *more: Any, **keywords: Any) -> Any:
        client: Any = self._client()
        build = type(client)._build_request
        is_first_try = not more and not any(keywords.values())
        if not (is_first_try and self._is_plain(options)):
            if translate := _translation_for(client, options):
                return _build_detour(client, translate, options, **keywords)
            return build(client, options, *more, **keywords)
        settings = client.api_key, client.base_url, client.organization, client.project, client.timeout
        if settings != self._settings:
            self._settings, self._templates = settings, {}
        if template := self._templates.get(options.url):
            return self._with_body(template, options.content, self._http.cookies)
        request = build(client, options, **keywords)
        template = self._with_body(request, b"", None)
        template.headers.pop("cookie", None)  # Servers change these.
        self._templates[options.url] = template
        return request

    def _is_plain(self, options: Any) -> bool:
        try:
            return (
                options.method == "post"
                and type(options.url) is str
                and type(options.content) is bytes
                and isinstance(options.headers, self._not_given)
                and isinstance(options.timeout, self._not_given)
                and not options.params
            )
        except AttributeError:
            return False

    def _with_body(self, template: Any, body: bytes, cookies: Any) -> Any:
        request = self._httpx.Request(
            "POST",
            template.url,
            headers=template.headers,
            cookies=cookies,
            stream=self._httpx.ByteStream(body),
            extensions=template.extensions,
        )
        request.headers.encoding = template.headers.encoding
        request.headers["Content-Length"] = str(len(body))
        request.read()
        return request


class Detour(NamedTuple):
    """What is sent in the place of a request that came through `create`."""

    path: str
    body: Json
    read: Callable[[Json], Json] | None = None
    """For another API: turns the answer, or each of its events, into what `create` would have got."""


Translate = Callable[[str, Json], Detour]
"""From a request's path and body."""
_detours: ContextVar[tuple[Any, Translate] | None] = ContextVar("detours", default=None)
_READ = "swarm_read"


def can_detour(client: Any) -> bool:
    """Only one that we made can."""
    return isinstance(getattr(client, "_process_response_data", None), partial)


@contextmanager
def detoured(client: Any, translate: Translate) -> Iterator[None]:
    """Meanwhile, what this task sends is changed beneath any wrapper of the SDK's methods. None is any client of ours."""
    outer = _detours.get()
    _detours.set((client, translate))
    try:
        yield
    finally:
        _detours.set(outer)


def _translation_for(client: Any, options: Any) -> Translate | None:
    owner, translate = _detours.get() or (None, None)
    if not translate or owner not in (None, client):
        return None
    came_through_create = (
        options.url in ("/chat/completions", "/responses") and type(options.json_data) is dict
    )
    return translate if came_through_create else None


def _build_detour(client: Any, translate: Translate, options: Any, **keywords: Any) -> Any:
    """The SDK makes a shallow copy of the options for each try, so they may be changed."""
    given = options.json_data | dict(options.extra_json or {})
    given |= {key: list(given[key]) for key in ("messages", "input") if type(given.get(key)) is list}
    options.url, body, read = translate(options.url, given)
    options.headers = body.pop("extra_headers", {}) | dict(options.headers or {})
    options.json_data, options.extra_json = body, None
    if read:  # A key in any header but Authorization would go along.
        options.follow_redirects = False
    request = type(client)._build_request(client, options, **keywords)
    request.extensions[_READ] = read
    return request


def _process_data(client_ref: Any, *, data: Any, response: Any, **keywords: Any) -> Any:
    client, read = client_ref(), response.request.extensions.get(_READ)
    data = read(data) if read else data
    return type(client)._process_response_data(client, data=data, response=response, **keywords)


@cache
def post_defaults() -> tuple[type, Json]:
    """The type that makes `post` return the response unread, and its options.

    They are spelt out because the SDK deep-copies the default of each one that is left out.
    """
    import httpx2
    from openai import not_given

    unset = dict.fromkeys(("headers", "max_retries", "timeout", "post_parser"), not_given)
    return httpx2.Response, unset | {"params": {}, "security": {"bearer_auth": True}}


def plain_post(path: str, content: Any) -> Any:
    """What `post` would hand to `request`, at a fraction of its cost. None if the SDK has changed."""
    template = _post_template(path)
    return template and template.model_copy(
        update={"content": content, "idempotency_key": os.urandom(16).hex()}
    )


@cache
def _post_template(path: str) -> Any:
    with suppress(ImportError, AttributeError, TypeError):
        from openai._models import FinalRequestOptions

        if {"content", "idempotency_key"} <= FinalRequestOptions.model_fields.keys():
            return FinalRequestOptions.construct(method="post", url=path, **post_defaults()[1])
    return None


def is_stock_client(client: Any, resource: Any) -> bool:
    """Some tracers patch `create`, and others the client's `request`."""
    return (
        type(client).__module__ in ("openai", "openai._client", "openai.lib.azure")
        and is_stock(resource)
        and getattr(resource, "_client", None) is client
        and is_stock(client, "request")
        and is_stock(client, "post")
    )


def is_stock(owner: Any, name: str = "create") -> bool:
    """Whether a method is the SDK's own, and not a mock or a wrapper."""
    method = getattr(owner, name, None)
    return type(method) is MethodType and method.__self__ is owner and _is_sdk_function(method.__func__)


@lru_cache(maxsize=64, typed=True)  # Typed, as a proxy equals the function that it wraps.
def _is_sdk_function(function: Any) -> bool:
    """Wrappers copy names, but each function still runs in the module that defined it."""
    if type(function) is not FunctionType or not function.__globals__["__name__"].startswith("openai."):
        return False
    return not hasattr(function, "__wrapped__") or _is_sdk_function(function.__wrapped__)
