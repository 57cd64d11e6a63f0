"""A request's head goes out with its body, and the server gets the same bytes."""

import socket
import threading

import pytest

from swarm import Agent, Swarm
from tests.modes import user


@pytest.mark.parametrize(("size", "writes"), [(10, 1), (100_000, 2)])
def test_a_small_request_is_one_write(server, monkeypatch, size, writes):
    send, starts, ours = socket.socket.send, [], threading.current_thread()

    def spy(self, data, *flags):
        if threading.current_thread() is ours and bytes(data[:1]) in b"P{":
            starts.append(bytes(data[:1]))
        return send(self, data, *flags)

    monkeypatch.setattr(socket.socket, "send", spy)
    server.script("OK")
    Swarm().run(Agent(), user("x" * size))
    assert len(starts) == writes and server.requests[0]["messages"][1]["content"] == "x" * size
