import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from swarm.store.lock_files import try_lock


@pytest.fixture
def database(tmp_path):
    (tmp_path / "swarm.db").touch(0o600)
    return str(tmp_path / "swarm.db")


def files(database):
    return list(Path(f"{database}-locks").iterdir())


def test_no_two_hold_a_lock_whose_file_comes_and_goes(database):
    inside = threading.Lock()

    def contend(_):
        turns = 0
        while turns < 100:
            if lock := try_lock(database, "c"):
                assert inside.acquire(blocking=False)
                time.sleep(0)
                inside.release()
                lock.release()
                turns += 1

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(contend, range(4)))
    assert not files(database)


def test_locks_are_for_whoever_may_use_the_database_whatever_the_umask(database):
    os.chmod(database, 0o660)
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(database, *owner)
    before = os.umask(0o077)
    try:
        lock = try_lock(database, "c")
    finally:
        os.umask(before)
    found = [os.stat(each) for each in (f"{database}-locks", *files(database))]
    assert [(each.st_mode & 0o777, each.st_uid, each.st_gid) for each in found] == [
        (0o770, *owner),
        (0o660, *owner),
    ]
    lock.release()


def test_a_link_in_its_place_is_not_followed(database, tmp_path):
    lock = try_lock(database, "c")
    [path] = files(database)
    lock.release()
    path.symlink_to(tmp_path / "other")
    with pytest.raises(OSError, match="symbolic links"):
        try_lock(database, "c")
    assert not (tmp_path / "other").exists()
