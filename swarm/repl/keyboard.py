"""What the user types: messages, and decisions on calls that wait."""

import sys
from collections.abc import Iterable
from contextlib import suppress

from ..base.text import Json, printable
from ..types import PendingCall
from .printer import arguments_text
from .screen import Screen, named


def is_open() -> bool:
    return sys.stdin is not None and not getattr(sys.stdin, "closed", False)


def at_terminal() -> bool:
    return is_open() and sys.stdin.isatty()


def enable_editing(commands: Iterable[str]) -> None:
    if not at_terminal():
        return
    with suppress(ImportError):  # Windows edits lines by itself.
        import readline

        if "libedit" not in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")  # Pasted lines make one message.
            readline.parse_and_bind("tab: complete")
        readline.set_completer_delims("")
        readline.set_completer(lambda text, at: [*(c for c in commands if c.startswith(text)), None][at])


def ask(screen: Screen, prompt: str) -> str:
    """Raises EOFError at the end of input."""
    screen.settle()
    if not is_open():
        raise EOFError
    typed = at_terminal() and sys.stdout.isatty()
    if typed and screen.console.color_system and "readline" in sys.modules:
        prompt = f"\001\033[1m\002{prompt}\001\033[0m\002"  # The marks keep the cursor's column right.
    line = input(prompt)
    if not typed:  # No terminal has echoed it.
        print(printable(line))
    return line.strip()


def decide(screen: Screen, pending: list[PendingCall]) -> Json:
    """Ask about each call. Returns the keywords for `resume`."""
    decisions: Json = {"approve": [], "deny": {}, "results": {}}
    for call in pending:
        need = " needs your approval for " if call.needs == "approval" else " needs the result of "
        shown = f"({arguments_text(call.arguments)})"
        screen.line(("  ? ", "bold yellow"), named(call.agent), need, (call.name, "bold"), shown)
        _discard_typeahead()
        if call.needs == "result":
            if result := ask(screen, "    Result (or Enter to deny) › "):
                decisions["results"][call.id] = result
            else:
                decisions["deny"][call.id] = ""
        elif (reason := _refusal(screen)) is None:
            decisions["approve"].append(call.id)
        else:
            decisions["deny"][call.id] = reason
    return decisions


def _refusal(screen: Screen) -> str | None:
    """None approves. Only a bare yes does: "yes, but half" is not one."""
    while True:
        word, _, reason = ask(screen, "    Approve? y, or n [reason] › ").partition(" ")
        if word.lower() in ("y", "yes") and not reason:
            return None
        if word.lower().rstrip(",.:") in ("n", "no"):
            return reason.strip()


def _discard_typeahead() -> None:
    """A "yes" that was typed before the question appeared is no answer to it."""
    if not at_terminal():
        return
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
