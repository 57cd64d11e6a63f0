"""Scripted support conversations, as filler text of realistic sizes. Every contender holds the same ones."""

import random
from dataclasses import dataclass

AGENTS = ("triage", "billing", "shipping", "accounts")
TOOLS = ("look_up", "search", "list_items", "change", "cancel")
MODELS = {"claude": "claude-sonnet-5-6", "openai": "gpt-6-sol"}
BYTES_PER_TOKEN = 4
_WORDS = "the order was paid but not sent and your card has two open fees for this item"


def filler(tokens, seed):
    text = " ".join(random.Random(seed).choices(_WORDS.split(), k=2 * tokens))
    return text[: tokens * BYTES_PER_TOKEN].strip()


def instructions(agent):
    return f"You are {agent}. {filler(500, agent)}"


def tools(agent):
    def make(name):
        def function(query: str) -> str:
            return filler(random.Random(query).randint(200, 800), query)

        function.__name__, function.__doc__ = f"{name}_{agent}", filler(30, name)
        return function

    return [make(name) for name in TOOLS]


@dataclass
class Turn:
    message: str
    replies: list
    """Each a text, or a call as a name and arguments."""


def conversation(length, seed, turns_per_handoff):
    """The first message is handed on, and then one in so many. Seven turns in ten call a tool."""
    chance, holder, turns = random.Random(seed), AGENTS[0], []
    for number in range(length):
        key, replies = f"{seed}-{number}", []
        if number % turns_per_handoff == 0:
            holder = AGENTS[1 + number // turns_per_handoff % 3]
            replies.append((f"transfer_to_{holder}", {}))
        if chance.random() < 0.7:
            replies.append((f"{chance.choice(TOOLS)}_{holder}", {"query": key}))
        turns.append(Turn(filler(30, f"user-{key}"), [*replies, filler(80, f"answer-{key}")]))
    return turns
