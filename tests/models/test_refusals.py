"""What each provider's errors are taken for: with a status, inside a 200, and inside a stream."""

import json
from typing import get_args

import openai
import pytest
from openai.types.responses import ResponseError

from swarm import Agent, Provider, Swarm
from swarm.base.effects import finish
from swarm.errors import ModelError
from swarm.models.endpoints import Endpoint
from swarm.models.exchange import ask, may_fall_back
from swarm.models.refusals import RefusedError, refusal_of
from swarm.models.request import Request
from tests.models import error_bodies
from tests.models.dialects import delta
from tests.models.error_bodies import BODIES
from tests.models.fake_provider import DROP, Raw
from tests.modes import user

RECOVERABLE = ("content", "media", "size")
plain_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def fail(serve):
    """Has the server give this answer. Returns the error, its refusal, and whether it is an outage."""
    server = serve("openai")

    def fail(answer, stream, wire="chat"):
        server.model = lambda body: answer
        with openai.OpenAI(max_retries=0) as client:
            request = Request(Endpoint(Provider("p", wire=wire), client), "m", "", user(), stream=stream)
            with pytest.raises((openai.APIError, ModelError)) as raised:
                finish(ask(request, "Agent"))
        return raised.value, refusal_of(raised.value), may_fall_back(raised.value, request, False)

    return fail


@pytest.mark.parametrize("name", BODIES)
def test_an_error_with_a_status(name, fail):
    kind, status, body = BODIES[name]
    for stream in (False, True):
        error, refusal, outage = fail(Raw(body, status=status), stream)
        assert (error.status_code, refusal, outage) == (status, kind, status == 429 or status >= 500)


@pytest.mark.parametrize("name", [name for name, (_, _, body) in BODIES.items() if type(body) is not bytes])
def test_the_same_error_relayed_inside_a_200(name, fail):
    kind, status, body = BODIES[name]
    relayed = error_bodies.relayed(body, status)
    for stream in (False, True):
        error, refusal, outage = fail(Raw(relayed, [relayed]), stream)
        assert (error.code, refusal) == (str(status), kind)
        assert outage == (kind not in RECOVERABLE or status == 429 or status >= 500)


OVERFLOW = {"code": 400, "message": "the request exceeds the available context size"}
IN_A_CHOICE = {"choices": [{"finish_reason": "error", "error": OVERFLOW}]}
PLACES = {
    "in a choice": Raw(IN_A_CHOICE, [IN_A_CHOICE]),
    "in x_groq": Raw({"x_groq": {"error": OVERFLOW}}, [{"x_groq": {"error": OVERFLOW}}]),
    "after an empty chunk": Raw({"error": OVERFLOW}, [delta(role="assistant"), {"error": OVERFLOW}]),
    "in a list": Raw([{"error": OVERFLOW}], [[{"error": OVERFLOW}]]),
    "in place of a stream": Raw(json.dumps({"error": OVERFLOW}, indent=2).encode()),
    "on an error line": Raw({"error": OVERFLOW}, [f"error: {json.dumps(OVERFLOW)}\n\n".encode()]),
}


@plain_and_streamed
@pytest.mark.parametrize("place", PLACES)
def test_an_error_inside_a_200_is_found_wherever_it_is(place, stream, fail):
    error, refusal, outage = fail(PLACES[place], stream)
    assert (type(error), error.code, refusal, outage) == (ModelError, "400", "size", False)


RESPONSES_CODES = dict.fromkeys(get_args(ResponseError.model_fields["code"].annotation))
RESPONSES_CODES |= {code: "media" for code in RESPONSES_CODES if "image" in code}
RESPONSES_CODES |= {code: "content" for code in RESPONSES_CODES if "policy" in code}
RESPONSES_CODES |= {"invalid_prompt": "content", "context_length_exceeded": "size"}


@pytest.mark.parametrize("way", ["plain", "response.failed", "error"])
@pytest.mark.parametrize("code", RESPONSES_CODES)
def test_each_code_of_the_responses_api(code, way, fail):
    failure = {"code": code, "message": "It failed."}
    response = {"status": "failed", "output": [], "error": failure}
    event = {"type": way, **failure} if way == "error" else {"type": way, "response": response}
    error, refusal, outage = fail(Raw(response, [event]), way != "plain", "responses")
    assert (error.code, refusal, outage) == (code, RESPONSES_CODES[code], refusal is None)


@plain_and_streamed
@pytest.mark.parametrize(
    "answer", [Raw(DROP), Raw(b"prompt is too long"), Raw({"choices": "invalid image"}), Raw({"error": True})]
)
def test_a_broken_reply_is_an_outage_and_no_refusal(answer, stream, fail):
    assert fail(answer, stream)[1:] == (None, True)


def test_other_errors_are_no_refusals():
    assert refusal_of(ValueError("prompt is too long")) is None


@pytest.mark.parametrize("kind", [*RECOVERABLE, "unknown"])
def test_a_refusal_of_a_known_kind_is_no_outage(kind):
    error, request = RefusedError("No.", kind), Request(Endpoint(Provider("p")), "m", "", [])
    assert (refusal_of(error), may_fall_back(error, request, False)) == (kind, False)


def test_a_policy_block_inside_a_200_is_not_taken_to_the_fallback(serve, mode):
    server, blocked = serve("groq"), {"error": {"code": "bio_policy", "message": "Blocked."}}
    server.model = lambda body: Raw(blocked, [blocked])
    with pytest.raises(ModelError) as raised:
        mode.using(provider="groq").run(Agent(model="large", fallback="small"))
    assert raised.value.code == "bio_policy"
    assert {request["model"] for request in server.requests} == {"large"}


def test_a_code_is_kept_through_a_wrapped_clients_stream(serve):
    serve("openai").model = lambda body: Raw(events=[{"error": {"code": "bio_policy", "message": "No."}}])
    with openai.OpenAI() as client:
        create = client.chat.completions.create
        client.chat.completions.create = lambda **request: create(**request)
        with pytest.raises(ModelError) as raised:
            list(Swarm(client).run(Agent(), user(), stream=True))
    assert (raised.value.code, refusal_of(raised.value)) == ("bio_policy", "content")
