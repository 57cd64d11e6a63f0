"""Writes to SQLite that come at the same time."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from swarm.errors import BusyError
from swarm.store import Store, sqlite
from swarm.store.databases import UnavailableError
from tests.workers.takeover import until

NAMES = "abcde"


def write_at_once(store, monkeypatch, before=lambda: None):
    """The others come while the first commits. Returns each one's error, and the size of each commit."""
    journals = [store.journal(name) for name in NAMES]
    for journal in journals:
        journal.open()
        journal.append({"kind": "failure"}, None)
    before()
    commit, sizes, begun = store.database._commit, [], threading.Event()

    def slow_commit(batch):
        if not begun.is_set():
            begun.set()
            until(lambda: len(store.database._batches.get()._waiting) == len(NAMES) - 1)
        sizes.append(len(batch))
        return commit(batch)

    def write(name, journal):
        journal.append({"kind": "aside"}, None)
        assert Store(str(store.database)).read(name)[0][-1] == {"kind": "aside"}

    monkeypatch.setattr(store.database, "_commit", slow_commit)
    with ThreadPoolExecutor(len(NAMES)) as threads:
        writes = [threads.submit(write, NAMES[0], journals[0])]
        begun.wait()
        writes += [threads.submit(write, *each) for each in zip(NAMES[1:], journals[1:], strict=True)]
    return [each.exception() and type(each.exception()) for each in writes], sizes


def test_they_share_a_commit_and_none_returns_before_it(sqlite_url, monkeypatch):
    assert write_at_once(Store(sqlite_url), monkeypatch) == ([None] * 5, [1, 4])


def test_one_that_fails_takes_no_other_with_it(sqlite_url, tmp_path, monkeypatch):
    def overtake():
        with closing(sqlite3.connect(tmp_path / "swarm.db")) as other, other:
            other.execute("INSERT INTO swarm_entries VALUES ('c', 1, '{}', NULL)")

    store = Store(sqlite_url)
    assert write_at_once(store, monkeypatch, overtake)[0] == [None, None, BusyError, None, None]
    assert [len(store.read(name)[0]) for name in NAMES] == [2] * 5


def test_a_locked_file_is_waited_for_once_and_not_once_for_each(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "WAIT_SECONDS", 0.01)
    store = Store(sqlite_url)
    store.prepare()
    with closing(sqlite3.connect(tmp_path / "swarm.db")) as other:
        outcome = write_at_once(store, monkeypatch, lambda: other.execute("BEGIN IMMEDIATE"))
    assert outcome == ([UnavailableError] * 5, [1, 4])
