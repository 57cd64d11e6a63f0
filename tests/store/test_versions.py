"""A database that an earlier release wrote opens whole, and each conversation goes on."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select, text

from swarm import AsyncSwarm
from swarm.errors import PendingError, StoreError
from swarm.store import Store
from swarm.store.format import VERSION, conversations, tables
from swarm.workers import Queue, Worker
from tests.store import shop
from tests.store.version_1 import CONTEXT, REPLIES, billing, triage

DUMP = Path(__file__).with_name("version_1.sql").read_text()


def restore(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(DUMP)


@pytest.fixture
def earlier(store, tmp_path):
    """PostgreSQL is given the same rows."""
    restore(tmp_path / "swarm.db")
    if store.engine.name == "postgresql":
        source = Store(f"sqlite:///{tmp_path}/swarm.db")
        with source.engine.connect() as reading, store.engine.begin() as writing:
            for table in tables.sorted_tables:
                rows = reading.exec_driver_sql(f"SELECT * FROM {table.name}")
                writing.execute(table.insert(), [row._asdict() for row in rows])
            writing.exec_driver_sql("ALTER TABLE swarm_conversations DROP COLUMN agent, DROP COLUMN since")
        store.close()
        return Store(store.database.url.render_as_string(hide_password=False).replace("+psycopg", ""))
    return store


def formats(store):
    with store.engine.connect() as connection:
        return {
            row.id: row.format
            for row in connection.execute(select(conversations.c.id, conversations.c.format))
        }


def said(response):
    return [message["content"] for message in response.messages]


def test_each_opens_whole_and_goes_on(mode, server, earlier):
    server.default = "Done."
    mode.using(store=earlier, agents=[triage])
    paused, delegate, context, lost, _ = loaded = [mode.load(name) for name in REPLIES]
    assert [(len(each.messages), len(each.record.steps)) for each in loaded] == [
        (4, 3),
        (4, 4),
        (4, 3),
        (5, 4),
        (2, 1),
    ]
    assert [each.agent.name for each in loaded] == ["Billing", "Billing", "Triage", "Billing", "Triage"]
    assert {each.id: each.pending for each in earlier.list(pending=True)} == {"paused": 2, "delegate": 1}

    first, second = paused.pending
    assert (first.arguments, second.arguments) == ({"order": "A"}, {"order": "B"})
    done = mode.resume("paused", approve=[first.id], deny=[second.id], context_variables=CONTEXT)
    assert said(done) == ["Refunded A.", "The call was denied and did not run.", "Done."]

    (inner,) = delegate.pending
    done = mode.resume("delegate", approve=[inner.id], context_variables=CONTEXT)
    assert inner.agent == "Clerk" and said(done) == ["Done.", "Done."]
    assert done.record.steps[0].result == "Refunded C." and earlier.list(pending=True) == []

    assert context.context_variables["visits"] == 1
    assert mode.run(triage, "Hi", CONTEXT, conversation_id="context").context_variables == {
        "role": "member",
        "profile": {"name": "Ada", "city": "Rome", "tier": "gold"},
        "cart": ["tea", "jam"],
        "visits": 1,
    }

    assert "was not taken" in lost.messages[2]["content"]
    assert mode.run(triage, conversation_id="lost").agent is billing
    assert formats(earlier) == dict.fromkeys(REPLIES, VERSION) | {"queued": 1}


def test_the_lists_know_whom_earlier_conversations_are_with(earlier):
    assert [call.agent for call in earlier.pending()] == ["Billing", "Billing", "Clerk"]
    assert {each.id for each in earlier.list(agent="Billing")} == {"paused", "delegate", "lost"}
    assert set(formats(earlier).values()) == {1}


def test_only_a_write_raises_the_version(mode, server, earlier):
    mode.using(store=earlier, agents=[triage])
    mode.load("lost")
    assert said(mode.resume("lost"))[-1] == "Billing here."
    with pytest.raises(PendingError):
        mode.run(triage, conversation_id="paused")
    assert earlier.export("lost")["format"] == 1 and set(formats(earlier).values()) == {1}
    server.default = "Done."
    for name in ("lost", "new"):
        mode.run(triage, conversation_id=name)
        assert earlier.export(name)["format"] == VERSION


def test_the_version_is_raised_with_the_first_entry_of_any_kind_or_not_at_all(earlier):
    write, spoilt = earlier.database.write, (text("INSERT INTO nowhere VALUES (1)"), {})
    before = earlier.list()
    with earlier.borrowed("lost") as journal:
        journal.open()
        earlier.database.write = lambda statements: write([*statements[:-1], spoilt])
        with pytest.raises(StoreError):
            journal.append({"kind": "failure"}, None)
        assert formats(earlier)["lost"] == 1
        del earlier.database.write
        journal.append({"kind": "failure"}, None)
    assert formats(earlier)["lost"] == VERSION and earlier.list() == before


def test_a_decided_call_that_is_held_again_is_pending_again(earlier):
    with earlier.borrowed("delegate") as journal:
        hold = journal.open()[-1]
        journal.append({"kind": "decide", "calls": {key: {} for key in hold["calls"]}}, None)
        journal.append(hold, None)
    assert {each.id: each.pending for each in earlier.list(pending=True)} == {"paused": 2, "delegate": 1}


def test_its_queued_job_is_run(sqlite_url, tmp_path):
    restore(tmp_path / "swarm.db")
    model = shop.model(lambda messages: " ".join(message["content"] for message in messages[1:]))
    with Worker(triage, AsyncSwarm(model, store=sqlite_url), grace=0), Queue(sqlite_url) as queue:
        assert said(queue.job("queued/2").wait(60)) == ["Hi Hello. Still there?"]
