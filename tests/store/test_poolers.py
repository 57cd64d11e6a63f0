"""Through a real PgBouncer. Round robin gives each transaction another backend where it may."""

import subprocess
import sys

import psycopg
import pytest

from swarm import Agent, AsyncSwarm
from swarm.errors import BusyError, StoreError
from swarm.store import Store
from swarm.store import postgres as store_postgres
from swarm.testing import call
from swarm.workers import Queue, Worker
from tests import postgres
from tests.modes import user
from tests.store import shop
from tests.test_effects import eventually


@pytest.fixture(params=["session", "transaction"])
def pooled(request, postgres_url):
    with postgres.pooler(postgres_url, request.param, server_round_robin=1) as url:
        with psycopg.connect(url) as one, psycopg.connect(url) as two, psycopg.connect(url) as three:
            for connection in (one, two, three):  # So that there are several backends.
                connection.execute("SELECT 1")
        yield url


def test_a_conversation_pauses_and_goes_on_and_leaves_no_lock(mode, server, pooled, postgres_url, tmp_path):
    context = {"ledger": tmp_path / "ledger"}
    server.script(*[call("look_up", item=str(n)) for n in range(7)], call("refund", item="c"), "Done.")
    paused = mode.using(store=pooled).run(shop.billing, "Hi", context, conversation_id="c")
    assert mode.resume(paused, approve=[paused.pending[0].id]).messages[-1]["content"] == "Done."
    assert postgres.advisory_locks(postgres_url) == 0


def test_a_lock_keeps_everyone_out_and_holds_back_no_vacuum(pooled, postgres_url):
    holder, others = Store(pooled).journal("c"), [Store(pooled), Store(pooled), Store(postgres_url)]
    holder.open()
    for other in others * 4:
        with pytest.raises(BusyError):
            other.journal("c").open()
    with psycopg.connect(postgres_url) as connection:
        snapshots = (
            "SELECT backend_xmin FROM pg_stat_activity "
            "WHERE state = 'idle in transaction' AND datname = current_database()"
        )
        assert set(connection.execute(snapshots)) == {(None,)}
    holder.close()
    assert others[0].journal("c").open() == []


def test_a_killed_holders_lock_ends(pooled, postgres_url):
    hold = "import os, sys; from swarm.store import Store; j = Store(sys.argv[1]).journal('c'); j.open(); os._exit(0)"
    subprocess.run([sys.executable, "-c", hold, pooled], check=True)
    assert eventually(lambda: postgres.advisory_locks(postgres_url) == 0)


def test_a_pool_of_one_backend_is_refused_and_not_kept(postgres_url, monkeypatch):
    monkeypatch.setattr(store_postgres, "SPARE_CONNECTION_SECONDS", 0.1)
    with postgres.pooler(postgres_url, "transaction", size=1) as url:
        store = Store(url)
        with pytest.raises(StoreError, match="pooler has no connection to spare"):
            store.journal("c").open()
        assert store.list() == []


def test_statement_mode_is_refused(postgres_url):
    with postgres.pooler(postgres_url, "statement") as url, pytest.raises(StoreError, match="statement pool"):
        Store(url).journal("c").open()


def test_jobs_run_in_transaction_mode(postgres_url):
    with postgres.pooler(postgres_url, "transaction", server_round_robin=1) as url, Queue(url) as queue:
        jobs = [queue.submit(str(n % 3), user()) for n in range(8)]
        with Worker(Agent(), AsyncSwarm(shop.model(lambda messages: "OK"), store=url), grace=0):
            assert {job.wait(60).stop_reason for job in jobs} == {"answer"}
