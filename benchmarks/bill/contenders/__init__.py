"""Each module's `build(vendor, address, **options)` gives a function that starts a conversation. That gives a
function from the user's next message to the answer.
"""

CONTENDERS = {
    "swarm": ("swarm", {}),
    "swarm, with no cache markers": ("swarm", {"marks": False}),
    "swarm, `token_cap(8000)`": ("swarm", {"keep": 0.5}),
    "swarm, a sliding window of 8,000": ("swarm", {"keep": 1}),
    "openai-agents": ("openai_agents", {}),
    "openai-agents, with LiteLLM's markers": ("openai_agents", {"caches": True}),
    "pydantic-ai": ("pydantic_ai", {}),
    "pydantic-ai, `cache=True`": ("pydantic_ai", {"caches": True}),
}
