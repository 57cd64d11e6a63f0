"""Holds the conversations through each contender, and prints the table. It runs in the peers' environment."""

import argparse
import importlib

from swarm.prices import listed_cost

from . import scenario
from .caches import Cache
from .contenders import CONTENDERS
from .server import Server

LENGTHS = (10, 30, 100)
SELLERS = {"claude": "anthropic", "openai": "openai"}


def hold(server, send, turns):
    """Each turn's requests."""
    for turn in turns:
        server.replies += turn.replies
        first = len(server.exchanges)
        answer = send(turn.message)
        assert answer == turn.replies[-1] and not server.replies, f"The script was not followed: {answer!r}"
        yield server.exchanges[first:]


def bills(vendor, module, options, turns_per_handoff):
    """In cents, after each of `LENGTHS`. Another conversation has gone before, through every agent."""
    cache, cents = Cache(vendor), [0.0]
    with Server() as server:
        build = importlib.import_module(f"{__package__}.contenders.{module}").build
        start = build(vendor, server.address, **options)
        for exchanges in hold(server, start(), scenario.conversation(3, "before", turns_per_handoff=1)):
            for exchange in exchanges:
                cache.usage(*exchange)
        for exchanges in hold(
            server, start(), scenario.conversation(max(LENGTHS), "priced", turns_per_handoff)
        ):
            usages = [cache.usage(*exchange) for exchange in exchanges]
            dollars = sum(listed_cost(SELLERS[vendor], scenario.MODELS[vendor], usage) for usage in usages)
            cents.append(cents[-1] + 100 * dollars)
        server.shutdown()
    return [cents[length] for length in LENGTHS]


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}")
    parser.add_argument("--turns-per-handoff", type=int, default=7)
    parser.add_argument("--only", default="", help="the rows whose names hold this")
    chosen = parser.parse_args()
    heads = [f"{model}, {length} turns" for model in scenario.MODELS.values() for length in LENGTHS]
    print("| Cents, computed and not billed |", " | ".join(heads), "|")
    print("|---|" + "--:|" * len(heads))
    for name, (module, options) in CONTENDERS.items():
        if chosen.only in name:
            row = (bills(vendor, module, options, chosen.turns_per_handoff) for vendor in scenario.MODELS)
            print(
                f"| {name} |", " | ".join(f"{cents:.1f}" for each in row for cents in each), "|", flush=True
            )


if __name__ == "__main__":
    main()
