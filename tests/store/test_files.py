"""Who can read a SQLite store's files, and what is left in them."""

import os
import random
import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from swarm import Agent, Swarm
from swarm.errors import StoreError, UnknownConversationError
from swarm.store import Store, sqlite
from swarm.testing import ScriptedClient
from swarm.workers import Queue
from tests.modes import user

SECRET = "078-05-1120"


def say(store, conversation_id, message):
    Swarm(ScriptedClient("OK"), store=store).run(Agent(), user(message), conversation_id=conversation_id)


def modes(folder):
    return {path.name[:14]: stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}


def holders(folder, text=SECRET):
    return [path.name for path in folder.iterdir() if path.is_file() and text.encode() in path.read_bytes()]


@pytest.fixture
def store(sqlite_url):
    with closing(Store(sqlite_url)) as store:
        yield store


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.parametrize("first_use", ["lock", "job"])
def test_new_files_are_for_their_owner_alone(store, tmp_path, no_umask, first_use):
    if first_use == "job":
        Queue(store).submit("c", user())
    with store.borrowed("c") as journal:
        journal.open()
        found = modes(tmp_path)
    assert found.pop("swarm.db-locks") == 0o700 and list(found.values()) == [0o600] * 4


def test_a_file_that_was_made_for_a_group_stays_so(store, tmp_path, no_umask):
    (tmp_path / "swarm.db").touch(0o660)
    with store.borrowed("c") as journal:
        journal.open()
        assert set(modes(tmp_path).values()) == {0o660, 0o770}


def test_deleted_text_is_gone_while_others_are_connected(mode, server, store, sqlite_url, tmp_path):
    server.default = f"I have noted {SECRET}."
    say(store, "kept", "Other words.")
    mode.using(store=sqlite_url).run(Agent(), f"{SECRET} " * 2000, conversation_id="c")
    assert holders(tmp_path)
    store.delete("c")
    assert not holders(tmp_path) and holders(tmp_path, "Other words.")


def test_a_jobs_copy_is_gone(store, tmp_path):
    Queue(store).submit("c", user(SECRET)).cancel()
    store.delete("c")
    assert not holders(tmp_path)


def test_copies_that_an_earlier_release_left_are_gone(store, tmp_path):
    for number in range(8):
        say(store, str(number), "Hi")
    chance = random.Random(1)
    with closing(sqlite3.connect(tmp_path / "swarm.db")) as earlier:
        earlier.execute("PRAGMA secure_delete=OFF")
        for position in range(2, 400):
            number = chance.randrange(8)
            row = str(number), position, f"<{number} said>" * chance.randrange(3, 900)
            earlier.execute("INSERT INTO swarm_entries VALUES (?, ?, ?, NULL)", row)
        earlier.execute("DELETE FROM swarm_entries WHERE position % 3 = 2")
        earlier.commit()
        for number in range(8):
            store.delete(str(number))
            assert not holders(tmp_path, f"<{number} said>")


def test_a_reader_is_waited_for_and_one_that_stays_is_reported(store, tmp_path, monkeypatch):
    say(store, "c", SECRET)
    with closing(sqlite3.connect(tmp_path / "swarm.db", check_same_thread=False)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM swarm_entries").fetchall()
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="Delete it again to erase it"):
            patch.setattr(sqlite, "WAIT_SECONDS", 0)
            store.delete("c")
        leaving = threading.Timer(0.1, reader.rollback)
        leaving.start()
        with pytest.raises(UnknownConversationError):
            store.delete("c")
        leaving.join()
        assert not holders(tmp_path)
