"""Posting bytes through the SDK must be indistinguishable from calling its `create`."""

import threading
from types import SimpleNamespace
from unittest import mock

import openai
import pytest

from swarm import Agent
from swarm.errors import ModelError
from tests.models.dialects import delta
from tests.models.fake_provider import STALL, Raw, failure
from tests.models.scenes import spied
from tests.modes import user

SETTINGS = {
    "temperature": 0.5,
    "stop": ["é"],
    "extra_body": {"seed": 3},
    "extra_headers": {"X-Trace": "1"},
    "extra_query": {"team": "a b"},
    "timeout": 30,
}


def add(a: int, b: int):
    """Add, “exactly”."""
    return a + b


def stock(mode, kind="OpenAI", **settings):
    return getattr(openai, f"Async{kind}" if mode.is_async else kind)(**settings)


def test_a_stock_client_takes_the_fast_path(serve, mode):
    serve("openai", "OK")
    client = stock(mode)
    with mock.patch.object(client.chat.completions, "_post", side_effect=AssertionError("create was called")):
        assert mode.using(client).run(Agent()).messages[-1]["content"] == "OK"


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5.6"])
@pytest.mark.parametrize("kind", ["OpenAI", "AzureOpenAI"])
def test_it_sends_the_same_address_headers_and_body_as_create(kind, model, serve, mode):
    server, seen = serve("openai", "Zürich", "Zürich"), []
    azure = {
        "api_key": server.key,
        "azure_endpoint": server.url,
        "api_version": "2024-10-21",
        "base_url": None,
    }
    client = stock(
        mode, kind, default_headers={"X-Mine": "1"}, **(azure if "Azure" in kind else {"project": "p"})
    )
    settings = SETTINGS if model == "gpt-4o" else SETTINGS | {"stop": None, "extra_body": {"top_p": 0.1}}
    agent = Agent(model=model, functions=[add], model_settings=settings)

    fast = mode.using(client, provider="openai").run(agent, "🌧 \u2028 \x00")
    for resource in (client.chat.completions, client.responses):
        resource.create = spied(resource.create, seen)
    slow = mode.run(agent, "🌧 \u2028 \x00")

    assert len(seen) == 1 and fast.messages == slow.messages and fast.usage == slow.usage
    for sent in (server.paths, server.headers, server.requests):
        assert sent[0] == sent[1]


def test_azure_is_routed_by_deployment(serve, mode, monkeypatch):
    server = serve("azure", "OK")
    monkeypatch.delenv("OPENAI_BASE_URL")
    client = stock(
        mode, "AzureOpenAI", azure_endpoint=server.url.removesuffix("/v1"), api_version="2024-10-21"
    )
    response = mode.using(client).run(Agent(model="shop"))
    assert server.paths == ["/openai/deployments/shop/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == server.key and response.record.steps[0].provider == "azure"


def test_the_clients_retries_and_key_function_are_used(serve, mode):
    server = serve("openai", failure(500), failure(429), failure(503), "OK")

    async def fetch_key():
        return server.key

    client = stock(mode, max_retries=3, api_key=fetch_key if mode.is_async else lambda: server.key)
    assert mode.using(client).run(Agent()).messages[-1]["content"] == "OK"
    assert [headers["x-stainless-retry-count"] for headers in server.headers] == ["0", "1", "2", "3"]


def test_errors_are_the_sdks(serve, mode):
    refusal = failure(403, "no", code="region", param="model")
    refusal.headers["x-request-id"] = "req_1"
    serve("openai", refusal)
    with pytest.raises(openai.PermissionDeniedError) as raised:
        mode.using().run(Agent())
    assert (raised.value.code, raised.value.param, raised.value.request_id) == ("region", "model", "req_1")


@pytest.mark.parametrize("given", [False, True], ids=["our client", "a given client"])
def test_the_environments_proxy_is_used(given, serve, mode, monkeypatch):
    target, proxy = serve("groq"), serve("openai", "Through the proxy")
    for name in ("no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    address = {"base_url": target.url, "api_key": proxy.key}
    mode.using(stock(mode, **address)) if given else mode.using(**address)
    assert mode.run(Agent()).messages[-1]["content"] == "Through the proxy"
    assert proxy.paths == [f"{target.url}/chat/completions"] and not target.requests


@pytest.mark.parametrize("mode", ["sync-stream", "async-stream"], indirect=True)
def test_each_chunk_is_passed_on_as_it_arrives_and_closing_hangs_up(serve, mode):
    gates = {word: threading.Event() for word in ("one", "two", "three")}
    server = serve(
        "openai",
        Raw(events=[*(each for word in gates for each in (gates[word], delta(content=word))), STALL]),
    )
    stream = mode.wait(mode.using().client.run(Agent(), user(), stream=True))

    async def pull():
        return await anext(stream)

    for word, gate in gates.items():  # The server has sent nothing beyond this word.
        gate.set()
        while "content" not in (chunk := mode.wait(pull()) if mode.is_async else next(stream)):
            pass
        assert chunk["content"] == word
    mode.wait(stream.aclose() if mode.is_async else stream.close())
    assert server.settles_at(0)


class Proxy:
    """As wrapt instruments a method: every attribute, and even the class, seems to be the original's."""

    def __init__(self, wrapped, seen):
        self.wrapped, self.seen = wrapped, seen

    __class__ = property(lambda self: self.wrapped.__class__)

    def __getattr__(self, name):
        return getattr(self.wrapped, name)

    def __get__(self, instance, owner):
        return Proxy(self.wrapped.__get__(instance, owner), self.seen)

    def __call__(self, *args, **kwargs):
        self.seen.append(kwargs)
        return self.wrapped(*args, **kwargs)


@pytest.mark.parametrize("way", ["instance", "class", "proxy", "mock", "request", "wrapper", "subclass"])
def test_it_steps_aside_for_whatever_watches_create(way, serve, mode, monkeypatch):
    serve("openai", "Before", "Watched")
    client, seen = stock(mode), []
    completions = client.chat.completions
    mode.using(client).run(Agent())  # Patches also come after the first call.

    if way == "instance":
        completions.create = spied(completions.create, seen)
    elif way in ("class", "proxy"):
        monkeypatch.setattr(
            type(completions), "create", (spied if way == "class" else Proxy)(type(completions).create, seen)
        )
    elif way == "mock":
        completions.create = mock.Mock(wraps=completions.create)
        seen = completions.create.call_args_list
    elif way == "request":  # Such tracers know a chat call by the type that it is cast to.
        monkeypatch.setattr(type(client), "request", Proxy(type(client).request, seen))
    elif way == "wrapper":
        mode.using(
            SimpleNamespace(
                chat=SimpleNamespace(completions=SimpleNamespace(create=spied(completions.create, seen)))
            )
        )
    else:
        mode.using(type("Mine", (type(client),), {"request": spied(type(client).request, seen)})())

    assert mode.run(Agent()).messages[-1]["content"] == "Watched" and len(seen) == 1
    assert way != "request" or seen[0]["stream_cls"] is not None


@pytest.mark.parametrize("mode", ["sync-stream", "async-stream"], indirect=True)
def test_a_failure_in_a_stream_is_the_same_error_through_create(serve, mode):
    serve("openai", Raw(events=[delta(content="Hal"), {"error": {"message": "upstream"}}]))
    client = stock(mode)
    client.chat.completions.create = spied(client.chat.completions.create, [])
    with pytest.raises(ModelError, match="upstream"):
        mode.using(client).run(Agent())


def test_a_setting_that_the_sdk_does_not_know_is_sent_on_both_paths(serve, mode):
    server, client, agent = serve("vllm", "OK", "OK"), stock(mode), Agent(model_settings={"top_k": 5})
    client = client.with_options(base_url=server.url, api_key=server.key)
    mode.using(client).run(agent)
    client.chat.completions.create = spied(client.chat.completions.create, [])
    mode.run(agent)
    assert [request["top_k"] for request in server.requests] == [5, 5]
