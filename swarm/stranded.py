"""The stored conversations that a version of the code could not go on with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from .agent import Agent
from .check import Finding
from .core import needs
from .directory import Directory
from .errors import ArgumentError, StoreError, UsageError
from .graph import reachable
from .tools.tool import parse_arguments, tool_named
from .tools.toolbox import toolbox

if TYPE_CHECKING:
    from .store import Store

NAMED = 5
"""How many conversations a finding names."""


def stranded(store: "Store", roots: Iterable[Agent], prefix: str | None = None) -> list[Finding]:
    """It reads every conversation, and runs no tool."""
    roots = list(roots)
    directory = Directory(roots)
    known = {name for each in reachable(roots) for name in (each.name, *each.former_names)}
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for conversation_id, entries in store.scan(prefix):
        try:
            problems = {
                (need.agent, problem)
                for need in needs(entries)
                for problem in _problems(directory, known, *need)
            }
        except (ValueError, LookupError, TypeError, StoreError):
            problems = {("The store", "A conversation is damaged, or was written by a newer version.")}
        for problem in problems:
            found[problem].append(conversation_id)
    return [
        Finding(agent, f"{problem} It strands {_listed(ids)}.")
        for (agent, problem), ids in sorted(found.items())
    ]


def _problems(
    directory: Directory, known: set[str], name: str, tool_name: str | None, arguments: str
) -> Iterator[str]:
    if name not in known:
        yield f"No agent has this name. If it was renamed, give it former_names=[{name!r}]."
        return
    try:
        agent = directory.find(name)
        tool = tool_named(tool_name, toolbox(agent).values()) if tool_name else None
        if tool:
            tool.check(parse_arguments(arguments))
        elif tool_name and not agent.mcp_connections:  # A server's tools are known only once it runs.
            yield f"It has no tool {tool_name} for calls that wait. If it was renamed, give it former_names=[{tool_name!r}]."
    except ArgumentError:
        yield f"The arguments of waiting calls no longer fit {tool_name}."
    except UsageError as error:
        yield str(error)


def _listed(ids: list[str]) -> str:
    more = f", and {len(ids) - NAMED:,} more" if len(ids) > NAMED else ""
    return ", ".join(map(repr, sorted(ids)[:NAMED])) + more
