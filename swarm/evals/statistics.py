"""How sure a pass rate is, and whether a drop is more than chance."""

from collections.abc import Iterable
from math import comb, sqrt

_Z = 1.959964  # 95%, two-sided
_NEGLIGIBLE = 1e-15

Tally = tuple[int, int]
"""Passes, and attempts that passed or failed."""


def wilson(rate: float, size: int) -> tuple[float, float]:
    """The 95% score interval, which stays honest for small suites and at 0% and 100%."""
    spread = _Z * _Z / size
    centre = rate + spread / 2
    margin = sqrt(spread * (rate * (1 - rate) + spread / 4))
    return round(max(0, (centre - margin) / (1 + spread)), 6), round((centre + margin) / (1 + spread), 6)


def chance_of_drop(pairs: Iterable[tuple[Tally, Tally]]) -> float:
    """If nothing had changed, how likely are so few passes in the second run of each (before, after) pair?

    Each case's outcomes are dealt out afresh between the two runs, so that easy and hard cases are never
    mixed. For one case this is Fisher's exact test, and for single attempts McNemar's.
    """
    chances, observed = {0: 1.0}, 0
    for (old_passes, old_size), (new_passes, new_size) in pairs:
        passes, size = old_passes + new_passes, old_size + new_size
        observed += new_passes
        dealt: dict[int, float] = {}
        for count in range(max(0, passes - old_size), min(passes, new_size) + 1):
            chance = comb(passes, count) * comb(size - passes, new_size - count) / comb(size, new_size)
            for total, so_far in chances.items():
                dealt[total + count] = dealt.get(total + count, 0) + so_far * chance
        chances = {total: chance for total, chance in dealt.items() if chance > _NEGLIGIBLE}
    return min(1.0, sum(chance for total, chance in chances.items() if total <= observed))


def percent(share: float | None) -> str:
    """One failure in a thousand must not read as 100%."""
    if share is None:
        return "n/a"
    if 0.99 < share < 1:
        return ">99%"
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"
