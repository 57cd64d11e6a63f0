"""Without markers, Claude is reached through its compatible endpoint."""

from swarm import Agent, Provider, Swarm
from swarm.history import token_cap

from .. import scenario


def build(vendor, address, marks=True, keep=None):
    changes = {} if marks else {"wire": "chat", "caching": {}}
    name, home = {"claude": "anthropic"}.get(vendor, vendor), address.removeprefix("http://")
    client = Swarm(provider=Provider.named(name, base_url=f"{address}/v1", hosts=(home,), **changes))
    agents = [
        Agent(
            name=each,
            model=scenario.MODELS[vendor],
            instructions=scenario.instructions(each),
            functions=scenario.tools(each),
            history=token_cap(8000, keep=keep) if keep else None,
        )
        for each in scenario.AGENTS
    ]
    for agent in agents:
        agent.handoffs = [other for other in agents if other is not agent]

    def start():
        messages, holder = [], agents[0]

        def send(text):
            nonlocal holder
            messages.append({"role": "user", "content": text})
            response = client.run(holder, messages)
            messages.extend(response.messages)
            holder = response.agent
            return response.text

        return send

    return start
