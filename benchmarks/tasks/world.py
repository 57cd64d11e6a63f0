"""What the swarms are made of, in no framework's terms."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Role:
    """An agent. Each can hand off to every specialist but itself."""

    name: str
    description: str
    instructions: str
    tools: list[Callable] = field(default_factory=list)


def triage(business):
    instructions = f"You are the front desk of {business}: transfer each request to the right specialist."
    return Role("Triage", "Routes requests.", instructions)


def specialist(name, subject, *tools):
    instructions = (
        f"You handle {subject}: use your tools, tell the user the result and any reference, "
        "and transfer other requests."
    )
    return Role(name, f"Handles {subject}.", instructions, list(tools))


class World:
    """The side effects of one conversation."""

    def __init__(self):
        self.effects = []

    def do(self, *words):
        """Make an effect and return its reference, which is the same in every run so that prompts repeat."""
        effect = " ".join(map(str, words))
        self.effects.append(effect)
        return 10000 + zlib.crc32(effect.encode()) % 90000


def key(identifier):
    """`a-1042` and `#A1042` are `A1042`: spelling is not what is measured."""
    return re.sub(r"[\W_]", "", str(identifier)).upper()


def unknown(kind):
    return f"No such {kind}. Ask the user for its number."
