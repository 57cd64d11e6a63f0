"""Model-labelled conversations: six of each kind for each swarm, of which two, drawn by lot, are held out.

Do not read `held_out.toml` while working on the library: it shows whether a gain holds on unseen cases.
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from ..swarms import SWARMS
from ..world import World

KINDS = {
    "one": "One request",
    "two": "Two in a message",
    "topic": "Change of topic",
    "detail": "Missing detail or greeting",
}


@dataclass(frozen=True, repr=False)  # so that no traceback shows a held-out case
class Case:
    id: str
    swarm: str
    kind: str
    held_out: bool
    messages: list[str]
    """The user's, sent in order whatever the agents say."""
    lookups: list[str]
    """Calls that would find the facts, as a tool's name and its arguments. They are not judged."""
    effects: list[str]
    facts: list[str]


def load(held_out=False):
    """The open cases, and the others too if asked."""
    cases = read("open.toml", held_out=False)
    if held_out:
        cases += read("held_out.toml", held_out=True)
    return sorted(cases, key=shared_prompts)


def read(name, held_out):
    tables = tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return [Case(id, *id.split("-")[:2], held_out, **fields) for id, fields in tables.items()]


def shared_prompts(case):
    """Neighbours need the same agents, whose prompts are then still in the server's small prefix cache."""
    needed = {call.split()[0] for call in case.lookups + case.effects}
    roles = SWARMS[case.swarm](World())
    names = [role.name for role in roles if any(tool.__name__ in needed for tool in role.tools)]
    return case.swarm, names, case.id
