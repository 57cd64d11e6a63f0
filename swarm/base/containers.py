"""Plain containers, which a run copies and compares. Every other object goes by reference, unread.

Types are matched exactly: a subclass, such as an ORM's list of rows, may do something when it is changed.
"""

import math
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Iterable, Mapping
from operator import is_
from typing import Any

from ..errors import UsageError
from .shared_history import SharedHistory
from .text import Json, well_formed

ABSENT: Any = object()
ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
MAPPINGS = frozenset({dict, defaultdict, OrderedDict, Counter, UserDict, ChainMap})
_SEQUENCES: dict[type, str] = {
    list: "list",
    SharedHistory: "list",
    UserList: "list",
    tuple: "tuple",
    deque: "deque",
    set: "set",
}
_COPIED = MAPPINGS.union(_SEQUENCES)
_MAX_STORED_DEPTH = 100

Path = tuple[Any, ...]
"""The keys that lead to a value through nested mappings."""
Difference = tuple[Path, Any, Any]
"""A path, the value that was there, and the one that is. Either may be `ABSENT`."""


def read_context(context_variables: Any) -> Json:
    if context_variables is not None and not isinstance(context_variables, Mapping):
        raise UsageError(f"context_variables must be a dict, not {type(context_variables).__name__}.")
    if type(context_variables) is defaultdict:  # Its tools rely on the default.
        return context_variables.copy()
    return dict(context_variables or {})


def sequence_kind(value: Any) -> str | None:
    """For a plain container that is no mapping."""
    kind = type(value)
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_make")
    return "tuple" if is_named_tuple else _SEQUENCES.get(kind)


def sequence_like(model: Any, items: Iterable[Any]) -> Any:
    kind = type(model)
    if kind is deque:
        return deque(items, model.maxlen)
    return kind(items) if kind in _SEQUENCES else kind._make(items)


def private_copy(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """A copy of the plain containers in a value. Those that were one and the same stay so."""
    kind = type(value)
    if kind not in _COPIED and (kind in ATOMS or not sequence_kind(value)):
        return value
    memo = {} if memo is None else memo
    if id(value) in memo:
        return memo[id(value)]
    if issubclass(kind, tuple):
        return memo.setdefault(id(value), sequence_like(value, [private_copy(item, memo) for item in value]))
    clone = memo[id(value)] = value.copy()
    if kind is ChainMap:
        clone.maps = private_copy(value.maps, memo)
    elif kind is deque:  # Its middle is slow to reach.
        clone.clear()
        clone.extend(private_copy(item, memo) for item in value.copy())
    elif kind is not set:  # What a set holds cannot change.
        # The clone is read, as a thread may change `value`.
        for key, item in clone.items() if kind in MAPPINGS else enumerate(clone):
            if type(item) not in ATOMS:
                clone[key] = private_copy(item, memo)
    return clone


def differences(old: Any, new: Any) -> list[Difference]:
    """Of two mappings, as deep inside as possible: a changed key does not take its siblings along."""
    return _Comparison().mappings(old, new, ())


def same(old: Any, new: Any) -> bool:
    return _Comparison().same(old, new)


class _Comparison:
    def __init__(self) -> None:
        self._alike: set[int] = set()
        """Pairs that are equal, or are being compared. So cycles end, and shared parts are read once."""

    def mappings(self, old: Any, new: Any, path: Path) -> list[Difference]:
        if (pair := _pair(old, new)) in self._alike:
            return []
        self._alike.add(pair)
        found: list[Difference] = [((*path, key), old[key], ABSENT) for key in old if key not in new]
        for key, value in list(new.items()):
            before = old.get(key, ABSENT)
            if before is value or (before is ABSENT and _was_only_read(new, value)):
                continue
            if type(before) in MAPPINGS and type(value) in MAPPINGS:
                found += self.mappings(before, value, (*path, key))
            elif not self.same(before, value):
                found.append(((*path, key), before, value))
        if found:
            self._alike.remove(pair)
        return found

    def same(self, old: Any, new: Any) -> bool:
        kind = type(old)
        if old is new or kind is not type(new):
            return old is new
        if kind in ATOMS:
            return bool(old == new)
        if kind in MAPPINGS:
            return not self.mappings(old, new, ())
        if not (kind is list or sequence_kind(old)) or len(old) != len(new):
            return False
        if all(map(is_, old, new)):  # As in a copy that nobody has touched.
            return True
        if kind is set:
            return bool(old == new)
        if (pair := _pair(old, new)) not in self._alike:
            self._alike.add(pair)
            if not all(map(self.same, old, new)):
                self._alike.remove(pair)
        return pair in self._alike


def _pair(old: Any, new: Any) -> int:
    """A number, as so many tuples would set the garbage collector going."""
    return id(old) << 64 | id(new)


def _was_only_read(mapping: Any, value: Any) -> bool:
    """Reading a key that a defaultdict lacks puts its default there."""
    if type(mapping) is not defaultdict or mapping.default_factory is None:
        return False
    default = mapping.default_factory()
    is_plain = type(default) in ATOMS or type(default) in MAPPINGS or sequence_kind(default)
    return same(default, value) if is_plain else type(default) is type(value)


def survives_json(value: Any, depth: int = 0) -> bool:
    """Whether it comes back from JSON with the same value and the same types."""
    kind = type(value)
    if kind is dict:
        return all(type(key) is str for key in value) and survives_json([*value, *value.values()], depth)
    if kind is list:
        return depth < _MAX_STORED_DEPTH and all(survives_json(item, depth + 1) for item in value)
    if kind is str:
        return bool(well_formed(value) == value)
    return math.isfinite(value) if kind is float else kind in (int, bool, type(None))
