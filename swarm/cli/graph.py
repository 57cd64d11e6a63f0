"""`swarm graph`."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Option

from .options import AgentArgument

if TYPE_CHECKING:
    from ..agent import Agent


class Link(NamedTuple):
    """A tool, and an agent that it leads to, if any."""

    tool: str
    kind: Literal["tool", "handoff", "delegate", "code", "then"]
    target: "Agent | None" = None
    gate: str = ""
    """What is said of the tool's own."""


def graph(
    agent: AgentArgument,
    mermaid: Annotated[bool, Option("--mermaid", help="Write a Mermaid flowchart, not a tree.")] = False,
) -> None:
    """Show who can hand to whom."""
    from ..loading import load_agent

    (_print_mermaid if mermaid else _print_tree)(load_agent(agent))


def _links(agent: "Agent") -> Iterator[Link]:
    from ..graph import referred_agents
    from ..tools.toolbox import toolbox

    for name, tool in toolbox(agent).items():
        gate = _condition(tool.own_gates)
        if tool.handoff or tool.delegate:
            yield Link(name, "handoff" if tool.handoff else "delegate", tool.handoff or tool.delegate, gate)
        elif targets := referred_agents(tool.function):
            yield from (Link(name, "code", target, gate) for target in targets)
        else:
            note = " (needs approval)" if tool.approval else " (schema only)" if tool.schema_only else ""
            yield Link(name + note + gate, "tool")
    if agent.then:
        yield Link("then", "then", agent.then)
    for connection in agent.mcp_connections:
        gates = connection.enabled if isinstance(connection.enabled, dict) else {"": connection.enabled}
        conditions = "".join(_condition([gate], name) for name, gate in gates.items())
        yield Link(f"tools from MCP server {connection.server_name}{conditions}", "tool")


def _condition(gates: Any, subject: str = "") -> str:
    from ..base.gates import condition

    return f" ({f'{subject} ' if subject else ''}{text})" if (text := condition(gates)) else ""


def _about(agent: "Agent") -> str:
    from ..agent import Human

    return " (a person)" * isinstance(agent, Human) + _condition([agent.enabled])


def _print_tree(root: "Agent") -> None:
    """Breadth first, so that each agent is spelt out once, as near the top as it can be."""
    from rich.tree import Tree

    from ..repl.screen import Screen, named, styled

    tree = Tree(styled(named(root.name), _about(root)), guide_style="dim")
    queue, placed = [(root, tree)], {id(root)}
    for agent, branch in queue:
        for tool, kind, target, gate in sorted(_links(agent), key=lambda link: link.target is not None):
            if target is None:
                branch.add(styled(tool))
                continue
            how = {"handoff": "", "delegate": f"  delegate, by {tool}", "code": f"  by {tool}"}.get(
                kind, "  once it has answered"
            )
            again = " ↩" if id(target) in placed else ""
            twig = branch.add(
                styled(
                    "⇄ " if kind == "delegate" else "→ ",
                    named(target.name),
                    _about(target),
                    (again + how, "dim"),
                    gate,
                )
            )
            if not again:
                placed.add(id(target))
                queue.append((target, twig))
    Screen().console.print(tree)


def _print_mermaid(root: "Agent") -> None:
    from ..graph import reachable

    agents = reachable([root])
    nodes = {id(agent): f"a{number}" for number, agent in enumerate(agents)}
    lines = [f'{nodes[id(agent)]}["{_label(agent.name + _about(agent))}"]' for agent in agents]
    for agent in agents:
        for tool, kind, target, gate in _links(agent):
            if target is not None:
                label = f'|"{_label(tool + gate)}"|'
                arrow = {"handoff": "-->", "delegate": f"<-->{label}"}.get(kind, f"-.->{label}")
                lines.append(f"{nodes[id(agent)]} {arrow} {nodes[id(target)]}")
    print("flowchart LR", *lines, sep="\n    ")


def _label(text: str) -> str:
    """Mermaid reads quotes, HTML and Markdown in a label, but not in its numeric entities."""
    return re.sub(r"[^\w ]", lambda match: f"#{ord(match[0])};", text) or " "
