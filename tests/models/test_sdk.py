"""What rests on the SDK's insides must equal what its public ways give, and outlive their renaming."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import openai
import pytest
from openai.resources.chat import Completions
from openai.resources.responses import AsyncResponses

import swarm
from swarm import Agent
from swarm.models.sdk import make_client
from swarm.models.transport import _keywords


def sent_with_and_without_templates(mode, server, change):
    async def get_client():
        return mode.client.client

    server.default = "OK"
    client = mode.wait(get_client()) if mode.is_async else mode.client.client
    mode.run(Agent(), "A first request, with a longer body")
    change(client)
    for _ in range(2):
        mode.run(Agent(), "Grüße")
    del client._build_request
    mode.run(Agent(), "Grüße")
    return [sorted(headers.items()) for headers in server.headers[1:]]


@pytest.mark.parametrize(
    "change",
    [
        lambda client: None,
        lambda client: setattr(client, "api_key", "rotated"),
        lambda client: setattr(client, "project", "other"),
        lambda client: setattr(client, "timeout", 7),
        lambda client: client._client.cookies.set("session", "new"),
    ],
)
def test_a_copied_request_has_the_sdks_headers(mode, server, change):
    first, second, built_by_sdk = sent_with_and_without_templates(mode, server, change)
    assert first == second == built_by_sdk


def test_one_requests_own_headers_do_not_stick(mode, server):
    server.default = "OK"
    for settings in ({"extra_headers": {"x-user": "ada"}}, None, {"extra_headers": {"x-user": "bob"}}, None):
        mode.run(Agent(model_settings=settings))
    assert [headers["x-user"] for headers in server.headers] == ["ada", None, "bob", None]


@pytest.mark.parametrize("name", ["_build_request", "_custom_headers", "_client"])
def test_a_private_part_may_go_and_openais_headers_still_stay_with_openai(name, serve, monkeypatch):
    server = serve("groq", "One", "Two", "Three", "Four")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: only-for-openai")
    command = [sys.executable, "-m", "tests.models.renamed_sdk", name]

    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert done.stdout.split() == ["One", "Two", "Three", "Four"], done.stderr
    assert "only-for-openai" not in str(server.headers)


@pytest.mark.parametrize("field", ["method", "url", "content", "headers", "timeout", "params"])
def test_the_sdk_builds_a_request_whose_options_lack_a_field(field, monkeypatch):
    fields = {"method": "post", "url": "/chat", "content": b"{}", "params": {}}
    fields |= {"headers": openai.not_given, "timeout": openai.not_given}
    del fields[field]
    monkeypatch.setattr(openai.OpenAI, "_build_request", lambda client, options, **more: "built by the SDK")
    with make_client("http://localhost/v1", "key", is_async=False, for_openai=True) as client:
        assert client._build_request(SimpleNamespace(**fields), retries_taken=0) == "built by the SDK"


@pytest.mark.parametrize("name", ["Authorization", "authorization", "Content-Type", "User-Agent", "X-Key"])
def test_openais_headers_neither_reach_another_provider_nor_displace_its_own(name, serve, mode, monkeypatch):
    server = serve("groq", "OK")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"no colon\n {name} : only-for-openai")
    mode.using(provider="groq").run(Agent())
    [headers] = server.headers
    assert "only-for-openai" not in str(headers)
    assert (headers["authorization"], headers["content-type"]) == (f"Bearer {server.key}", "application/json")


@pytest.mark.parametrize("resource", [Completions, AsyncResponses])
def test_the_keywords_of_create_are_known_even_if_they_are_first_needed_under_a_mock(resource):
    with mock.patch.object(resource, "create"):
        known = _keywords.__wrapped__(resource)
    assert known == inspect.signature(resource.create).parameters.keys() - {"self"}


def test_only_one_file_uses_the_sdks_private_parts():
    private = re.compile(r"\b(client|resource|openai|completions)\._[a-z]")
    files = Path(swarm.__file__).parent.glob("models/**/*.py")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == ["sdk.py"]
