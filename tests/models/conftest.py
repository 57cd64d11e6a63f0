import pytest
from openai.resources import chat, responses

from swarm.models.providers import PROVIDERS, Provider
from tests.models.fake_provider import FakeProvider
from tests.models.rules import KEY_VARIABLES
from tests.models.scenes import spied


@pytest.fixture(scope="session")
def fake_providers():
    started = {}
    yield started
    for server in started.values():
        server.shutdown()
        server.server_close()


@pytest.fixture
def serve(fake_providers, server, monkeypatch):
    """`serve("groq", *replies)` plays that provider, with its address and key in the environment."""
    # Spare each retry its wait.
    monkeypatch.setattr("openai._base_client.BaseClient._calculate_retry_timeout", lambda *args, **kwargs: 0)
    monkeypatch.setattr("swarm.models.outages.FIRST_WAIT", 0)

    def serve(name, *replies):
        fake = fake_providers[name] = fake_providers.get(name) or FakeProvider(name)
        fake.reset()
        if not PROVIDERS[name].openai_models:
            monkeypatch.setitem(PROVIDERS, name, Provider.named(name, default_model="its-own"))
        monkeypatch.setenv(f"{name.upper()}_BASE_URL", fake.url)
        monkeypatch.setenv(KEY_VARIABLES[name], fake.key)
        return fake.script(*replies)

    return serve


@pytest.fixture
def traced(monkeypatch):
    """The keywords of each `create`, which is wrapped on the SDK's classes as tracers do it."""
    seen = []
    for kind in (chat.Completions, chat.AsyncCompletions, responses.Responses, responses.AsyncResponses):
        monkeypatch.setattr(kind, "create", spied(kind.create, seen))
    return seen


@pytest.fixture
def weights_cache(tmp_path_factory, monkeypatch):
    """Where local models keep their quantized weights, in the place of the user's own folder."""
    assets = tmp_path_factory.mktemp("assets")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(assets))
    return assets / "handoff-swarm"
