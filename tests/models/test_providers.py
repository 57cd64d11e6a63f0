"""Each row of the table, against a server that enforces that provider's rules."""

import copy
import gc
import json
import weakref
from types import SimpleNamespace

import openai
import pytest

from swarm import Agent, Image, Provider, Swarm, add_provider
from swarm.errors import UsageError
from swarm.models.providers import PROVIDERS
from tests.models import rules
from tests.models.dialects import entry
from tests.models.fake_provider import failure
from tests.modes import user

NAMES = list(rules.RULES)
PICTURE = "data:image/png;base64,AAAA"


def add(a: int, b: int):
    return a + b


def photograph():
    return ["A cat", Image(PICTURE)]


add.__doc__ = "Add two numbers. " * 100


def test_every_row_has_rules():
    assert PROVIDERS.keys() - {"local"} == rules.RULES.keys()


@pytest.mark.parametrize("name", NAMES)
def test_a_conversation_keeps_the_providers_rules(name, serve, mode):
    server = serve(
        name,
        ["Adding.", ("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})],
        ("photograph", {}),
        ("transfer_to_poet", {}),
        "Zürich 🌧",
        "Again",
    )
    settings = {"max_tokens": 50, "max_completion_tokens": 50, "seed": 1, "temperature": None}
    poet = Agent(name="Poet")
    maths = Agent(functions=[add, photograph], handoffs=[poet], tool_choice="add", model_settings=settings)
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "Hi", "name": "Zoë"},
    ]

    response = mode.using(provider=name).run(maths, messages)
    again = mode.run(poet, json.loads(json.dumps(messages + response.messages)))

    contents = [message["content"] for message in response.messages]
    assert contents == ["Adding.", "3", "7", None, "A cat", None, '{"assistant": "Poet"}', "Zürich 🌧"]
    assert response.usage.total_tokens == 60
    assert again.messages[-1]["content"] == "Again"
    assert len(server.requests) == 5


@pytest.mark.parametrize("name", NAMES)
def test_the_server_refuses_a_history_as_it_is_stored(name, serve):
    server = serve(name, "OK")
    stored = [*user(), {"role": "assistant", "content": "Hi", "sender": "Triage"}, *user()]
    with pytest.raises(openai.BadRequestError, match="sender"):
        openai.OpenAI(base_url=server.url, api_key=server.key).chat.completions.create(
            model="m", messages=stored
        )


@pytest.mark.parametrize("names", [NAMES, NAMES[::-1]], ids=["forwards", "backwards"])
def test_a_conversation_crosses_every_provider_and_each_gets_only_its_own_key(
    names, serve, mode, monkeypatch
):
    for variable in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, "only-for-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: only-for-openai")
    servers, agent = [], None
    for name in names:
        servers.append(serve(name, (f"transfer_to_{agent.name}", {}) if agent else "Arrived"))
        agent = Agent(name=name, provider=name, functions=[add], handoffs=[agent] if agent else [])

    response = mode.using().run(agent)

    assert response.messages[-1]["content"] == "Arrived"
    assert [step.provider for step in response.record.steps if step.kind == "model"] == names[::-1]
    for server in servers:
        seen = json.dumps([server.headers, server.requests])
        assert [other.name for other in servers if other.key in seen] == [server.name]
        assert ("only-for-openai" in seen) == (server.name == "openai")
        assert rules.THOUGHT not in seen and rules.SIGNATURE not in seen


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("deepseek", "reasoning_content", rules.THOUGHT),
        ("llamacpp", "reasoning_content", rules.THOUGHT),
        ("vllm", "reasoning", rules.THOUGHT),
        ("ollama", "reasoning", rules.THOUGHT),
        ("openrouter", "reasoning_details", rules.SIGNED_THOUGHT),
    ],
)
def test_reasoning_goes_back_to_its_maker_even_from_a_saved_history(name, field, value, serve, mode):
    server, agent = serve(name, ("add", {"a": 1, "b": 2}), "3", "OK"), Agent(functions=[add])
    saved = json.dumps(user() + mode.using(provider=name).run(agent).messages)
    mode.run(agent, json.loads(saved) + user())
    assert [message[field] for message in rules.assistants(server.requests[-1])] == [value, value]


def test_gemini_gets_its_own_signature_back_and_a_placeholder_for_foreign_calls(serve, mode):
    serve("groq", ("transfer_to_maths", {}))
    gemini = serve("gemini", [("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})], "Done")
    maths = Agent(name="Maths", provider="gemini", functions=[add])

    response = mode.using(show_handoffs=True).run(Agent(provider="groq", handoffs=[maths]))

    signatures = [call.get("extra_content", {}).get("google") for call in rules.calls(gemini.requests[-1])]
    expected = ["skip_thought_signature_validator", rules.SIGNATURE]
    assert signatures == [*({"thought_signature": each} for each in expected), None]
    minted = [call["id"] for call in response.messages[2]["tool_calls"]]  # Gemini sent empty ids.
    assert minted == [message["tool_call_id"] for message in response.messages[3:5]]
    assert len(set(minted)) == 2 and all(len(each) == 9 and each.isalnum() for each in minted)


def test_foreign_ids_are_mapped_the_same_way_in_every_request(serve, mode):
    server = serve("mistral", ("add", {"a": 1, "b": 2}), "3")
    asked = {"role": "assistant", "tool_calls": [entry("call_abc123xyz789", "add", "{}")]}
    history = [*user(), asked, {"role": "tool", "tool_call_id": "call_abc123xyz789", "content": "0"}]
    mode.using(provider="mistral").run(Agent(functions=[add]), history)
    assert server.requests[1]["messages"][:4] == server.requests[0]["messages"]


def test_a_bad_call_does_not_poison_later_requests(serve, mode):
    server = serve("llamacpp", "OK")
    bad = [entry("a", "f", "{"), entry("b", "f", ""), entry("c", "multi_tool_use.parallel", "null")]
    history = [{"role": "tool", "tool_call_id": "x", "content": "orphan"}, *user()]
    history += [
        {"role": "assistant", "content": "", "tool_calls": bad},
        {"role": "assistant", "content": None},
    ]
    before = copy.deepcopy(history)

    mode.using(provider="llamacpp").run(Agent(), history)

    assert [call["function"]["arguments"] for call in rules.calls(server.requests[0])] == ["{}"] * 3
    assert rules.roles(server.requests[0]) == "system user assistant tool tool tool"
    assert history == before


@pytest.mark.parametrize("content", [None, ""])
@pytest.mark.parametrize("wanted", [None, ""])
def test_content_beside_calls_has_one_form_which_a_row_may_change(content, wanted, serve, mode):
    server = serve("ollama", "OK")
    row = Provider.named("ollama", base_url=server.url, content_beside_calls=wanted)
    asked = {"role": "assistant", "content": content, "tool_calls": [entry("a", "f", "{}")]}
    mode.using(provider=row).run(Agent(), [*user(), asked])
    assert rules.assistants(server.requests[0])[0]["content"] == wanted


def test_tool_traffic_becomes_text_for_an_agent_without_tools(serve, mode):
    server = serve("anthropic", [("add", {"a": 20, "b": 22}), ("transfer_to_poet", {})], "Verse")
    response = mode.using(provider="anthropic").run(Agent(functions=[add], handoffs=[Agent(name="Poet")]))
    assert "tool" not in rules.roles(server.requests[1]) and "42" in str(server.requests[1])
    assert len(response.messages[0]["tool_calls"]) == 2


@pytest.mark.parametrize(
    ("name", "choice", "offered", "sent"),
    [
        ("groq", "add", ["add", "photograph"], {"type": "function", "function": {"name": "add"}}),
        ("groq", "any", ["add", "photograph"], "required"),
        ("lmstudio", "add", ["add"], "required"),
        ("deepseek", "add", ["add"], None),
        ("deepseek", "none", ["add", "photograph"], "none"),
        ("ollama", "none", [], None),
        ("llamacpp", "none", [], None),
    ],
)
def test_a_tool_choice_becomes_the_nearest_that_is_obeyed(name, choice, offered, sent, serve):
    server = serve(name, "OK")
    Swarm(provider=name).run(Agent(functions=[add, photograph], tool_choice=choice), user())
    assert [tool["function"]["name"] for tool in server.requests[0].get("tools", ())] == offered
    assert server.requests[0].get("tool_choice") == sent


def test_images_from_users_and_tools_reach_the_model(serve, mode):
    server = serve("openai", [("photograph", {}), ("add", {"a": 1, "b": 1})], "Two cats")
    image = {"type": "image_url", "image_url": {"url": PICTURE}}
    mode.using().run(Agent(functions=[photograph, add]), user([{"type": "text", "text": "Same?"}, image]))
    messages = server.requests[1]["messages"]
    assert rules.roles(server.requests[1]) == "system user assistant tool tool user"
    assert messages[1]["content"][1] == messages[-1]["content"][1] == image


def test_an_image_part_in_a_given_result_is_not_sent_as_text(serve):
    server, image = serve("openai", "OK"), {"type": "image_url", "image_url": {"url": PICTURE}}
    result = {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "A cat"}, image]}
    Swarm().run(Agent(), [*user(), {"role": "assistant", "tool_calls": [entry("a", "f", "{}")]}, result])
    *_, sent, pictures = server.requests[0]["messages"]
    assert sent["content"] == "A cat" and pictures["content"][1] == image


def test_a_server_that_refuses_stream_options_is_asked_without_them(serve):
    server, client = serve("azure"), Swarm(provider="azure")
    refusal = failure(400, "Unrecognized request argument supplied: stream_options")
    server.model = lambda body: refusal if "stream_options" in body else "OK"
    for _ in range(2):
        assert list(client.run(Agent(), user(), stream=True))[-1]["response"].messages[-1]["content"] == "OK"
    assert len(server.requests) == 3


def test_stream_options_that_the_agent_sets_are_not_sent_for_ever(serve):
    server, client = serve("azure"), Swarm(provider="azure")
    server.model = lambda body: failure(400, "Unrecognized request argument supplied: stream_options")
    with pytest.raises(openai.BadRequestError):
        list(client.run(Agent(model_settings={"stream_options": {}}), user(), stream=True))
    assert len(server.requests) == 1


@pytest.mark.parametrize("wrapped", [False, True], ids=["stock", "in a namespace"])
@pytest.mark.parametrize("lesson", ["stream_options", "/v1/responses"])
def test_a_refusal_is_remembered_for_an_agents_own_client_which_is_not_kept_alive(lesson, wrapped, serve):
    server, client = serve("azure"), Swarm()
    server.model = lambda body: failure(400, f"See {lesson}") if "stream_options" in body else "OK"
    own = openai.OpenAI(base_url=server.url, api_key=server.key)
    agent = Agent(provider=SimpleNamespace(chat=own.chat, responses=own.responses) if wrapped else own)

    for _ in range(3):
        list(client.run(agent, user(), stream=True))

    assert len(server.requests) == 4
    own.close()
    alive = weakref.ref(own)
    del own, agent
    gc.collect()
    assert alive() is None


def test_a_missing_model_is_named_with_its_remedy(serve, mode):
    serve("groq", failure(404, "not found"))
    with pytest.raises(openai.NotFoundError, match=r"(?s)'Triage'.*'groq'.*'its-own'.*SWARM_MODEL"):
        mode.using(provider="groq").run(Agent(name="Triage"))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://shop.openai.azure.com/openai/v1/", "azure"),
        ("https://api.anthropic.com/v1/", "anthropic"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://api.mistral.ai/v1", "mistral"),
        ("https://api.deepseek.com/v1", "deepseek"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("http://127.0.0.1:11434/v1", "ollama"),
        ("http://localhost:8000/v1", "localhost:8000"),
        ("http://127.0.0.1:8080/v1", "localhost:8080"),
        ("http://localhost:9931/v1", "llamacpp"),
        ("http://localhost:1234/v1", "lmstudio"),
        ("https://api.groq.com.example.org/v1", "api.groq.com.example.org"),
    ],
)
def test_a_stock_client_at_a_known_address_gets_its_quirks(url, name):
    import httpx2

    def answer(request):
        if name in rules.RULES:
            rules.check_chat(name, json.loads(request.content))
        return httpx2.Response(200, json={"choices": [{"message": {"content": "OK"}}]})

    stock = openai.OpenAI(
        api_key="k", base_url=url, http_client=httpx2.Client(transport=httpx2.MockTransport(answer))
    )
    asked = {"role": "assistant", "tool_calls": [entry("call_1", "add", "{}")]}
    assert Swarm(stock).run(Agent(), [*user(), asked, *user()]).record.steps[0].provider == name


@pytest.mark.parametrize(("name", "port"), [("vllm", 8000), ("llamacpp", 8080)])
def test_a_common_port_gets_a_providers_key_only_when_the_provider_is_named(name, port, monkeypatch):
    monkeypatch.setenv(rules.KEY_VARIABLES[name], "its-own-key")
    url = f"http://localhost:{port}/v1"  # Nothing is sent there.
    with Swarm(base_url=url) as unnamed, Swarm(provider=name, base_url=url) as named:
        assert (unnamed.client.api_key, named.client.api_key) == ("none", "its-own-key")


def test_a_provider_can_be_added(serve, mode, monkeypatch):
    server = serve("mistral", ("add", {"a": 1, "b": 2}), "3")
    monkeypatch.setitem(PROVIDERS, "acme", None)  # So that the row goes when the test ends.
    monkeypatch.setenv("ACME_KEY", server.key)
    add_provider(Provider("acme", server.url, "ACME_KEY", stream_usage=False))
    response = mode.run(Agent(provider="acme", functions=[add]))
    assert (response.messages[-1]["content"], response.record.steps[0].provider) == ("3", "acme")


def test_the_environment_can_choose_provider_and_model(serve, monkeypatch):
    server = serve("groq", "OK", "OK")
    monkeypatch.setenv("SWARM_PROVIDER", "groq")
    monkeypatch.setenv("SWARM_MODEL", "small")
    Swarm().run(Agent(), user())
    Swarm().run(Agent(model="large"), user())
    assert [request["model"] for request in server.requests] == ["small", "large"]


def test_azure_is_found_at_its_endpoint_variable(serve, monkeypatch):
    server = serve("azure", "OK")
    monkeypatch.delenv("AZURE_BASE_URL")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("v1"))
    Swarm(provider="azure").run(Agent(), user())
    assert server.paths == ["/openai/v1/chat/completions"]


def test_a_missing_key_is_not_made_up_from_another(serve, monkeypatch):
    server = serve("groq", "OK")
    monkeypatch.delenv("GROQ_API_KEY")
    with pytest.raises(UsageError, match="GROQ_API_KEY"):
        Swarm(api_key="sk-mine").run(Agent(provider="groq", model="m"), user())
    assert not server.requests


@pytest.mark.parametrize("named", [{}, {"provider": "vllm"}])
def test_openais_key_does_not_follow_an_address_given_in_code(named, server):
    server.script("OK")
    Swarm(base_url=server.url, **named).run(Agent(model="m"), user())
    assert "sk-test-key" not in str(server.headers[0])


def test_an_unknown_provider_lists_the_known():
    with pytest.raises(UsageError, match=r"'grok'.*groq"):
        Swarm(provider="grok")
