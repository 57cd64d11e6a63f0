"""Runs two requests on each client, with one private name changed throughout the SDK as it is imported.

python -m tests.models.renamed_sdk _build_request
"""

import asyncio
import re
import sys
from importlib.machinery import SourceFileLoader

from swarm import Agent, AsyncSwarm, Swarm
from tests.modes import user

NAME = sys.argv[1]
USE = re.compile(rf"((?<=[\w)])(?<!openai)\.|def ){NAME}\b")  # An attribute or a method, but not a module.
stock_code = SourceFileLoader.get_code


def renamed_code(loader, module):
    source = loader.get_source(module) if module.startswith("openai.") else ""
    if not USE.search(source):
        return stock_code(loader, module)
    return compile(USE.sub(rf"\1{NAME}_renamed", source), loader.path, "exec", dont_inherit=True)


def show(client, response):
    assert not hasattr(client.client, NAME) and not hasattr(client.client.chat.completions, NAME)
    print(response.messages[-1]["content"])


async def main():
    with Swarm(provider="groq") as client:
        show(client, client.run(Agent(model="m"), user()))
        show(client, list(client.run(Agent(model="m"), user(), stream=True))[-1]["response"])
    async with AsyncSwarm(provider="groq") as client:
        show(client, await client.run(Agent(model="m"), user()))
        chunks = [chunk async for chunk in await client.run(Agent(model="m"), user(), stream=True)]
        show(client, chunks[-1]["response"])


SourceFileLoader.get_code = renamed_code
asyncio.run(main())
