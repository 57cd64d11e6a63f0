"""A timeline in the terminal. All text goes in as `Text`, so none of it is read as markup."""

from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ..base.text import printable
from .timeline import Message, Row, Timeline, duration

_COLOURS = ("blue", "green", "magenta", "cyan", "yellow")
_LABEL_WIDTH = 14


def print_timeline(timeline: Timeline, console: Console | None = None) -> None:
    console = console or Console()
    colours = {agent: _COLOURS[at % len(_COLOURS)] for at, agent in enumerate(timeline.lanes)}
    totals = " · ".join(f"{name}: {value}" for name, value in timeline.totals.items())
    console.print(
        _text(timeline.title, "bold"), _text(" → ".join(timeline.path)), _text(totals, "dim"), sep="\n"
    )
    for block in timeline.blocks:
        console.print()
        if isinstance(block, Message):
            console.print(_text(block.speaker, "bold"), _indented(_text(block.text), 2))
            continue
        margin = 4 * block.depth
        name = _text(block.agent, f"bold {colours[block.agent]}")
        console.print(_indented(name + _text(" (delegate)" if block.depth else "", "dim"), margin))
        for row in block.rows:
            console.print(_indented(_heading(row), margin + 2))
            width = max(20, console.width - margin - 4 - _LABEL_WIDTH)
            for label, value in _facts(row):
                for position, line in enumerate(value.wrap(console, width)):
                    line.rstrip()
                    lead = Text(" " * (margin + 4) + ("" if position else label).ljust(_LABEL_WIDTH), "dim")
                    console.print(Text.assemble(lead, line), soft_wrap=True)


def _heading(row: Row) -> Text:
    step = row.step
    name = step.model if step.kind == "model" else step.tool
    cost = " · ".join(filter(None, [row.tokens, duration(row.seconds)]))
    return Text.assemble(f"{row.number}. {step.kind} ", _text(name or "", "bold"), _text(f"  {cost}", "dim"))


def _facts(row: Row) -> Iterator[tuple[str, Text]]:
    step = row.step
    if step.instructions:
        again = row.instructed_at != row.number
        yield (
            "instructions",
            _text(f"as in step {row.instructed_at}", "dim") if again else _text(step.instructions),
        )
    if step.aside:
        yield "aside", _text(f"{step.aside} was asked beside the conversation")
    elif step.kind == "model":
        yield "offered", _text(", ".join(map(str, step.tools or ["no tools"])))
    for cut in step.set_aside or ():
        yield "set aside", _text(cut, "yellow")
    if step.text:
        yield "said", _text(step.text, "bold")
    for name, arguments in step.calls:
        yield "chose", _text(f"{name}({arguments})", "bold")
    others = {
        "arguments": step.arguments != "{}" and step.arguments,
        "decision": row.decision,
        "result": row.result,
    }
    for label, value in others.items():
        if value:
            yield label, _text(value)
    for name, value in row.changes:
        yield "context", _text(f"{name} = {value}")
    if row.handoff:
        yield "handoff", _text(f"→ {row.handoff}" + (f": {step.reason}" if step.reason else ""), "bold")
    if problem := step.error or row.cut_short:
        yield "error", _text(problem, "red")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _indented(text: Text, margin: int) -> Padding:
    return Padding(text, (0, 0, 0, margin), expand=False)
