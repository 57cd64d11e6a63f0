"""One worker in this process serves most tests: starting and stopping one takes seconds."""

import asyncio
import threading
import time
from contextlib import ExitStack
from datetime import date

import pytest
import sqlalchemy
from pydantic import BaseModel

from swarm import Agent, AsyncSwarm, Swarm, tool
from swarm.engine.dialogue import UNKNOWN
from swarm.errors import (
    AlreadyDecidedError,
    BusyError,
    PendingError,
    StoreError,
    UnknownConversationError,
    UsageError,
)
from swarm.guards import check_input
from swarm.testing import call
from swarm.workers import JobCancelledError, JobError, Queue, Worker, watching, worker
from tests import postgres
from tests.control.test_guards import CARD, no_card
from tests.modes import user
from tests.store import shop
from tests.workers.takeover import until

WAIT = 60
done, gate = [], threading.Event()


async def hang():
    done.append("hang")
    while not gate.is_set():
        await asyncio.sleep(0.01)


@tool(approval=True)
async def refund():
    await hang()
    return "refunded"


def whoami(context_variables):
    return f"{context_variables['user']} {context_variables['tenant']}"


class Day(BaseModel):
    day: date


def obey(messages):
    """Calls the tool that the user names, and repeats anything else."""
    role, text = messages[-1]["role"], messages[-1]["content"]
    if text == "fail":
        raise RuntimeError("sk-secret")
    if messages[0]["content"].startswith("Typed"):
        return call("final_answer", day="2027-03-01")
    return (
        call(text)
        if role == "user" and text in ("hang", "refund", "whoami", "transfer_to_typed")
        else text or "-"
    )


typed = Agent(name="Typed", instructions="Typed", output_type=Day)
agent = Agent(name="A", functions=[hang, refund, whoami], handoffs=[typed])


def new_worker(url, **settings):
    client = AsyncSwarm(shop.model(obey), store=url, middleware=check_input(no_card))
    return Worker(agent, client, context=lambda name: {"tenant": name}, grace=0, **settings)


@pytest.fixture(autouse=True)
def fresh():
    done.clear()
    gate.clear()
    yield
    gate.set()


def said(job):
    return [message["content"] for message in job.wait(WAIT).messages]


class TestOneWorker:
    @pytest.fixture(scope="class", params=["sqlite", "postgres"])
    @staticmethod
    def queue(request, tmp_path_factory):
        with ExitStack() as stack:
            url = f"sqlite:///{tmp_path_factory.mktemp('workers')}/swarm.db"
            url = stack.enter_context(postgres.database()) if request.param == "postgres" else url
            queue = stack.enter_context(Queue(url))
            queue.submit("early", user("Anyone?"), run_id="1")
            stack.enter_context(new_worker(url, concurrency=2))
            yield queue

    def test_a_job_waits_for_the_first_worker_and_is_found_by_id(self, queue):
        job = queue.job("early/1")
        assert (said(job), job.wait(None).agent, job.status()) == (["Anyone?"], "A", "done")

    def test_what_a_guard_stops_does_not_stay_in_the_jobs_tables(self, queue):
        assert queue.submit("guarded", user(f"card {CARD}")).wait(WAIT).stop_reason == "blocked"
        tables = sqlalchemy.MetaData()
        for schema in [None, "dbos"] if queue.store.engine.name == "postgresql" else [None]:
            tables.reflect(queue.store.engine, schema=schema)
        with queue.store.engine.connect() as connection:
            rows = [connection.execute(table.select()).all() for table in tables.tables.values()]
        assert not any(f"card {CARD}" in str(tuple(row)) for each in rows for row in each)

    def test_an_edit_and_who_made_it_reach_the_worker(self, queue):
        gate.set()
        [waiting] = queue.submit("edited", user("refund")).wait(WAIT).pending
        assert queue.resume("edited", edit={waiting.id: {}}, by="Dana").wait(WAIT).stop_reason == "answer"
        step = queue.store.read("edited")[1][1]
        assert (step.decision, step.decided_by) == ("edited", "Dana")

    def test_messages_of_one_conversation_run_in_order(self, queue):
        jobs = [queue.submit("order", user(str(number))) for number in range(8)]
        jobs[-1].wait(WAIT)
        history = Swarm(store=queue.store, agents=[agent]).load("order").messages
        assert "".join(message["content"] for message in history) == "0011223344556677"

    def test_a_run_id_is_one_job_for_each_conversation(self, queue):
        jobs = [
            queue.submit(name, user(name), run_id=run)
            for name, run in (("a/b", "c"), ("a/b", "c"), ("a", "b/c"))
        ]
        assert [said(job) for job in jobs] == [["a/b"], ["a/b"], ["a"]]
        assert len(queue.store.read("a/b")[0]) == 2

    def test_paused_conversations_hold_no_worker_and_are_approved_once(self, queue):
        gate.set()
        paused = [job.wait(WAIT) for job in [queue.submit(f"p{n}", user("refund")) for n in range(3)]]
        assert {each.stop_reason for each in paused} == {"pending"}
        too_soon = queue.submit("p0", user("Well?"))
        first, second = (queue.resume("p0", approve=[paused[0].pending[0].id]) for _ in range(2))
        assert said(first) == ["refunded", "refunded"]
        for job, error in (
            (too_soon, PendingError),
            (second, AlreadyDecidedError),
            (queue.resume("nope"), UnknownConversationError),
        ):
            with pytest.raises(error):
                job.wait(WAIT)
        assert "Too late." in said(queue.resume("p1", deny={paused[1].pending[0].id: "Too late."}))[0]
        assert (done, second.status()) == (["hang"], "failed")

    def test_cancelling_interrupts_a_running_job_and_drops_a_queued_one(self, queue):
        running, queued, last = (queue.submit("cancel", user(text)) for text in ("hang", "never", "after"))
        until(lambda: done)
        with pytest.raises(TimeoutError, match="still running"):
            running.wait(0.05)
        assert queued.status() == "queued"
        for job in (queued, running):
            job.cancel()
            with pytest.raises(JobCancelledError):
                job.wait(WAIT)
        assert said(last) == ["after"]
        history = Swarm(store=queue.store, agents=[agent]).load("cancel").messages
        assert [message["content"] for message in history] == ["hang", None, UNKNOWN, "after", "after"]

    def test_a_job_waits_while_another_runner_holds_the_conversation(self, queue):
        journal = queue.store.journal("held")
        journal.open()
        job = queue.submit("held", user("Hi"))
        until(lambda: job.status() == "running")
        time.sleep(0.1)
        journal.close()
        assert said(job) == ["Hi"]

    def test_the_workers_context_wins_and_options_and_output_cross(self, queue):
        job = queue.submit("acme", user("whoami"), {"user": "ada", "tenant": "other"}, max_turns=1)
        assert (said(job)[-1], job.wait().stop_reason) == ("ada acme", "max_turns")
        assert queue.submit("acme", user("transfer_to_typed")).wait(WAIT).output == {"day": "2027-03-01"}

    def test_any_text_crosses(self, queue):
        assert said(queue.submit("é%'", user("a\0\ud800😀")))[0][:2] == "a\0"
        assert queue.store.read("é%'")[0][0]["messages"] == user("a\0\ud800😀")

    def test_a_failure_names_only_its_type_and_the_conversation_goes_on(self, queue):
        failed, after = queue.submit("fail", user("fail")), queue.submit("fail", user("Hi"))
        with pytest.raises(JobError, match=r"^The run failed with RuntimeError\. See the worker's log\.$"):
            failed.wait(WAIT)
        assert said(after) == ["Hi"]

    def test_bad_input_is_refused_at_once(self, queue):
        for attempt in (
            lambda: queue.submit("c", "Hi"),
            lambda: queue.submit("", user()),
            lambda: queue.submit("c", user(), {"pair": (1, 2)}),
            lambda: queue.submit("c", user(date.today())),
            lambda: queue.submit("c", user(), run_id=1),
            lambda: queue.resume("c", approve=[1]),
            lambda: new_worker(queue.store).__enter__(),
            lambda: Worker(agent, Swarm(store=queue.store)),
        ):
            with pytest.raises(UsageError):
                attempt()
        for attempt in (queue.job("nope").wait, queue.job("nope").cancel):
            with pytest.raises(JobError, match="no job 'nope'"):
                attempt()

    def test_jobs_keep_their_order_whatever_their_run_ids(self, queue):
        jobs = [queue.submit("ids", user(str(number)), run_id=str(9 - number)) for number in range(8)]
        for job in jobs:
            job.wait(WAIT)
        history = Swarm(store=queue.store, agents=[agent]).load("ids").messages
        assert "".join(message["content"] for message in history) == "0011223344556677"

    def test_deleting_a_conversation_leaves_its_words_in_no_table(self, queue):
        kept, ended = (queue.submit(name, user(f"{name} words")) for name in ("kept", "private"))
        kept.wait(WAIT), ended.wait(WAIT)
        waiting = Queue(queue.store, "unserved").submit("private", user("private words"))
        with pytest.raises(BusyError, match="or cancel it"):
            queue.store.delete("private")
        waiting.cancel()
        queue.store.delete("private")
        tables, engine = sqlalchemy.MetaData(), queue.store.engine
        for schema in (None, "dbos") if engine.name == "postgresql" else (None,):
            tables.reflect(engine, schema)
        with engine.connect() as connection:
            everything = str(
                [tuple(row) for t in tables.sorted_tables for row in connection.execute(t.select())]
            )
        assert "private" not in everything and said(kept) == ["kept words"]

    def test_only_jobs_that_ended_long_ago_are_removed(self, queue, monkeypatch):
        old, recent, running = (queue.submit("old", user(words)) for words in ("Hi", "Hi", "hang"))
        until(lambda: done)
        table = "dbos.workflow_status" if queue.store.engine.name == "postgresql" else "workflow_status"
        aged = (
            f"UPDATE {table} SET created_at = 1, completed_at = completed_at - :age WHERE workflow_uuid = :id"
        )
        with queue.store.engine.begin() as connection:
            for job, hours in ((recent, 23), (running, 25), (old, 25)):
                connection.execute(sqlalchemy.text(aged), {"id": job.id, "age": hours * 3_600_000})
        monkeypatch.setattr(watching, "REMOVAL_SECONDS", 0)
        with pytest.raises(JobError, match="no job"):
            until(lambda: old.status() != "done")
        assert recent.status() == "done"
        assert running.status() == "running"


def test_an_approval_that_a_stopped_worker_left_is_finished_by_the_next(url, monkeypatch):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 0.05)
    with Queue(url) as queue:
        with new_worker(url):
            (pending,) = queue.submit("c", user("refund")).wait(WAIT).pending
            job = queue.resume("c", approve=[pending.id])
            until(lambda: done)
        assert job.status() == "running"
        with new_worker(url):
            assert said(job) == [UNKNOWN, UNKNOWN] and done == ["hang"]


def test_the_rate_limit_holds_jobs_back_and_other_queues_are_left_alone(sqlite_url):
    async def from_a_notebook():
        return new_worker(sqlite_url, queue="slow", per_minute=2).__enter__()

    with Queue(sqlite_url, "slow") as queue, ExitStack() as stack:
        jobs = [Queue(queue.store).submit("other", user()), *(queue.submit(name, user()) for name in "abc")]
        stack.push(asyncio.run(from_a_notebook()))
        until(lambda: [job.status() for job in jobs].count("done") == 2)
        time.sleep(0.5)
        assert jobs[0].status() == "queued" and [job.status() for job in jobs].count("queued") == 2


def test_a_worker_outlives_an_outage_and_locks_itself_again(postgres_url, caplog):
    with Queue(postgres_url) as queue, new_worker(postgres_url):
        job = queue.submit("c", user("hang"))
        until(lambda: done)
        with postgres.outage(postgres_url):
            gate.set()
            until(lambda: "waits: Could not write" in caplog.text)
            with pytest.raises(StoreError):
                job.status()
        assert said(job) == [None, "None", "None"] and done == ["hang"]  # Its result was kept meanwhile.
        until(lambda: postgres.advisory_locks(postgres_url) == 1)


def test_an_unreachable_store_fails_at_once(tmp_path):
    url = f"sqlite:///{tmp_path}/missing/swarm.db"
    for attempt in (new_worker(url).__enter__, lambda: Queue(url).submit("c", user())):
        with pytest.raises(StoreError, match="unable to open"):
            attempt()


def test_looking_for_a_job_creates_no_database(sqlite_url, tmp_path):
    with pytest.raises(JobError, match="no job 'c/1' in sqlite"):
        Queue(sqlite_url).job("c/1").status()
    assert not list(tmp_path.iterdir())


def test_a_job_that_keeps_losing_its_worker_is_given_up(sqlite_url, monkeypatch):
    monkeypatch.setattr(worker, "MAX_TAKEOVERS", 0)
    monkeypatch.setattr(watching, "WATCH_SECONDS", 0.05)
    with Queue(sqlite_url) as queue:
        job = queue.submit("c", user("hang"))
        with new_worker(sqlite_url):
            until(lambda: done)
        with new_worker(sqlite_url):
            with pytest.raises(JobError, match="was given up"):
                job.wait(WAIT)
            assert said(queue.submit("c", user("Hi")))[-1] == "Hi"
