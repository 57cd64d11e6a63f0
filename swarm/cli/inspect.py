"""`swarm check` and `swarm show`."""

import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from ..errors import UsageError, require
from .options import StoreOption, existing_store

if TYPE_CHECKING:
    from ..agent import Agent
    from ..check import Finding


def check(
    agents: Annotated[
        list[str],
        Argument(metavar="AGENT", help="Each agent that a conversation starts with, as file.py:attribute."),
    ],
    store: StoreOption = None,
    prefix: Annotated[
        str | None, Option(metavar="TEXT", help="Only the stored conversations whose id begins with this.")
    ] = None,
) -> None:
    """Find undescribed tools, unreachable agents and other slips.

    With --store, also the stored conversations that this code could not go on with.
    """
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
    if store:
        findings += _stranded(store, roots, prefix)
    elif prefix is not None:
        raise UsageError("--prefix needs --store.")
    for agent, problem, place in findings:
        where = f" ({place.removeprefix(os.getcwd() + os.sep)})" if place else ""
        print(printable(f"{agent}: {problem}{where}"))
    print(f"{_count(len(findings), 'problem')} in {_count(len(reachable(roots)), 'agent')}.")
    raise Exit(1 if findings else 0)


def _stranded(url: str, roots: list["Agent"], prefix: str | None) -> list["Finding"]:
    with closing(existing_store(url)) as store:
        from ..stranded import stranded

        return stranded(store, roots, prefix)


def _count(number: int, noun: str) -> str:
    return f"{number or 'No'} {noun}{'' if number == 1 else 's'}"


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """All that is read stays in use to the end. To search it for garbage would take longer than to read it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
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
