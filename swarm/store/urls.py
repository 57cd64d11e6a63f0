"""Which database a URL names."""

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ..errors import UsageError
from .databases import Database
from .postgres import PostgreSQL
from .sqlite import SQLite


def database_at(url: str) -> Database:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = URL.create("")
    if "@" in (parsed.host or ""):  # The rest of the password, which errors would show as the host.
        raise UsageError("The store's URL has more than one @. In a password, write it as %40.")
    kind = {"sqlite": SQLite, "postgresql": PostgreSQL, "postgres": PostgreSQL}.get(parsed.get_backend_name())
    if kind is None:
        raise UsageError(
            "A store's URL looks like sqlite:///swarm.db or postgresql://user:password@host/name."
        )
    return kind(parsed)
