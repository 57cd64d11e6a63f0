"""The options and decisions that a caller passes, checked for their shape."""

from collections.abc import Iterable, Mapping
from math import inf, isnan
from typing import Any, cast

from pydantic_core import to_json

from ..base.text import Json, well_formed
from ..errors import ResumeError, UsageError
from ..tools.output import Output, is_typed, type_name
from ..tools.results import text_and_images
from . import entries
from .dialogue import DENIED

Decisions = dict[str, entries.Decision]
MAX_NAME_LENGTH = 256
_DEFAULTS: Json = {"max_turns": inf, "token_budget": inf, "cost_budget": inf, "execute_tools": True}


def read_options(given: Json) -> entries.Options:
    if unknown := given.keys() - entries.Options.__annotations__:
        raise UsageError(
            f"run() has no option {min(unknown)!r}. Model settings go in Agent(model_settings=...)."
        )
    options = {name: value for name, value in given.items() if value not in (None, _DEFAULTS.get(name))}
    for limit in ("max_turns", "token_budget", "cost_budget"):
        if not isinstance(options.get(limit, 0), int | float) or isnan(options.get(limit, 0)):
            raise UsageError(f"{limit} must be a number, not {options[limit]!r}.")
    if "output_type" in options:
        if is_typed(options["output_type"]):
            Output(options["output_type"])
        options["output_type"] = type_name(options["output_type"])
    return cast(entries.Options, options)


def read_decisions(
    approve: Iterable[str] | str = (),
    deny: Mapping[str, str] | Iterable[str] | None = None,
    results: Mapping[str, Any] | None = None,
    edit: Mapping[str, Mapping[str, Any]] | None = None,
) -> Decisions:
    if isinstance(approve, Mapping | bool):  # {id: False} must not approve.
        raise UsageError("approve= takes a list of call ids. To refuse a call, use deny=.")
    edits = _read_edits(edit or {})
    named: list[tuple[Any, entries.Decision]] = [
        (key, {}) for key in _ids(approve) if not (isinstance(key, str) and key in edits)
    ]
    named += edits.items()
    reasons = deny if isinstance(deny, Mapping) else dict.fromkeys(_ids(deny), "")
    for key, why in reasons.items():
        text = well_formed(f"{DENIED} {why or ''}").strip()
        named.append((key, {"text": text, "error": "denied"}))
    for key, value in (results or {}).items():
        text, images = text_and_images(value)
        named.append((key, {"text": text, "images": images}))
    decisions: Decisions = {}
    for key, decision in named:
        if not isinstance(key, str):
            raise UsageError(
                f"Decisions name calls by id, as in approve=[call.id], not by {type(key).__name__}."
            )
        if decisions.setdefault(key, decision) != decision:
            raise ResumeError(f"Call {key} is given two different decisions.")
    return decisions


def _read_edits(edit: Any) -> Decisions:
    if not (isinstance(edit, Mapping) and all(isinstance(each, Mapping) for each in edit.values())):
        raise UsageError(
            "edit= takes a call's id and all its arguments, as in edit={call.id: {'amount': 50}}."
        )
    try:
        return {key: {"arguments": to_json(dict(arguments)).decode()} for key, arguments in edit.items()}
    except ValueError as error:
        raise UsageError(f"The arguments of an edit must be JSON values: {error}") from None


def read_by(by: Any) -> str | None:
    if by is None or (isinstance(by, str) and by.strip() and len(by) <= MAX_NAME_LENGTH and by.isprintable()):
        return by
    raise UsageError(f"by= is a person's name or id, of 1 to {MAX_NAME_LENGTH} printable characters.")


def _ids(given: Iterable[str] | None) -> Iterable[str]:
    return [given] if isinstance(given, str) else given or ()
