"""The working side. DBOS only says who runs which job: a job that is taken over reads the store and goes on."""

from __future__ import annotations

import asyncio
import json
import random
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import Any, Self

from dbos import DBOS, DBOSPortableJSONSerializer
from pydantic_core import to_jsonable_python

from .. import errors
from ..agent import Agent
from ..base.effects import called
from ..base.opening import opened
from ..base.text import Json
from ..core import AsyncSwarm, decided_ids
from ..errors import AlreadyDecidedError, BusyError, SwarmError, UsageError, logger
from ..schemas.base_schemas import new_id
from ..store.databases import UnavailableError
from ..store.format import encode
from ..store.job_rows import WORKFLOW, replace_input
from ..store.journal import UnwrittenError, Write
from ..types import Response
from .jobs import APPLICATION, VERSION, migrating
from .watching import Watcher, lock_name

POLL_SECONDS = 0.1
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 8.0
MAX_TAKEOVERS = 10
"""A job that kills its worker must not go on doing so."""

_only_worker = threading.Lock()


class Worker:
    """Runs a queue's jobs, on threads of its own, for the length of a `with` block."""

    def __init__(
        self,
        agent: Agent,
        client: AsyncSwarm,
        *,
        queue: str = "default",
        concurrency: int = 32,
        per_minute: int | None = None,
        context: Callable[[str], Any] | None = None,
        model_override: str | None = None,
        grace: int = 25,
    ) -> None:
        """
        Args:
            agent: Where new conversations begin.
            concurrency: Jobs at once on each worker of the queue.
            per_minute: Jobs that all the queue's workers together may start in any minute.
            context: From a conversation's id to context variables, which override submitted ones.
            grace: Seconds that running jobs get to finish when the block ends.
        """
        if not isinstance(client, AsyncSwarm) or client.store is None:
            raise UsageError('A worker needs a client such as AsyncSwarm(store="sqlite:///swarm.db").')
        if concurrency < 1 or (per_minute is not None and per_minute < 1):
            raise UsageError("concurrency and per_minute must be at least 1.")
        client.agents = [*client.agents, agent]
        self.id = new_id()  # Never reused: DBOS reruns what it finds under its own id, alive or not.
        self._agent, self._client, self._store, self._context = agent, client, client.store, context
        self._queue, self._concurrency, self._per_minute = queue, concurrency, per_minute
        self._model_override, self._grace = model_override, grace

    def __enter__(self) -> Self:
        if not _only_worker.acquire(blocking=False):
            raise UsageError("A process can have one worker. Raise its concurrency, or start more processes.")
        with ExitStack() as undo, self._store.database.errors("start a worker"):
            undo.callback(_only_worker.release)
            undo.callback(self._store.close)
            self._store.prepare()
            lock = self._store.database.try_lock(lock_name(self.id))
            assert lock, "Nobody else knows its id yet."
            undo.callback(lock.release)
            self._watcher = Watcher(self._store, self.id, lock)
            undo.callback(DBOS.destroy, destroy_registry=True, workflow_completion_timeout_sec=self._grace)
            with ThreadPoolExecutor(1) as aside:  # DBOS would move into the caller's event loop.
                aside.submit(self._launch).result()
            undo.enter_context(self._watcher)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def _launch(self) -> None:
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": VERSION,
                "executor_id": self.id,
                "system_database_engine": self._store.engine,
                "system_database_url": str(self._store.database),  # Only its kind is read.
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=MAX_TAKEOVERS)
        async def job(request: str) -> str:
            try:
                return await self._do(json.loads(request))
            finally:
                self._watcher.note_end(DBOS.workflow_id or "")

        DBOS.listen_queues([self._queue])
        with migrating(self._store):
            DBOS.launch()
        DBOS.register_queue(
            self._queue,
            partition_concurrency=1,  # A conversation is a partition, so its jobs run in order.
            worker_concurrency=self._concurrency,
            limiter={"limit": self._per_minute, "period": 60} if self._per_minute else None,
            polling_interval_sec=POLL_SECONDS,
            on_conflict="always_update",
        )

    async def _do(self, job: Json) -> str:
        if "run" in job:
            outcome = await self._step(self._run, job)
        elif "error" not in (outcome := await self._step(self._look, job)):
            outcome = await self._step(self._resume, job, outcome)
        await self._persist(
            partial(called, self._forget_input, DBOS.workflow_id, job, for_store=True), job["conversation"]
        )
        return encode(outcome)

    def _forget_input(self, job_id: str, job: Json) -> None:
        """It may hold what a guard stopped. DBOS has the steps' outcomes, so a takeover needs only their names."""
        kind = "run" if "run" in job else "resume"
        left = encode({kind: {}, "conversation": job["conversation"]})
        inputs = DBOSPortableJSONSerializer().serialize({"namedArgs": {}, "positionalArgs": [left]})
        with self._store.transaction(f"clear the input of job {job_id}") as connection:
            replace_input(connection, job_id, inputs)

    async def _run(self, job: Json) -> Json:
        ids = {"conversation_id": job["conversation"], "run_id": job["run_id"]}
        async with self._context_of(job) as context:
            given = {"model_override": self._model_override, "context_variables": context}
            return _result(await self._client.run(self._agent, **given | job["run"] | ids))

    async def _look(self, job: Json) -> Json:
        """DBOS keeps this, so that after a takeover the job can tell its own decisions from earlier ones."""
        before = await self._client.load(job["conversation"])
        undecided = decided_ids(**job["resume"]) <= {call.id for call in before.pending}
        return {"length": len(before.messages), "undecided": undecided}

    async def _resume(self, job: Json, before: Json) -> Json:
        client, conversation = self._client, job["conversation"]
        async with self._context_of(job) as context:
            resume = partial(client.resume, conversation, agent=self._agent, context_variables=context)
            try:
                return _result(await resume(**job["resume"]))
            except AlreadyDecidedError:
                if not before["undecided"]:
                    raise
            response = await resume()
        response.messages = (await client.load(conversation)).messages[before["length"] :]
        return _result(response)

    @asynccontextmanager
    async def _context_of(self, job: Json) -> AsyncIterator[Json]:
        async with opened(self._context, job["conversation"]) as own:
            yield {**job["context"], **(own if self._context else {})}

    async def _step(self, action: Callable[..., Awaitable[Json]], job: Json, *more: Json) -> Json:
        """One DBOS step, which cancelling the job interrupts. A failure is returned, as JSON."""

        async def step() -> str:
            try:
                return encode(await self._persist(partial(action, job, *more), job["conversation"]))
            except Exception as error:
                return encode(_failure(error))

        outcome: Json = json.loads(
            await DBOS.run_step_async({"name": action.__name__, "preemptible": True}, step)
        )
        return outcome

    async def _persist(self, attempt: Callable[[], Awaitable[Json]], conversation: str) -> Json:
        """Try until the store allows it. Trying again is safe, as taking over is."""
        pause = FIRST_RETRY_SECONDS
        unwritten: Write | None = None
        while True:
            try:
                if unwritten:  # The model is not paid again for a reply that we still have.
                    await called(self._make_up, conversation, unwritten, for_store=True)
                    unwritten = None
                return await attempt()
            except (BusyError, UnavailableError) as error:
                if isinstance(error, UnwrittenError):
                    unwritten = error.write
                if pause == FIRST_RETRY_SECONDS:
                    logger.warning("Job %s waits: %s", DBOS.workflow_id, error)
            await asyncio.sleep(pause * random.uniform(0.75, 1))  # So that jobs do not all return at once.
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def _make_up(self, conversation: str, write: Write) -> None:
        with self._store.borrowed(conversation) as journal:
            journal.open()
            journal.make_up(write)


def _result(response: Response) -> Json:
    fields = response.model_dump(include={"pending", "stop_reason"})
    output = to_jsonable_python(response.output, fallback=str)
    return fields | {"messages": response.messages, "agent": response.agent.name, "output": output}


def _failure(error: Exception) -> Json:
    kind = type(error).__name__
    if isinstance(error, SwarmError) and hasattr(errors, kind):
        logger.warning("Job %s failed: %s", DBOS.workflow_id, error)
        return {"error": kind, "message": str(error)}
    logger.error("Job %s failed.", DBOS.workflow_id, exc_info=error)  # Its text may hold secrets.
    return {"error": "JobError", "message": f"The run failed with {kind}. See the worker's log."}
