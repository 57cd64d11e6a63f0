import ssl
import subprocess
import time

import openai
import pytest

from swarm import Agent
from swarm.models import certificates
from tests.loopback import Loopback
from tests.modes import Mode


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", path, "-keyout", path], check=True, capture_output=True)
    return path


@pytest.mark.parametrize("name", ["sync", "async"])
def test_a_server_is_trusted_only_with_its_certificate(name, certificate, monkeypatch):
    monkeypatch.setattr("openai._base_client.BaseClient._calculate_retry_timeout", lambda *args, **kwargs: 0)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with Loopback() as server:
        accept = server.get_request
        server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
        server.script("One", "Two")
        address = {"base_url": server.url.replace("http:", "https:"), "api_key": "none"}
        doubting = Mode(name, **address)
        with pytest.raises(openai.APIConnectionError):
            doubting.run(Agent())
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        trusting = Mode(name, **address)
        assert [trusting.run(Agent()).text for _ in range(2)] == ["One", "Two"]
        doubting.close()
        trusting.close()


def test_clients_share_one_reading_for_a_minute(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr(certificates, "RENEW_SECONDS", 1e12)
    first = certificates.ssl_context()
    assert certificates.ssl_context() is first
    monkeypatch.setattr(certificates, "RENEW_SECONDS", 1e-3)
    assert certificates.ssl_context() is not first


def test_a_replaced_bundle_is_read_at_once(certificate, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle := tmp_path / "bundle.pem"))
    bundle.write_bytes(certificate.read_bytes())
    first = certificates.ssl_context()
    time.sleep(0.02)  # A file's times are coarse.
    bundle.write_bytes(certificate.read_bytes())
    assert certificates.ssl_context() is not first
