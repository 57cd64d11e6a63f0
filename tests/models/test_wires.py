"""A wire is one class, which a row names."""

import traceback

import pytest

from swarm import Agent, Provider, Swarm
from swarm.errors import ModelError, UsageError
from swarm.models.exchange import WIRES
from swarm.models.transport import post
from swarm.models.wire import Wire
from tests.models.fake_provider import Raw, failure
from tests.modes import user


class Terse(Wire):
    """An API with its own path, body and events."""

    def request(self, request):
        return {"model": request.model, "say": request.history[-1]["content"], "stream": request.stream}

    def send(self, client, body):
        return post(client, client.chat.completions, "/terse", body)

    def read(self, whole):
        return {"choices": [{"message": {"content": whole["said"]}}]}

    def stream_reader(self):
        return lambda event: {"choices": [{"delta": {"content": event["said"]}, "finish_reason": "stop"}]}


def test_another_wire_needs_only_a_class_and_a_row(serve, mode, monkeypatch):
    monkeypatch.setitem(WIRES, "terse", Terse())
    monkeypatch.setattr("tests.models.rules.check_chat", lambda name, body: None)
    server = serve("groq", *[failure(503)] * 3, Raw({"said": "Hello"}, [{"said": "Hello"}]))
    row = Provider("acme", server.url, api_key=server.key, wire="terse")

    response = mode.using(provider=row).run(Agent(model="large", fallback="small"))

    assert response.messages[-1]["content"] == "Hello"
    assert server.paths == ["/v1/terse"] * 4
    assert server.requests[3] == {"model": "small", "say": "Hi", "stream": mode.stream}


def test_an_unknown_wire_lists_the_known(mode, server):
    with pytest.raises(UsageError, match=r"'acme' names the wire 'respones'.*chat, responses"):
        mode.using(provider=Provider("acme", server.url, needs_key=False, wire="respones")).run(Agent())


@pytest.mark.parametrize("stream", [False, True])
def test_a_quoted_key_is_hidden_in_what_an_override_fetched(stream, serve):
    class Own(Swarm):
        def get_chat_completion(self, agent, history, context_variables, model_override, stream, debug):
            return self.client.chat.completions.create(model="m", messages=user(), stream=stream)

    server = serve("groq")
    quoting = {"error": {"message": f"Bad key {server.key}"}}
    server.script(Raw(quoting, [quoting]))
    with pytest.raises(ModelError, match="Bad key <key>") as raised:
        list(Own(provider="groq").run(Agent(), user(), stream=stream))
    assert server.key not in "".join(traceback.format_exception(raised.value)) + repr(vars(raised.value))
