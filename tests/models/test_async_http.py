"""The direct async client against the SDK's own. Faults and proxies are tested with the other clients."""

import asyncio
import gzip
import json

import httpx2
import openai
import pytest

from swarm import Agent, AsyncSwarm, Swarm
from tests.loopback import Handler
from tests.models.fake_provider import Raw
from tests.models.scenes import says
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


@pytest.mark.parametrize("way", ["patch", "hook"])
def test_it_steps_aside_for_what_watches_httpx(server, monkeypatch, way):
    seen, send = [], httpx2.AsyncClient.send

    async def spy(self, request, **options):
        seen.append(request)
        return await send(self, request, **options)

    async def hook(request):
        seen.append(request)

    async def main():
        client = AsyncSwarm()
        if way == "hook":
            client.client._client.event_hooks["request"].append(hook)
        else:
            monkeypatch.setattr(httpx2.AsyncClient, "send", spy)
        await client.run(Agent(), user())

    server.default = "OK"
    asyncio.run(main())
    assert len(seen) == 1


def test_a_redirect_to_another_server_gets_its_host_and_not_the_key(serve, mode):
    target = serve("groq")
    serve("openai", Raw({}, status=307, headers={"location": f"{target.url}/chat/completions"}))
    with pytest.raises(openai.AuthenticationError):
        mode.using().run(Agent())
    [headers] = target.headers
    assert headers["host"] in target.url and "authorization" not in headers


def test_large_headers_are_taken_and_a_cookie_from_an_ip_address_goes_back(serve, mode):
    reply = says("OK")
    reply.headers = {"x-big": "x" * 60_000, "set-cookie": "lb=1; Path=/"}
    reply.headers |= {f"x-{number}": "1" for number in range(200)}
    server = serve("openai", reply, "OK")
    mode.using().run(Agent())
    mode.run(Agent())
    assert [headers.get("cookie") for headers in server.headers] == [None, "lb=1"]
