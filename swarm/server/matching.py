"""Which earlier request, if any, a caller is sending again."""

import time
from collections.abc import Callable

from .callers import Caller
from .receipts import Receipt
from .refusals import Refusal

UNMARKED_SECONDS = 120
"""How long after a lost answer the same request is taken for a resend. LangChain pauses for up to 64."""


def earlier_try(
    caller: Caller, alike: list[Receipt], is_running: Callable[[Receipt], bool]
) -> Receipt | None:
    """`alike` have the caller's key or, if it has none, its very bytes. The newest is first."""
    now = time.time()
    alike = [each for each in alike if each.expires > now or is_running(each)]
    if caller.has_key:
        if alike and alike[0].meaning != caller.meaning:
            raise Refusal(422, "idempotency_key_reused", "This Idempotency-Key was used for another request.")
        return alike[0] if alike else None
    if caller.retries:
        return _retried(caller, [each for each in alike if each.is_owed or each.runner or not each.is_past])
    for each in alike:
        is_overtaken = each.first_try > 0 and (each.runner or caller.gone.is_set())  # By its own retry.
        if is_overtaken:
            return each
        if caller.habits.counts_tries or each.is_past:
            continue
        has_crashed = each.runner and not is_running(each)
        is_recent = each.runner or now < each.wanted + UNMARKED_SECONDS
        if has_crashed or (each.is_owed and is_recent):
            return each
    return None


def _retried(caller: Caller, alike: list[Receipt]) -> Receipt | None:
    """Two chats may ask the same at once. Each run then goes to one of them."""
    for each in alike:
        if (each.is_owed or each.runner) and each.latest_try < caller.retries:
            return each
    return alike[0] if alike else None
