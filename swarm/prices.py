"""What a model call costs, in dollars. The list prices are loaded only when one is asked for."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from typing import Any

from .errors import UsageError

Counts = Mapping[str, Any] | None
"""The fields of a `UsageInfo`."""


@dataclass(frozen=True)
class _Price:
    input: float
    output: float
    cached: float
    cache_write: float
    cache_write_1h: float


_MAKERS = {"openai": r"gpt-\d|o\d", "anthropic": "claude-", "google": "gemini-"}
_FREE = _Price(0, 0, 0, 0, 0)
_own: dict[tuple[str | None, str | None], _Price] = {("local", None): _FREE}


def set_price(
    model: str,
    *,
    input: float,
    output: float,
    cached: float | None = None,
    cache_write: float | None = None,
    cache_write_1h: float | None = None,
    provider: str | None = None,
) -> None:
    """Your own dollars for a million tokens, for this process. Cached tokens cost as other input unless given."""
    rates = [
        input,
        output,
        input if cached is None else cached,
        input if cache_write is None else cache_write,
        input if cache_write_1h is None else cache_write_1h,
    ]
    if not (model and isinstance(model, str)):
        raise UsageError("set_price takes a model's name.")
    if not all(isinstance(rate, int | float) and isfinite(rate) and rate >= 0 for rate in rates):
        raise UsageError(
            f"The prices of {model!r} must be numbers, 0 or more, of dollars for a million tokens."
        )
    if cache_write_1h is None:
        rates[-1] *= 2  # As Anthropic has it, who alone reports such writes.
    _own[provider, model] = _Price(*rates)


def own_cost(provider: str | None, model: str | None, usage: Counts) -> float | None:
    price = _own.get((provider, model)) or _own.get((None, model)) or _own.get((provider, None))
    if price is _FREE:
        return 0
    if price is None or not (counts := _counts(usage)):
        return None
    prompt, output, cached, written, for_an_hour = counts
    millionths = (
        (prompt - cached - written) * price.input
        + cached * price.cached
        + (written - for_an_hour) * price.cache_write
        + for_an_hour * price.cache_write_1h
        + output * price.output
    )
    return millionths / 1e6


def listed_cost(
    provider: str | None, model: str | None, usage: Counts, at: float | None = None
) -> float | None:
    """At the prices of that Unix time. genai-prices would give the same, in many times as long."""
    if not (provider and model and (counts := _counts(usage))):
        return None
    from genai_prices.data_snapshot import get_snapshot

    if not (listing := _listing(provider, model, get_snapshot().timestamp)):
        return None
    prices = vars(listing.get_prices(datetime.fromtimestamp(at or time.time(), UTC)))
    prompt, output, cached, written, for_an_hour = counts

    def rate(name: str, otherwise: Any = 0) -> Any:
        price = prices.get(name)
        if price is None or isinstance(price, Decimal):
            return otherwise if price is None else price
        # The size of the prompt decides the tier, for every token.
        return next((tier.price for tier in reversed(price.tiers) if prompt > tier.start), price.base)

    fresh = rate("input_mtok")
    write = rate("cache_write_mtok", fresh)
    millionths = (
        (prompt - cached - written) * fresh
        + cached * rate("cache_read_mtok", fresh)
        + (written - for_an_hour) * write
        + for_an_hour * rate("cache_write_1h_mtok", write)
        + output * rate("output_mtok")
        + 1000 * rate("requests_kcount")
    )
    return float(millionths / 1_000_000)


@lru_cache(maxsize=1024)
def _listing(provider: str, model: str, edition: datetime) -> Any:
    """`edition` is only a part of the key: an app may have genai-prices fetch a newer list."""
    from genai_prices import Usage, calc_price

    for seller in filter(None, (provider, _maker(model))):
        with suppress(LookupError):
            return calc_price(Usage(), model, provider_id=seller).model
    return None


def _maker(model: str) -> str | None:
    """Behind a gateway or a client of the app's, a model that only its maker can run has the maker's price."""
    return next((maker for maker, names in _MAKERS.items() if re.match(names, model)), None)


def cost_of(provider: str | None, model: str | None, usage: Counts, at: float | None = None) -> float | None:
    own = own_cost(provider, model, usage)
    return listed_cost(provider, model, usage, at) if own is None else own


def total_cost(costs: list[float | None]) -> float | None:
    """Unknown if any is."""
    return sum(filter(None, costs), 0.0) if costs and None not in costs else None


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else f"${cost:.6f}" if cost < 0.001 else f"${cost:.4f}"


def _counts(usage: Counts) -> tuple[int, int, int, int, int] | None:
    """All input, all output, and what of the input was read from a cache, written to one, and written for an hour."""
    if not usage or (prompt := usage.get("prompt_tokens")) is None or usage.get("completion_tokens") is None:
        return None
    cached, written = usage.get("cached_tokens") or 0, usage.get("cache_write_tokens") or 0
    if cached + written > prompt:  # Then the server has counted them apart.
        prompt += cached + written
    return (
        prompt,
        usage["completion_tokens"],
        cached,
        written,
        min(usage.get("cache_write_1h_tokens") or 0, written),
    )
