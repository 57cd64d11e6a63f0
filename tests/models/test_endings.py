"""Only an answer ends as `answer`."""

import pytest

from swarm import Agent, Provider, Swarm
from swarm.base.effects import finish
from swarm.errors import ModelError
from swarm.models import exchange
from swarm.models.endings import NoAnswerError
from swarm.models.endpoints import Endpoint
from swarm.models.request import Request
from swarm.testing.scripted import completion
from tests.models.dialects import entry
from tests.models.fake_provider import failure
from tests.models.scenes import assert_stream_agrees, on_responses, responds, says, weather_agent
from tests.modes import user

NO_ANSWERS = {
    "null": says(None),
    "blank": says(" \n\u00a0\t "),
    "reasoning": says("", reasoning_content="Hm."),
    "think tags": says("<think>Hm.</think>\n"),
    "think tag left open": says("<think>Hm, the ans"),
    "calls announced": says(None, "tool_calls"),
    "malformed call": says(None, "function_call_filter: MALFORMED_FUNCTION_CALL"),
    "unknown reason": says(None, "OTHER"),
}


@pytest.mark.parametrize("reply", NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_what_is_no_answer_is_asked_for_again_and_paid_for(reply, serve, mode):
    serve("openai", reply, reply, "Hello")
    response = mode.using().run(Agent())
    assert [message["content"] for message in response.messages] == ["Hello"]
    assert (response.stop_reason, response.usage.total_tokens) == ("answer", 45)
    assert_stream_agrees(mode, response)


@pytest.mark.parametrize("reply", NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_asking_again_is_bounded(reply, serve, mode):
    server = serve("openai", *[reply] * 9)
    with pytest.raises(NoAnswerError, match="Agent 'Agent' got no answer") as raised:
        mode.using().run(Agent())
    assert len(server.requests) == 3 and raised.value.response.messages == []
    assert raised.value.usage["total_tokens"] == 45 and not raised.value.said


def test_a_mute_model_gives_way_to_the_fallback(serve, mode):
    server = serve("openai", *[says("\n")] * 3, "Hello")
    response = mode.using().run(Agent(model="a", fallback="b"))
    assert response.messages[-1]["content"] == "Hello" and server.requests[-1]["messages"][1:] == user()
    assert_stream_agrees(mode, response)


def test_an_empty_response_is_asked_for_again(serve, mode):
    server = serve("openai", responds(""), "Hello")
    response = mode.using(provider=on_responses(server)).run(Agent())
    assert (response.messages[-1]["content"], response.usage.cached_tokens) == ("Hello", 8)


@pytest.mark.parametrize("provider", ["openai", "mistral", "openrouter"])
def test_the_model_is_told_in_one_request_only(provider, serve, mode):
    call = ("get_weather", {"city": "Oslo"})
    server = serve(provider, call, says(None), call, "Rain.")
    mode.using(provider=provider).run(weather_agent([]))
    assert ["was empty" in str(request) for request in server.requests] == [False, False, True, False]
    assert server.requests[2]["messages"][-1]["role"] == "user"


def test_a_promise_whose_call_was_lost_is_no_answer(serve, mode):
    ran = []
    serve(
        "openai", says("One moment.", "tool_calls"), ["Checking.", ("get_weather", {"city": "Oslo"})], "Rain."
    )
    response = mode.using().run(weather_agent(ran))
    assert ran == ["Oslo"]
    assert response.messages[0]["content"] == "One moment.\n\n" * mode.stream + "Checking."
    assert_stream_agrees(mode, response)


def test_half_an_answer_is_asked_for_again_unless_it_has_been_seen(serve, mode):
    serve("openai", says("It is ha", "network_error"), "Hello")
    if mode.stream:
        with pytest.raises(NoAnswerError, match="network_error") as raised:
            mode.using().run(Agent(fallback="b"))
        assert raised.value.said
    else:
        assert mode.using().run(Agent()).messages[-1]["content"] == "Hello"


def test_reasoning_that_was_seen_does_not_keep_a_rejected_call_from_being_asked_again(serve, mode):
    rejection = failure(200, code="tool_use_failed")
    rejection.events = [says(None, reasoning="Hm.").events[0], rejection.body]
    serve("groq", rejection, "Hello")
    assert mode.using(provider="groq").run(Agent()).messages[-1]["content"] == "Hello"


@pytest.mark.parametrize(
    ("reply", "stop_reason"),
    [
        *(
            (says("Hi", reason), "answer")
            for reason in ("eos", "end_turn", "STOP", "stop_sequence", "COMPLETE")
        ),
        (says(None, audio={"id": "a"}), "answer"),
        (says("Ha", "MAX_TOKENS"), "length"),
        (says("<think>Hm", "length"), "length"),
        (says(None, "SAFETY"), "content_filter"),
        (says("Ha", "content_filter: RECITATION"), "content_filter"),
        (says(None, "refusal"), "refusal"),
        (says("No.", "refusal"), "refusal"),
        (says(None, "refusal", tool_calls=[entry("a", "get_weather", "")]), "refusal"),
    ],
)
def test_providers_spellings_keep_their_meaning(reply, stop_reason, serve, mode):
    server = serve("openai", reply)
    assert mode.using().run(weather_agent([])).stop_reason == stop_reason and len(server.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_an_empty_reply_of_an_overrides_own_goes_to_the_fallback_and_then_raises(stream, server):
    asked = []

    class Mute(Swarm):
        def get_chat_completion(self, agent, history, context_variables, model_override, stream, debug):
            asked.append(model_override)
            return completion("", stream)

    with pytest.raises(ModelError, match="was empty"):
        list(Mute().run(Agent(model="a", fallback="b"), user(), stream=stream))
    assert asked == [None, "b"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("text", [None, "<think>Hm.</think> Hi"])
def test_a_verbatim_reply_is_neither_mended_nor_judged(text, stream):
    request = Request(Endpoint(Provider("p")), "m", "", [], stream=stream)
    reply = finish(exchange.read(completion(text or "", stream), request, "Agent", verbatim=True))
    assert reply.message["content"] == text
