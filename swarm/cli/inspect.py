"""The commands that call no model: `swarm check`, `swarm graph` and `swarm show`."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Argument, Exit, Option, echo

from ..errors import UsageError, require
from .options import AgentArgument, StoreOption


def check(
    agents: Annotated[
        list[str],
        Argument(metavar="AGENT", help="Each agent that a conversation starts with, as file.py:attribute."),
    ],
) -> None:
    """Find undescribed tools, unreachable agents and other slips."""
    from ..base.text import printable
    from ..check import check as find
    from ..graph import reachable
    from ..loading import agents_in, load_agent, load_module

    loaded_before = set(sys.modules)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Agent ignores unknown keywords")  # It becomes a finding.
        roots = [load_agent(spec) for spec in agents]
    imported = [module for name, module in list(sys.modules.items()) if name not in loaded_before]
    modules = [*map(load_module, agents), *imported]
    findings = find(*roots, defined=[agent for module in modules for agent in agents_in(module).values()])
    for agent, problem, place in findings:
        where = f" ({place.removeprefix(os.getcwd() + os.sep)})" if place else ""
        print(printable(f"{agent}: {problem}{where}"))
    print(f"{_count(len(findings), 'problem')} in {_count(len(reachable(roots)), 'agent')}.")
    raise Exit(1 if findings else 0)


def _count(number: int, noun: str) -> str:
    return f"{number or 'No'} {noun}{'' if number == 1 else 's'}"


if TYPE_CHECKING:
    from ..agent import Agent


class Link(NamedTuple):
    """A tool, and an agent that it leads to, if any."""

    tool: str
    kind: Literal["tool", "handoff", "delegate", "code", "then"]
    target: "Agent | None" = None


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
        if tool.handoff or tool.delegate:
            yield Link(name, "handoff" if tool.handoff else "delegate", tool.handoff or tool.delegate)
        elif targets := referred_agents(tool.function):
            yield from (Link(name, "code", target) for target in targets)
        else:
            note = " (needs approval)" if tool.approval else " (schema only)" if tool.schema_only else ""
            yield Link(name + note, "tool")
    if agent.then:
        yield Link("then", "then", agent.then)
    if agent.mcp_connections:
        yield Link("tools from MCP", "tool")


def _print_tree(root: "Agent") -> None:
    """Breadth first, so that each agent is spelt out once, as near the top as it can be."""
    from rich.tree import Tree

    from ..repl.screen import Screen, named, styled

    tree = Tree(styled(named(root.name)), guide_style="dim")
    queue, placed = [(root, tree)], {id(root)}
    for agent, branch in queue:
        for tool, kind, target in sorted(_links(agent), key=lambda link: link.target is not None):
            if target is None:
                branch.add(styled(tool))
                continue
            how = {"handoff": "", "delegate": f"  delegate, by {tool}", "code": f"  by {tool}"}.get(
                kind, "  once it has answered"
            )
            again = " ↩" if id(target) in placed else ""
            twig = branch.add(
                styled("⇄ " if kind == "delegate" else "→ ", named(target.name), (again + how, "dim"))
            )
            if not again:
                placed.add(id(target))
                queue.append((target, twig))
    Screen().console.print(tree)


def _print_mermaid(root: "Agent") -> None:
    from ..graph import reachable

    agents = reachable([root])
    nodes = {id(agent): f"a{number}" for number, agent in enumerate(agents)}
    lines = [f'{nodes[id(agent)]}["{_label(agent.name)}"]' for agent in agents]
    for agent in agents:
        for tool, kind, target in _links(agent):
            if target is not None:
                label = f'|"{_label(tool)}"|'
                arrow = {"handoff": "-->", "delegate": f"<-->{label}"}.get(kind, f"-.->{label}")
                lines.append(f"{nodes[id(agent)]} {arrow} {nodes[id(target)]}")
    print("flowchart LR", *lines, sep="\n    ")


def _label(text: str) -> str:
    """Mermaid reads quotes, HTML and Markdown in a label, but not in its numeric entities."""
    return re.sub(r"[^\w ]", lambda match: f"#{ord(match[0])};", text) or " "


def show(
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A record's JSON file, or with --store a conversation's id.")
    ],
    store: StoreOption = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="Write one HTML page instead.")
    ] = None,
) -> None:
    """Show a run or a conversation step by step: what each agent was told, offered, and chose."""
    from ..reports import Timeline, print_timeline, timeline_html

    if html and html.suffix.lower() not in (".html", ".htm"):  # A slip must not overwrite the source.
        raise UsageError(f"--html takes a file name that ends in .html, not {html}.")
    if store:
        require("sqlalchemy", "store")
        from ..store import Store

        with closing(Store(store)) as opened:
            timeline = Timeline.of_conversation(source, *opened.read(source))
    elif Path(source).exists():
        timeline = Timeline.of_file(source)
    else:
        raise UsageError(f"There is no file {source}. To show a stored conversation, add --store URL.")
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(timeline_html(timeline), "utf-8")
        echo(f"Wrote {html}")
    else:
        print_timeline(timeline)
