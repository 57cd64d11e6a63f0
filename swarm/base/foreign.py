"""Objects of libraries that we never import, and what to tell someone who gives an agent one as a tool.

Another framework's tool is not run. It may carry an approval, a guard or an injected argument that only its own
runner honours, and to run it without them would fail open.
"""

import inspect
from typing import Any

# For each class: whose it is, and where it may keep the plain function.
_TOOLS = {
    "langchain_core.BaseTool": ("LangChain", "func", "coroutine"),
    "agents.FunctionTool": ("openai-agents", "__wrapped__"),
    "pydantic_ai.Tool": ("pydantic-ai", "function"),
    "agno.Function": ("Agno", "entrypoint"),
    "llama_index.BaseTool": ("LlamaIndex", "real_fn"),
    "smolagents.Tool": ("smolagents", "forward"),
}


def lineage(kind: type) -> list[str]:
    """A class and its bases as `package.Class`, since the modules in between move from release to release."""
    return [f"{str(each.__module__).partition('.')[0]}.{each.__name__}" for each in kind.__mro__]


def hides_its_parameters(function: Any) -> bool:
    """Some frameworks' tools are callable, but with the framework's signature and not their own."""
    if not any(name in _TOOLS for name in lineage(type(function))):
        return False
    return any(each.kind is each.VAR_POSITIONAL for each in inspect.signature(function).parameters.values())


def advice_on_foreign_tool(value: object) -> str | None:
    for name in lineage(type(value)):
        if name in _TOOLS:
            framework, *places = _TOOLS[name]
            place = next((each for each in places if callable(getattr(value, each, None))), None)
            function = f"its plain function, which is its `.{place}`" if place else "a function that calls it"
            return (
                f"It is a tool of {framework}. Pass {function}. A name, approval or other setting that it has "
                "there does not come along: give it with swarm.tool(...)."
            )
    return None
