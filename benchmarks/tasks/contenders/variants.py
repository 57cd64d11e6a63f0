"""The ways in which this library is run. Add a row to measure a setting."""

from collections.abc import Callable
from dataclasses import dataclass, field
from unittest import mock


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


def without(target, stand_in=lambda *_: None):
    """Our defaults, but for one rule."""
    return Variant(setup=lambda *_: mock.patch(f"swarm.{target}", stand_in).start())


VARIANTS = {
    "swarm": Variant(),
    "swarm-shown": Variant(client={"show_handoffs": True}),
    "swarm-no-briefs": without("base.receiving._View._brief"),
    "swarm-no-handoff-reminder": without("base.receiving._View._remind_of_handoffs"),
    "swarm-no-result-reminder": without("base.receiving._View._remind_of_results"),
    "swarm-no-queue": without(
        "engine.tool_call.Outcome.declared", property(lambda _: False, lambda *_: None)
    ),
    "swarm-no-repeat-guard": without("engine.repeats.MAX_SAME_RESULTS", float("inf")),
    "swarm-then": Variant(setup=back_to_triage),
    "swarm-router-then": Variant(triage={"routes_only": True}, setup=back_to_triage),
}
