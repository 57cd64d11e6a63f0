import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm.store.lock_files import try_lock


def test_no_two_hold_a_lock_whose_file_comes_and_goes(tmp_path):
    inside = threading.Lock()

    def contend(_):
        turns = 0
        while turns < 100:
            if lock := try_lock(str(tmp_path), "c", 0o600):
                assert inside.acquire(blocking=False)
                time.sleep(0)
                inside.release()
                lock.release()
                turns += 1

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(contend, range(4)))
    assert not list(tmp_path.iterdir())


def test_a_groups_lock_is_not_narrowed_by_the_umask(tmp_path):
    before = os.umask(0o077)
    try:
        lock = try_lock(str(tmp_path), "c", 0o660)
    finally:
        os.umask(before)
    assert [each.stat().st_mode & 0o777 for each in tmp_path.iterdir()] == [0o660]
    lock.release()


def test_a_link_in_its_place_is_not_followed(tmp_path):
    (folder := tmp_path / "locks").mkdir()
    lock = try_lock(str(folder), "c", 0o600)
    [path] = folder.iterdir()
    lock.release()
    path.symlink_to(tmp_path / "other")
    with pytest.raises(OSError, match="symbolic links"):
        try_lock(str(folder), "c", 0o600)
    assert not (tmp_path / "other").exists()
