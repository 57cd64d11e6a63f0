import os
import socket
from dataclasses import replace

import pytest
from hypothesis import settings

from swarm.models.providers import PROVIDERS, Provider
from tests.loopback import Loopback
from tests.modes import MODES, Mode

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--messages", action="store_true", help="run the scenarios of `mode` on the Messages wire"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("messages"):
        scenarios = (
            item for item in items if "mode" in item.fixturenames and "serve" not in item.fixturenames
        )
        items[:] = [item for item in scenarios if not item.get_closest_marker("chat_only")]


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
def mode(request, server, monkeypatch):
    """Runs the test in every mode, against `server`."""
    if request.config.getoption("messages"):  # A row is found by its address.
        row = Provider("claude", server.url, "OPENAI_API_KEY", wire="messages", history_needs_tools=True)
        monkeypatch.setitem(PROVIDERS, "claude", replace(row, caching=PROVIDERS["anthropic"].caching))
    driver = Mode(request.param)
    yield driver
    driver.close()
