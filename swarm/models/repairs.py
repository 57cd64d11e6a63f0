"""A call's name and arguments, mended where they have only one reading. The rest is the model's to correct."""

import json
import re
from collections.abc import Collection
from typing import Any

_NAMESPACE = r"(?:functions?|tools?|tool_calls?|default_api|api|multi_tool_use)(?:[.:/]+|__?)"
_DECORATED = re.compile(
    rf"""[\s"'`]*(?:to=)?(?P<spaced>(?:{_NAMESPACE})*(?P<name>[\w-]+))(?::\d+|\(\))?[\s"'`]*(?P<tail><.*)?""",
    re.S | re.I,
)
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.S)
_ESCAPES = str.maketrans({"\n": r"\n", "\r": r"\r", "\t": r"\t"})
_ODD = re.compile(r"[\n\r\t]|\} *\{")
_BLANK = re.compile(r"\s*")


def tool_meant(name: str, offered: Collection[str]) -> str | None:
    """The one offered tool that a name stands for, without its namespace or a template's tokens."""
    if name in offered:
        return name
    if not (parts := _DECORATED.fullmatch(name[:500])):
        return None
    readings = {parts["name"], re.sub(r"[.:/]+", "_", parts["spaced"])}
    meant = [reading for reading in readings if reading in offered]
    others = {word for word in re.findall(r"[\w-]+", parts["tail"] or "") if word in offered}
    return meant[0] if len(meant) == 1 and others <= readings else None


def may_need_mending(pieces: list[str], size: int, piece: str) -> bool:
    """Whether the next piece of a call's arguments might not belong as it is after `size` characters."""
    if _ODD.search(piece):
        return True
    if not pieces or "{" not in piece:
        return False
    if piece.lstrip().startswith("{") and pieces[-1].rstrip()[-1:] in ("}", ""):
        return True
    return len(piece) >= size and piece.startswith("".join(pieces))


def mended_arguments(pieces: list[str]) -> str:
    """Plain joining is tried first, as `{"a": ` may well go on with `{"a": 1}}`."""
    joined, latest = "".join(pieces), ""
    for piece in pieces:  # Some servers send all that there is so far.
        latest = piece if piece.startswith(latest) else latest + piece
    return _one_object(joined) or _one_object(latest) or joined


def is_sent_again(arguments: str, piece: str) -> bool:
    return _one_object(arguments + piece) is not None


def with_escapes(text: str) -> str:
    """JSON whose strings hold no raw line break or tab."""
    return _STRING.sub(lambda string: string[0].translate(_ESCAPES), text)


def _one_object(text: str) -> str | None:
    """The JSON object that the text holds, once or several times over."""
    if "\\\n" in text.replace("\\\\", ""):  # A backslash and a line break, or a line that goes on?
        return None
    text, decode = with_escapes(text), json.JSONDecoder().raw_decode
    try:
        first, end = decode(text, _past_blanks(text, 0))
        at = _past_blanks(text, end)
        kept = text[:at]
        while at < len(text):
            again, at = decode(text, at)
            if _canonical(again) != _canonical(first):
                return None
            at = _past_blanks(text, at)
        return kept if type(first) is dict else None
    except (ValueError, RecursionError):
        return None


def _past_blanks(text: str, at: int) -> int:
    blanks = _BLANK.match(text, at)
    return blanks.end() if blanks else at


def _canonical(value: Any) -> str:
    """Python takes 1 and true for equal."""
    return json.dumps(value, sort_keys=True)
