"""`swarm list`."""

import json
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from .options import existing_store

if TYPE_CHECKING:
    from ..store import Conversation


def list_conversations(
    store: Annotated[str, Option(metavar="URL", help="Such as sqlite:///swarm.db.")],
    pending: Annotated[bool, Option("--pending", help="Only those that await a decision.")] = False,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only those that are with this agent.")] = None,
    prefix: Annotated[str | None, Option(metavar="TEXT", help="Only those whose id begins so.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="The most to show.")] = 50,
    offset: Annotated[int, Option(min=0, metavar="N", help="How many to skip.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Write one JSON object a line.")] = False,
) -> None:
    """List stored conversations, the latest first. `swarm show` opens one."""
    with closing(existing_store(store)) as opened:
        found = opened.list(pending=pending, agent=agent, prefix=prefix, limit=limit + 1, offset=offset)
    if as_json:
        for each in found[:limit]:
            echo(json.dumps(asdict(each), default=datetime.isoformat))
    elif found:
        _print_table(found[:limit])
    else:
        echo("No conversation fits.", err=True)
    if len(found) > limit:
        echo(f"There are more. Go on with --offset {offset + limit}.", err=True)


def _print_table(conversations: list["Conversation"]) -> None:
    from ..base.text import printable

    rows = [("UPDATED (UTC)", "WAITING", "AGENT", "ID")]
    for each in conversations:
        agent = printable(" ".join((each.agent or "?").split()))
        rows.append((f"{each.updated:%Y-%m-%d %H:%M}", str(each.pending or "-"), agent, printable(each.id)))
    width = max(len(row[2]) for row in rows)
    for updated, waiting, agent, id in rows:
        echo(f"{updated:16}  {waiting:7}  {agent:{width}}  {id}")
