"""One run for a request, however often it is sent.

Each try claims the request's receipt. It then runs, if nobody else does and that repeats nothing, or else waits
for the answer.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, TypeVar

from ..base.effects import called
from ..base.text import Json, json_bytes
from ..core import AsyncSwarm
from ..errors import StoreError
from .callers import Caller
from .digests import digest
from .matching import earlier_try
from .receipts import Receipt, Receipts, ReceiptsInMemory
from .refusals import Refusal, logger, refusal_for
from .runners import Runners, lock_of
from .runs import Runs, until_unwanted

T = TypeVar("T")

KEY_SECONDS = 24 * 3600
KEYLESS_SECONDS = 15 * 60
"""OpenAI's clients wait for ten minutes before they retry."""
POLL_SECONDS = 0.2
RENEW_SECONDS = 2.0
NOTICE_SECONDS = 0.3
"""For news that a caller has left to reach the receipt, if its resend comes at once."""


@dataclass
class Job:
    work: Callable[[Callable[[], Awaitable[None]]], Coroutine[Any, Any, Json]]
    """Gives the answer. It awaits its argument before it does what a second run would repeat."""
    conversation: str | None
    """The stored one that it writes to."""


class Resends:
    def __init__(self, client: AsyncSwarm, runs: Runs, max_waiting: int, linger: float) -> None:
        self._runs, self._linger = runs, linger
        self.apart = Runs(inf)
        """For the tasks that call `answer`. Those that only wait must not take the place of a run."""
        self._waiting, self._max_waiting = 0, max_waiting
        self._is_stored = client.store is not None
        self._receipts: Receipts = ReceiptsInMemory()
        if self._is_stored:
            from .receipt_table import ReceiptTable

            self._receipts = ReceiptTable(client.store)
        self._runners = Runners(partial(self._do, self._receipts.try_lock))

    async def answer(self, caller: Caller, job: Job) -> Json:
        """From this try's run or an earlier one's. It ends as cancelled if its caller has left with neither."""
        hesitates = not (caller.has_key or caller.retries or caller.habits.counts_tries)
        joined: str | None = None
        while True:
            async with self._runners.new() as runner:
                choose = partial(self._choose, caller, job, runner, hesitates, joined)
                receipt = await self._do(self._receipts.claim, caller.request, choose)
                if receipt:
                    caller.is_resend, caller.run_id = bool(joined) or receipt.id != caller.run_id, receipt.id
                if receipt and receipt.runner == runner:
                    return await self._run(caller, job, receipt)
            hesitates = False
            if receipt is None:
                await asyncio.sleep(NOTICE_SECONDS)
            elif (answer := await self._follow(caller, receipt)) is not None:
                return answer
            else:
                joined = receipt.id

    def _choose(
        self, caller: Caller, job: Job, runner: str, hesitates: bool, joined: str | None, alike: list[Receipt]
    ) -> Receipt | None:
        """None means to look again shortly."""
        earlier = next((each for each in alike if each.id == joined), None)
        earlier = earlier or earlier_try(caller, alike, self._is_running)
        if earlier is None:
            if hesitates and any(each.runner for each in alike):
                return None
            thread, tries = job.conversation and digest(job.conversation), caller.retries
            request, meaning = caller.request, caller.meaning
            return Receipt(caller.run_id, request, meaning, thread, tries, tries, _expiry(caller), runner)
        earlier = replace(earlier, latest_try=max(earlier.latest_try, caller.retries))
        wanted = replace(earlier, wanted=time.time())
        if earlier.answer is not None or self._is_running(earlier):
            return wanted
        if earlier.has_acted:
            # A refusal does not renew the wait, or a user who keeps trying would never get on.
            return replace(wanted if earlier.runner else earlier, runner=None, is_owed=True)
        return replace(wanted, runner=runner, is_owed=False, is_past=False, expires=_expiry(caller))

    def _is_running(self, receipt: Receipt) -> bool:
        if receipt.runner is None:
            return False
        if lock := self._receipts.try_lock(lock_of(receipt.runner)):
            lock.release()
        return lock is None

    async def _run(self, caller: Caller, job: Job, receipt: Receipt) -> Json:
        async def act() -> None:
            if not await self._do(self._receipts.change, receipt, has_acted=True):
                raise StoreError("This run lost its lock, and another try of its request has taken over.")

        try:
            run = self._runs.start(partial(job.work, act))
            answer = await until_unwanted(run, self._while_wanted(caller, receipt))
        except BaseException as error:
            refusal = refusal_for(error) if isinstance(error, Exception) else None
            is_final = refusal and refusal.status_code < 500 and refusal.status_code != 429
            is_owed = caller.gone.is_set() or not is_final
            await self._note(self._receipts.change, receipt, **_ending(caller, is_owed))
            raise refusal or error from None
        was_owed, text = caller.gone.is_set(), json_bytes(answer).decode()
        await self._note(
            self._receipts.answer, receipt, job.conversation, answer=text, **_ending(caller, was_owed)
        )
        if caller.gone.is_set() and not was_owed:  # It left during the write.
            await self._note(self._receipts.change, replace(receipt, runner=None), is_owed=True)
        return answer

    async def _while_wanted(self, caller: Caller, receipt: Receipt) -> None:
        await caller.gone.wait()
        with suppress(StoreError):  # Then no resend could find the run either.
            await self._do(self._receipts.change, receipt, is_owed=True, wanted=time.time())
            while caller.may_resend and (latest := await self._do(self._receipts.get, receipt.id)):
                if (seconds := latest.wanted + self._linger - time.time()) <= 0:
                    return
                await asyncio.sleep(seconds)

    async def _follow(self, caller: Caller, receipt: Receipt) -> Json | None:
        """None if its run ends with no answer."""
        if receipt.runner is None and receipt.answer is None:
            raise Refusal(
                409,
                "request_interrupted",
                "This request was sent before, and broke off after it had begun to act, so it is not run again. "
                "Find out what was done. To ask anew, reword the message, or send a new Idempotency-Key.",
            )
        latest = await self._wait(caller, receipt) if receipt.answer is None else receipt
        if latest is None or latest.answer is None:
            return None
        if latest.is_owed and not caller.gone.is_set():
            await self._note(self._receipts.change, latest, is_owed=False)
        answer: Json = json.loads(latest.answer)
        return answer

    async def _wait(self, caller: Caller, receipt: Receipt) -> Receipt | None:
        if self._waiting >= self._max_waiting:
            raise Refusal(
                429, "too_many_runs", "Too many requests wait for their first try. Try again shortly."
            )
        self._waiting += 1
        try:
            return await until_unwanted(asyncio.create_task(self._poll(receipt)), caller.gone.wait())
        finally:
            self._waiting -= 1

    async def _poll(self, receipt: Receipt) -> Receipt | None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            latest = await self._do(self._receipts.get, receipt.id)
            if latest is None or latest.runner is None:
                return latest
            if time.time() > latest.wanted + min(RENEW_SECONDS, self._linger / 3):
                if not await self._do(self._is_running, latest):
                    return None
                await self._do(self._receipts.change, latest, wanted=time.time())

    async def _note(self, write: Callable[..., Any], *arguments: Any, **fields: Any) -> None:
        """The tools have run, so the caller must get the outcome whatever happens here."""
        try:
            await self._do(write, *arguments, **fields)
        except StoreError:
            logger.exception("Could not note how a request ended.")

    async def _do(self, function: Callable[..., T], *arguments: Any, **fields: Any) -> T:
        work = partial(function, *arguments, **fields)
        result: T = await called(work, for_store=True) if self._is_stored else work()
        return result


def _expiry(caller: Caller) -> float:
    return time.time() + (KEY_SECONDS if caller.has_key else KEYLESS_SECONDS)


def _ending(caller: Caller, is_owed: bool) -> Json:
    return {"runner": None, "is_owed": is_owed, "wanted": time.time(), "expires": _expiry(caller)}
