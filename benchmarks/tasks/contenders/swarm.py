"""This library: declared handoffs, and each message goes to the agent that the last response names."""

from swarm import Agent, Swarm

from ..conversation import MODEL
from .variants import VARIANTS


def build(roles, url, name):
    variant = VARIANTS[name]
    triage = make_agent(roles[0], variant.triage)
    specialists = [make_agent(role, variant.specialists) for role in roles[1:]]
    for each in (triage, *specialists):
        each.handoffs = [other for other in specialists if other is not each]
    variant.setup(triage, specialists)
    client = Swarm(base_url=url, **variant.client)
    agent, history = triage, []

    def send(message):
        nonlocal agent
        history.append({"role": "user", "content": message})
        response = client.run(agent, history)
        history.extend(response.messages)
        agent = response.agent
        return response.text

    return send


def make_agent(role, keywords):
    fields = {"name": role.name, "description": role.description, "instructions": role.instructions}
    agent = Agent(model=MODEL, functions=role.tools, **fields | keywords)
    if agent.ignored_keywords:  # The row would measure the defaults under another name.
        raise TypeError(f"Agent does not know {', '.join(agent.ignored_keywords)}.")
    return agent
