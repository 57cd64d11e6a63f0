"""The one masker, for all that is kept to be looked at: steps, spans, reports, recordings and saved cases.

It hides a value that stands under a secret's name, and from then on that value wherever it turns up.
What is read back to go on with a conversation never passes through here.
"""

from __future__ import annotations

import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

HIDDEN = "<hidden>"
MAX_DEPTH = 100

_SHORTEST = 6
"""A shorter value turns up in ordinary text by chance, so it is hidden only under its name."""
_SHORTEST_KEY = 10
"""For keys from the environment or a client, where "ollama" and "lm-studio" stand in for none."""

_NAME = re.compile(
    r"(^|_)(password|passwd|passphrase|passcode|secrets?|credentials?|authorization|authentication|cookies?|otp|cvv|cvc)(_|$)"
    r"|(password|secret|token|(api|access|private)_?keys?|[a-z0-9]_key|connection_?string|(^|_)(dsn|pin))$"
)
_NO_SECRET = re.compile(
    r"(sort|primary|foreign|partition|cache|idempotency|public|object|issue|project|lookup)_key$"
    r"|(page|next|continuation|stopping|bos|eos)_token$|_(file|path|dir|name|id|url|at|count|type)$"
)
# Every secret's name holds one of these. Looking for them is far quicker than reading each field.
_HINTS = (
    "pass", "secret", "credential", "auth", "cookie", "token", "key", "connection",
    "otp", "cvv", "cvc", 'pin"', 'dsn"',
)  # fmt: skip
_JSON_FIELD = re.compile(r'"([\w .-]{3,64})"\s*:\s*("(?:[^"\\]|\\.)*+"|\d++)')
_URL_PASSWORD = re.compile(r"://[^/\s:@]*+:[^/\s@]++@")
_API_KEY = re.compile(r"sk-(?<!\wsk-)[\w-]{16,}")


@lru_cache(maxsize=16384)
def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "_", name).lower()
    return bool(_NAME.search(words)) and not _NO_SECRET.search(words)


class Masker:
    """It knows the environment's secrets from the start. `hidden` is what stands in their place."""

    def __init__(self, hidden: str = HIDDEN) -> None:
        self.hidden = hidden
        self._values = _environment_secrets()

    def add_keys(self, keys: Iterable[Any]) -> None:
        """API keys, which have no name."""
        self._add([key.strip() for key in keys if isinstance(key, str) and len(key.strip()) >= _SHORTEST_KEY])

    def learn(self, data: Any) -> None:
        """Note the values that stand under a secret's name, at any depth. No object is looked into."""
        found: list[str] = []
        queue, seen = [(data, False)], set()
        for value, secret in queue:
            if type(value) is str:
                if secret and len(value) >= _SHORTEST:
                    found += _bare(value)
            elif issubclass(type(value), _CONTAINERS) and (id(value), secret) not in seen:
                seen.add((id(value), secret))
                if issubclass(type(value), dict):
                    queue += [(item, _holds_secret(key, secret)) for key, item in dict.items(value)]
                else:
                    queue += [(item, secret) for item in value]
        self._add(found)

    def text(self, text: str) -> str:
        """Free text, which may hold JSON. The secrets that its fields name are learnt too."""
        if ('":' in text or '" :' in text) and _hints_at_a_secret(text):
            text = _JSON_FIELD.sub(self._field, text)
        return self.known(text)

    def known(self, text: str) -> str:
        """Hides the values that are known by now, and those that have the shape of a secret."""
        for value in self._values:
            if value in text:
                text = text.replace(value, self.hidden)
        if "://" in text:
            text = _URL_PASSWORD.sub(f"://{self.hidden}@", text)
        return _API_KEY.sub(self.hidden, text) if "sk-" in text else text

    def data(self, value: Any) -> Any:
        """A copy of plain data. Keys stay, as programs look them up."""
        self.learn(value)
        return self._data(value, False, 0)

    def _data(self, value: Any, secret: bool, depth: int) -> Any:
        if depth > MAX_DEPTH:
            return self.hidden
        if isinstance(value, dict):
            return {
                key: self._data(item, _holds_secret(key, secret), depth + 1) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._data(item, secret, depth + 1) for item in value]
        if secret and not isinstance(value, bool | None):
            return self.hidden
        return self.text(value) if isinstance(value, str) else value

    def _field(self, field: re.Match[str]) -> str:
        name, written = field.groups()
        if not is_secret_name(name):
            return field[0]
        if written.startswith('"'):
            with suppress(ValueError):  # It only looks like JSON.
                self._add([value for value in _bare(json.loads(written)) if len(value) >= _SHORTEST])
        return f'{field[0].removesuffix(written)}"{self.hidden}"'

    def _add(self, values: list[str]) -> None:
        if new := [value for value in values if value not in self._values and value not in self.hidden]:
            self._values = _longest_first([*self._values, *_spellings(new)])


_LABELS = frozenset({"type", "format", "description", "title"})
"""Beside a secret, or in the schema of one, these hold ordinary words."""
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)


def _hints_at_a_secret(text: str) -> bool:
    return any(map(text.lower().__contains__, _HINTS))


def _bare(value: str) -> set[str]:
    return {value, value.removeprefix("Bearer ")}


def _holds_secret(key: Any, inside_one: bool) -> bool:
    if type(key) is not str:
        return inside_one
    return is_secret_name(key) or (inside_one and key not in _LABELS)


def _spellings(values: Iterable[str]) -> Iterator[str]:
    """Each also as JSON writes it."""
    for value in values:
        yield value
        if (escaped := json.dumps(value)[1:-1]) != value:
            yield from (escaped, json.dumps(value, ensure_ascii=False)[1:-1])


def _longest_first(values: Iterable[str]) -> dict[str, None]:
    """So that one which holds another is hidden whole."""
    return dict.fromkeys(sorted(values, key=len, reverse=True))


_environment: tuple[Mapping[Any, Any] | None, dict[str, None]] = (None, {})


def _environment_secrets() -> dict[str, None]:
    """Reading `os.environ` decodes every variable, which would add a twentieth to a short run."""
    global _environment
    now = getattr(os.environ, "_data", os.environ)
    if now != _environment[0]:
        values = (value.strip() for name, value in os.environ.items() if is_secret_name(name))
        _environment = (
            dict(now),
            _longest_first(_spellings(value for value in values if len(value) >= _SHORTEST_KEY)),
        )
    return _environment[1]
