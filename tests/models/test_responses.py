"""The Responses wire, behind the same messages."""

import openai
import pytest
from openai.types.responses import ResponseInputParam, ToolParam
from pydantic import TypeAdapter

from swarm import Agent, Image, Provider, Swarm
from swarm.errors import ModelError, UsageError
from tests.models.dialects import responses_events, responses_whole
from tests.models.fake_provider import Raw
from tests.models.rules import SIGNATURE
from tests.models.scenes import assert_stream_agrees
from tests.modes import user

PICTURE = "data:image/png;base64,AAAA"


def add(a: int, b: int):
    return a + b


def newest(**fields):
    return Agent(model="gpt-5.6", **{"functions": [add]} | fields)


def ending(reply, **changes):
    whole = responses_whole(reply) | changes
    return Raw(whole, responses_events(whole))


def test_the_newest_models_use_tools_with_default_settings(serve, mode):
    server = serve("openai", ["Adding.", ("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})], "3 and 7")

    response = mode.using(provider="openai").run(newest())

    assert [message["content"] for message in response.messages] == ["Adding.", "3", "7", "3 and 7"]
    assert server.paths == ["/v1/responses"] * 2
    usage = response.usage
    assert (usage.prompt_tokens, usage.total_tokens, usage.cached_tokens, usage.reasoning_tokens) == (
        20,
        30,
        8,
        4,
    )
    _, _, reasoning, remark, *traffic = server.requests[1]["input"]
    assert (reasoning["encrypted_content"], remark["phase"]) == (SIGNATURE, "commentary")
    assert [item["type"] for item in traffic] == ["function_call"] * 2 + ["function_call_output"] * 2


@pytest.mark.parametrize(
    ("model", "path"),
    [
        (model, "/v1/responses")
        for model in ("gpt-5.4-mini", "gpt-6-luna", "gpt-6.3-astra", "o3-pro", "gpt-5-codex")
    ]
    + [(model, "/v1/chat/completions") for model in ("gpt-4o", "gpt-5", "gpt-5.2", "o4-mini")],
)
def test_the_model_decides_the_wire(model, path, serve):
    server = serve("openai", "OK")
    Swarm(provider="openai").run(Agent(model=model, functions=[add]), user())
    assert server.paths == [path]


def test_a_deployment_of_any_name_is_moved_over_by_the_servers_refusal(serve, mode):
    server = serve("azure", ("add", {"a": 1, "b": 2}), "3")
    assert (
        mode.using(provider="azure").run(Agent(model="shop-gpt-6", functions=[add])).messages[-1]["content"]
        == "3"
    )
    assert server.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


def test_a_conversation_crosses_wires(serve, mode):
    newer = serve("openai", ["Over.", ("transfer_to_older", {})], "Back")
    serve("mistral", ("transfer_to_newer", {}))
    first = newest(name="Newer")
    first.handoffs = [Agent(name="Older", provider="mistral", handoffs=[first])]
    assert mode.using(provider="openai").run(first).messages[-1]["content"] == "Back"
    assert [item.get("type") for item in newer.requests[1]["input"]].count("reasoning") == 1


def test_settings_and_images_take_the_sdks_own_types(serve):
    server = serve("openai", ["Look.", ("photograph", {})], "{}")
    shape = {"name": "answer", "schema": {"type": "object"}}
    settings = {"max_tokens": 99, "reasoning_effort": "low", "verbosity": "low"}
    settings["response_format"] = {"type": "json_schema", "json_schema": shape}

    def photograph():
        return Image(PICTURE)

    parts = [{"type": "text", "text": "Same?"}, {"type": "image_url", "image_url": PICTURE}]
    agent = newest(functions=[photograph], tool_choice="photograph", model_settings=settings)
    Swarm(provider="openai").run(agent, user(parts))

    first, second = server.requests
    assert (first["max_output_tokens"], first["reasoning"]) == (99, {"effort": "low"})
    assert first["text"] == {"format": {"type": "json_schema", **shape}, "verbosity": "low"}
    assert first["tool_choice"] == {"type": "function", "name": "photograph"}
    image = {"type": "input_image", "image_url": PICTURE, "detail": "auto"}
    assert second["input"][1]["content"][1] == second["input"][-1]["content"][1] == image
    TypeAdapter(list[ToolParam]).validate_python(first["tools"])
    TypeAdapter(ResponseInputParam).validate_python(
        [each for each in second["input"] if "summary" not in each]
    )


@pytest.mark.parametrize(
    ("reason", "stop"), [("max_output_tokens", "length"), ("content_filter", "content_filter")]
)
def test_an_incomplete_response_says_why(reason, stop, serve, mode):
    serve("openai", ending("Hal", status="incomplete", incomplete_details={"reason": reason}))
    assert mode.using(provider="openai").run(newest()).stop_reason == stop


def test_a_refusal_is_reported(serve, mode):
    serve(
        "openai", ending("", output=[{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}])
    )
    response = mode.using(provider="openai").run(newest())
    assert (response.stop_reason, response.messages[0]["refusal"]) == ("refusal", "No.")


@pytest.mark.parametrize("kind", ["failed", "error", "cut"])
def test_a_failed_or_cut_response_is_an_error(kind, serve, mode):
    begun = list(responses_events(responses_whole("Hal")))[:-1]
    answers = {
        "failed": ending("Hal", status="failed", error={"message": "overloaded"}),
        "error": Raw(
            {"error": {"message": "overloaded"}}, [*begun, {"type": "error", "message": "overloaded"}]
        ),
        "cut": Raw({}, begun),
    }
    serve("openai", answers[kind])
    with pytest.raises(ModelError, match="no message|ended before" if kind == "cut" else "overloaded"):
        mode.using(provider="openai").run(newest())


def test_calls_without_output_indexes_stay_apart(serve):
    events = responses_events(responses_whole([("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})]))
    server = serve("llamacpp", Raw(events=[each | {"output_index": None} for each in events]), "Done")
    client = Swarm(provider=Provider.named("llamacpp", base_url=server.url, wire="responses"))
    *_, last = client.run(Agent(functions=[add]), user(), stream=True)
    assert [message["content"] for message in last["response"].messages] == [None, "3", "7", "Done"]


def test_a_client_whose_chat_calls_are_mocked_is_not_gone_round(serve):
    server = serve("openai")
    stock = openai.OpenAI()
    stock.chat.completions.create = lambda **request: {"choices": [{"message": {"content": "Mocked"}}]}
    assert Swarm(stock, provider="openai").run(newest(), user()).messages[-1]["content"] == "Mocked"
    assert not server.requests


def said(text, phase=None, **part):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text, **part}]}


CALL = {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 1, "b": 2}'}
THINKING = {"type": "reasoning", "encrypted_content": SIGNATURE, "summary": []}
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "short"}


@pytest.mark.parametrize(
    ("output", "content", "sent_back"),
    [
        ([said("So", "commentary"), said("Yes", "final_answer")], "Yes", ["So", "Yes"]),
        ([said("Yes", "final_answer"), said("So", "commentary")], "Yes", ["Yes", "So"]),
        ([said("So", "commentary"), said("Now", "commentary"), CALL], "So\n\nNow", ["So\n\nNow"]),
        ([said("So", "commentary")], "So", ["So"]),
        ([said("One"), said("Two")], "One\n\nTwo", ["One\n\nTwo"]),
    ],
)
def test_commentary_stays_apart_from_the_answer(output, content, sent_back, serve, mode):
    server = serve("openai", ending("", output=output), "OK", "OK")
    response = mode.using(provider="openai").run(newest())
    assert response.messages[0]["content"] == content
    assert_stream_agrees(mode, response)

    mode.run(newest(), user() + response.messages[:1] + user())
    again = [item for item in server.requests[-1]["input"] if item.get("role") == "assistant"]
    assert [item["content"] for item in again] == sent_back
    assert [item.get("phase") for item in again] == [item["phase"] for item in output[: len(again)]]


@pytest.mark.parametrize(
    "settings",
    [{"hosted_tools": [{"type": "web_search"}]}, {"extra_body": {"tools": [{"type": "web_search"}]}}],
)
def test_hosted_tools_stand_beside_functions_and_their_items_go_back_in_place(settings, serve, mode):
    source = {"url": "u", "title": "t", "start_index": 0, "end_index": 5}
    cited = said("Found", annotations=[{"type": "url_citation", **source}])
    server = serve("openai", ending("", output=[THINKING, SEARCH, cited, THINKING, CALL, COMPACTION]), "3")

    response = mode.using(provider="openai").run(Agent(functions=[add], model_settings=settings))

    assert [tool["type"] for tool in server.requests[0]["tools"]] == ["function", "web_search"]
    text = {"type": "message", "role": "assistant", "content": "Found"}
    assert server.requests[1]["input"][2:-1] == [THINKING, SEARCH, text, THINKING, CALL, COMPACTION]
    assert response.messages[0]["annotations"] == [{"type": "url_citation", "url_citation": source}]


@pytest.mark.parametrize("setting", [{"stop": ["x"]}, {"seed": 0}, {"n": 2}, {"presence_penalty": 0.1}])
def test_a_setting_that_it_lacks_is_refused_by_name(setting, serve):
    server = serve("openai")
    with pytest.raises(UsageError, match=f"Responses API, which has no {next(iter(setting))}"):
        Swarm(provider="openai").run(newest(model_settings=setting), user())
    assert not server.requests


def test_what_has_a_counterpart_is_translated(serve):
    server, marker = serve("openai", "OK"), {"prompt_cache_breakpoint": {"mode": "explicit"}}
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "add"}}]}
    settings = {"n": 1, "frequency_penalty": 0, "logprobs": True, "web_search_options": {}}
    agent = newest(model_settings=settings, tool_choice={"type": "allowed_tools", "allowed_tools": allowed})
    audio = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}

    Swarm(provider="openai").run(agent, user([{"type": "text", "text": "Hi", **marker}, audio]))

    [body] = server.requests
    tools = [{"type": "function", "name": "add"}]
    assert body["tool_choice"] == {"type": "allowed_tools", "mode": "auto", "tools": tools}
    assert body["tools"][1] == {"type": "web_search"} and "message.output_text.logprobs" in body["include"]
    assert body["input"][1]["content"] == [
        {"type": "input_text", "text": "Hi", **marker},
        {"type": "input_audio", "audio_url": "data:audio/wav;base64,AAAA"},
    ]


def test_a_part_that_it_lacks_is_refused_and_does_not_end_the_conversation(serve):
    serve("openai", "OK")
    client, video = Swarm(provider="openai"), user([{"type": "video_url", "video_url": {"url": "u"}}])
    with pytest.raises(UsageError, match="no content part of type 'video_url'"):
        client.run(newest(), video)
    assert client.run(newest(), video + user()).text == "OK"
