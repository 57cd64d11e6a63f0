"""A run's context variables: its own copy, what tools write to it, and how long each write holds.

A write holds until the caller passes another value at its path than it passed when the tool wrote.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Hashable, Iterator
from typing import Any

from ..base.containers import ABSENT, ATOMS, Difference, Path, differences, private_copy, same
from ..base.text import Json
from ..base.writes import BLOCKED, Write, lay_over, outline, value_at, write_of
from ..errors import UsageError
from . import entries

TOO_DEEP = "A context variable is nested too deeply, or a list that a tool changed holds itself."

Tokens = dict[int, tuple[Any, str]]
"""A name for each of the caller's objects that a tool overwrote. It holds them, so that no id is reused."""


class Context:
    def __init__(self, given: Json, log: list[Write], tokens: Tokens) -> None:
        """`log` has the conversation's writes so far."""
        self._tokens = tokens
        self._digests: dict[Hashable, str] = {}
        self._before: Json | None = None
        self.lent = False
        self.is_shared = False
        """Other delegates' tools may be writing to it at any moment."""
        self._salt = ""
        self.revision: entries.Context = {"kind": "context"}
        """What the caller's values mean for the log."""
        try:
            self.live: Json = private_copy(given) if given else given.copy()
            self.given: Json = private_copy(given) if given else {}
            if log:
                # One salt serves a conversation, so that a value is hashed once however often it was written.
                self._salt = next(filter(None, (write.get("over") for write in log)), "").partition(":")[0]
                lay_over(self.live, self._holding(log), self.given)
        except RecursionError:
            raise UsageError(TOO_DEEP) from None

    def lend(self) -> Json:
        """For code that may write. Only now is a snapshot needed to find out what changes."""
        if self._before is None:
            self._before = private_copy(self.live)
        self.lent = True
        return self.live

    def take_changes(self, updates: Json, may_be_echo: bool) -> list[Difference]:
        """Apply a result's updates. Returns what has changed since the last time."""
        self.lent |= self.is_shared and self._before is not None
        if not (updates or self.lent):
            return []
        was_lent = self.lent
        self.lend().update(updates)
        before, self.lent = self._before, False
        assert before is not None
        now = private_copy(self.live) if self.is_shared else self.live
        changes = differences(before, now) if was_lent else []
        if not (may_be_echo and was_lent):
            # The tool has not seen the context, so an equal value is its own too.
            changes = [change for change in changes if change[0][0] not in updates]
            changes += [((key,), ABSENT, value) for key, value in updates.items()]
        for key in {path[0] for path, _, _ in changes}:
            before.pop(key, None)
            if key in now:
                before[key] = private_copy(now[key])
        return changes

    def write_of(self, change: Difference) -> Write:
        path, old, new = change
        given = value_at(self.given, path)
        write = write_of(path, old, new, ABSENT if old is ABSENT else given)
        write["over"] = self._digest(write, given)
        return write

    def _holding(self, log: list[Write]) -> Iterator[Write]:
        holds: dict[Path, bool] = {}
        """For each value that a tool put there whole. Later writes inside it share its fate."""
        for number, write in _in_force(log):
            path = tuple(write["path"])
            outer = next((holds[path[:end]] for end in range(1, len(path) + 1) if path[:end] in holds), None)
            verdict = self._still_holds(number, write) if outer is None else outer
            if "value" in write:
                holds[path] = verdict
            if verdict:
                yield write
            else:
                self.revision.setdefault("lapsed", []).append(number)

    def _still_holds(self, number: int, write: Write) -> bool:
        given = value_at(self.given, write["path"])
        if given is BLOCKED:
            return False
        if "over" in write:
            if given is ABSENT or self._digest(write, given) == write["over"]:
                return True
            # To pass back what the tool wrote is to agree with it.
            if type(given) not in ATOMS or not same(given, write.get("value", ABSENT)):
                return False
        if write["path"][0] in self.given:  # From now on this stands in, as it must in version 1.
            self.revision.setdefault("over", []).append((number, self._digest(write, given)))
        return True

    def _digest(self, write: Write, given: Any) -> str | None:
        if given is ABSENT or given is BLOCKED:
            return None
        # Nothing tells whether an object stands for the same thing as another did, so the caller's wins.
        # In a list that a tool has only added to or rearranged, its type is enough. So it is for a write of
        # `update`: a log-out must not end because the user is an object.
        by_type = "append" in write or "items" in write or "by_type" in write
        key = by_type, *write["path"]
        if key not in self._digests:
            self._salt = self._salt or os.urandom(16).hex()
            data = ascii((key, outline(given, _type_name if by_type else self._token)))
            self._digests[key] = f"{self._salt}:{hashlib.sha256(f'{self._salt}{data}'.encode()).hexdigest()}"
        return self._digests[key]

    def _token(self, value: Any) -> str:
        return self._tokens.setdefault(id(value), (value, os.urandom(16).hex()))[1]


def _type_name(value: Any) -> str:
    return type(value).__qualname__


def _in_force(log: list[Write]) -> list[tuple[int, Write]]:
    """Without those that have lapsed, or that a later one has replaced, even one that has lapsed since."""
    replaced: set[Path] = set()
    kept = []
    for number in reversed(range(len(log))):
        write, path = log[number], tuple(log[number]["path"])
        if not write.get("lapsed") and not any(path[:end] in replaced for end in range(1, len(path) + 1)):
            kept.append((number, write))
        if "append" not in write:
            replaced.add(path)
    return kept[::-1]
