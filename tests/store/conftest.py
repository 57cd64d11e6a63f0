import psycopg
import pytest

from swarm.store import Store
from tests import postgres


@pytest.fixture(scope="session")
def shared_postgres():
    with postgres.database() as url:
        yield url


@pytest.fixture
def postgres_url(shared_postgres):
    with psycopg.connect(shared_postgres) as connection:
        connection.execute("DROP SCHEMA IF EXISTS public, dbos CASCADE; CREATE SCHEMA public")
    return shared_postgres


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/swarm.db"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(url):
    store = Store(url)
    yield store
    store.close()


@pytest.fixture
def restart(mode, url):
    """Stands for a new process, which knows these agents."""

    def restart(*agents):
        mode.wait(mode.client.close())
        return mode.using(store=url, agents=agents)

    return restart
