"""Whether an error is the provider's trouble, so that asking again, or asking another model, might help."""

import asyncio
import random
import sys
import time
from functools import partial
from typing import Any

from ..base.effects import Do
from ..errors import ModelError
from .complaints import complaint_in
from .refusals import RefusedError, refusal_of

FIRST_WAIT, LONGEST_WAIT = 0.5, 8
"""In seconds, as between the SDK's own retries."""


def is_outage(error: Exception) -> bool:
    """Whether the model is down or rate-limited."""
    complaint = complaint_in(error)
    if complaint and complaint.status and (complaint.status in (408, 429) or complaint.status >= 500):
        return refusal_of(error) != "content"  # Gateways pass a policy's block on as their own failure.
    if isinstance(error, RefusedError):
        return False
    if isinstance(error, ModelError):  # A reply that failed, unless it failed for what we sent.
        return refusal_of(error) in (None, "unknown")
    openai = sys.modules.get("openai")  # It is slow to import, and if nobody has, this is not its error.
    return openai is not None and isinstance(error, openai.APIConnectionError)


def is_drop(error: Exception) -> bool:
    """Not a timeout, which is a subclass: its time has been spent."""
    return type(error).__name__ == "APIConnectionError"


def is_overload(error: Exception) -> bool:
    """Anthropic's 529, or OpenAI's 503, as they come once a 200 has been sent."""
    complaint = complaint_in(error)
    return bool(complaint and complaint.codes & {"overloaded_error", "server_is_overloaded"})


def backing_off(earlier_tries: int) -> Do:
    seconds = min(FIRST_WAIT * 2**earlier_tries, LONGEST_WAIT) * random.uniform(0.75, 1)
    return Do(partial(_sleep, seconds), inline=True)


def _sleep(seconds: float) -> Any:
    return asyncio.sleep(seconds) if asyncio._get_running_loop() else time.sleep(seconds)
