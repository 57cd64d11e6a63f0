"""A server that never finishes, in time or in size, and one that breaks off."""

import asyncio
import gzip
import json
import time
from itertools import chain, islice, repeat

import openai
import pytest

from swarm import Agent, Provider, Swarm
from swarm.errors import ModelError
from tests.models.dialects import delta, responses_events, responses_whole
from tests.models.fake_provider import DROP, STALL, Raw
from tests.models.test_fast_path import spied, stock
from tests.modes import user

STREAMED = pytest.mark.parametrize("mode", ["sync-stream", "async-stream"], indirect=True)
WHOLE = pytest.mark.parametrize("mode", ["sync", "async"], indirect=True)
HURRIED = Agent(model_settings={"timeout": 0.1})


def for_ever(piece):
    while True:
        time.sleep(0.005)
        yield piece


def answering(server, head, pieces):
    """Exactly these bytes, for each request."""

    class Handler(server.RequestHandlerClass):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            for piece in chain([head], pieces()):
                self.wfile.write(piece)
            self.close_connection = True

    server.RequestHandlerClass = Handler


@STREAMED
@pytest.mark.parametrize("client", ["ours", "given", "wrapped"])
@pytest.mark.parametrize("filler", [b": working\n\n", b" ", delta(content=""), {"type": "ping"}], ids=str)
def test_only_progress_extends_a_streams_timeout(filler, client, serve, mode):
    serve("openai").model = lambda body: Raw(events=chain([delta(content="Let me")], for_ever(filler)))
    given = None if client == "ours" else stock(mode)
    if client == "wrapped":
        given.chat.completions.create = spied(given.chat.completions.create, [])
    with pytest.raises(openai.APITimeoutError):
        mode.using(given).run(HURRIED)


@WHOLE
@pytest.mark.parametrize(
    "head",
    [b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 400 Bad\r\n\r\n", b"HTTP/1.1 200 OK\r\nx-slow: "],
    ids=["reply", "error", "head"],
)
def test_dribbled_bytes_do_not_extend_the_timeout(head, serve, server, mode):
    answering(server, head, lambda: for_ever(b" "))
    with pytest.raises(openai.APITimeoutError):
        mode.run(HURRIED)


def test_a_slow_consumer_is_not_taken_for_a_silent_server(serve, monkeypatch):
    now = [0]
    monkeypatch.setattr("swarm.models.body.monotonic", lambda: now[0])
    serve("openai", Raw(events=[*[delta(content="a "), b": working\n\n"] * 3, delta("stop")]))
    for chunk in Swarm().run(Agent(model_settings={"timeout": 30}), user(), stream=True):
        now[0], response = now[0] + 60, chunk.get("response")
    assert response.text == "a a a "


@STREAMED
def test_an_endless_stream_of_text_ends_at_the_deadline(serve, mode):
    server = serve("openai", Raw(events=for_ever(delta(content="more "))))
    with pytest.raises(openai.APITimeoutError):
        mode.using(provider=Provider.named("openai", base_url=server.url, max_stream_seconds=0.1)).run(
            Agent()
        )


@pytest.mark.parametrize("kind", ["endless", "compressed"])
def test_a_reply_has_a_size_limit(kind, server, mode):
    if kind == "endless":
        answering(server, b"HTTP/1.1 200 OK\r\n\r\n", lambda: repeat(b"x" * 1000))
    else:
        answering(
            server,
            b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n",
            lambda: [gzip.compress(b" " * 10**5)],
        )
    with pytest.raises(ModelError, match="over the limit of 50,000 bytes"):
        mode.using(provider=Provider.named("openai", base_url=server.url, max_reply_bytes=50_000)).run(
            Agent()
        )


@WHOLE
def test_an_errors_body_has_a_size_limit(serve, server, mode, monkeypatch):
    for module in ("heads", "async_http"):
        monkeypatch.setattr(f"swarm.models.{module}.LARGEST_ERROR", 50_000)
    answering(server, b"HTTP/1.1 400 Bad\r\n\r\n", lambda: repeat(b"x" * 1000))
    with pytest.raises(openai.APIConnectionError):
        mode.run(Agent())


@STREAMED
@pytest.mark.parametrize("then", ["silence", "comments", "more text"])
@pytest.mark.parametrize("model", ["gpt-5", "gpt-5.6"])
def test_a_stream_ends_where_the_server_says_so(model, then, serve, mode, monkeypatch):
    monkeypatch.setattr("swarm.models.body._GRACE", 0.02)
    chat = [delta(content="Hello"), delta("stop"), b"data: [DONE]\n\n"]
    events = chat if model == "gpt-5" else responses_events(responses_whole("Hello"))
    after = {"silence": [STALL], "comments": for_ever(b":\n\n"), "more text": [delta(content="!"), STALL]}
    serve("openai", Raw(events=chain(events, after[then])))
    assert mode.using(provider="openai").run(Agent(model=model)).text == "Hello"


@STREAMED
def test_a_finished_streams_connection_is_used_again(serve, mode, monkeypatch):
    monkeypatch.setattr("swarm.models.body._GRACE", 30)
    server = serve("openai", "One", "Two")
    mode.using().run(Agent())
    first = set(server.connections)
    mode.run(Agent())
    assert len(first) == 1 and server.connections == first


@STREAMED
@pytest.mark.parametrize(
    "events",
    [[DROP], [delta(role="assistant"), DROP], [delta(reasoning_content="Hm"), DROP], []],
    ids=["at once", "after the role", "after reasoning", "cleanly"],
)
def test_a_stream_that_drops_before_any_text_is_asked_for_again(events, serve, mode):
    server = serve("openai", Raw(events=events), "Here")
    assert mode.using().run(Agent()).text == "Here"
    assert [chunk["delim"] for chunk in mode.chunks if "delim" in chunk] == ["start", "end"]

    server.model = lambda body: Raw(events=events)
    with pytest.raises((openai.APIConnectionError, ModelError)):
        mode.using(stock(mode, max_retries=1)).run(Agent())
    assert len(server.requests) == 4


@WHOLE
def test_a_whole_reply_that_breaks_off_is_asked_for_again(serve, server, mode):
    whole = json.dumps({"choices": [{"message": {"content": "Here"}}]}).encode()
    bodies = [whole[:9], whole]
    answering(server, b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % len(whole), lambda: [bodies.pop(0)])
    assert mode.run(Agent()).text == "Here"


@pytest.mark.parametrize("mode", ["async"], indirect=True)
def test_a_run_that_is_cancelled_inside_a_reply_hangs_up(server, mode):
    begun = []

    def pieces():
        yield from islice(for_ever(b" "), 5)
        begun.append(True)
        yield from for_ever(b" ")

    async def cancel():
        run = asyncio.ensure_future(mode.client.run(Agent(), user()))
        while not begun:
            await asyncio.sleep(0.005)
        run.cancel()
        async with asyncio.timeout(10):
            while server.connections:
                await asyncio.sleep(0.005)

    answering(server, b"HTTP/1.1 200 OK\r\n\r\n", pieces)
    mode.wait(cancel())
