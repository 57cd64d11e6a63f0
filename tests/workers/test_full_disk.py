"""A database that takes small writes, and refuses the one that matters."""

import pytest
from sqlalchemy import event

from swarm import Agent, AsyncSwarm
from swarm.errors import StoreError
from swarm.store import Store
from swarm.testing import call
from swarm.workers import Queue, Worker, watching, worker
from tests.modes import user
from tests.store import shop
from tests.workers.takeover import until

WAIT = 60


class Disk:
    """Full for each statement that holds all the words in `refuses`."""

    def __init__(self, store):
        self.refuses, self.refusals = (), 0
        self._error, write = store.engine.dialect.loaded_dbapi.OperationalError, store.database.write
        event.listen(store.engine, "before_cursor_execute", lambda *given: self._check(*given[2:4]))

        def checked_write(statements):  # On SQLite these go straight to the driver.
            for statement, values in statements:
                self._check(statement, values)
            write(statements)

        store.database.write = checked_write

    def _check(self, statement, parameters):
        if self.refuses and all(word in f"{statement} {parameters}" for word in self.refuses):
            self.refusals += 1
            raise self._error("database or disk is full")

    def refuse(self, *words):
        self.refuses, self.refusals = words, 0


def test_nothing_is_paid_for_twice(url, monkeypatch):
    monkeypatch.setattr(worker, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(watching, "WATCH_SECONDS", 0.05)
    monkeypatch.setattr(watching, "RECORDING_SECONDS", 0.2)
    paid = []

    def charge():
        paid.append("tool")
        return "Charged."

    def reply(messages):
        paid.append("model")
        return "Goodbye." if messages[-1]["role"] == "tool" else call("charge")

    store = Store(url)
    disk, client = Disk(store), AsyncSwarm(shop.model(reply), store=store)
    with Queue(url) as queue, Worker(Agent(functions=[charge]), client, grace=0):
        for words, refusals in [
            (("INSERT INTO swarm_entries", "Goodbye."), 4),
            (("INSERT INTO swarm_entries", "Charged."), 4),
            (("INSERT INTO swarm_entries", '"claim"'), 4),
            (("workflow_status", "UPDATE", "SUCCESS"), 1),
        ]:
            paid.clear()
            disk.refuse(*words)
            job = queue.submit(words[-1], user())
            until(lambda least=refusals: disk.refusals >= least)
            disk.refuse()
            assert [each["content"] for each in job.wait(WAIT).messages] == [None, "Charged.", "Goodbye."]
            assert paid == ["model", "tool", "model"]

        if store.engine.name == "postgresql":
            rule = "ALTER TABLE swarm_entries ADD CHECK (step IS NULL) NOT VALID"
        else:
            rule = (
                "CREATE TRIGGER small BEFORE INSERT ON swarm_entries WHEN new.step IS NOT NULL "
                "BEGIN SELECT raise(ABORT, 'too large'); END"
            )
        with store.engine.begin() as connection:
            connection.exec_driver_sql(rule)
        paid.clear()
        with pytest.raises(StoreError, match="Could not write"):  # No wait would help.
            queue.submit("never", user()).wait(WAIT)
        assert paid == ["model"]
