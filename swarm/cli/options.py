"""Arguments and options that several commands take. Each option defaults to None."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import UsageError, require

if TYPE_CHECKING:
    from ..store import Store

AgentArgument = Annotated[
    str, Argument(metavar="AGENT", help="The starting agent, as file.py:attribute or module:attribute.")
]
ProviderOption = Annotated[
    str | None, Option("--provider", metavar="NAME", help="Such as openai, anthropic, ollama or local.")
]
ModelOption = Annotated[
    str | None, Option("--model", metavar="NAME", help="Use this model in place of each agent's own.")
]
BaseUrlOption = Annotated[
    str | None, Option("--base-url", metavar="URL", help="The address of an OpenAI-compatible server.")
]
StoreOption = Annotated[
    str | None,
    Option("--store", metavar="URL", help="A database of conversations, such as sqlite:///swarm.db."),
]
ContextOption = Annotated[
    str | None,
    Option(
        "--context",
        metavar="JSON|FILE:NAME",
        help="Context variables, or a function from a conversation id to them.",
    ),
]


def existing_store(url: str) -> "Store":
    """For commands that only read. A mistyped address must not pass for an empty store."""
    require("sqlalchemy", "store")
    from ..store import Store

    store = Store(url)
    if not store.exists():
        store.close()
        raise UsageError(f"Nothing has been stored in {store.database}.")
    return store
