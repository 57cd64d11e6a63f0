"""Questions about many conversations at once. None needs the agents' code."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select, true

from ..agent import Agent, as_list
from ..base.text import Json
from ..core import snapshot
from ..errors import StoreError, UsageError, logger
from ..types import PendingCall, Snapshot
from .format import VERSION, agent_key, conversations, entries

PAGE = 500
_UNREADABLE = (ValueError, LookupError, TypeError, StoreError)
_ENTRIES_OF = (
    select(entries.c.conversation_id, entries.c.entry)
    .where(entries.c.conversation_id.in_(bindparam("ids", expanding=True)))
    .order_by(entries.c.conversation_id, entries.c.position)
)


@dataclass(frozen=True)
class Conversation:
    id: str
    created: datetime
    updated: datetime
    """When it last got a message or a decision, changed hands, or paused."""
    pending: int
    """How many calls await a decision."""
    agent: str | None = None
    """Who gets the next message. None in some that an earlier release wrote, until `agent=` is first asked for."""
    since: datetime | None = None
    """When it last changed hands or paused."""


class WaitingCall(PendingCall):
    conversation_id: str
    since: datetime
    """When its conversation paused."""


def starting_with(column: Any, prefix: str | None) -> ColumnElement[bool]:
    """Not LIKE, which ignores letter case in SQLite."""
    if not (prefix is None or (isinstance(prefix, str) and prefix.isprintable())):
        raise UsageError(f"A prefix is a str of printable characters, not {prefix!r:.80}.")
    return func.substr(column, 1, len(prefix)) == prefix if prefix else true()


def chosen(pending: bool, agent: Any, prefix: str | None) -> Select[Any]:
    query = select(conversations).where(starting_with(conversations.c.id, prefix))
    if pending:  # Left to itself, SQLite would rather walk the whole index that it sorts by.
        waiting = select(conversations.c.id).where(conversations.c.pending > 0)
        query = query.where(conversations.c.id.in_(waiting))
    if agent is not None:
        query = query.where(conversations.c.agent.in_([agent_key(name) for name in _names(agent)]))
    return query


def paged(query: Select[Any], oldest_first: bool, limit: int | None, offset: int) -> Select[Any]:
    for name, number in (("limit", limit or 0), ("offset", offset)):
        if not isinstance(number, int) or number < 0:
            raise UsageError(f"{name} must be a whole number, 0 or more, not {number!r:.80}.")
    updated = conversations.c.updated
    return (
        query.order_by(
            func.coalesce(conversations.c.since, updated) if oldest_first else updated.desc(),
            conversations.c.id,
        )
        .limit(limit)
        .offset(offset)
    )


def conversation_of(row: Any) -> Conversation:
    id, _, created, updated, pending, agent, since = row
    name = json.loads(f'"{agent}"') if agent and "\\" in agent else agent
    return Conversation(id, _date(created), _date(updated), pending, name, _date(since or updated))


def waiting_calls(connection: Connection, query: Select[Any]) -> Iterator[WaitingCall]:
    rows = connection.execute(query).all()
    found = dict(_snapshots(connection, [row.id for row in rows if row.format <= VERSION]))
    for row in rows:
        for call in standing.pending if (standing := found.get(row.id)) else ():
            yield WaitingCall(**vars(call), conversation_id=row.id, since=_date(row.since or row.updated))


def fill_in_agents(connection: Connection) -> bool:
    """For one page of the conversations that an earlier release wrote. Returns whether there were any."""
    unknown = conversations.c.agent.is_(None)
    ids = list(connection.scalars(select(conversations.c.id).where(unknown).limit(PAGE)))
    if ids:
        names = {id: agent_key(standing.agent) for id, standing in _snapshots(connection, ids)}
        fill = conversations.update().where(conversations.c.id == bindparam("key"), unknown)
        rows = [{"key": id, "name": names.get(id, "")} for id in ids]
        connection.execute(fill.values(agent=bindparam("name")), rows)
    return bool(ids)


def entries_of(connection: Connection, ids: list[str]) -> Iterator[tuple[str, Iterable[Json]]]:
    """Entries are decoded as they are read, so that one damaged conversation does not hide the others."""
    for start in range(0, len(ids), PAGE):
        rows = connection.execute(_ENTRIES_OF, {"ids": ids[start : start + PAGE]}).all()
        for id, group in groupby(rows, key=lambda row: row[0]):
            yield id, map(json.loads, [row[1] for row in group])


def _snapshots(connection: Connection, ids: list[str]) -> Iterator[tuple[str, Snapshot]]:
    for id, stored in entries_of(connection, ids):
        try:
            yield id, snapshot(stored)
        except _UNREADABLE:
            logger.error("Conversation %r cannot be read, so it is left out.", id)


def _names(agents: Any) -> Iterator[str]:
    for each in as_list(agents):
        if not isinstance(each, str | Agent):
            raise UsageError(f"agent= takes an Agent or its name, not {type(each).__name__}.")
        yield from [each] if isinstance(each, str) else [each.name, *each.former_names]


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
