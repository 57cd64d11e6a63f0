"""What a server made goes back to it, and what we make is fitted to what it takes."""

import json
from typing import Literal

import openai
import pytest

from swarm import Agent, Provider, Swarm
from swarm.errors import ModelError, UsageError
from swarm.models.fitting import fitted
from swarm.tools.tool import tool_schema
from tests.models import rules
from tests.models.dialects import delta, entry
from tests.models.fake_provider import Raw, failure
from tests.models.scenes import says, weather_agent
from tests.modes import user

KIMI = "functions.get_weather:0"


def calling(call_id, **signed):
    call = entry(call_id, "get_weather", '{"city": "Oslo"}', index=0, **signed)
    whole = {"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
    return Raw(whole, [delta(tool_calls=[call]), delta("tool_calls")])


@pytest.mark.parametrize("row", ["vllm", "openai"])
def test_a_servers_own_ids_go_back_to_it_and_to_no_other(row, serve, mode):
    server = serve("ollama", calling(KIMI), "Rain")
    own = Provider.named(row, base_url=server.url, api_key=server.key)
    history = user() + mode.using(provider=own).run(weather_agent([], model="kimi")).messages + user()
    assert [call["id"] for call in rules.calls(server.requests[-1])] == [KIMI]

    serve("mistral", "OK")
    assert mode.run(Agent(provider="mistral"), json.loads(json.dumps(history))).text == "OK"


def test_a_gateways_signature_on_a_call_goes_back(serve, monkeypatch):
    monkeypatch.setitem(rules.RULES, "groq", [])
    server = serve("groq", calling("a", provider_specific_fields={"thought_signature": "s"}), "Rain")
    Swarm(provider="groq").run(weather_agent([]), user())
    assert rules.calls(server.requests[1])[0]["provider_specific_fields"] == {"thought_signature": "s"}


def test_a_signature_on_a_message_goes_back(serve, mode, monkeypatch):
    monkeypatch.setitem(rules.RULES, "gemini", [])
    signature = {"google": {"thought_signature": "s"}}
    server = serve("gemini", says("Hi", extra_content=signature), "OK")
    mode.run(Agent(), user() + mode.using(provider="gemini").run(Agent()).messages + user())
    assert rules.assistants(server.requests[1])[0]["extra_content"] == signature


def test_an_id_that_another_model_of_the_provider_refuses_is_mapped(serve):
    refusal = failure(400, "messages.1.content.0.tool_use.id: String should match pattern")
    server = serve("ollama", calling(KIMI), refusal, "Rain")
    assert Swarm(provider="ollama").run(weather_agent([]), user()).text == "Rain"
    assert KIMI not in str(server.requests[-1])


@pytest.mark.parametrize(
    ("name", "model", "refusal"),
    [
        ("openai", "gpt-5.6", failure(400, code="invalid_encrypted_content")),
        ("openrouter", "m", failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block")),
        ("gemini", "m", failure(400, "Corrupted thought signature.")),
    ],
)
def test_unreadable_reasoning_is_dropped_for_good_and_later_reasoning_is_kept(
    name, model, refusal, serve, mode
):
    calls = [("get_weather", {"city": city}) for city in ("Oslo", "Rome")]
    server = serve(name, calls[0], refusal, calls[1], "Rain")
    response = mode.using(provider=name).run(weather_agent([], model=model))
    assert response.text == "Rain"
    assert [str(body).count(rules.SIGNATURE) for body in server.requests] == [0, 1, 0, 1]


def test_a_refusal_of_reasoning_that_was_not_sent_is_raised(serve):
    server = serve("openai", failure(400, code="invalid_encrypted_content"))
    with pytest.raises(openai.BadRequestError):
        Swarm().run(Agent(), user())
    assert len(server.requests) == 1


STANDING = [
    {"role": "system", "content": "Gold plan."},
    *user(),
    {"role": "developer", "content": [{"type": "text", "text": "In French."}]},
]


@pytest.mark.parametrize("name", ["vllm", "gemini", "ollama", None])
def test_system_messages_are_joined_for_a_server_that_takes_one(name, serve):
    server = serve(name or "lmstudio", "OK", "OK")
    client = Swarm(provider=name) if name else Swarm(base_url=server.url, api_key=server.key)
    for _ in range(2):
        client.run(Agent(model="m", instructions="Be brief."), STANDING)
    joined = {"role": "system", "content": "Be brief.\n\nGold plan.\n\nIn French."}
    assert server.requests[-1]["messages"] == [joined, *user()]
    assert len(server.requests) == (2 if name else 3)


def test_an_enum_of_numbers_is_described_and_still_checked(serve, mode):
    booked = []

    def book(
        minutes: Literal[15, 30], enum: list[Literal[1, 2]] | None = None, room: Literal["a", "b"] = "a"
    ):
        booked.append(minutes)

    server = serve("gemini", ("book", {"minutes": 20}), ("book", {"minutes": 30}), "Booked")
    mode.using(provider="gemini").run(Agent(functions=[book]))

    sent = server.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert sent["minutes"] == {"type": "integer", "description": "One of: 15, 30."}
    assert '"enum"' not in json.dumps(sent["enum"]) and sent["room"]["enum"] == ["a", "b"]
    assert booked == [30]


@pytest.mark.parametrize("key", ["anyOf", "oneOf", "allOf"])
def test_branches_at_the_root_become_one_object(key, serve):
    by_id = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}
    by_name = {"properties": {"kind": {"const": "name"}, "name": {"type": "string"}}, "required": ["kind"]}
    tool = tool_schema("find", "", {key: [{"$ref": "#/$defs/id"}, by_name], "$defs": {"id": by_id}})
    server = serve("anthropic", "OK")

    Swarm(provider="anthropic").run(Agent(functions=[tool]), user())

    sent = server.requests[0]["tools"][0]["input_schema"]
    assert key not in sent and key in sent["description"] and key in tool["function"]["parameters"]
    assert (sent["type"], list(sent["properties"])) == ("object", ["kind", "id", "name"])
    assert sent["required"] == (["kind", "id"] if key == "allOf" else ["kind"])


def test_a_schema_that_fits_is_sent_as_it_is():
    tool = tool_schema("f", "", {"type": "object", "properties": {"a": {"default": {"enum": [1]}}}})
    assert fitted(tool, ("plain_root", "string_enums")) is tool


@pytest.mark.parametrize("status", [200, 502])
def test_a_policy_block_keeps_its_code_and_goes_to_no_fallback(status, serve, mode):
    failed = {"status": "failed", "error": {"code": "misalignment_policy_violation", "message": "No."}}
    events = [{"type": "response.failed", "response": failed}] if status == 200 else None
    server = serve("openai")
    server.model = lambda body: Raw(failed, events, status)
    with pytest.raises((ModelError, openai.APIStatusError)) as raised:
        mode.using(provider="openai").run(Agent(model="gpt-5.6", fallback="other"))
    assert raised.value.code == "misalignment_policy_violation"
    assert {body["model"] for body in server.requests} == {"gpt-5.6"}


@pytest.mark.parametrize("kind", ["sync", "async", "beside OpenAI's headers"])
def test_a_key_function_is_asked_for_each_request(kind, serve, mode, monkeypatch):
    server = serve("azure", "One", "Two")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: no" if "headers" in kind else "")

    async def fetch():
        return server.key

    mode.using(provider="azure", api_key=fetch if kind == "async" else lambda: server.key)
    assert mode.run(Agent()).text == "One"
    monkeypatch.setattr(server, "key", "rotated-key")
    assert mode.run(Agent()).text == "Two"


@pytest.mark.parametrize("key", [None, "", "line\nbreak"])
def test_a_key_function_that_gives_no_usable_key_is_named(key, serve):
    serve("azure")
    with pytest.raises(UsageError, match=r"key.* for provider 'azure'"):
        Swarm(provider="azure", api_key=lambda: key).run(Agent(), user())
