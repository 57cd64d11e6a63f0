"""What a worker does beside its jobs: it queues again those that nobody runs, and removes old ones."""

import threading
import time
from collections import deque
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Self

from dbos import DBOS
from sqlalchemy import select

from ..errors import logger
from ..schemas.base_schemas import new_id
from ..store import Store
from ..store.databases import Lock
from ..store.job_rows import WORKFLOW, jobs_table

WATCH_SECONDS = 1.0
REMOVAL_SECONDS = 60.0
KEEP_JOBS = timedelta(days=1)
RECORDING_SECONDS = 2.0
"""For DBOS to record that a job has ended."""


class Watcher:
    """Watches on a thread for the length of a `with` block. `lock` shows others that the worker lives."""

    def __init__(self, store: Store, worker: str, lock: Lock) -> None:
        self._store, self._worker, self._lock = store, worker, lock
        self._jobs = jobs_table(store.engine)
        self._ended: deque[tuple[float, str]] = deque()
        self._suspects: set[str] = set()
        self._last_removal = -inf
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self._thread.join()

    def note_end(self, job_id: str) -> None:
        self._ended.append((time.monotonic(), job_id))

    def _watch(self) -> None:
        # It does not back off: after an outage, its lock must be back before its peers have looked twice.
        complaint = ""
        while not self._stopping.wait(WATCH_SECONDS):
            try:
                with self._store.database.errors("look for dead workers"):
                    self._look()
                complaint = ""
            except Exception as error:  # It must outlive an outage.
                if str(error) != complaint:
                    logger.warning("%s", error)
                complaint = str(error)

    def _look(self) -> None:
        earlier, self._suspects = self._suspects, set()
        self._lock.renew()
        running = self._running()
        peers = set(running.values()) - {self._worker}
        self._suspects = {peer for peer in peers if self._is_unlocked(peer)}
        for dead in self._suspects & earlier:  # At one look, the database may only have restarted.
            jobs = DBOS.recover_workflows([dead])
            logger.warning("Worker %s is gone: queued %d of its jobs again.", dead, len(jobs))
        self._give_up_unrecorded(running)
        if time.monotonic() > self._last_removal + REMOVAL_SECONDS and not _remove_old_jobs():
            self._last_removal = time.monotonic()

    def _running(self) -> dict[str, str]:
        """Each running job's worker."""
        jobs = self._jobs.c
        query = select(jobs.workflow_uuid, jobs.executor_id).where(
            jobs.status == "PENDING", jobs.name == WORKFLOW
        )
        with self._store.engine.connect() as connection:
            return {row.workflow_uuid: row.executor_id for row in connection.execute(query)}

    def _is_unlocked(self, worker: str) -> bool:
        lock = self._store.database.try_lock(lock_name(worker))
        if lock is None:
            return False
        lock.release()
        return True

    def _give_up_unrecorded(self, running: dict[str, str]) -> None:
        """On a full disk DBOS drops a job's end, and the job would hold up its conversation for ever."""
        jobs = self._jobs.c
        while self._ended and time.monotonic() > self._ended[0][0] + RECORDING_SECONDS:
            _, job_id = self._ended[0]
            if running.get(job_id) == self._worker:
                own = self._jobs.update().where(
                    jobs.workflow_uuid == job_id, jobs.executor_id == self._worker
                )
                with self._store.engine.begin() as connection:
                    connection.execute(own.values(executor_id=new_id()))  # No such worker lives.
            self._ended.popleft()


def _remove_old_jobs() -> int:
    """One batch of them."""
    cutoff = (datetime.now(UTC) - KEEP_JOBS).isoformat()
    old = DBOS.list_workflows(
        name=WORKFLOW, completed_before=cutoff, limit=1000, load_input=False, load_output=False
    )
    DBOS.delete_workflows([job.workflow_id for job in old])
    return len(old)


def lock_name(worker: str) -> str:
    return f"\nworker {worker}"  # No conversation id has a newline.
