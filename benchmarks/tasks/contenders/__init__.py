"""Each module's `build(roles, url, **options)` starts a conversation, and gives a function from the user's next
message to all that agents said to the user in response. The meter sets the temperature and limits the calls.

This library's rows are in `variants.py`. A peer's first row is its defaults, and its best is whichever of its
rows scores highest.
"""

PEERS = {
    "openai-agents": ("openai_agents", {}),
    "openai-agents-prompt": ("openai_agents", {"lenient": True, "prompt": True}),
    "openai-agents-nested": ("openai_agents", {"lenient": True, "history": "nested"}),
    "openai-agents-filter": ("openai_agents", {"lenient": True, "history": "filter"}),
    "openai-agents-filter-prompt": ("openai_agents", {"lenient": True, "history": "filter", "prompt": True}),
    "openai-agents-hidden": ("openai_agents", {"lenient": True, "history": "hidden"}),
    "openai-agents-hidden-prompt": ("openai_agents", {"lenient": True, "history": "hidden", "prompt": True}),
    "langgraph-swarm": ("langgraph_swarm", {}),
    "langgraph-swarm-filter": ("langgraph_swarm", {"history": "filter"}),
    "langgraph-swarm-hidden": ("langgraph_swarm", {"history": "hidden"}),
    "langgraph-swarm-hidden-prompt": ("langgraph_swarm", {"history": "hidden", "prompt": True}),
}
