"""Requests that never finish arriving."""

import socket
from contextlib import ExitStack

from swarm.server import Server, protocol, uploads
from tests.server.serving import CHAT, Served, desk
from tests.server.test_disconnects import read_until

LARGEST = 4 * 2**20


def stalled(web, sent):
    connection = socket.create_connection(("127.0.0.1", web.port), 30)
    head = f"host: localhost\r\ncontent-type: application/json\r\ncontent-length: {LARGEST}\r\nexpect: 100-continue"
    connection.sendall(f"POST {CHAT} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    read_until(connection, b"100 Continue")
    connection.sendall(b" " * sent)
    return connection


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def test_a_slow_upload_is_ended(serve):
    with stalled(serve(Server(desk(), upload_seconds=0.2)), 0) as connection:
        answer = until_closed(connection)
    assert answer.startswith(b"HTTP/1.1 408") and b"within 0.2 seconds" in answer


def test_the_oldest_upload_gives_way_and_its_room_is_free_again(serve, server, monkeypatch):
    monkeypatch.setattr(uploads, "BODIES_AT_ONCE", 2)
    web, server.default = serve(Server(desk())), "Here."
    with ExitStack() as stack:
        oldest, _, newest = [
            stack.enter_context(stalled(web, size)) for size in (10, LARGEST - 1, LARGEST - 1)
        ]
        assert b"too_many_uploads" in until_closed(oldest)
        assert [web.ask("x" * 2**20) for _ in range(9)] == ["Here."] * 9
        newest.sendall(b" ")
        read_until(newest, b"Invalid JSON")  # It was read to its end.


def test_the_command_closes_a_connection_whose_headers_never_end(server, monkeypatch):
    monkeypatch.setattr(protocol, "HEADER_SECONDS", 0.1)
    web = Served(Server(desk(), upload_seconds=0.5), http=protocol.PunctualHttp)
    with socket.create_connection(("127.0.0.1", web.port), 30) as unfinished:
        unfinished.sendall(b"POST / HTTP/1.1\r\nhost: loc")
        assert until_closed(unfinished) == b""
    monkeypatch.setattr(protocol, "HEADER_SECONDS", 0.2)
    with stalled(web, 0) as begun:
        assert b"upload_timeout" in until_closed(begun)
    web.stop()
