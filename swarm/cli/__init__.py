"""The `swarm` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ..errors import MissingExtraError, SwarmError, UnknownConversationError, UsageError, with_notes
from .chat import chat, run
from .deploy import serve, worker
from .eval import evaluate
from .graph import graph
from .inspect import check, show
from .listing import list_conversations

_BAD_INPUT = (UsageError, UnknownConversationError, MissingExtraError)

# Plain help and plain tracebacks: rich is slow to import, and a frame's locals may hold keys.
app = typer.Typer(
    name="swarm",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from .. import __version__

        typer.echo(f"swarm {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Talk to, test, inspect and serve a swarm of agents."""


app.command()(chat)
app.command()(run)
app.command("eval")(evaluate)
app.command()(check)
app.command()(graph)
app.command("serve")(serve)
app.command("list")(list_conversations)
app.command()(show)
app.command()(worker)


def main(arguments: Sequence[str] | None = None) -> None:
    """Ends with SystemExit: 0 for success, 2 for bad input, 1 for any other failure."""
    try:
        app(arguments, prog_name="swarm")
    except Exception as error:
        from_provider = "openai" in sys.modules and isinstance(error, sys.modules["openai"].OpenAIError)
        if not from_provider and not isinstance(error, SwarmError | OSError):
            raise
        from ..base.text import printable

        print(f"Error: {printable(with_notes(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, _BAD_INPUT) else 1)
