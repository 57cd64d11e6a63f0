"""What a request would be billed, by the vendors' published rules for their caches. Nothing expires here."""

import json
from dataclasses import dataclass

from .scenario import BYTES_PER_TOKEN

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_CONTENT = (
    "name",
    "description",
    "parameters",
    "input_schema",
    "text",
    "content",
    "output",
    "arguments",
    "input",
)


@dataclass(frozen=True)
class Rules:
    fewest_tokens: int
    look_back: int | None
    """How many blocks before a marker a saved prompt may end, and still be found."""
    marks_the_end: bool


RULES = {"claude": Rules(512, 20, marks_the_end=False), "openai": Rules(1024, None, marks_the_end=True)}


def blocks(body):
    """The prompt's pieces in the order that a model reads them, each with whether it has a marker."""
    pieces = [tool.get("function", tool) for tool in body.get("tools", ())]
    for item in (
        {"content": body.get("system") or body.get("instructions")},
        *body.get("messages", ()),
        *body.get("input", ()),
    ):
        content = item.get("content")
        if isinstance(content, list):
            pieces += content
        elif content or item.get("type", "message") != "message":
            pieces.append(item)
        pieces += (call["function"] for call in item.get("tool_calls") or ())
    return [(_text(piece), _is_marked(piece)) for piece in pieces]


def _text(piece):
    """Only what it says counts, so that no API and no library pays for its field names."""
    values = (piece[key] for key in _CONTENT if piece.get(key))
    return "".join(map(_written, values))


def _written(value):
    if isinstance(value, list):
        return "".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _is_marked(piece):
    inner = [each for key in ("content", "output") if isinstance(piece.get(key), list) for each in piece[key]]
    return any(each.get(marker) for each in (piece, *inner) for marker in _MARKERS)


class Cache:
    def __init__(self, vendor):
        self._vendor, self._rules, self._saved = vendor, RULES[vendor], set()

    def usage(self, api, body, reply):
        prefix, size, ends, marks = 0, 0, [], []
        for position, (text, is_marked) in enumerate(blocks(body)):
            prefix, size = hash((prefix, text)), size + len(text.encode())
            ends.append((prefix, size // BYTES_PER_TOKEN))
            marks += [position] * is_marked
        is_explicit = (body.get("prompt_cache_options") or {}).get("mode") == "explicit"
        if body.get("cache_control") or (self._rules.marks_the_end and not is_explicit):
            marks.append(len(ends) - 1)
        if self._vendor == "claude" and api != "messages":  # Its compatible endpoint has no cache.
            marks = []
        marks = [mark for mark in marks if ends[mark][1] >= self._rules.fewest_tokens]
        read = max((tokens for mark in marks for tokens in self._found(ends, mark)), default=0)
        self._saved.update(ends[mark][0] for mark in marks)
        return {
            "prompt_tokens": ends[-1][1],
            "cached_tokens": read,
            "cache_write_tokens": ends[marks[-1]][1] - read if marks else 0,
            "completion_tokens": len(_written(reply if isinstance(reply, str) else dict([reply])))
            // BYTES_PER_TOKEN,
        }

    def _found(self, ends, mark):
        first = 0 if self._rules.look_back is None else max(0, mark - self._rules.look_back)
        return (tokens for prefix, tokens in ends[first : mark + 1] if prefix in self._saved)
