"""The Messages wire, against a server that holds requests to the `anthropic` package's types."""

import base64
import itertools
import json
import random
import zlib
from unittest.mock import patch

import anthropic
import openai
import pytest

from swarm import Agent, Image, Provider, Swarm, guards, tool
from swarm.errors import ModelError, UsageError
from swarm.history import token_cap
from swarm.models import chat
from swarm.testing.scripted import completion
from tests import claude
from tests.models.fake_provider import DROP, Raw, failure
from tests.models.scenes import assert_stream_agrees
from tests.modes import user

SONNET = "claude-sonnet-5-6"
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
HOUR = {"type": "ephemeral", "ttl": "1h"}
PAGE = {"url": "https://example.com/oslo", "title": "Oslo"}


def add(a: int, b: int):
    """Add two numbers."""
    return a + b


def agent(name="Maths", model=SONNET, functions=(add,), **fields):
    return Agent(name=name, instructions=f"You are {name}.", model=model, functions=list(functions), **fields)


def sent(*content, stop_reason=None, **fields):
    """A reply of these blocks. A function among them is given the request and the blocks before it."""

    def answer(body):
        blocks = []
        for block in content:
            blocks.append(block(body, blocks) if callable(block) else block)
        whole = claude.reply(body, blocks, stop_reason, **fields)
        return Raw(whole, list(claude.events(whole)))

    return answer


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def use(id, **arguments):
    return {"type": "tool_use", "id": id, "name": "add", "input": arguments}


def kinds(body):
    return [[block["type"] for block in message["content"]] for message in body["messages"]]


def refusal(status, kind, message):
    return Raw({"type": "error", "error": {"type": kind, "message": message}}, status=status)


FOUND = {"type": "web_search_result", "encrypted_content": "ZW5j", **PAGE}
CITED = {"type": "web_search_result_location", "cited_text": "Rain", "encrypted_index": "aQ==", **PAGE}
SEARCHING = sent(
    claude.thinking,
    text("Let me look."),
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "Oslo weather"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [FOUND]},
    {"type": "redacted_thinking", "data": "c2VjcmV0"},
    text("Today "),
    text("it rains", citations=[CITED]),
    text("."),
    claude.thinking,
    use("toolu_1", a=1, b=2),
)


@pytest.fixture
def claude_server(serve, mode):
    server = serve("anthropic")
    mode.using(provider="anthropic")
    return server


@pytest.fixture(params=["plain", "traced"])
def either_way(request):
    if request.param == "traced":
        request.getfixturevalue("traced")


def test_the_test_server_refuses_what_the_sdks_types_do(serve):
    server = serve("anthropic", "OK")
    with anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key=server.key) as client:
        ask = {"model": SONNET, "max_tokens": 9, "messages": user([text("Hi")])}
        for extra in (
            {"seed": 1},
            {"max_tokens": "9"},
            {"messages": user([text("Hi", sender="me")])},
            {"messages": user([{"type": "image", "source": {"type": "base64", "data": "AA=="}}])},
            {"tools": [{"name": "f", "parameters": {}}]},
        ):
            with pytest.raises(anthropic.BadRequestError, match="not of the SDK"):
                client.messages.create(**ask, extra_body=extra)
        assert client.messages.create(**ask).content[-1].text == "OK"


def test_anthropics_own_client_reads_from_our_test_events_what_we_do(serve):
    server, ask = serve("anthropic", *[SEARCHING] * 3), {"max_tokens": 9, "messages": user([text("Hi")])}
    address = server.url.removesuffix("/v1")
    with anthropic.Anthropic(
        base_url=address, api_key=server.key, _strict_response_validation=True
    ) as client:
        whole = client.messages.create(model=SONNET, **ask)
        with client.messages.stream(model=SONNET, **ask) as stream:
            merged = stream.get_final_message()
    theirs = [block.model_dump(exclude_none=True) for block in whole.content]
    assert [block.model_dump(exclude_none=True) for block in merged.content] == theirs
    assert merged.usage == whole.usage

    server.script("Done")
    list(Swarm(provider="anthropic").run(agent(), user(), stream=True))
    ours = server.requests[-1]["messages"][1]["content"]
    assert [block | {"signature": 0} for block in ours] == [block | {"signature": 0} for block in theirs]


def test_a_tool_loop_keeps_its_thinking_and_has_one_message_for_its_results(claude_server, mode):
    claude_server.script(["Adding.", ("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})], "3 and 7")

    response = mode.run(agent())

    assert [message["content"] for message in response.messages] == ["Adding.", "3", "7", "3 and 7"]
    assert response.messages[0]["reasoning_content"] == claude.THOUGHT
    assert kinds(claude_server.requests[1]) == [
        ["text"],
        ["thinking", "text", "tool_use", "tool_use"],
        ["tool_result", "tool_result"],
    ]
    assert claude_server.paths == ["/v1/messages"] * 2
    assert claude_server.headers[0]["x-api-key"] == claude_server.key
    assert_stream_agrees(mode, response)


def test_searches_and_citations_are_told_and_go_back_as_they_came(claude_server, mode):
    claude_server.script(SEARCHING, "Done")

    response = mode.run(agent(model_settings={"hosted_tools": [SEARCH]}))

    said, first, second = response.messages[0], *claude_server.requests
    assert said["content"] == "Let me look.\n\nToday it rains."
    assert said["annotations"] == [
        {"type": "url_citation", "url_citation": PAGE | {"start_index": 20, "end_index": 28}}
    ]
    assert second["messages"][1]["content"] == SEARCHING(first).body["content"]
    assert first["tools"][-1] == SEARCH and response.stop_reason == "answer"
    assert_stream_agrees(mode, response)


def test_thinking_goes_back_only_to_the_agent_whose_prompt_it_was_signed_with(claude_server, mode):
    maths, poet = agent(), agent("Poet")
    maths.handoffs, poet.handoffs = [poet], [maths]
    adding = ("add", {"a": 1, "b": 2})
    claude_server.script(
        adding, "3", ("transfer_to_poet", {}), adding, "Three", ("transfer_to_maths", {}), "3"
    )
    messages, holder = [], maths
    for _ in range(3):
        messages += user()
        response = mode.using(provider="anthropic").run(holder, json.loads(json.dumps(messages)))
        messages, holder = messages + response.messages, response.agent

    thoughts = [sum(kind.count("thinking") for kind in kinds(body)) for body in claude_server.requests]
    assert thoughts == [0, 1, 2, 0, 1, 2, 3]  # Seven requests, so none was refused.


@pytest.mark.parametrize("seed", range(12))
def test_no_request_is_refused_whatever_changes_the_prompt(seed, serve):
    chance, server, client = random.Random(seed), serve("anthropic"), Swarm(provider="anthropic")
    desks = [
        agent("a", history=token_cap(400)),
        agent("b", middleware=[guards.check_output(lambda text: text.replace("?", " now?"))]),
        agent("c", functions=[add, tool(name="sum", enabled=lambda context: chance.random() < 0.7)(add)]),
        Agent(name="d", model=SONNET, functions=[add], instructions=lambda context: chance.choice("xy")),
    ]
    for desk in desks:
        desk.handoffs = [other for other in desks if other is not desk]
    answered = []

    def model(body):
        answered.append(body)
        names = chance.sample([each["name"] for each in body["tools"]], chance.choice([0, 0, 1, 1, 2]))
        calls = [(name, {} if "transfer" in name else {"a": len(answered), "b": 1}) for name in names]
        return calls or chance.choice(["Done.", "Which one?", ""] if len(answered) % 3 else ["Done."])

    server.model, messages, holder = model, [], desks[0]
    for _ in range(8):
        messages += user()
        response = client.run(holder, messages, max_turns=5)
        messages, holder = messages + response.messages, response.agent

    assert answered == server.requests
    assert any("thinking" in kind for body in answered for kind in kinds(body))


def test_thinking_that_is_refused_all_the_same_is_left_out(claude_server, mode):
    claude_server.script(
        ("add", {"a": 1, "b": 2}), refusal(400, "invalid_request_error", claude.UNBOUND), "3"
    )
    assert mode.run(agent()).text == "3"
    assert kinds(claude_server.requests[2])[1] == ["tool_use"]


def test_a_conversation_from_the_compatible_endpoint_goes_on(serve, mode, tmp_path):
    server, store = serve("anthropic", ("add", {"a": 1, "b": 2}), "3", "Yes"), f"sqlite:///{tmp_path}/s.db"
    old = Provider.named("anthropic", base_url=server.url, wire="chat")
    mode.using(provider=old, store=store).run(agent(), conversation_id="c")

    assert (
        mode.using(provider="anthropic", store=store).run(agent(), "Sure?", conversation_id="c").text == "Yes"
    )
    assert server.paths == ["/v1/chat/completions"] * 2 + ["/v1/messages"]
    assert kinds(server.requests[2]) == [["text"], ["tool_use"], ["tool_result"], ["text"], ["text"]]


def test_a_client_that_is_passed_stays_on_chat_completions_and_a_mock_catches_the_call(serve):
    server = serve("anthropic", "OK")
    with openai.OpenAI(base_url=server.url, api_key=server.key) as own:
        Swarm(own, provider="anthropic").run(agent(), user())
    with patch("openai.resources.chat.Completions.create", return_value=completion("Mocked", False)):
        assert Swarm(provider="anthropic").run(agent(), user()).text == "Mocked"
    assert server.paths == ["/v1/chat/completions"] and "cache_control" not in str(server.requests)


def test_a_tracer_sees_each_call_and_changes_nothing_that_claude_gets(claude_server, mode, request):
    settings = {"hosted_tools": [SEARCH], "thinking": {"type": "adaptive"}, "extra_headers": {"x-mine": "1"}}
    searcher = agent(model_settings=settings | {"max_tokens": 99, "extra_body": {"service_tier": "auto"}})
    claude_server.script(SEARCHING, "Done", Raw(OVERLOADED, status=529), SEARCHING, "Done")
    plain = mode.run(searcher)
    seen = request.getfixturevalue("traced")

    watched = mode.run(searcher)

    assert claude_server.requests[3:] == claude_server.requests[:2]
    assert claude_server.paths == ["/v1/messages"] * 5
    assert claude_server.headers[-1] | {"idempotency-key": 0} == claude_server.headers[1] | {
        "idempotency-key": 0
    }
    assert watched.usage == plain.usage and watched.text == plain.text
    assert [keywords["messages"][-1]["role"] for keywords in seen] == ["user", "tool"]
    assert claude_server.key not in str(seen)
    assert_stream_agrees(mode, watched)


def test_a_tracer_of_the_clients_request_method_gets_a_chat_completion(serve, monkeypatch):
    server, got, stock = serve("anthropic", "OK", Raw({"content": 7}), "Direct"), [], openai.OpenAI.request
    monkeypatch.setattr(
        openai.OpenAI, "request", lambda *args, **more: got.append(stock(*args, **more)) or got[-1]
    )
    client = Swarm(provider="anthropic")
    assert client.run(agent(), user()).text == got[0].choices[0].message.content == "OK"
    assert (got[0].id, got[0].model, got[0].usage.total_tokens) == ("msg_1", SONNET, 15)
    with pytest.raises(ModelError, match="shape"):
        client.run(agent(), user())
    client.client.chat.completions.create(model=SONNET, messages=user())
    assert server.paths == ["/v1/messages", "/v1/messages", "/v1/chat/completions"]


def test_a_gateway_without_the_route_is_asked_on_chat_completions_from_then_on(
    claude_server, mode, either_way
):
    claude_server.script(Raw({"detail": "Not Found"}, status=404), "OK", "Again")
    assert [mode.run(agent()).text for _ in range(2)] == ["OK", "Again"]
    assert claude_server.paths == ["/v1/messages", "/v1/chat/completions", "/v1/chat/completions"]


def test_a_missing_model_is_not_taken_for_a_missing_route(claude_server, mode):
    claude_server.script(refusal(404, "not_found_error", "model: claude-9"))
    with pytest.raises(openai.NotFoundError, match="claude-9"):
        mode.run(agent(model="claude-9"))
    assert len(claude_server.requests) == 1


def test_the_address_may_be_written_as_for_anthropics_sdk(serve, monkeypatch):
    server = serve("anthropic", "OK")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    Swarm(provider="anthropic").run(agent(), user())
    assert server.paths == ["/v1/messages"]


def test_a_key_may_be_a_function(serve, mode):
    server = serve("anthropic", "OK")
    assert mode.using(provider="anthropic", api_key=lambda: server.key).run(agent()).text == "OK"


def test_the_key_does_not_follow_a_redirect(claude_server, serve, mode, either_way):
    elsewhere = serve("groq", "OK")
    claude_server.script(Raw({}, status=307, headers={"location": f"{elsewhere.url}/messages"}))
    with pytest.raises(openai.APIStatusError):
        mode.run(agent())
    assert not elsewhere.requests


def data(kind, content):
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def file(**fields):
    return {"type": "file", "file": fields}


PDF = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}
JPEG = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "/w=="}}
AT_URL = {"type": "url", "url": "https://example.com/a"}


@pytest.mark.parametrize(
    ("part", "block"),
    [
        ({"type": "image_url", "image_url": {"url": data("image/JPG", b"\xff"), "detail": "low"}}, JPEG),
        ({"type": "image_url", "image_url": AT_URL["url"]}, {"type": "image", "source": AT_URL}),
        (file(file_data=data("application/pdf", b"%PDF")), {"type": "document", "source": PDF}),
        (file(file_data="JVBERg==", filename="a.pdf"), {"type": "document", "source": PDF, "title": "a.pdf"}),
        (file(file_data=data("application/octet-stream", b"\xff"), filename="a.jpg"), JPEG),
        (file(file_data=AT_URL["url"]), {"type": "document", "source": AT_URL}),
        (file(file_id="file_1"), {"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
        (
            file(file_data=data("text/csv", "\ufeffZoë;1".encode())),
            {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Zoë;1"}},
        ),
        ({"type": "document", "source": PDF, "citations": {"enabled": True}},) * 2,
        (text(" "), text("[An empty message]")),
    ],
)
def test_parts_become_blocks(part, block, serve):
    server = serve("anthropic", "OK")
    Swarm(provider="anthropic").run(agent(), user([part]))
    assert claude.without_markers(server.requests[0]["messages"]) == user([block])


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}, "input_audio"),
        (file(file_data=data("application/zip", b"PK")), "application/zip"),
        (file(file_data=data("text/plain", b"\xff")), "UTF-8"),
        (file(filename="a.pdf"), "file_data"),
    ],
)
def test_a_part_that_it_lacks_is_refused_and_later_set_aside(part, cause, serve):
    server, client = serve("anthropic", "OK"), Swarm(provider="anthropic")
    with pytest.raises(UsageError, match=cause):
        client.run(agent(), user([text("See"), part]))
    earlier = [*user([text("See"), part]), {"role": "assistant", "content": "Seen"}]
    assert client.run(agent(), earlier + user()).text == "OK" and len(server.requests) == 1


def test_a_tools_image_follows_the_results(claude_server, mode):
    claude_server.script(("photograph", {}), "A cat")
    mode.run(agent(functions=[tool(name="photograph")(lambda: Image(data("image/png", b"x")))]))
    assert kinds(claude_server.requests[1])[-1] == ["tool_result", "text", "image"]


SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        (SONNET, {}, {}),
        (SONNET, {"max_completion_tokens": 50}, {"max_tokens": 50}),
        (SONNET, {"stop": "END", "user": "u1"}, {"stop_sequences": ["END"], "metadata": {"user_id": "u1"}}),
        (SONNET, {"reasoning_effort": "none"}, {"output_config": {"effort": "low"}}),
        (
            SONNET,
            {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}},
            {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        ),
        (SONNET, {"thinking": {"type": "adaptive"}}, {"thinking": {"type": "adaptive"}}),
        (
            "claude-haiku-4-5",
            {"extra_body": {"thinking": {"type": "enabled", "budget_tokens": 40_000}}},
            {"thinking": {"type": "enabled", "budget_tokens": 40_000}, "max_tokens": 48_000},
        ),
        ("claude-sonnet-4-6", {"temperature": 0}, {"temperature": 0}),
    ],
)
def test_settings_are_translated(model, settings, expected, serve):
    server = serve("anthropic", "OK")
    Swarm(provider="anthropic").run(agent(model=model, model_settings=settings), user())
    rest = {
        key: each for key, each in server.requests[0].items() if key not in ("system", "messages", "tools")
    }
    assert rest == {"model": model, "max_tokens": 32_000} | expected


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (SONNET, "temperature"),
        ("claude-opus-4-7", "top_p"),
        ("claude-haiku-4-5", "reasoning_effort"),
        ("m", "seed"),
    ],
)
def test_a_setting_that_a_model_refuses_is_left_out_with_a_warning(model, setting, serve):
    server = serve("anthropic", "OK")
    chat.warn_of_dropped.cache_clear()
    with pytest.warns(UserWarning, match=f"'{model}' does not take the setting '{setting}'"):
        Swarm(provider="anthropic").run(agent(model=model, model_settings={setting: 0.5}), user())
    assert server.requests[0].keys() == {"model", "max_tokens", "system", "messages", "tools"}


BUDGET = {"model_settings": {"thinking": {"type": "enabled", "budget_tokens": 2000}}}


@pytest.mark.parametrize(
    ("model", "fields", "offered", "choice"),
    [
        ("claude-opus-5", {"tool_choice": "add"}, 2, {"type": "tool", "name": "add"}),
        ("claude-haiku-5-5", {"tool_choice": "required"}, 2, {"type": "any"}),
        ("claude-sonnet-4-6", {"tool_choice": "add", **BUDGET}, 1, None),
        ("claude-opus-5", {"model_settings": {"tool_choice": {"type": "any"}}}, 2, {"type": "any"}),
        ("claude-fable-5-2", {"tool_choice": "add"}, 1, None),
        (SONNET, {"tool_choice": "required"}, 2, None),
        (SONNET, {"tool_choice": "none", "parallel_tool_calls": False}, 2, {"type": "none"}),
        (SONNET, {"parallel_tool_calls": False}, 2, {"type": "auto", "disable_parallel_tool_use": True}),
    ],
)
def test_a_tool_choice_becomes_the_nearest_that_the_model_takes(model, fields, offered, choice, serve):
    server = serve("anthropic", "OK")
    Swarm(provider="anthropic").run(
        agent(model=model, functions=[add, tool(name="sum")(add)], **fields), user()
    )
    [body] = server.requests
    assert (len(body["tools"]), body.get("tool_choice")) == (offered, choice)


def test_a_model_that_turns_out_to_refuse_a_forced_call_is_not_forced_again(claude_server, mode):
    said = 'tool_choice: type "tool" and "any" are not supported for this model.'
    claude_server.script(refusal(400, "invalid_request_error", said), "OK", "OK")
    for _ in range(2):
        mode.run(agent(model="claude-haiku-6", tool_choice="required"))
    assert ["tool_choice" in body for body in claude_server.requests] == [True, False, False]


def test_usage_counts_cached_input_and_thinking_and_is_priced(claude_server, mode):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 1000}
    usage |= {"output_tokens": 50, "output_tokens_details": {"thinking_tokens": 30}}
    claude_server.script(sent(text("OK"), usage=usage))

    used = mode.run(agent()).usage

    assert (used.prompt_tokens, used.completion_tokens, used.total_tokens) == (11_100, 50, 11_150)
    assert (used.cached_tokens, used.cache_write_tokens, used.reasoning_tokens) == (10_000, 1000, 30)
    assert used.cost == pytest.approx((100 * 2 + 10_000 * 0.1 + 1000 * 2.5 + 50 * 10) / 1e6)


@pytest.mark.parametrize(
    ("stop_reason", "ours"),
    [("max_tokens", "length"), ("model_context_window_exceeded", "length"), ("refusal", "refusal")],
)
def test_a_call_that_was_cut_off_does_not_run(stop_reason, ours, claude_server, mode):
    ran, whole = [], claude.reply({"model": SONNET}, [text("Paying"), use("toolu_1", a=1)], stop_reason)
    unfinished = [event for event in claude.events(whole) if b':1}"' not in event and b'1}"}' not in event]
    claude_server.script(Raw(whole, unfinished), sent(text("Sorry"), stop_reason=stop_reason))
    response = mode.run(agent(functions=[tool(name="add")(lambda a=0, b=0: ran.append(a))]))
    assert (response.stop_reason, ran) == (ours, [])


def test_a_refusal_has_its_explanation(claude_server, mode):
    details = {"type": "refusal", "category": "cyber", "explanation": "Not that."}
    claude_server.script(sent(stop_reason="refusal", stop_details=details))
    response = mode.run(agent())
    assert (response.stop_reason, response.messages[0]["refusal"]) == ("refusal", "Not that.")


def test_the_text_of_a_stream_has_a_refusal_that_came_as_no_chunk(serve):
    details = {"type": "refusal", "explanation": "Not that."}
    serve(
        "anthropic",
        *(sent(*blocks, stop_reason="refusal", stop_details=details) for blocks in ([], [claude.thinking])),
    )
    for _ in range(2):
        assert list(Swarm(provider="anthropic").run(agent(), user(), stream=True).texts()) == ["Not that."]


def test_no_call_of_a_refused_reply_runs_and_a_guard_does_not_make_it_an_answer(claude_server, mode):
    ran, calls = [], (use("toolu_1", a=1), use("toolu_2", a=2))
    claude_server.model = lambda body: sent(text("Card 4111"), *calls, stop_reason="refusal")
    for middleware in ([], [guards.check_output(lambda text: text.replace("4111", "x"))]):
        paying = agent(functions=[tool(name="add")(lambda a: ran.append(a))], middleware=middleware)
        assert (mode.run(paying).stop_reason, ran) == ("refusal", [])


def test_a_reply_that_broke_its_schema_runs_nothing_and_is_paid_for(claude_server, mode):
    ran = []
    claude_server.model = lambda body: sent(use("toolu_1", a=1), stop_reason="schema_enforcement_failed")
    with pytest.raises(ModelError, match="schema_enforcement_failed") as caught:
        mode.run(agent(functions=[tool(name="add")(lambda a: ran.append(a))]))
    assert not ran and caught.value.response_so_far.usage.total_tokens == 15 * len(claude_server.requests)


def test_a_fallback_at_another_provider_does_not_get_claudes_own_settings(claude_server, serve, mode):
    claude_server.model, other = lambda body: Raw(OVERLOADED, status=529), serve("openai", "OK")
    settings = {
        "thinking": {"type": "adaptive"},
        "max_tokens": 9,
        "extra_body": {"output_config": {"effort": "low"}},
    }
    fallbacks = ["claude-opus-5-6", {"provider": "openai", "model": "gpt-5.2"}]
    assert mode.run(agent(model_settings=settings, fallback=fallbacks)).text == "OK"
    assert claude_server.requests[-1].keys() >= {"thinking", "output_config"}
    assert other.requests[0]["max_completion_tokens"] == 9


def test_a_changed_row_stays_at_the_address_that_the_environment_gives(serve):
    server = serve("anthropic")
    assert Provider.named("anthropic", caching={}).base_url == server.url
    assert Provider.named("anthropic", base_url="http://localhost:1/v1").base_url == "http://localhost:1/v1"


@pytest.mark.parametrize("mute", [sent(claude.thinking), sent(), sent(stop_reason="pause_turn")])
def test_a_reply_with_no_answer_is_asked_for_again(mute, claude_server, mode):
    claude_server.script(mute, "OK")
    assert mode.run(agent()).text == "OK"


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@pytest.mark.parametrize(
    "outage",
    [
        [Raw(OVERLOADED, status=529)] * 3,
        [Raw(OVERLOADED, [b"event: error\n", OVERLOADED])] * 3,
        [Raw(DROP)] * 3,
    ],
    ids=["529", "inside a 200", "dropped"],
)
def test_an_outage_goes_to_the_fallback(outage, claude_server, mode):
    claude_server.script(*outage, "OK")
    assert mode.run(agent(fallback="claude-haiku-5-5")).record.steps[-1].model == "claude-haiku-5-5"


def begun(*blocks, then):
    """A stream that has reported its input, and gets no further than these blocks."""
    whole = claude.reply({"model": SONNET}, list(blocks))
    return Raw(OVERLOADED, [*list(claude.events(whole))[:-2], *then])


def test_an_overload_before_any_text_is_waited_out(claude_server, mode, either_way):
    claude_server.script(begun(then=[OVERLOADED]), begun(then=[OVERLOADED]), "OK")
    response = mode.run(agent())
    assert response.text == "OK" and len(response.record.steps) == 1
    assert response.usage.prompt_tokens == (30 if mode.stream else 10)


@pytest.mark.parametrize("mode", ["sync-stream", "async-stream"], indirect=True)
def test_an_overload_after_text_is_not(claude_server, mode):
    claude_server.script(begun(text("Hal"), then=[OVERLOADED]), "Never asked")
    with pytest.raises(ModelError, match="Overloaded"):
        mode.run(agent())
    assert len(claude_server.requests) == 1


@pytest.mark.parametrize("mode", ["sync-stream", "async-stream", "overridden-async-stream"], indirect=True)
@pytest.mark.parametrize("end", [[DROP], []], ids=["dropped", "just ends"])
def test_a_stream_that_was_cut_and_asked_again_is_paid_for(end, claude_server, mode):
    claude_server.script(begun(then=end), "OK")
    assert mode.run(agent()).usage.total_tokens == 11 + 15


SEARCHED = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [FOUND]}
ASKED = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "Oslo"}}


def test_a_paused_turn_is_continued_and_becomes_one_message(claude_server, mode, either_way):
    container = {"id": "container_1", "expires_at": "2027-01-01T00:00:00Z"}
    claude_server.script(
        sent(claude.thinking, text("Searching `oslo`"), ASKED, stop_reason="pause_turn", container=container),
        sent(SEARCHED, text("So "), stop_reason="pause_turn"),
        sent(text("it rains", citations=[CITED]), claude.thinking, use("toolu_1", a=1, b=2)),
        "Done",
    )

    response = mode.run(agent(model_settings={"hosted_tools": [SEARCH]}))

    said, (first, second, third, fourth) = response.messages[0], claude_server.requests
    assert said["content"] == "Searching `oslo`\n\nSo it rains" and "paused_turn" not in said
    assert said["reasoning_content"] == claude.THOUGHT * 2
    assert said["annotations"][0]["url_citation"]["start_index"] == said["content"].index("it rains")
    assert second["messages"][:-1] == third["messages"][:-1] == first["messages"]
    assert [body.get("container") for body in claude_server.requests] == [None, *["container_1"] * 2, None]
    so_far = ["thinking", "text", "server_tool_use", "web_search_tool_result", "text"]
    assert (kinds(second)[1], kinds(third)[1]) == (so_far[:3], so_far)
    assert kinds(fourth)[1] == [*so_far, "text", "thinking", "tool_use"]
    assert [step.usage.total_tokens for step in response.record.steps if step.usage] == [45, 15]
    assert_stream_agrees(mode, response)


def test_a_turn_that_is_paused_for_ever_is_no_answer_and_is_paid_for(claude_server, mode, monkeypatch):
    monkeypatch.setattr("swarm.models.exchange.MOST_PAUSES", 2)
    claude_server.model = lambda body: sent(ASKED, SEARCHED, stop_reason="pause_turn")
    with pytest.raises(ModelError, match="paused") as caught:
        mode.run(agent())
    assert len(claude_server.requests) == 3 and caught.value.response_so_far.usage.total_tokens == 45


def test_a_paused_turn_is_not_continued_past_a_budget(claude_server, mode):
    claude_server.model = lambda body: sent(text("Looking."), ASKED, SEARCHED, stop_reason="pause_turn")
    response = mode.run(agent(fallback="other"), token_budget=20)
    assert (response.stop_reason, len(claude_server.requests), response.usage.total_tokens) == (
        "token_budget",
        2,
        30,
    )


def test_the_result_of_a_call_that_failed_is_marked(claude_server, mode):
    claude_server.script([("add", {"a": 1, "b": 2}), ("add", {"a": "x"}), ("fail", {})], "Sorry")
    mode.run(agent(functions=[add, tool(name="fail")(lambda: 1 / 0)]))
    results = claude_server.requests[1]["messages"][-1]["content"]
    assert [result.get("is_error") for result in results] == [None, True, True]


def test_each_message_of_a_prompt_is_checksummed_once(claude_server, mode):
    claude_server.script("One", "Two")
    history = user() + mode.run(agent()).messages + user()
    with patch("swarm.models.messages_turns.zlib", wraps=zlib) as counting:
        mode.run(agent(), history)
    assert counting.crc32.call_count == len(["tools", "system", *history])


def test_an_error_inside_a_reply_keeps_its_code(claude_server, mode):
    claude_server.model = lambda body: Raw(OVERLOADED, [OVERLOADED])
    with pytest.raises(ModelError, match="Overloaded") as caught:
        mode.run(agent())
    assert caught.value.code == "overloaded_error"


def test_a_prompt_that_is_too_long_is_cut_and_sent_again(claude_server, mode):
    said = "prompt is too long: 1200000 tokens > 1000000 maximum"
    claude_server.model = lambda body: (
        refusal(400, "invalid_request_error", said) if "xxx" in str(body) else "OK"
    )
    history = [*user("x" * 50_000), {"role": "assistant", "content": "Read"}, *user()]
    assert mode.run(agent(), history).text == "OK"


def test_the_shared_start_and_the_end_are_marked_for_the_cache(claude_server, mode):
    claude_server.script(("add", {"a": 1, "b": 2}), "3")
    mode.run(agent())
    for body in claude_server.requests:
        assert claude.marked(body) == [body["system"][-1], claude.blocks(body)[-1]]
    first, second = map(claude.without_markers, claude_server.requests)
    assert first | {"messages": 0} == second | {"messages": 0} and first["messages"] == second["messages"][:1]


def test_an_agent_that_comes_back_after_many_turns_marks_where_its_cache_ended(serve):
    server, client, maths = serve("anthropic", *["OK"] * 14), Swarm(provider="anthropic"), agent()
    messages = []
    for number, speaker in enumerate([maths, *[agent("Poet")] * 12, maths]):
        messages += user(f"Message {number}")
        messages += client.run(speaker, messages).messages
    marked = [block["text"] for block in claude.marked(server.requests[-1])]
    assert marked == ["You are Maths.", "Message 0", "Message 13"]


@pytest.mark.parametrize(
    ("row", "settings", "content", "markers"),
    [
        ({}, {"cache_control": HOUR}, "Hi", [HOUR] * 2),
        ({}, {"extra_body": {"cache_control": HOUR}}, "Hi", [HOUR] * 2),
        ({}, {}, [text("Book", cache_control={"type": "ephemeral"}), text("Hi")], [{"type": "ephemeral"}]),
        ({"caching": {}}, {}, "Hi", []),
    ],
    ids=["a longer life", "in extra_body", "the app's own", "off"],
)
def test_the_markers_can_be_changed(row, settings, content, markers, serve):
    server = serve("anthropic", "OK")
    client = Swarm(provider=Provider.named("anthropic", base_url=server.url, **row))
    client.run(agent(model_settings=settings), user(content))
    assert [block["cache_control"] for block in claude.marked(server.requests[0])] == markers
    assert "cache_control" not in server.requests[0]


def test_each_request_of_an_agent_begins_with_its_previous_one(serve):
    chance, server, client = random.Random(1), serve("anthropic"), Swarm(provider="anthropic")
    desks = [agent(name) for name in "abc"]
    for desk in desks:
        desk.handoffs = [other for other in desks if other is not desk]

    def model(body):
        names = chance.sample([each["name"] for each in body["tools"]], chance.choice([0, 0, 1, 1, 2]))
        return [
            (name, {"a": chance.randrange(999), "b": 1} if name == "add" else {}) for name in names
        ] or "OK"

    server.model, messages, holder = model, [], desks[0]
    for _ in range(20):
        messages += user()
        response = client.run(holder, messages, max_turns=6)
        messages, holder = messages + response.messages, response.agent

    for desk in desks:
        own = [body for body in server.requests if body["system"][0]["text"] == desk.instructions]
        prompts = [json.dumps(claude.without_markers([body["tools"], *claude.blocks(body)])) for body in own]
        assert len(own) > 5 and all(b.startswith(a[:-1]) for a, b in itertools.pairwise(prompts))


def test_a_server_that_refuses_the_markers_is_asked_without_them(claude_server, mode):
    claude_server.script(failure(400, "system.0.cache_control: Extra inputs are not permitted"), "OK", "OK")
    mode.run(agent())
    mode.run(agent())
    assert [len(claude.marked(body)) for body in claude_server.requests] == [2, 0, 0]


def test_a_message_that_a_classifier_stopped_does_not_stop_the_next(claude_server, mode):
    claude_server.model = lambda body: sent(stop_reason="refusal") if "nerve agent" in str(body) else "Fine."
    messages = user("A nerve agent, please")
    refused = mode.run(agent(), messages)
    assert refused.stop_reason == "refusal"
    assert mode.run(agent(), messages + refused.messages + user("Sorry.")).text == "Fine."
