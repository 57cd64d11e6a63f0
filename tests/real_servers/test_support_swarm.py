"""The support swarm on real servers, on every wire, plain and streamed."""

import pytest

from examples import support
from swarm import Agent, Provider, Swarm
from swarm.base.messages import transcript
from tests.models.dialects import entry
from tests.modes import user

pytestmark = [pytest.mark.real_server, pytest.mark.timeout(1800)]
SETTINGS = {"temperature": 0, "max_tokens": 100, "timeout": 1800}


@pytest.fixture(params=["ollama", "llamacpp"])
def name(request):
    return request.param


@pytest.fixture(params=["chat", "responses", "messages"])
def client(request, name):
    row = Provider.named(
        name, base_url=request.getfixturevalue(name), wire=request.param, default_model="smollm2"
    )
    with Swarm(provider=row) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_a_refund_is_handed_off_and_made(client, stream, monkeypatch):
    support.database.cache_clear()
    for agent in (support.triage, support.sales, support.refunds):
        monkeypatch.setattr(agent, "model_settings", SETTINGS)

    # The small model may go on calling tools after the refund. That is its judgement, not the wire's.
    response = client.run(support.triage, user("I want a refund for order A-17."), stream=stream, max_turns=4)

    if stream:
        *chunks, last = response
        response = last["response"]
        said = (message["content"] or "" for message in response.messages if message["role"] == "assistant")
        assert "".join(chunk.get("content") or "" for chunk in chunks) == "".join(said)
    print(
        f"\n{transcript(response.messages)}\n[{response.stop_reason}, {response.usage.total_tokens} tokens]"
    )
    assert response.messages[1]["content"] == '{"assistant": "Refunds"}'
    assert support.look_up_order("A-17")["status"] == "refunded"
    assert response.usage.total_tokens > 0


def test_a_damaged_history_is_accepted(client):
    """Both servers refuse these arguments as they stand."""
    history = [
        *user("Hi"),
        {"role": "assistant", "content": None, "tool_calls": [entry("", "a.b", "{"), entry("", "f", "")]},
        {"role": "assistant", "content": None},
        {"role": "assistant", "content": "Hello."},
        *user("What is the capital of France?"),
    ]
    response = client.run(Agent(model_settings={"temperature": 0, "max_completion_tokens": 16}), history)
    print(f"\n{transcript(response.messages)}")
    assert "Paris" in response.messages[-1]["content"] and response.usage.completion_tokens <= 16
