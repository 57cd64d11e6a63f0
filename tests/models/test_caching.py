"""Cache markers on Chat Completions and Responses go only where they are known to be taken."""

from unittest.mock import patch

import openai
import pytest

from swarm import Agent, Provider, Swarm
from swarm.models.providers import is_home
from swarm.testing.scripted import completion
from tests.models.fake_provider import failure
from tests.modes import user

BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CONTROL = {"cache_control": {"type": "ephemeral"}}


def at_home(name, server):
    return Provider.named(name, base_url=server.url, hosts=("127.0.0.1",))


def test_openai_gets_a_breakpoint_after_the_instructions_and_one_key_for_all_their_conversations(serve, mode):
    server = serve("openai", *["OK"] * 4)
    mode.using(provider=at_home("openai", server))
    for agent, message in [
        (Agent(instructions="Sell."), "Hi"),
        (Agent(instructions="Sell.", model="gpt-6-sol"), "Hello"),
        (Agent(instructions="Refund."), "Hi"),
        (Agent(instructions="Sell.", model="gpt-5.2"), "Hi"),
    ]:
        mode.run(agent, message)

    chat, responses, other, older = server.requests
    assert chat["messages"][0]["content"] == [{"type": "text", "text": "Sell.", **BREAKPOINT}]
    assert responses["input"][0]["content"] == [{"type": "input_text", "text": "Sell.", **BREAKPOINT}]
    assert older["messages"][0]["content"] == "Sell."
    assert chat["prompt_cache_key"] == responses["prompt_cache_key"] != other["prompt_cache_key"]


@pytest.mark.parametrize("key", ["mine", None])
def test_the_apps_own_key_and_breakpoints_stand(key, serve):
    server, parts = serve("openai", "OK"), [{"type": "text", "text": "A book", **BREAKPOINT}]
    agent = Agent(instructions="Sell.", model_settings={"prompt_cache_key": key})
    Swarm(provider=at_home("openai", server)).run(agent, user(parts))
    assert server.requests[0].get("prompt_cache_key") == key
    assert server.requests[0]["messages"] == [{"role": "system", "content": "Sell."}, *user(parts)]


def test_openrouter_gets_markers_for_claude_alone_and_the_history_is_not_changed(serve, mode):
    server, history = serve("openrouter", "OK", "OK"), user([{"type": "text", "text": "Hi"}])
    mode.using(provider=at_home("openrouter", server))
    for model in ("anthropic/claude-sonnet-5.6", "qwen/qwen3"):
        mode.run(Agent(instructions="Sell.", model=model), history)

    assert [message["content"] for message in server.requests[0]["messages"]] == [
        [{"type": "text", "text": "Sell.", **CONTROL}],
        [{"type": "text", "text": "Hi", **CONTROL}],
    ]
    assert "cache_control" not in str([server.requests[1], history])


@pytest.mark.parametrize(("name", "model"), [("openai", "gpt-6-sol"), ("openrouter", "anthropic/claude-5")])
def test_a_gateway_in_a_providers_place_gets_none(name, model, serve):
    server = serve(name, "OK")
    Swarm(provider=name).run(Agent(model=model), user())
    assert "cache" not in str(server.requests)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1/", True),
        ("https://api.openai.com.example.org/v1", False),
        ("http://localhost:4000/v1", False),
    ],
)
def test_a_providers_home_is_its_address_in_the_table(url, expected):
    assert is_home(Provider.named("openai", base_url=url), url) is expected


def test_a_mock_sees_the_messages_as_they_were_written():
    with openai.OpenAI(api_key="k") as client, patch.object(client.chat.completions, "create") as create:
        create.return_value = completion("OK", False)
        Swarm(client).run(Agent(instructions="Sell."), user())
    assert create.call_args.kwargs["messages"][0]["content"] == "Sell."
    assert "prompt_cache_key" not in create.call_args.kwargs


@pytest.mark.parametrize(
    ("name", "model"), [("openai", None), ("openai", "gpt-6-sol"), ("openrouter", "anthropic/claude-5")]
)
def test_a_tracer_sees_no_markers_and_the_provider_still_gets_them(name, model, serve, mode, request):
    server = serve(name, "OK", failure(503), "OK")
    agent = Agent(instructions="Sell.", **{"model": model} if model else {})
    mode.using(provider=at_home(name, server)).run(agent)
    seen = request.getfixturevalue("traced")

    mode.run(agent)

    assert server.requests[0] == server.requests[1] == server.requests[2] and "cache" in str(server.requests)
    assert len(seen) == 1 and "cache" not in str(seen)


def test_markers_that_are_refused_are_not_sent_again(serve, mode):
    server = serve(
        "openai", failure(400, "prompt_cache_breakpoint is not supported on this model"), "OK", "OK"
    )
    mode.using(provider=at_home("openai", server))
    mode.run(Agent())
    mode.run(Agent())
    assert ["prompt_cache" in str(body) for body in server.requests] == [True, False, False]
