"""A timeline in the terminal. All text goes in as a `Segment`, so none of it is read as markup.

Lines are laid out here, since rich's `Text` and `Padding` would take most of the time.
"""

from collections.abc import Iterator
from itertools import islice

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from ..base.text import printable
from .timeline import Message, Row, Timeline, duration

_PLAIN, _BOLD, _DIM = None, Style(bold=True), Style(dim=True)
_WARNING, _ERROR = Style(color="yellow"), Style(color="red")
_AGENT_STYLES = [Style(bold=True, color=name) for name in ("blue", "green", "magenta", "cyan", "yellow")]
_LINE_END, _NO_LEAD = Segment.line(), Segment("")
_LABEL_WIDTH = 14
_NARROWEST = 20


def print_timeline(timeline: Timeline, console: Console | None = None) -> None:
    console = console or Console()
    segments = _segments(timeline, console.width)
    while batch := list(islice(segments, 1000)):  # So that a pager has its first screen at once.
        console.print(Segments(batch), crop=False)


def _segments(timeline: Timeline, width: int) -> Iterator[Segment]:
    styles = {agent: _AGENT_STYLES[at % len(_AGENT_STYLES)] for at, agent in enumerate(timeline.lanes)}
    totals = " · ".join(f"{name}: {value}" for name, value in timeline.totals.items())
    yield from _paragraph(timeline.title, _BOLD, width)
    yield from _paragraph(" → ".join(timeline.path), _PLAIN, width)
    yield from _paragraph(totals, _DIM, width)
    for block in timeline.blocks:
        yield _LINE_END
        if isinstance(block, Message):
            yield from _paragraph(block.speaker, _BOLD, width)
            yield from _paragraph(block.text, _PLAIN, width, Segment("  "))
            continue
        margin, role = "    " * block.depth, " (delegate)" if block.depth else ""
        yield from _paragraph(block.agent, styles[block.agent], width, Segment(margin), role)
        for row in block.rows:
            yield from _heading(row, margin, width)
            for label, value, style in _facts(row):
                lead = Segment(f"{margin}    {label:{_LABEL_WIDTH}}", _DIM)
                yield from _paragraph(value, style, width, lead)


def _heading(row: Row, margin: str, width: int) -> Iterator[Segment]:
    step = row.step
    name = step.model if step.kind == "model" else step.tool
    cost = " · ".join(filter(None, [row.tokens, duration(row.seconds)]))
    return _paragraph(name or "", _BOLD, width, Segment(f"{margin}  {row.number}. {step.kind} "), f"  {cost}")


def _facts(row: Row) -> Iterator[tuple[str, str, Style | None]]:
    step = row.step
    if step.instructions and row.instructed_at == row.number:
        yield "instructions", step.instructions, _PLAIN
    elif step.instructions:
        yield "instructions", f"as in step {row.instructed_at}", _DIM
    if step.aside:
        yield "aside", f"{step.aside} was asked beside the conversation", _PLAIN
    elif step.kind == "model":
        yield "offered", ", ".join(map(str, step.tools or ["no tools"])), _PLAIN
    for cut in step.set_aside or ():
        yield "set aside", cut, _WARNING
    if step.text:
        yield "said", step.text, _BOLD
    for name, arguments in step.calls:
        yield "chose", f"{name}({arguments})", _BOLD
    others = {
        "arguments": step.arguments != "{}" and step.arguments,
        "decision": row.decision,
        "result": row.result,
    }
    for label, value in others.items():
        if value:
            yield label, value, _PLAIN
    for name, value in row.changes:
        yield "context", f"{name} = {value}", _PLAIN
    if row.handoff:
        yield "handoff", f"→ {row.handoff}" + (f": {step.reason}" if step.reason else ""), _BOLD
    if problem := step.error or row.cut_short:
        yield "error", problem, _ERROR


def _paragraph(
    text: str, style: Style | None, width: int, lead: Segment = _NO_LEAD, note: str = ""
) -> Iterator[Segment]:
    """Every line of `text` starts where `lead` ends, so that none can pass for a step of its own."""
    indent = len(lead.text)
    first, *others = _wrapped(printable(text), max(_NARROWEST, width - indent))
    yield lead
    yield Segment(first, style)
    for line in others:
        yield Segment("\n" + " " * indent)
        yield Segment(line, style)
    if note:
        yield Segment(note, _DIM)
    yield _LINE_END


def _wrapped(text: str, width: int) -> Iterator[str]:
    """Broken at spaces where it can be. `textwrap` does not know that some characters take two columns."""
    for line in text.expandtabs().split("\n"):
        line, start = line.rstrip(), 0
        while True:
            fitting = line[start : start + width]
            if not fitting.isascii() and cell_len(fitting) > width:
                fitting = chop_cells(fitting, width)[0]
            end = start + len(fitting)
            if end == len(line):
                yield fitting
                break
            space = line.rfind(" ", start + 1, end + 1)
            yield fitting if space < 0 else line[start:space].rstrip()
            start = end if space < 0 else space + 1
