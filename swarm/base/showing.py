"""Context values as a step shows them: dotted paths, JSON values, no secrets, nothing huge."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from .containers import ABSENT, MAPPINGS, Difference, Path, sequence_kind, survives_json
from .secrets import Masker, is_secret_name
from .text import Json, clip, well_formed
from .writes import rearranged, value_at

_MOST_ITEMS = 50
_MOST_CHARACTERS = 2000
_DEEPEST = 8


def shown_changes(changes: list[Difference], given: Json, masker: Masker) -> Json:
    """Steps are stored, so of a list that holds the caller's own items only what is new is shown."""
    pairs: list[tuple[Path, Any]] = []
    for path, old, new in changes:
        callers = value_at(given, path)
        if sequence_kind(callers) and len(callers) and sequence_kind(old) and sequence_kind(new):
            pairs += list(_new_in(path, old, new)) or [(path, f"<{type(new).__name__} of {len(new)}>")]
        else:
            pairs.append((path, new))
    return for_record(pairs, masker)


def _new_in(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any]]:
    position = 0
    for item in rearranged(old, new):
        if "value" in item:
            yield (*path, position), item["value"]
        for write in item.get("writes", ()):
            within_list = "append" in write or "items" in write
            yield (
                (*path, position, *write["path"][1:]),
                "<changed>" if within_list else write.get("value", ABSENT),
            )
        position += item["stop"] - item["start"] if "stop" in item else 1


def for_record(pairs: Iterable[tuple[Path, Any]], masker: Masker | None = None) -> Json:
    """From paths and their values. `ABSENT` reads as removed."""
    masker, pairs = masker or Masker(), list(pairs)
    secret = [any(type(key) is str and is_secret_name(key) for key in path) for path, _ in pairs]
    masker.learn([{key: value} for path, value in pairs for key in path])
    shown = {}
    for (path, value), hide in zip(pairs, secret, strict=True):
        name = masker.known(well_formed(".".join(map(str, path))))
        shown[name] = "<removed>" if value is ABSENT else masker.hidden if hide else _shown(value, masker, 0)
    return shown


def _shown(value: Any, masker: Masker, depth: int) -> Any:
    kind = type(value)
    if issubclass(kind, str):
        return well_formed(clip(masker.text(value), _MOST_CHARACTERS))
    if kind in MAPPINGS or sequence_kind(value):
        if len(value) > _MOST_ITEMS or depth > _DEEPEST:
            return f"<{kind.__name__} of {len(value)}>"
        if kind not in MAPPINGS:
            return [_shown(item, masker, depth + 1) for item in value]
        names = ((masker.known(well_formed(str(key))), item) for key, item in value.items())
        return {
            name: masker.hidden if is_secret_name(name) else _shown(item, masker, depth + 1)
            for name, item in names
        }
    if kind.__module__ in ("datetime", "decimal", "uuid") or survives_json(value):
        return to_jsonable_python(value, serialize_unknown=True)
    return f"<{kind.__name__}>"  # Its repr might show a key.
