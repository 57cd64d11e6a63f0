"""What is no tool gets advice that fits. Other frameworks' classes are stood in for by name and shape."""

import pytest

from swarm import Agent, Swarm, tool
from swarm.schemas import MCPConnection
from swarm.testing import ScriptedClient
from tests.modes import user


def search(query: str):
    return query


def foreign(module, name, **attributes):
    base = type(name, (), {"__module__": module, **attributes})
    return type("Search", (base,), {})()


def catch_all(self, *arguments, **keywords):
    pass


def run_with(value):
    Swarm(ScriptedClient("Done")).run(Agent(functions=[value]), user())


def run_with_appended(value):
    agent = Agent()
    agent.functions.append(value)
    Swarm(ScriptedClient("Done")).run(agent, user())


@pytest.mark.parametrize("use", [run_with, run_with_appended, tool, tool(approval=True)])
@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (foreign("langchain_core.tools.base", "BaseTool", func=search), r"LangChain.*`\.func`.*approval"),
        (foreign("langchain_core.tools.base", "BaseTool", func=None, coroutine=search), r"`\.coroutine`"),
        (foreign("langchain_core.tools.base", "BaseTool"), "a function that calls it"),
        (foreign("smolagents.tools", "Tool", __call__=catch_all, forward=search), r"`\.forward`"),
        (foreign("unheard_of", "Toolkit"), "a plain function that uses it"),
        (MCPConnection(command="server"), "mcp_connections="),
        ([search], "unpack it"),
        (3, r"Pass f, not f\(\)"),
    ],
    ids=range(8),
)
def test_the_advice_fits_the_object(use, value, advice):
    with pytest.raises(ValueError, match=advice):
        use(value)


def test_a_frameworks_tool_with_a_signature_of_its_own_is_a_callable_like_any_other():
    run_with(foreign("smolagents.tools", "Tool", __call__=lambda self, query: query))
