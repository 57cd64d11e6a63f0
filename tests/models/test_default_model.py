import inspect
import json
import re
import warnings

import httpx2
import openai
import pytest
from openai.types.shared import chat_model

from swarm import Agent, Swarm
from swarm.check import check
from swarm.errors import UsageError
from swarm.models import retirements
from swarm.testing import ScriptedClient, call
from tests.loopback import Status
from tests.modes import user

pytestmark = pytest.mark.chat_only


def refund(order_id: str):
    return "Refunded."


def no_tools_beside_reasoning(reply):
    def answer(request):
        refused = "tools" in request and request.get("reasoning_effort") != "none"
        return Status(400, "Function tools with reasoning_effort are not supported.") if refused else reply

    return answer


@pytest.mark.parametrize("provider", [None, "openai"])
def test_it_takes_tools_on_a_server_that_has_only_chat_completions(mode, server, provider):
    server.script(*map(no_tools_beside_reasoning, [call("refund", order_id="A-17"), "Done."]))
    agent = Agent(functions=[refund], model_settings={"stop": "END", "seed": 1})
    assert mode.using(provider=provider).run(agent).messages[-1]["content"] == "Done."
    assert [(each["model"], each["seed"]) for each in server.requests] == [("gpt-6-luna", 1)] * 2


@pytest.mark.parametrize(
    ("fields", "effort"),
    [
        ({}, "none"),
        ({"model_settings": {"reasoning_effort": "low"}}, "low"),
        ({"model_settings": {"reasoning_effort": None}}, None),
        ({"model_settings": {"extra_body": {"reasoning": {"effort": "low"}}}}, None),
        ({"model": "gpt-6-luna"}, None),
        ({"model": "other"}, None),
    ],
)
def test_an_effort_is_added_only_where_nobody_chose(mode, server, fields, effort):
    server.script("OK")
    mode.run(Agent(**fields))
    assert server.requests[0].get("reasoning_effort") == effort


@pytest.mark.parametrize(
    ("own", "effort"), [({}, "none"), ({"reasoning_effort": "low"}, "low"), ({"model": "m"}, None)]
)
def test_an_override_that_sends_swarms_own_request_gets_the_effort_too(mode, server, own, effort):
    def get_chat_completion(agent, history, context_variables, model_override, stream, debug):
        asked = {"model": model_override or agent.model, "messages": history, "stream": stream}
        return mode.client.client.chat.completions.create(**asked | own)

    async def on_the_loop(**given):
        return await get_chat_completion(**given)

    server.script("OK")
    mode.client.get_chat_completion = on_the_loop if mode.is_async else get_chat_completion
    assert mode.run(Agent()).text == "OK"
    assert server.requests[0].get("reasoning_effort") == effort


def test_named_it_stops_reasoning_only_where_nothing_else_takes_its_tools(mode, server):
    advice = Status(400, "Function tools with reasoning_effort are not supported. Use /v1/responses.")
    server.script(advice, call("refund", order_id="A-17"), "Done.")
    assert mode.run(Agent(model="gpt-6-luna", functions=[refund])).messages[-1]["content"] == "Done."
    assert [each.get("reasoning_effort") for each in server.requests] == [None, "none", "none"]


def test_a_fallback_gets_no_effort(mode, server):
    server.script(Status(500), "OK")
    mode.run(Agent(fallback="other"))
    assert [each.get("reasoning_effort") for each in server.requests] == ["none", None]


@pytest.mark.parametrize("provider", ["anthropic", "gemini", "groq", "openrouter", "ollama"])
def test_a_provider_that_cannot_have_it_asks_for_a_model(provider):
    with pytest.raises(UsageError, match=f"'{provider}' has no default model.*SWARM_MODEL"):
        Swarm(provider=provider).run(Agent(), user())
    model = ScriptedClient("OK")
    Swarm(model, provider=provider).run(Agent(), user())
    assert model.requests[0]["model"] == "gpt-6-luna"


def client_at(address, sent):
    def answer(request):
        sent.append(json.loads(request.content)["model"])
        return httpx2.Response(200, json={"choices": [{"message": {"content": "OK"}}]})

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    return Swarm(openai.OpenAI(api_key="k", base_url=address, http_client=http))


@pytest.mark.parametrize(
    ("address", "count"), [("https://api.openai.com/v1", 1), ("https://gateway.test/v1", 0)]
)
def test_a_retiring_model_is_kept_with_one_warning_on_openais_own_address(address, count):
    retirements.warn_once.cache_clear()
    sent = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            client_at(address, sent).run(Agent(model="gpt-4o"), user())
    told = [str(each.message) for each in caught if each.category is FutureWarning]
    assert sent == ["gpt-4o"] * 2
    assert [bool(re.search("2027-01-14.*gpt-6-luna", each)) for each in told] == [True] * count


def test_check_and_a_404_name_the_successor(server):
    [finding] = check(Agent(model="gpt-4o-mini"))
    assert "2027-01-14" in finding.problem and check(Agent(model="gpt-4o", provider="azure")) == []
    server.script(Status(404))
    with pytest.raises(openai.NotFoundError, match="successor is gpt-6-luna"):
        Swarm().run(Agent(model="gpt-4o"), user())


def test_the_sdk_lists_the_retiring_models_and_not_the_default():
    retiring = inspect.getsource(chat_model).partition("Deprecated values")[2]
    assert '"gpt-4o"' in retiring and f'"{Agent().model}"' not in retiring
