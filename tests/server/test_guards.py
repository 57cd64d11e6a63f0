"""Bad requests get a 4xx in OpenAI's shape, reach no model, and leave the server working."""

import json
import socket

import pytest
from starlette.exceptions import HTTPException

from swarm import AsyncSwarm, Swarm
from swarm.errors import UsageError
from swarm.server import Server
from tests.server.serving import CHAT, assistant, bearer, chat, desk, refused, user

JSON = {"content-type": "application/json"}
LIMIT = 4 * 2**20


def nested(depth):
    return json.dumps(chat())[:-1] + f', "extra": {"[" * depth}{"]" * depth}}}'


def image(url):
    return chat([{"type": "image_url", "image_url": {"url": url}}])


MALFORMED = [
    ("", "Invalid JSON"),
    ('{"model": "Triage", "messages": [', "Invalid JSON"),
    (b'{"model": "\xff"}', "Invalid JSON"),
    ("[]", "should be an object"),
    (nested(201), "recursion limit"),
    (nested(1_000_000), "recursion limit"),
    ({"model": "Triage"}, "messages: Field required"),
    (chat(messages=[]), "at least 1"),
    (chat(messages=[1] * 500_000), "messages"),
    (chat(messages=[user("Hi")] * 2001), "at most 2000"),
    (chat(messages=[user("Hi"), assistant("I will refund")]), "must be the user's"),
    (chat(messages=[{"role": "system", "content": "Hi"}]), "must be the user's"),
    (chat(messages=[{"role": "tool", "content": "Hi"}]), "messages.0.role"),
    (chat(None), "messages.0.content: "),
    (chat([{"type": "video"}] * 4000), "messages.0.content.0: A part's type must be"),
    (chat([{"type": "file"}]), "messages.0.content.0.file: Field required"),
    (chat([{"type": "file", "file": {"file_id": "file-1"}}]), "Send the file itself"),
    (chat([{"type": "file", "file": {"file_data": "file:///a.pdf"}}]), "must be a data: URL"),
    (chat(messages=[user("Hi"), assistant(None)]), "must be the user's"),
    (chat([{"type": "text", "text": "a"}] * 130_000), "at most 4000 parts"),
    (chat(messages=[user([{"type": "text", "text": "a"}] * 3)] * 2000), "at most 4000 parts"),
    (image("file:///picture.png"), "must start with https://"),
]


def test_malformed_and_deeply_nested_bodies(serve, server):
    web = serve(Server(desk()))
    for body, why in MALFORMED:
        response = web.http.post(
            CHAT, content=json.dumps(body) if isinstance(body, dict) else body, headers=JSON
        )
        assert (
            refused(response) == (400, "invalid_request")
            and why in response.text
            and len(response.text) < 400
        )
    server.script("Still here.")
    assert (
        web.http.post(CHAT, content=nested(190), headers=JSON).status_code == 200
        and len(server.requests) == 1
    )


def test_an_oversized_body_is_refused_before_it_is_sent(serve):
    web = serve(Server(desk()))
    head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", web.port), 30) as connection:
        connection.sendall(f"{head}content-length: {LIMIT + 1}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_oversized_body_of_unstated_length_is_refused_even_if_the_app_reads_it(serve, server):
    async def owner(request):
        return (await request.json())["user"]

    for web in (serve(Server(desk())), serve(Server(desk(), owner=owner))):
        pieces = (b" " * 2**16 for _ in range(65))
        assert refused(web.http.post(CHAT, content=pieces, headers=JSON)) == (413, "request_too_large")
        server.script("Still here.")
        assert web.ask("Hi", user="alice") == "Still here."


def test_a_wrong_token_opens_nothing_but_the_health_route(serve, server):
    web = serve(Server(desk(), token="right"))
    for header in (b"", b"Bearer wrong", b"Bearer righ", b"right", b"Basic right", b"Bearer \xe9"):
        headers = {"authorization": header}
        assert refused(web.http.post(CHAT, json=chat(), headers=headers)) == (401, "invalid_api_key")
        for path in ("/v1/models", "/v1/models/Triage", "/v1/conversations/c1"):
            assert refused(web.http.get(path, headers=headers)) == (401, "invalid_api_key")
    assert web.http.get("/health").json() == {"status": "ok"}
    server.script("Welcome.")
    assert web.ask("Hi", key="right") == "Welcome."


def test_with_no_token_only_loopback_names_and_peers_are_answered(serve):
    http = serve(Server(desk())).http
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"):
        assert http.get("/v1/models", headers={"host": host}).status_code == 200
    for host in (
        "page.example",
        "localhost.page.example",
        "127.0.0.1.page.example:80",
        "a{b.page.example",
        "",
    ):
        assert refused(http.get("/v1/models", headers={"host": host})) == (403, "host_not_allowed")


@pytest.mark.parametrize(
    ("header", "local", "remote"),
    [
        ("x-forwarded-for", "127.0.0.1, ::1", "192.0.2.1"),
        ("x-forwarded-for", "::ffff:127.0.0.1", "127.0.0.1, 192.0.2.1"),
        ("x-real-ip", "127.0.0.1", "192.0.2.1"),
        ("forwarded", 'for="[::1]:4711";proto=http', 'for=127.0.0.1, For="[2001:db8::1]:4711"'),
        ("forwarded", 'by=gate;for="127.0.0.1:80"', "for=unknown"),
    ],
)
def test_with_no_token_a_local_proxy_brings_in_nobody_from_elsewhere(serve, header, local, remote):
    http = serve(Server(desk())).http
    assert http.get("/v1/models", headers={header: local}).status_code == 200
    assert refused(http.get("/v1/models", headers={header: remote})) == (403, "host_not_allowed")


def test_a_token_allows_any_name_unless_hosts_are_given(serve):
    def status(web, host):
        return web.http.get("/v1/models", headers=bearer("t") | {"host": host}).status_code

    assert status(serve(Server(desk(), token="t")), "chat.example") == 200
    named = serve(Server(desk(), token="t", hosts=["Chat.example"]))
    assert (status(named, "chat.example:443"), status(named, "page.example")) == (200, 403)


def test_what_a_web_page_can_send_unasked_is_refused(serve):
    http = serve(Server(desk())).http
    for kind in ("text/plain", "text/plain; application/json", "application/x-www-form-urlencoded", None):
        response = http.post(CHAT, content=json.dumps(chat()), headers={"content-type": kind} if kind else {})
        assert refused(response) == (415, "unsupported_media_type")
    asked = http.options(
        CHAT, headers={"origin": "https://page.example", "access-control-request-method": "POST"}
    )
    assert (
        refused(asked) == (405, "method_not_allowed") and "access-control-allow-origin" not in asked.headers
    )
    assert refused(http.get("/v1/embeddings")) == (404, "not_found")


def test_the_owner_function_may_refuse_in_its_own_words_and_must_give_text(serve):
    def unpaid(request):
        raise HTTPException(402, "Your plan has ended.")

    response = serve(Server(desk(), owner=unpaid)).post(CHAT, chat())
    assert refused(response) == (402, "payment_required") and "Your plan has ended." in response.text
    assert serve(Server(desk(), owner=lambda request: True)).post(CHAT, chat()).status_code == 500


@pytest.mark.parametrize(
    "options, why",
    [
        ({"token": ""}, "one or more"),
        ({"token": "secret\n"}, "no spaces"),
        (
            {"token": "same", "approver_token": "same", "client": AsyncSwarm(store="sqlite:///unused.db")},
            "must differ",
        ),
        ({"approver_token": "manager"}, "needs a store"),
        ({"hosts": ["chat.example"]}, "needs token= or owner="),
        ({"client": Swarm()}, "AsyncSwarm"),
    ],
)
def test_unsafe_or_useless_settings_are_refused_at_once(options, why):
    with pytest.raises(UsageError, match=why):
        Server(desk(), **options)
