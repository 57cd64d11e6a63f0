from tests.store.conftest import postgres_url, restart, shared_postgres, sqlite_url, store, url  # noqa: F401
