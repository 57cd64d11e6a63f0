"""Tools as the plain functions that code written for Swarm expects, and back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..errors import ArgumentError
from ..tools.tool import Tool
from ..tools.toolbox import ORIGIN, Toolbox, by_name


def as_function(tool: Tool) -> Callable[..., Any]:
    own = tool.function
    if own is not None and own is tool.source and getattr(own, "__name__", None) == tool.name:
        return own

    def function(**arguments: Any) -> Any:
        if own is None:
            raise ArgumentError(f"{tool.name} cannot be called from here.")
        return own(**arguments)

    function.__name__ = function.__qualname__ = tool.name
    setattr(function, ORIGIN, tool)
    return function


def tools_for(functions: list[Any], given: list[Any], behind: list[Tool], agent_name: str) -> Toolbox:
    """For the functions that an override hands back. It was `given` one for each tool of `behind`."""
    known = dict(zip(map(id, given), behind, strict=True))
    tools = by_name([known.get(id(function), function) for function in functions], agent_name)
    for earlier in behind:  # A wrapper must not cost a tool its need for approval, or its gate.
        if earlier.approval and (tool := tools.get(earlier.name)) and not tool.approval:
            tools[tool.name] = replace(tool, approval=earlier.approval)
        if earlier.own_gates and (tool := tools.get(earlier.name)) and not tool.own_gates:
            tools[tool.name] = replace(tool, own_gates=earlier.own_gates)
    return tools
