"""Two ways in which routing goes wrong while every reply still sounds fine. They are counted, not judged."""

import re
from itertools import groupby

from ..types import Response

_PROMISE = re.compile(
    r"\b(I|we)\b[^.?!]{0,40}?\b(transfer|connect|forward|redirect|pass|hand|escalat)\w* "
    r"(you|your (request|question|query|call|case|issue)|this|it)( \w+)? (to|with)\b",
    re.IGNORECASE,
)


def promised_transfers(response: Response) -> int:
    """1 if the last answer says, in English, that the user is being passed on. No handoff follows it."""
    if response.stop_reason != "answer" or not response.messages:
        return 0
    return int(bool(_PROMISE.search(str(response.messages[-1].get("content") or ""))))


def bounces(response: Response) -> int:
    """How often one message came back to an agent that had already had it."""
    turns = [name for name, _ in groupby(step.agent for step in response.record.steps if not step.parent_id)]
    return len(turns) - len(set(turns))
