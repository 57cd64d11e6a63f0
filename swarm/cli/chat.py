"""`swarm chat` and `swarm run`."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..errors import SwarmError, UsageError
from .options import AgentArgument, BaseUrlOption, ContextOption, ModelOption, ProviderOption, StoreOption

if TYPE_CHECKING:
    from ..repl.session import Session
    from ..types import Response

Conversation = Annotated[
    str | None, Option("--conversation", metavar="ID", help="The stored conversation to start or go on with.")
]
MaxTurns = Annotated[int | None, Option(min=1, metavar="N", help="The most model calls for one message.")]
Stream = Annotated[bool, Option(help="Ask the provider for a streamed reply.")]
Debug = Annotated[bool, Option("--debug", help="Print each step.")]


def chat(
    agent: AgentArgument,
    provider: ProviderOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    store: StoreOption = None,
    conversation: Conversation = None,
    context: ContextOption = None,
    max_turns: MaxTurns = None,
    stream: Stream = True,
    debug: Debug = False,
) -> None:
    """Talk to an agent."""
    from ..repl.repl import interact

    options = {"model_override": model, "max_turns": max_turns, "stream": stream, "debug": debug}
    with _session(agent, provider, base_url, store, conversation, context, options) as session:
        interact(session, agent)


def run(
    agent: AgentArgument,
    message: Annotated[str | None, Argument(metavar="MESSAGE", help="By default, standard input.")] = None,
    provider: ProviderOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    store: StoreOption = None,
    conversation: Conversation = None,
    context: ContextOption = None,
    max_turns: MaxTurns = None,
    stream: Stream = True,
    debug: Debug = False,
    record: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="Write the run's record, for `swarm show`.")
    ] = None,
) -> None:
    """Answer one message. Into a pipe, only the answer is written."""
    from ..base.messages import answer_text
    from ..base.text import printable
    from ..repl.keyboard import at_terminal, is_open

    if record and not record.parent.is_dir():
        raise UsageError(f"--record: there is no folder {record.parent}.")
    piped = not sys.stdout.isatty()
    options = {"model_override": model, "max_turns": max_turns, "stream": stream, "debug": debug}
    with (
        redirect_stdout(sys.stderr if piped else sys.stdout),  # What tools print is not the answer.
        _session(agent, provider, base_url, store, conversation, context, options) as session,
    ):
        if message is None and is_open() and not at_terminal():
            message = sys.stdin.read()
        if not message or not message.strip():
            raise UsageError("Give a message, as an argument or on standard input.")
        session.screen.console.quiet, session.asks = piped, at_terminal() and not piped
        if store and conversation is None:
            print(f"Conversation {session.conversation_id}", file=sys.stderr)
        try:
            response = session.send(message.strip())
        except EOFError:
            raise SwarmError("The input ended before the call was decided, so it did not run.") from None
        finally:
            if record and session.turns and session.turns[-1].responses:
                session.turns[-1].save(record)
    if piped and response.stop_reason in ("answer", "length", "blocked"):
        print(printable(answer_text(response.messages)))
    if response.stop_reason != "answer":
        raise SwarmError(_unfinished(response))


@contextmanager
def _session(
    spec: str,
    provider: str | None,
    base_url: str | None,
    store: str | None,
    conversation: str | None,
    context: str | None,
    options: dict[str, Any],
) -> Iterator["Session"]:
    from ..base.opening import opened_now
    from ..core import Swarm
    from ..loading import load_agent, load_context
    from ..repl.screen import Screen
    from ..repl.session import Session
    from ..schemas.base_schemas import new_id

    if conversation is not None and not store:
        raise UsageError("--conversation needs --store, such as --store sqlite:///swarm.db.")
    if store and conversation is None:
        conversation = new_id()
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    agent = load_agent(spec)
    context_of = load_context(context) if context is not None else None
    with (
        Swarm(provider=provider, base_url=base_url, store=store, agents=[agent]) as client,
        ExitStack() as open_context,
    ):
        if agent.provider is None:
            _ = client.client  # A missing key is reported now, not after the first message is typed.

        def context_for(conversation_id: str | None) -> Any:
            open_context.close()
            return open_context.enter_context(opened_now(context_of, conversation_id))

        session = Session(
            client, agent, Screen(), context_for(conversation), conversation_id=conversation, **options
        )
        session.context_for = context_for
        yield session


def _unfinished(response: "Response") -> str:
    from ..repl.printer import arguments_text

    if response.stop_reason == "human":
        return f"The conversation is now with {response.agent.name}, who is a person."
    if not response.pending:
        return f"The run ended without a whole answer: {response.stop_reason}."
    calls = ", ".join(f"{call.name}({arguments_text(call.arguments)})" for call in response.pending)
    if response.conversation_id is None:
        return f"Not run, as it needs a decision: {calls}. Run this in a terminal, or with --store."
    return f"Waiting for a decision: {calls}. Give it in swarm chat, with --conversation {response.conversation_id}."
