import os
import socket

import pytest
from hypothesis import settings

from tests.loopback import Loopback
from tests.modes import MODES, Mode

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def offline(request, monkeypatch):
    """No test sees a real key, and only those that download a model may look up another host."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name in ("SWARM_PROVIDER", "SWARM_MODEL"):
            monkeypatch.delenv(name)
    if request.node.get_closest_marker("real_model") or request.node.get_closest_marker("real_server"):
        return
    look_up = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        name = host.decode() if isinstance(host, bytes) else host
        assert name in (None, "localhost", "127.0.0.1", "::1"), f"a test tried to reach {name}"
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture
def server(monkeypatch):
    """The strict server, which is also where `Swarm()` and child processes go."""
    with Loopback() as loopback:
        monkeypatch.setenv("OPENAI_BASE_URL", loopback.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
        yield loopback


@pytest.fixture(params=MODES)
def mode(request, server):
    """Runs the test in every mode, against `server`."""
    driver = Mode(request.param)
    yield driver
    driver.close()
