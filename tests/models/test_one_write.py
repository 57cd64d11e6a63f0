"""A request's head goes out with its body, and the server gets the same bytes."""

import socket
import ssl
import subprocess
import threading

import pytest

from swarm import Agent, Swarm
from tests.loopback import Loopback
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


def test_it_works_over_tls(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with Loopback() as server:
        accept = server.get_request
        server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
        server.script("One", "Two")
        client = Swarm(base_url=server.url.replace("http:", "https:"), api_key="none")
        assert [client.run(Agent(), user()).text for _ in range(2)] == ["One", "Two"]
