"""Models that OpenAI is shutting down. One that an agent names is never swapped, so we say so in time."""

import warnings
from functools import cache

# The dates are those in the openai SDK's `ChatModel`. The successor is the one in OpenAI's notice.
_RETIRED = {
    name: ("2027-01-14", "gpt-6-luna")
    for names in (
        ("gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-2024-11-20"),
        ("gpt-4o-mini", "gpt-4o-mini-2024-07-18"),
        ("gpt-4.1", "gpt-4.1-2025-04-14"),
        ("gpt-4.1-mini", "gpt-4.1-mini-2025-04-14"),
    )
    for name in names
}


def retirement_notice(model: str) -> str | None:
    if model not in _RETIRED:
        return None
    date, successor = _RETIRED[model]
    return f"OpenAI's shutdown date for {model} is {date}, and its successor is {successor}."


@cache
def warn_once(notice: str) -> None:
    advice = "Change Agent(model=...), or pass model_override=. SWARM_MODEL does not replace a named model."
    warnings.warn(f"{notice} {advice}", FutureWarning, stacklevel=1)
