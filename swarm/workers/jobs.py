"""The submitting side. It needs the store's URL, and none of the agents."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any, Literal, Self
from urllib.parse import quote

from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from sqlalchemy import Select, bindparam, func, select, text

from .. import errors
from ..base.containers import read_context, survives_json
from ..base.messages import read_messages
from ..base.text import Json, clip
from ..core import decided_ids
from ..errors import SwarmError, UsageError
from ..schemas.base_schemas import Schema, new_id
from ..store import Store
from ..store.conversations import checked_id
from ..store.databases import WAIT_SECONDS
from ..store.format import encode
from ..store.job_rows import UNFINISHED, WORKFLOW, has_jobs_table, jobs_table
from ..types import PendingCall, StopReason

APPLICATION = "swarm"
VERSION = "1"
"""Of a job's JSON. DBOS's default is a hash of the code, which would strand jobs at each upgrade."""

Status = Literal["queued", "running", "done", "failed", "cancelled"]
_STATUSES: dict[str, Status] = {
    "ENQUEUED": "queued",
    "PENDING": "running",
    "SUCCESS": "done",
    "CANCELLED": "cancelled",
}


class JobError(SwarmError):
    """A job is unknown, or failed with an error that only the worker's log shows in full."""


class JobCancelledError(JobError):
    """The job was cancelled."""


class JobResult(Schema):
    """What can cross between machines of a `Response`."""

    messages: list[Json]
    agent: str
    output: Any = None
    pending: list[PendingCall]
    stop_reason: StopReason | None


class Queue:
    """Hands messages and decisions to workers. Threads may share it."""

    def __init__(self, store: str | Store, name: str = "default") -> None:
        self.store, self.name = Store(store) if isinstance(store, str) else store, name

    def submit(
        self,
        conversation_id: str,
        messages: Sequence[Any],
        context_variables: Mapping[str, Any] | None = None,
        *,
        run_id: str | None = None,
        max_turns: int | None = None,
        token_budget: int | None = None,
        cost_budget: float | None = None,
        model_override: str | None = None,
    ) -> Job:
        """`Swarm.run`, on a worker. Submitting a conversation's `run_id` again gives the first job."""
        options = {
            "max_turns": max_turns,
            "token_budget": token_budget,
            "cost_budget": cost_budget,
            "model_override": model_override,
        }
        run: Json = {name: value for name, value in options.items() if value not in (None, inf)}
        run["messages"] = read_messages(messages)
        return self._enqueue(conversation_id, run_id, context_variables, {"run": run})

    def resume(
        self,
        conversation_id: str,
        *,
        approve: Iterable[str] = (),
        deny: Mapping[str, str] | Iterable[str] | None = None,
        results: Mapping[str, Any] | None = None,
        edit: Mapping[str, Mapping[str, Any]] | None = None,
        by: str | None = None,
        context_variables: Mapping[str, Any] | None = None,
    ) -> Job:
        """`Swarm.resume`, on a worker."""
        decisions = {"approve": _plain(approve), "deny": _plain(deny), "results": _plain(results)}
        optional = {"edit": edit and _plain(edit), "by": by}
        decisions |= {name: value for name, value in optional.items() if value is not None}
        decided_ids(**decisions)
        return self._enqueue(conversation_id, None, context_variables, {"resume": decisions})

    def job(self, job_id: str) -> Job:
        """A job that was submitted elsewhere, by its `id`."""
        return Job(job_id, self)

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _enqueue(self, conversation_id: str, run_id: str | None, context: Any, request: Json) -> Job:
        run_id = new_id() if run_id is None else checked_id(run_id, "run")
        job_id = f"{quote(checked_id(conversation_id), safe='')}/{run_id}"
        context = read_context(context)
        if unfit := [key for key, value in context.items() if not survives_json({key: value})]:
            raise UsageError(
                f"Context variable {unfit[0]!r} would not reach a worker unchanged. "
                "Submit plain JSON values, and let the worker's context function add the others."
            )
        try:  # As text, since DBOS's own JSON cannot hold a lone surrogate.
            payload = encode(
                request | {"conversation": conversation_id, "run_id": run_id, "context": context}
            )
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"A job can hold only plain JSON: {error}") from None
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "queue_name": self.name,
            "workflow_id": job_id,
            "queue_partition_key": conversation_id,
            "app_version": VERSION,
        }
        with self._reaching("submit a job") as dbos:
            # DBOS's own order is by a clock that, on an older SQLite, ticks once a second.
            with self.store.engine.connect() as connection:
                last = connection.scalar(self._last_in_line, {"conversation": conversation_id})
            options["priority"] = (last or 0) + 1
            dbos.enqueue(options, payload)
        return Job(job_id, self)

    @cached_property
    def _last_in_line(self) -> Select[Any]:
        jobs = jobs_table(self.store.engine).c
        return select(func.max(jobs.priority)).where(
            jobs.queue_name == self.name,
            text(f"status IN {UNFINISHED}"),  # With parameters, DBOS's partial index would not be used.
            jobs.queue_partition_key == bindparam("conversation"),
        )

    @contextmanager
    def _reaching(self, doing: str) -> Iterator[DBOSClient]:
        with self.store.database.errors(doing):
            yield self._dbos

    @cached_property
    def _dbos(self) -> DBOSClient:
        engine = self.store.engine
        client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )
        if not has_jobs_table(engine):  # No worker has run yet.
            with migrating(self.store):
                # `DBOS.migrate` would connect by itself, in a way that a pooler in transaction mode breaks.
                client._sys_db.run_migrations()
        return client


@dataclass(frozen=True)
class Job:
    id: str
    _queue: Queue = field(repr=False, compare=False)

    def status(self) -> Status:
        row = self._row()
        failed = row.output and "error" in json.loads(row.output)
        return "failed" if failed else _STATUSES.get(row.status, "failed")

    def wait(self, timeout: float | None = None) -> JobResult:
        """Raises what the run raised. After a TimeoutError the job goes on, and can be waited for again."""
        began, timeout = time.monotonic(), inf if timeout is None else timeout
        while (row := self._row()).status in UNFINISHED:
            waited = time.monotonic() - began
            if waited >= timeout:
                raise TimeoutError(
                    f"Job {self.id} is still {_STATUSES[row.status]} after {timeout:g} seconds."
                )
            time.sleep(min(0.02 + waited / 10, 1, timeout - waited))
        if row.status == "CANCELLED":
            raise JobCancelledError(f"Job {self.id} was cancelled.")
        if row.status != "SUCCESS":
            raise JobError(f"Job {self.id} was given up ({row.status}). See the workers' logs.")
        outcome = json.loads(row.output or "")
        if "error" in outcome:
            raise getattr(errors, outcome["error"], JobError)(outcome["message"])
        return JobResult(**outcome)

    def cancel(self) -> None:
        """A queued job never starts, and a running one is interrupted. One that has ended stays as it is."""
        self._row()
        with self._queue._reaching("cancel a job") as dbos:
            dbos.cancel_workflow(self.id)

    def _row(self) -> WorkflowStatus:
        store = self._queue.store
        if store.exists():
            with self._queue._reaching("look up a job") as dbos:
                if rows := dbos.list_workflows(workflow_ids=[self.id], load_input=False):
                    return rows[0]
        raise JobError(
            f"There is no job {clip(self.id)!r} in {store.database}. "
            "Jobs are removed a day after they end, or with their conversation."
        )


@contextmanager
def migrating(store: Store) -> Iterator[None]:
    """One process at a time makes DBOS's tables. Its own lock is lost on a pooler in transaction mode."""
    deadline = time.monotonic() + WAIT_SECONDS
    while not (lock := store.database.try_lock("\nmigration")):  # No conversation id has a newline.
        if time.monotonic() > deadline:
            raise TimeoutError("another process is still making the tables for jobs")
        time.sleep(0.05)
    try:
        yield
    finally:
        lock.release()


def _plain(calls: Any) -> Any:
    if calls is None or isinstance(calls, str):
        return calls
    return dict(calls) if isinstance(calls, Mapping) else list(calls)
