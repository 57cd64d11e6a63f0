import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("patched", ["early", "late"])
def test_runs_tools_and_stores_work_under_gevent(patched, sqlite_url, postgres_url):
    command = [sys.executable, "-m", "tests.store.greenlets", patched, sqlite_url, postgres_url]
    ended = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=100
    )
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
