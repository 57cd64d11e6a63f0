"""Whether a call in a model's text may be a quotation. Anyone can write a message or a web page.

Spacing, order, case, escapes and format are ignored. A false alarm costs only asking again.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from ..base.messages import STANDING
from ..base.text import Json, content_text

_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([nrt]))?")


def may_be_quoted(name: str, arguments: Json, instructions: str, history: list[Json]) -> bool:
    """A message that writes any call to the tool counts, as a model may slip in copying."""
    for message in [{"role": "system", "content": instructions}, *history]:
        is_written, has_arguments = _traces(name, arguments, message)
        if message["role"] in STANDING:  # Instructions name tools and their arguments all the time.
            if is_written and has_arguments:
                return True
        elif is_written or (arguments and has_arguments):
            return True
    return False


def is_copied(name: str, arguments: Json, history: list[Json]) -> bool:
    """Whether a user or a tool has written this very call."""
    foreign = (message for message in history if message["role"] in ("user", "tool"))
    return any(all(_traces(name, arguments, message)) for message in foreign)


def _traces(name: str, arguments: Json, message: Json) -> tuple[bool, bool]:
    """Whether it writes the name as a call does, and whether it holds the name and all of the arguments."""
    content = message.get("content")
    text = _plain(f"{content_text(content)} {content}" if isinstance(content, list) else str(content or ""))
    letters = _letters(text)
    if _letters(_plain(name)) not in letters:
        return False, False
    tool = rf"(?:\w{{1,20}}\.)?{re.escape(name.casefold())}(?![\w-])"
    as_value = rf"""(?:name|tool|function|action|to)["']?[:=]["']?{re.escape(name.casefold())}"""
    is_written = re.search(rf"""(?:[>\]\[]|[:=]\s*+["']|```\w*\s)\s*+{tool}""", text) or re.search(
        as_value, "".join(text.split())
    )
    return bool(is_written), all(_letters(_plain(word)) in letters for word in _words(arguments))


def _words(value: Any) -> Iterator[str]:
    """What no other spelling of a value would change."""
    if isinstance(value, dict):
        yield from value
        yield from _words(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, str):
        yield from value.split()
    elif type(value) is int:
        yield str(value)


def _plain(text: str) -> str:
    """A result is often JSON that holds JSON, or HTML."""
    unescaped = _ESCAPE.sub(_unescaped, html.unescape(text))
    return unicodedata.normalize("NFKC", unescaped).casefold()


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code, 16)) if code else " " * bool(escape[3])


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)
