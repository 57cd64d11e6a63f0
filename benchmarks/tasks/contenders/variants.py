"""The ways in which this library is run. Add a row to measure a setting."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Variant:
    triage: dict = field(default_factory=dict)
    """Keywords for the triage `Agent`."""
    specialists: dict = field(default_factory=dict)
    """Keywords for each other `Agent`."""
    client: dict = field(default_factory=dict)
    """Keywords for `Swarm`."""
    setup: Callable = lambda triage, specialists: None
    """Gets each conversation's new agents. A variant has its own process, so this may patch the library."""


VARIANTS = {
    "swarm": Variant(),
}
