"""Markdown that arrives in pieces. A finished block is printed once, and only the open one is redrawn."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.segment import Segment, Segments
from rich.table import Table

from ..base.text import printable, well_formed

# rich leaves out HTML, such as <order id>, and link definitions. An entity could spell a control character.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.disable(["entity", "reference"])
_FENCE = re.compile(r"[ \t]*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?!.*`)|~{3,})(.*)")
_PREVIEW_CHARACTERS = 3000
_MAX_BLOCK_CHARACTERS = 50_000  # A longer block is printed as it is: parsers have slow worst cases.


class Blocks:
    """Cuts text where a blank line is followed by an unindented one, outside code fences."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._pieces: list[str] = []
        self._fence: re.Match[str] | None = None

    def add(self, text: str) -> Iterator[str]:
        """Yields the blocks that the text finishes."""
        for piece in re.findall(r"[^\n]*\n|[^\n]+", text):
            after_blank = self._lines and not self._lines[-1].strip() if not self._pieces else False
            if after_blank and not self._fence and not piece[0].isspace():
                yield self.take()
            self._pieces.append(piece)
            if piece.endswith("\n"):
                self._end_line()

    def take(self) -> str:
        block, self._lines, self._pieces = "".join(self._lines + self._pieces), [], []
        return block

    def tail(self, height: int) -> str:
        """The end of the open block, of bounded size. Another thread may call this."""
        lines, fence = self._lines[-height:], self._fence
        text = "".join(line[-_PREVIEW_CHARACTERS:] for line in lines + self._pieces[-_PREVIEW_CHARACTERS:])
        text = text[-_PREVIEW_CHARACTERS:]
        return f"{fence[1]}{fence[2][:40]}\n{text}" if fence and fence[0] not in text else text

    def _end_line(self) -> None:
        line, self._pieces = "".join(self._pieces), []
        self._lines.append(line)
        if fence := _FENCE.match(line):
            if not self._fence:
                self._fence = fence
            elif fence[1].startswith(self._fence[1]) and not fence[2].strip():
                self._fence = None


def render(console: Console, source: str, last_lines: int = 0) -> Segments:
    source = printable(well_formed(source))
    lines = _formatted(console, source) if len(source) <= _MAX_BLOCK_CHARACTERS else []
    lines = lines or [[Segment(line)] for line in source.strip("\n").splitlines()]
    return Segments(segment for line in lines[-last_lines:] for segment in (*line, Segment.line()))


def _formatted(console: Console, source: str) -> list[list[Segment]]:
    """Nothing if words would be lost, as those of "42." (an empty list) or of a surplus table cell."""
    markdown = _Markdown(source)
    lines = [_trimmed(line) for line in console.render_lines(markdown, pad=False)]
    filled = [position for position, line in enumerate(lines) if line]
    kept = [segment.text for line in lines for segment in line]
    kept += [token.info for token in markdown.parsed if token.type == "fence"]
    if not filled or sum(map(str.isalnum, "".join(kept))) < sum(map(str.isalnum, source)):
        return []
    return lines[filled[0] : filled[-1] + 1]


def _trimmed(line: list[Segment]) -> list[Segment]:
    """rich pads lines to the full width, and they would then break when the window narrows."""
    while line and not line[-1].text.strip():
        line.pop()
    return [*line[:-1], line[-1]._replace(text=line[-1].text.rstrip())] if line else line


class _FoldingTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"  # By default a long value is cut short.
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _FoldingTable}

    def __init__(self, source: str) -> None:
        # With no hyperlinks, a link shows where it leads.
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)
        self.parsed = _PARSER.parse(source)
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":  # Models mean their line breaks.
                token.type = "hardbreak"
            elif token.type == "image":
                token.type, token.tag, token.children = "text", "", None
                token.content = f"![{token.content}]({token.attrs['src']})"
            elif token.type == "text":  # An autolink's text has been percent-decoded.
                token.content = printable(token.content)
