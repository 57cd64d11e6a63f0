"""The loop at the prompt, and the two printers that Swarm programs import from here."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Unpack

from ..agent import Agent, Human
from ..base.messages import read_messages
from ..base.text import Json, printable
from ..core import Context, RunOptions, Swarm
from ..errors import SwarmError, UsageError, with_notes
from ..types import Response
from .commands import NAMES, Commands
from .keyboard import ask, enable_editing
from .printer import Printer
from .screen import Screen, named
from .session import Session

_COMMAND = re.compile(r"(/[a-z]+)(?:\s+(.*))?", re.S)  # So that a message may begin with a path.


def run_demo_loop(
    starting_agent: Agent,
    context_variables: Context = None,
    stream: bool = False,
    debug: bool = False,
    *,
    client: Swarm | None = None,
    messages: Sequence[Any] = (),
    max_turns: float = float("inf"),
    **options: Unpack[RunOptions],
) -> None:
    """Talk to an agent until the end of input.

    Args:
        client: By default a `Swarm()`.
        messages: The history to start from.
        options: Passed to each `run`.
    """
    settings: Json = {"stream": stream, "debug": debug, "max_turns": max_turns, **options}
    with Swarm() if client is None else nullcontext(client) as client:
        interact(Session(client, starting_agent, Screen(), context_variables, messages, **settings))


def interact(session: Session, spec: str = "FILE.py:AGENT") -> None:
    """`spec` names the first agent in the commands that are suggested."""
    screen, commands = session.screen, Commands(session, spec)
    enable_editing(NAMES)
    stored = session.catch_up()
    screen.line(
        "Talking to ", named(session.agent.name), ".", (" /help lists commands. Ctrl-D leaves.", "dim")
    )
    session.awaits_person = bool(stored and stored.stop_reason == "human")
    if session.conversation_id is not None:
        so_far = f"has {len(stored.messages)} messages" if stored else "is new"
        screen.line((f"Conversation {session.conversation_id} {so_far}.", "dim"))
    try:
        _survive(session.decide_stored, screen)
        while True:
            _survive(partial(_take_line, session, commands), screen)
    except EOFError:
        screen.line()


def _take_line(session: Session, commands: Commands) -> None:
    screen = session.screen
    screen.line()
    is_persons_turn = isinstance(session.agent, Human) and session.awaits_person
    if is_persons_turn:
        screen.line(
            ("Reply as the person. /agent NAME hands back, and an empty line lets the user go on.", "dim")
        )
    try:
        line = ask(screen, f"{printable(session.agent.name)} › " if is_persons_turn else "You › ")
    except KeyboardInterrupt:  # As in a shell, it only drops the line.
        return
    if not (command := _COMMAND.fullmatch(line)):
        session.awaits_person = False
        if line and is_persons_turn:
            session.reply_as_person(line)
        elif line:
            screen.line()
            session.awaits_person = session.send(line).stop_reason == "human"
    elif command[1] in NAMES:
        screen.line()
        getattr(commands, command[1][1:])(command[2] or "")
    else:
        raise UsageError(f"There is no command {command[1]}. There are: {', '.join(NAMES)}.")


def _survive(action: Callable[[], Any], screen: Screen) -> None:
    try:
        action()
    except KeyboardInterrupt:
        screen.line(("\nCancelled.", "yellow"))
    except (EOFError, BrokenPipeError):
        raise
    except Exception as error:
        kind = "Error" if isinstance(error, SwarmError) else type(error).__name__
        screen.line((f"{kind}: ", "bold red"), (with_notes(error), "red"))


def pretty_print_messages(messages: Sequence[Any]) -> None:
    """Print what the agents said and did."""
    printer = Printer(screen := Screen())
    for message in read_messages(messages):
        printer = Printer(screen) if message["role"] == "user" else printer
        printer.message(message)


def process_and_print_streaming_response(response: Iterable[Json]) -> Response:
    """Print a streamed run as it arrives. Returns its response."""
    screen = Screen()
    try:
        screen.spin()
        return Printer(screen).stream(response)  # type: ignore[no-any-return]
    finally:
        screen.settle()
