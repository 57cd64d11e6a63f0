"""The terminal: lines, a spinner and streamed text. Nothing given to it is read as markup or obeyed."""

import io
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from functools import cache
from itertools import cycle
from typing import Any, TextIO, cast

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from ..base.text import printable, well_formed
from .markdown import Blocks, render

Part = str | tuple[str, str]
"""Text, alone or with a style."""

_COLOURS = cycle(["cyan", "magenta", "green", "yellow", "blue", "dark_orange", "medium_purple", "turquoise4"])


@cache
def named(agent: str) -> tuple[str, str]:
    """An agent's name in the colour that it keeps."""
    return agent, f"bold {next(_COLOURS)}"


def styled(*parts: Part) -> Text:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in pairs))


class Screen:
    """Through a pipe there is no spinner, and text goes out as it came."""

    def __init__(self, console: Console | None = None) -> None:
        self.console = console or Console(file=sys.stdout, force_jupyter=False)
        if isinstance(self.console.file, io.TextIOWrapper) and self.console.file.errors == "strict":
            self.console.file.reconfigure(errors="replace")  # Not every encoding has every character.
        self._moving = ExitStack()
        self._blocks: Blocks | None = None
        self._held = self._last = ""

    def table(self, rows: Iterable[tuple[str, list[Part]]]) -> None:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", overflow="fold")
        table.add_column(overflow="fold")
        for label, parts in rows:
            table.add_row(styled(f"  {label}"), styled(*parts))
        self.console.print(table)

    def line(self, *parts: Part) -> None:
        self.settle()
        self.console.print(styled(*parts), soft_wrap=True)

    def spin(self, label: str = "") -> None:
        """Until the next output, ours or not: a prompt or a progress bar must not be drawn over."""
        self.settle()
        if self.console.is_interactive:
            spinner = Spinner("dots", styled((label, "dim")), style="dim")
            live = self._animate(lambda: spinner)
            self._moving.enter_context(redirect_stdout(cast(TextIO, _Announced(sys.stdout, live.stop))))
            self._moving.enter_context(redirect_stderr(cast(TextIO, _Announced(sys.stderr, live.stop))))

    def write(self, text: str) -> None:
        """Add to the Markdown that is being streamed."""
        if not self.console.is_interactive:
            text = self._held + text
            unfinished = text[-1:] == "\r" or "\ud800" <= text[-1:] <= "\udbff"  # Half of a pair.
            self._held = text[-1:] if unfinished else ""
            return self._write_plainly(text[:-1] if unfinished else text)
        if self._blocks is None:
            self.settle()
            blocks = self._blocks = Blocks()
            height = max(1, self.console.height - 3)
            self._live = self._animate(lambda: render(self.console, blocks.tail(height), height))
        for block in self._blocks.add(text):
            self._live.refresh()
            self._print_block(block)
        return None

    def settle(self) -> None:
        """Stop whatever moves, and leave the cursor at the start of a line."""
        blocks, self._blocks = self._blocks, None
        last_block = blocks.take() if blocks else ""
        self._moving.close()
        self._print_block(last_block, last=True)
        self._write_plainly(self._held)
        if self._last not in ("", "\n"):
            self._write_plainly("\n")
        self._held = self._last = ""

    def _animate(self, frame: Callable[[], RenderableType]) -> Live:
        live = Live(
            console=self.console,
            get_renderable=frame,
            refresh_per_second=12,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._moving.callback(live.stop)
        live.start()
        return live

    def _print_block(self, block: str, last: bool = False) -> None:
        if block.strip():
            self.console.print(render(self.console, block), crop=False)
            if not last:
                self.console.line()

    def _write_plainly(self, text: str) -> None:
        if text and not self.console.quiet:
            print(printable(well_formed(text)), end="", file=self.console.file, flush=True)
            self._last = text[-1]


class _Announced:
    """A stream that gives notice before any use."""

    def __init__(self, stream: TextIO, notice: Callable[[], None]) -> None:
        self._stream, self._notice = stream, notice

    def __getattr__(self, name: str) -> Any:
        self._notice()
        return getattr(self._stream, name)
