"""The HTTP clients that we choose for the SDK behave alike, sync and async."""

import asyncio
import gzip
import json

import openai
import pytest

from swarm import Agent, AsyncSwarm, Swarm
from tests.loopback import Handler
from tests.modes import user


def ask(client):
    return asyncio.run(client.run(Agent(), user())).messages[-1]["content"]


def test_it_sends_what_the_sdks_client_sends(server):
    async def stock():
        async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:
            await client.chat.completions.create(**server.requests[0])

    server.default = "OK"
    ask(AsyncSwarm())
    asyncio.run(stock())
    ours, theirs = ({name.lower(): value for name, value in each.items()} for each in server.headers)
    assert ours == theirs


class Gateway(Handler):
    """Redirects, sets a cookie and compresses, as what stands before a provider does."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        moved = self.path.startswith("/v1")
        said = f"{self.headers['authorization']} {self.headers['cookie']}"
        body = gzip.compress(json.dumps({"choices": [{"message": {"content": said}}]}).encode())
        self.send_response(307 if moved else 200)
        headers = {
            "location": "/v2/chat/completions",
            "set-cookie": "seen=1; Path=/",
            "content-encoding": "gzip",
        }
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def test_redirects_cookies_and_compression_work(server):
    server.RequestHandlerClass = Gateway
    settings = {"base_url": server.url.replace("127.0.0.1", "localhost"), "api_key": "key"}
    client = Swarm(**settings)
    said = [client.run(Agent(), user()).messages[-1]["content"] for _ in range(2)]
    assert [*said, ask(AsyncSwarm(**settings))] == ["Bearer key seen=1"] * 3


class NotHttp(Handler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(self.path)
        self.wfile.write(self.server.says)
        self.close_connection = True


@pytest.mark.parametrize("says", [b"", b"not HTTP\r\n\r\n"], ids=["hangs up", "garbage"])
def test_a_broken_connection_is_retried_is_no_timeout_and_shows_no_key(says, serve, server, mode):
    server.RequestHandlerClass, server.says = NotHttp, says
    with pytest.raises(openai.APIConnectionError) as raised:
        mode.run(Agent())
    assert type(raised.value) is openai.APIConnectionError and len(server.requests) == 3
    error = raised.value
    while error:
        assert "sk-test-key" not in repr(error)
        error = error.__cause__ or error.__context__
