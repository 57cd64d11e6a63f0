"""A provider's cache holds only while each request of an agent begins with its previous one."""

import itertools
import json
import random

import pytest

from swarm import Agent, Result, Swarm, tool
from swarm.history import estimate_tokens, token_cap
from swarm.testing import ScriptedClient, call
from tests.modes import user


def desks(history=None):
    agents = [Agent(name=name, instructions=name, history=history) for name in "abc"]
    for agent, following in zip(agents, [*agents[1:], agents[0]], strict=True):
        agent.handoffs = [other for other in agents if other is not agent]
        agent.functions = [
            tool("work")(lambda n: f"Did {n}."),
            tool("pass_on")(lambda agent=following: agent),
            tool("verify")(lambda agent=following: Result(value="Verified.", agent=agent)),
        ]
    return agents[0]


def requests_of(first, reply, turns):
    model, messages, agent = ScriptedClient(*[reply] * 10_000), [], first
    for number in range(turns):
        messages += user(f"Message {number}")
        response = Swarm(model).run(agent, messages, max_turns=6)
        messages, agent = messages + response.messages, response.agent
    return model.requests


def breaks(requests):
    """Of the bytes that a provider would hash: the tools, and then the messages."""
    by_agent = {}
    for request in requests:
        text = json.dumps([request.get("tools"), *request["messages"]]).removesuffix("]")
        by_agent.setdefault(request["messages"][0]["content"], []).append(text)
    pairs = (pair for texts in by_agent.values() for pair in itertools.pairwise(texts))
    return [(earlier, later) for earlier, later in pairs if not later.startswith(earlier)]


@pytest.mark.parametrize("seed", range(40))
def test_it_holds_through_any_mix_of_work_handoffs_and_queues(seed):
    chance = random.Random(seed)

    def reply(request):
        names = [each["function"]["name"] for each in request["tools"]]
        chosen = chance.sample(names, chance.choice([0, 0, 1, 1, 2]))
        calls = [call(name, n=chance.random()) if name == "work" else call(name) for name in chosen]
        return calls or chance.choice(["Done.", "Which one?"])

    assert breaks(requests_of(desks(), reply, 6)) == []


def test_a_token_cap_breaks_it_only_at_its_rare_cuts():
    def reply(request):
        return "word " * 40 if request["messages"][-1]["role"] == "tool" else call("work", n="x" * 200)

    stepped, sliding = (requests_of(desks(token_cap(3000, keep=keep)), reply, 60) for keep in (0.5, 1))
    assert len(breaks(stepped)) <= 7 and len(breaks(sliding)) >= 45
    assert all(sum(map(estimate_tokens, each["messages"][1:])) <= 3000 for each in stepped)
