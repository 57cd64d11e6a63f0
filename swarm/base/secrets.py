"""The one masker, for all that is kept to be looked at: steps, spans, reports, recordings and saved cases.

It hides a value that stands under a secret's name, and from then on that value wherever it turns up.
What is read back to go on with a conversation never passes through here.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from pydantic import SecretStr

from .many_strings import PREFIX, ManyStrings

HIDDEN = "<hidden>"
MAX_DEPTH = 100

_SHORTEST = 6
"""A shorter value turns up in ordinary text by chance, so it is hidden only under its name."""
_SHORTEST_KEY = 10
"""For keys from the environment or a client, where "ollama" and "lm-studio" stand in for none."""
_FEW = 100
"""Up to so many values, it is quicker to search a text for each than to go through it once."""

# What a name says of the value under it. Of nested names, the surest counts.
_NOTHING = 0
_UNLESS_A_NUMBER = 1  # tokens
_UNLESS_A_PATH = 2  # pwd
_LIKELY = 3  # It is hidden there. But a plain word, as in `cookie: accepted`, is not hidden elsewhere.
_SURE = 4

_NAMES = (
    (
        _NOTHING,
        r"(sort|primary|foreign|partition|cache|idempotency|public|object|issue|project|lookup)_key$"
        r"|(page|next|continuation|stop|stopping|special|bos|eos)_tokens?$"
        r"|^has_|_(file|path|dir|name|id|url|at|count|type)$"
        r"|_(status|required|enabled|expired|expires|expiry|length|policy|method|scheme|consent)$",
    ),
    (
        _SURE,
        r"(^|_)(passwords?|passwd|passphrase|passcode|secrets?|credentials?|otp|cvv|cvc|pin_(code|number))\d?(_|$)"
        r"|(password|secret|token|connection_?string|_pwd|(^|_)(dsn|pin|jwt))(_value)?$"
        r"|(api|access|private|signing|encryption|master)_?keys?(_value)?$",
    ),
    (_LIKELY, r"(^|_)(authorization|authentication|cookies?)(_|$)|[a-z0-9]_key$"),
    (_UNLESS_A_PATH, r"^pwd$"),
    (_UNLESS_A_NUMBER, r"(^|_)tokens$"),
)
"""The first that fits counts."""
_INSIDE_A_SECRET = dict.fromkeys(("type", "format", "description", "title"), _NOTHING)
_INSIDE_A_SECRET |= dict.fromkeys(("user", "username"), _LIKELY)
"""Beside a secret, or in the schema of one, these hold ordinary words."""
# Every secret's name holds one of these. Looking for them is far quicker than reading each field.
_HINTS = (
    "pass", "secret", "credential", "auth", "cookie", "token", "key", "connection",
    "otp", "cv", "dsn", "jwt", "pwd",
)  # fmt: skip
_PIN = re.compile(r"""pin["'=_]""")
"""Three letters of "shipping" would be a poor hint."""

_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,14}|[A-Z]{,15}")
_NUMBER = re.compile(r"-?[\d.,]*([eE][-+]?\d+)?")
_PATH = re.compile(r"(~|\.\.?|[A-Za-z]:)?[/\\]")
_NEEDS_NO_ESCAPE = re.compile(r"[\w.-]*", re.ASCII)
_URL_PASSWORD = re.compile(r"""://[^/\s:@]*+:(?!\d{1,5}[?#]\w+=)[^/\s@]++(?:@[^/\s@"',]++)*@""")
_API_KEY = re.compile(r"sk-(?<!\wsk-)[\w-]{16,}")

# How a text names a value: a pattern for the name, and one for the value that follows it.
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_SCALAR = rf"{_STRING}|-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?"
_QUOTED_NAME = r"""["']([\w .-]{1,64}+)["']"""
_BYTES = r"""(?:b(?=["']))?+"""
_FIELD = re.compile(rf"{_QUOTED_NAME}\s*+:\s*+{_BYTES}"), re.compile(rf"{_SCALAR}|(?P<opens>[\[{{(])")
_PAIR = re.compile(rf"[\[,] ?[\[(]{_QUOTED_NAME}, ?"), re.compile(rf"(?:{_SCALAR})(?=[\])])")
_ASSIGNMENT = (
    # A quote before a comma or a bracket ends the string that the name stands in.
    re.compile(
        rf"""(?<![\w-])([\w-]{{3,64}}+)(?:=| = (?=["']))(?!=|["'][\s,:\]}})]|(?:None|True|False|null|\1)(?![^\s,)])){_BYTES}"""
    ),
    re.compile(
        rf"""{_STRING}|\\"[^"\\]*+\\"|(?P<opens>[\[{{(][\s\[{{(]*+["']|\[[\d\s.,]++\])"""
        r"""|(?:Bearer )?+[^\s&;"'<\\]*[^\s&;"'<\\.,()\[\]{}]"""
    ),
)
_PIECE = re.compile(rf"""([\s,]*+)(?:({_SCALAR})(\s*+:)?+|(\w++|[^\w"'\\]))""")
"""Of a list or an object: a gap, then a value, a key and its colon, or else a word or a sign. No stray quote."""
_BETWEEN_QUOTES = re.compile(r'(?<=")(?<!\\")(?:[^"\\]|\\.)++(?=")')


@lru_cache(maxsize=16384)
def _meaning(name: str) -> int:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "_", name).lower()
    if not _hints_at_a_secret(f"{words}_"):
        return _NOTHING
    return next((meaning for meaning, pattern in _NAMES if re.search(pattern, words)), _NOTHING)


def is_secret_name(name: str) -> bool:
    """Whatever the value. Under `tokens` or `pwd` that depends on it, which `Masker` looks at."""
    return _meaning(name) >= _LIKELY


def naming_secrets(texts: list[str]) -> list[str]:
    """The texts that `Masker.text` may learn something from."""
    if not _hints_at_a_secret("\n".join(texts)):
        return []
    return [text for text in texts if _hints_at_a_secret(text) and any(map(_meaning, _names_in(text)))]


def _names_in(text: str) -> Iterator[str]:
    if '\\":' in text:  # JSON inside a JSON string.
        yield from _FIELD[0].findall(text.replace("\\", ""))
    for sign, (names, _) in ((":", _FIELD), ("[", _PAIR), ("=", _ASSIGNMENT)):
        if sign in text:
            yield from names.findall(text)


class Masker:
    """It knows the environment's secrets from the start. `hidden` is what stands in their place."""

    _many: ManyStrings | None = None

    def __init__(self, hidden: str = HIDDEN) -> None:
        self.hidden = hidden
        self._values = _environment_secrets()

    def hide(self, value: str | int | None) -> None:
        """From now on hide this value wherever it turns up, however short it is."""
        if value is not None:
            self._add([str(value)])

    def add_keys(self, keys: Iterable[Any]) -> None:
        """API keys, which have no name."""
        self._add([key.strip() for key in keys if isinstance(key, str) and len(key.strip()) >= _SHORTEST_KEY])

    def adopt(self, other: Masker) -> None:
        """Hide all that it hides by now. Only a run's masker knows the client's keys, and what middleware named."""
        with _adding:
            known = [*other._values, *(other._many.strings if other._many else ())]
            if new := [value for value in known if value not in self._values]:
                self._keep(new)

    def learn(self, data: Any) -> None:
        """Note the values that stand under a secret's name, at any depth. No object but a `SecretStr` is looked into."""
        found: list[str] = []
        queue, seen = deque([(data, _NOTHING)]), set()
        while queue:
            value, meaning = queue.popleft()
            kind = type(value)
            if kind is str or kind is int:
                if meaning:
                    found += _to_learn(value, meaning)
            elif (
                issubclass(kind, _CONTAINERS)
                and (mark := (id(value), meaning) if meaning else id(value)) not in seen
            ):
                seen.add(mark)
                if issubclass(kind, dict):
                    for key, item in dict.items(value):
                        if (under := _under(key, meaning)) or type(item) is not str:
                            queue.append((item, under))
                    continue
                for item in value:
                    if meaning or type(item) is not str:
                        queue.append((item, meaning))
                    if type(item) in _PAIRS and _is_named_pair(item):
                        queue.append((item[1], _meaning(item[0])))
            elif kind is SecretStr:
                queue.append((value.get_secret_value(), _SURE))
            elif meaning and kind is bytes:
                queue.append((value.decode(errors="replace"), meaning))
        if found:
            self._add(found)

    def text(self, text: str) -> str:
        """Free text, which may hold JSON, a repr or `name=value`. The secrets that it names are learnt too."""
        # One character is found many times faster than two, so each test begins with one.
        fields = ":" in text and (('"' in text and ('":' in text or '" :' in text)) or "':" in text)
        pairs = "[" in text and ('[["' in text or "[('" in text or "[['" in text)
        assignments = "=" in text
        if (fields or pairs or assignments) and _hints_at_a_secret(text):
            if fields:
                text = self._hide_named(text, *_FIELD)
                if '\\":' in text:
                    text = _BETWEEN_QUOTES.sub(self._hide_escaped, text)
            if pairs:
                text = self._hide_named(text, *_PAIR)
            if assignments and self._hide_named(text, *_ASSIGNMENT) != text:
                # Where a bare value ends is a guess, which must not cut a known one in two.
                return self._hide_named(self.known(text), *_ASSIGNMENT)
        return self.known(text)

    def known(self, text: str) -> str:
        """Hides the values that are known by now, and those that have the shape of a secret."""
        values = self._values  # Read first, as another thread may be moving them to `_many`.
        if self._many:
            text = self._many.replace(text, self.hidden)
        for value in values:
            if value in text:
                text = text.replace(value, self.hidden)
        if "@" in text and "://" in text:
            text = _URL_PASSWORD.sub(f"://{self.hidden}@", text)
        return _API_KEY.sub(self.hidden, text) if "-" in text and "sk-" in text else text

    def data(self, value: Any) -> Any:
        """A copy of plain data. Keys stay, as programs look them up."""
        self.learn(value)
        return self._data(value, _NOTHING, 0)

    def _data(self, value: Any, meaning: int, depth: int, in_list: bool = False) -> Any:
        if depth > MAX_DEPTH:
            return self.hidden
        if isinstance(value, dict):
            return {key: self._data(item, _under(key, meaning), depth + 1) for key, item in value.items()}
        if isinstance(value, _PAIRS):
            if in_list and not meaning and _is_named_pair(value):
                return [self.text(value[0]), self._data(value[1], _meaning(value[0]), depth + 1)]
            return [self._data(item, meaning, depth + 1, True) for item in value]
        if meaning and _is_secret(value, meaning):
            return self.hidden
        return self.text(value) if isinstance(value, str) else value

    def _hide_named(self, text: str, names: re.Pattern[str], values: re.Pattern[str]) -> str:
        pieces, done = [], 0
        found: list[str] = []
        for name in names.finditer(text):
            meaning = _meaning(name[1])
            if not (meaning and name.end() > done and (value := values.match(text, name.end()))):
                continue
            pieces.append(text[done : value.start()])
            if value.lastgroup == "opens":
                hidden, done = self._hide_nested(text, value.start(), meaning, found)
            else:  # In JSON, what replaces a number needs quotes.
                bare_quote = "" if name[0][-1] == "=" else '"'
                hidden, done = self._hide_written(value[0], meaning, bare_quote, found), value.end()
            pieces.append(hidden)
        if found:
            self._add(found)
        return "".join(pieces) + text[done:]

    def _hide_nested(self, text: str, at: int, meaning: int, found: list[str]) -> tuple[str, int]:
        """The list or object that opens here, and where it ends. One that was cut off ends with the text."""
        pieces, outer = [], list[int]()
        while piece := _PIECE.match(text, at):
            (gap, scalar, colon, other), written, at = piece.groups(), piece[0], piece.end()
            if colon:
                meaning = _under(_read(scalar)[1], outer[-1])
            elif scalar and meaning:
                written = gap + self._hide_written(scalar, meaning, '"', found)
            elif other in ("[", "{", "("):
                outer.append(meaning)
            elif other in ("]", "}", ")"):
                meaning = outer.pop()
            pieces.append(written)
            if not outer:
                break
        return "".join(pieces), at

    def _hide_escaped(self, string: re.Match[str]) -> str:
        """JSON inside a JSON string, as the body of an HTTP response often is."""
        if '\\":' in string[0]:
            value = _read(f'"{string[0]}"')[1]
            masked = self.text(value) if value != string[0] else value
            for only_ascii in (True, False):  # A replay needs all else to be spelt as it was.
                if json.dumps(value, ensure_ascii=only_ascii)[1:-1] == string[0]:
                    return json.dumps(masked, ensure_ascii=only_ascii)[1:-1]
        return string[0]

    def _hide_written(self, written: str, meaning: int, bare_quote: str, found: list[str]) -> str:
        mark, value = _read(written)
        if not _is_secret(value, meaning):
            return written
        found += _to_learn(value, meaning)
        mark = mark or bare_quote
        return f"{mark}{self.hidden}{mark}"

    def _add(self, values: list[str]) -> None:
        if new := [value for value in values if value not in self._values and value not in self.hidden]:
            with _adding:
                self._keep(_spellings(new))

    def _keep(self, values: Iterable[str]) -> None:
        every = [*self._values, *values]
        if self._many or len(every) > _FEW:
            self._many = self._many or ManyStrings()
            self._many.add(value for value in every if len(value) >= PREFIX)
            every = [value for value in every if len(value) < PREFIX]
        self._values = _longest_first(every)


_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_PAIRS = (list, tuple)
_adding = threading.Lock()


def _hints_at_a_secret(text: str) -> bool:
    text = text.lower()
    for hint in _HINTS:
        if hint in text:
            return True
    return "pin" in text and _PIN.search(text) is not None


def _under(key: Any, outer: int) -> int:
    if type(key) is not str:
        return outer
    if not outer:
        return _meaning(key)
    return max(_meaning(key), min(outer, _INSIDE_A_SECRET.get(key, outer)))


def _is_named_pair(item: list[Any] | tuple[Any, ...]) -> bool:
    """As in a list of headers."""
    return len(item) == 2 and type(item[0]) is str and _meaning(item[0]) != _NOTHING


def _is_secret(value: Any, meaning: int) -> bool:
    if meaning == _UNLESS_A_NUMBER:
        return isinstance(value, str) and not _NUMBER.fullmatch(value)
    if meaning == _UNLESS_A_PATH and isinstance(value, str):
        return not _PATH.match(value)
    return value is not None and type(value) is not bool


def _to_learn(value: str | int, meaning: int) -> list[str]:
    """What to hide everywhere, of a value under a name that means something."""
    if not _is_secret(value, meaning) or (isinstance(value, int) and value.bit_length() > 1024):
        return []  # Python refuses to write out a huge number.
    text = str(value)
    if len(text) < _SHORTEST or (meaning in (_LIKELY, _UNLESS_A_NUMBER) and _PLAIN_WORD.fullmatch(text)):
        return []
    bare = text.removeprefix("Bearer ")
    return [text, bare] if _SHORTEST <= len(bare) < len(text) else [text]


def _read(written: str) -> tuple[str, str]:
    """The quotation mark around a value in a text, and the value."""
    if written[0] == "\\":  # Inside a JSON string.
        return '\\"', written[2:-2]
    if written[0] not in "\"'":
        return "", unquote(written)
    value = written[1:-1]
    if "\\" in value:
        with suppress(ValueError):  # It is a repr, or only looks like JSON.
            value = json.loads(written if written[0] == '"' else '"' + value.replace("\\'", "'") + '"')
    return written[0], value


def _spellings(values: Iterable[str]) -> Iterator[str]:
    """Each also as JSON, a repr and a URL write it."""
    for value in values:
        yield value
        if not _NEEDS_NO_ESCAPE.fullmatch(value):
            raw = value.encode(errors="replace")
            yield from (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1])
            yield from (repr(value)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw))


def _longest_first(values: Iterable[str]) -> dict[str, None]:
    """So that one which holds another is hidden whole."""
    return dict.fromkeys(sorted(values, key=len, reverse=True))


_environment: tuple[Mapping[Any, Any] | None, dict[str, None]] = (None, {})


def _environment_secrets() -> dict[str, None]:
    """Reading `os.environ` decodes every variable, which would add a twentieth to a short run."""
    global _environment
    now = getattr(os.environ, "_data", os.environ)
    if now != _environment[0]:
        seen = dict(now)  # First, so that a variable which another thread sets meanwhile is found next time.
        values = [
            value
            for name, text in os.environ.items()
            if (meaning := _meaning(name))
            for value in _to_learn(text.strip(), meaning)
        ]
        long_enough = (value for value in values if len(value) >= _SHORTEST_KEY)
        _environment = seen, _longest_first(_spellings(long_enough))
    return _environment[1]
