"""A change to the context, written down without any of the caller's own values, and made again later."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, NotRequired, TypedDict
from uuid import UUID

from .containers import (
    ABSENT,
    ATOMS,
    MAPPINGS,
    Path,
    differences,
    private_copy,
    same,
    sequence_kind,
    sequence_like,
)

BLOCKED: Any = object()
"""What stands at a path that leads through something other than a mapping."""

_BUILDERS: dict[str, Callable[[list[Any]], Any]] = {"list": list, "tuple": tuple, "deque": deque, "set": set}
_CONSTANTS = (Enum, str, int, float, date, time, timedelta, Decimal, UUID, PurePath)


class Write(TypedDict):
    """It has one of `value`, `append` and `items`. With none, it removes what is at the path."""

    path: list[Any]
    value: NotRequired[Any]
    append: NotRequired[list[Any]]
    items: NotRequired[list[Item]]
    """The caller's list, rearranged."""
    kind: NotRequired[str]
    """With `items`: list, tuple, deque or set."""
    over: NotRequired[str | None]
    """A salted digest of what the caller passed at the path, or null for nothing. Version 1 has none."""
    by_type: NotRequired[bool]
    """In its digest, an object counts by its type."""
    lapsed: NotRequired[bool]
    """Only in a state, where a later entry has set it."""


class Item(TypedDict, total=False):
    """A `value` of the tool's, the caller's items from `start` to `stop`, or one of them with `writes`."""

    value: Any
    start: int
    stop: int
    writes: list[Write]


def value_at(context: Any, path: Iterable[Any]) -> Any:
    for key in path:
        if type(context) not in MAPPINGS:
            return context if context is ABSENT else BLOCKED
        context = context.get(key, ABSENT)
    return context


def write_of(path: Path, old: Any, new: Any, given: Any) -> Write:
    """What turns `old` into `new`. `given` is what the caller passed at the path."""
    if new is ABSENT:
        return {"path": list(path)}
    if type(old) is type(new) is list and len(new) > len(old) and same(old, new[: len(old)]):
        return {"path": list(path), "append": private_copy(new[len(old) :])}
    if sequence_kind(given) and (kind := sequence_kind(new)):
        return {"path": list(path), "items": list(rearranged(given, new)), "kind": kind}
    return {"path": list(path), "value": private_copy(new)}


def rearranged(given: Any, new: Any) -> Iterator[Item]:
    base, items = _listed(given), _listed(new)
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for at, item in enumerate(base):
        places[outline(item, id)].append(at)
    kept = [found.popleft() if (found := places.get(outline(item, id))) else None for item in items]
    # An item that was changed still holds some of the very values that it held.
    holders: dict[int, list[int]] = defaultdict(list)
    for at in sorted(set(range(len(base))) - set(kept)):
        for leaf in _leaves(base[at]):
            holders[id(leaf)].append(at)
    run: Item = {}
    for item, place in zip(items, kept, strict=True):
        if place is not None and place == run.get("stop"):
            run["stop"] += 1
            continue
        if run:
            yield run
        run = {} if place is None else {"start": place, "stop": place + 1}
        if place is None:
            yield _changed_item(item, base, holders)
    if run:
        yield run


def _changed_item(item: Any, base: list[Any], holders: dict[int, list[int]]) -> Item:
    shared = [holders[id(leaf)] for leaf in _leaves(item) if id(leaf) in holders]
    if not shared:
        return {"value": private_copy(item)}
    at = min(shared, key=len)[0]  # The rarest value tells best which item it was.
    changes = differences({0: base[at]}, {0: item})
    return {"start": at, "writes": [write_of(path, old, new, old) for path, old, new in changes]}


def _leaves(value: Any) -> Iterator[Any]:
    """What the plain containers in a value hold. A value that is none has no leaves."""
    is_mapping = type(value) in MAPPINGS
    for inner in value.values() if is_mapping else value if sequence_kind(value) else ():
        if type(inner) in MAPPINGS or sequence_kind(inner):
            yield from _leaves(inner)
        else:
            yield inner


def _listed(sequence: Any) -> list[Any]:
    """A set has no order of its own that would be the same in another process."""
    return (
        sorted(sequence, key=lambda item: repr(outline(item, type)))
        if type(sequence) is set
        else list(sequence)
    )


def outline(value: Any, name_object: Callable[[Any], Hashable]) -> Hashable:
    """Equal for equal data. `name_object` speaks for an object, which is never looked into."""
    kind = type(value)
    if kind in ATOMS or issubclass(kind, _CONSTANTS):
        return repr(value)
    if kind in MAPPINGS:
        pairs = [(outline(key, name_object), outline(item, name_object)) for key, item in value.items()]
        return "mapping", *sorted(pairs, key=lambda pair: repr(pair[0]))
    if sequence_kind(value) or kind is frozenset:
        items = _listed(set(value) if kind is frozenset else value)
        return "sequence", *(outline(item, name_object) for item in items)
    return "object", name_object(value)


def lay_over(context: Any, writes: Iterable[Write], given: Any) -> None:
    """Make the writes in `context`, which began as a copy of `given`."""
    own: dict[int, Any] = {}

    def owned(place: Any, key: Any, kinds: Iterable[type], empty: Any) -> Any:
        """The caller may hold one container at two paths. Each path has its writes, so it needs its own."""
        held = place.get(key)
        if id(held) not in own:
            held = place[key] = held.copy() if type(held) in kinds else empty
            own[id(held)] = held
        return held

    for write in writes:
        *parents, key = write["path"]
        place = context
        for parent in parents:
            place = owned(place, parent, MAPPINGS, {})
        if "value" in write:
            place[key] = private_copy(write["value"])
        elif "append" in write:
            owned(place, key, [list], []).extend(private_copy(write["append"]))
        elif "items" in write:
            place[key] = _rebuilt(write, value_at(given, write["path"]))
        else:
            place.pop(key, None)


def _rebuilt(write: Write, given: Any) -> Any:
    """If the caller has left its list out, only what tools put into it remains."""
    base, items = _listed(given) if sequence_kind(given) else [], []
    for item in write["items"]:
        if "value" in item:
            items.append(private_copy(item["value"]))
        elif "stop" in item:
            items += private_copy(base[item["start"] : item["stop"]])
        else:
            original = dict(enumerate(base[item["start"] : item["start"] + 1]))
            lay_over(box := private_copy(original), item["writes"], original)
            items += box.values()
    fits = sequence_kind(given) == write["kind"] and (write["kind"] != "tuple" or len(items) == len(base))
    return sequence_like(given, items) if fits else _BUILDERS[write["kind"]](items)


def values_in(write: Write) -> Iterator[Any]:
    """All that storing it would store."""
    if "value" in write:
        yield write["value"]
    yield from write.get("append", ())
    yield from (key for key in write["path"] if type(key) is not int)
    for item in write.get("items", ()):
        yield item.get("value")
        for inner in item.get("writes", ()):
            yield from values_in(inner)
