"""Context variables: the run's own copy, and what tools changed in it."""

import copy
import gc
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from pydantic_core import to_jsonable_python

from ..base.text import Json, clip, well_formed
from ..errors import UsageError

Change = tuple[Any, ...]
"""`(path, value)` sets a value and `(path,)` removes one. A path is a sequence of nested dict keys."""

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
SECRET_NAME = re.compile(
    r"passw|secret|credential|authorization|cookie|(token|(api|access|private).?key)$", re.I
)
SECRET_TEXT = r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|\bsk-[\w-]{16,}"  # A URL's password, or an API key.
_RECORDED_ITEMS = 50
_ABSENT = object()
SHARE_AGENTS = -1
"""A key for a `deepcopy` memo, under which agents are not copied. No object has this id."""


def private_copy(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """A deep copy in which agents, and what cannot be copied (locks, clients), go by reference."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    memo = {SHARE_AGENTS: True} if memo is None else memo
    if id(value) in memo:
        return memo[id(value)]
    if kind is tuple:
        return tuple(private_copy(item, memo) for item in value)
    known = len(memo)
    try:
        if isinstance(value, dict | list):  # Item by item, so that one lock does not share them all.
            clone = memo[id(value)] = value.copy() if kind is dict or kind is list else copy.copy(value)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if type(item) not in _ATOMS:
                    clone[key] = private_copy(item, memo)
            return clone
        return value if _is_live(value, memo) else copy.deepcopy(value, memo)
    except Exception:
        while len(memo) > known:  # Half-made copies.
            memo.popitem()
        return memo.setdefault(id(value), value)


def _is_live(root: Any, copied: dict[int, Any]) -> bool:
    """Whether it holds something that `deepcopy` takes but ruins: an asyncio lock, or what closes itself."""
    queue, seen = [root], {id(root)}
    for value in queue:
        if isinstance(value, type | ModuleType | FunctionType) or hasattr(type(value), "as_tool"):
            continue
        if hasattr(type(value), "__del__") or type(value).__module__.startswith(("asyncio", "anyio")):
            return True
        for part in gc.get_referents(value):
            if type(part) not in _ATOMS and id(part) not in seen and copied.get(id(part), part) is part:
                seen.add(id(part))
                queue.append(part)
    return False


def changes(before: Json, after: Json, path: tuple[Any, ...] = ()) -> Iterator[Change]:
    """What differs, as deep inside dicts as possible: a changed key does not take its siblings along."""
    for key in before.keys() - after.keys():
        yield ((*path, key),)
    for key, value in after.items():
        old = before.get(key, _ABSENT)
        if type(old) is type(value) is dict and len(path) < 8:
            if not _equal(old, value):
                yield from changes(old, value, (*path, key))
        elif not _same(old, value):
            yield (*path, key), private_copy(value)


def lay_over(context: Json, changed: Iterable[Change]) -> None:
    for (*parents, key), *value in changed:
        place = context
        for parent in parents:
            if not isinstance(place.get(parent), dict):
                place[parent] = {}
            place = place[parent]
        if value:
            place[key] = private_copy(value[0])
        else:
            place.pop(key, None)


def survives_json(value: Any, depth: int = 0) -> bool:
    """Whether it comes back from JSON with the same value and the same types."""
    kind = type(value)
    if kind is dict:
        return all(type(key) is str for key in value) and survives_json([*value, *value.values()], depth)
    if kind is list:
        return depth < 100 and all(survives_json(item, depth + 1) for item in value)
    if kind is str:
        return bool(well_formed(value) == value)
    return math.isfinite(value) if kind is float else kind in (int, bool, type(None))


def for_record(changed: Iterable[Change]) -> Json:
    """Changes as a step shows them: dotted paths, JSON values, no secrets, nothing huge."""
    shown = {}
    for path, *value in changed:
        name = well_formed(".".join(map(str, path)))
        shown[name] = _shown(name, value[0]) if value else "<removed>"
    return shown


def _shown(name: str, value: Any, depth: int = 0) -> Any:
    if SECRET_NAME.search(name):
        return "<hidden>"
    if isinstance(value, str):
        return well_formed(clip(re.sub(SECRET_TEXT, "<hidden>", value[:4000]), 2000))
    if isinstance(value, dict | list | tuple | set):
        if len(value) > _RECORDED_ITEMS or depth > 8:
            return f"<{type(value).__name__} of {len(value)}>"
        if isinstance(value, dict):
            return {well_formed(str(key)): _shown(str(key), item, depth + 1) for key, item in value.items()}
        return [_shown("", item, depth + 1) for item in value]
    if type(value).__module__ in ("datetime", "decimal", "uuid") or survives_json(value):
        return to_jsonable_python(value, serialize_unknown=True)
    return f"<{type(value).__name__}>"  # Its repr might show a key.


def _equal(old: Any, new: Any) -> bool:
    try:
        return bool(old == new)
    except Exception:  # Arrays compare item by item, and cycles do not end.
        return False


def _same(earlier: Any, now: Any) -> bool:
    """Equality between a value and its earlier copy, also for objects that define none."""
    pairs, seen = [(earlier, now)], set()
    for old, new in pairs:
        if type(old) is not type(new):
            return False
        if old is new or (id(old), id(new)) in seen or _equal(old, new):
            continue
        if type(old) in _ATOMS:
            return False
        seen.add((id(old), id(new)))
        try:
            pairs += zip(_parts(old), _parts(new), strict=True)
        except Exception:
            return False
    return True


def _parts(value: Any) -> Iterable[Any]:
    """What a copy of the value is built from."""
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple):
        return value
    return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(2)[1:]]


def read_context(context_variables: Any) -> Json:
    if context_variables is not None and not isinstance(context_variables, Mapping):
        raise UsageError(f"context_variables must be a dict, not {type(context_variables).__name__}.")
    if isinstance(context_variables, defaultdict):  # Its tools rely on the default.
        return context_variables.copy()
    return dict(context_variables or {})
