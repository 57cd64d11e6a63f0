"""Arguments and options that several commands take. Each defaults to None."""

from typing import Annotated

from typer import Argument, Option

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
