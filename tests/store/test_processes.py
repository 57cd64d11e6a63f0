import json
import subprocess
import sys
from pathlib import Path

from tests.store import shop


def script(name, *arguments):
    command = [sys.executable, "-m", f"tests.store.{name}", *arguments]
    return subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)


def test_eight_processes_open_a_new_store_and_then_approve_one_refund_once(url, tmp_path):
    opened, approved = json.loads(script("racers", "approve", url, tmp_path / "ledger"))
    assert opened == ["pending"] * 8
    assert approved.count("answer") == 1 and set(approved) <= {"answer", "BusyError", "AlreadyDecidedError"}
    assert shop.lines(tmp_path / "ledger") == ["c"]


def test_a_lock_dies_with_its_process_even_if_a_forked_child_lives_on(url):
    assert json.loads(script("racers", "orphan", url, "")) == [True, True]


def test_killed_runs_resume_without_loss_or_repetition(url):
    assert "12 kills" in script("kills", "12", url)


def test_a_store_that_was_used_before_a_fork_loses_nothing(url):
    assert json.loads(script("racers", "outlive", url, "")) == ["later", "child", "parent"]


def test_a_fork_while_other_threads_write_loses_nothing(sqlite_url):
    assert json.loads(script("racers", "busy", sqlite_url, "")) == [10, 0]


def test_a_child_that_inherits_a_transaction_is_refused(sqlite_url):
    assert json.loads(script("racers", "inside", sqlite_url, "")) == ["StoreError"] * 8
