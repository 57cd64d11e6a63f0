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


def back_to_triage(triage, specialists):
    for each in specialists:
        each.then = triage


VARIANTS = {
    "swarm": Variant(),
    "swarm-shown": Variant(client={"show_handoffs": True}),
    "swarm-then": Variant(setup=back_to_triage),
    "swarm-router-then": Variant(triage={"routes_only": True}, setup=back_to_triage),
}
