"""Cases from a file or from dicts. Every complaint names the file, the place and the field."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..base.text import Json
from ..errors import UsageError
from ..loading import load_attribute
from .cases import Case, default_name
from .formats import numbered, read_file
from .rows import is_empty_row, read_row, with_shared

_MOST_COMPLAINTS = 20


def load_cases(
    source: str | Path | Iterable[Case | Json],
    tool_results: Json | None = None,
    *,
    first_agent: str | None = None,
) -> list[Case]:
    """Read and check a file of cases, or cases given as dicts. Raises UsageError.

    Args:
        tool_results: For tools that a case does not answer itself.
        first_agent: The name of the agent that cases start with. To end with it needs no call.
    """
    is_file = isinstance(source, str | Path)
    label = str(source) if is_file else "cases"
    rows = read_file(Path(source)) if isinstance(source, str | Path) else numbered(source)
    cases, complaints = list[Case](), list[str]()
    for place, row in rows:
        if len(complaints) > _MOST_COMPLAINTS:
            break
        if not is_file and is_empty_row(row):
            continue
        try:
            fields = read_row(row) if isinstance(row, dict) and not is_file else row
            case = _case(fields, tool_results, first_agent)
            case.source = case.source or f"{label}, {place}"
            _load_checks(case, Path(label).parent)
            cases.append(case)
        except ValidationError as error:
            complaints += [f"{label}, {place}: {_explain(each)}" for each in error.errors()]
        except UsageError as error:
            complaints.append(f"{label}, {place}: field 'check': {error}")
        except ValueError as error:
            complaints.append(f"{label}, {place}: {error}")
    refuse(complaints)
    if not cases:
        raise UsageError(f"{label} holds no cases.")
    _name(cases)
    return cases


def refuse(complaints: list[str]) -> None:
    if complaints:
        more = ["and more"] if len(complaints) > _MOST_COMPLAINTS else []
        raise UsageError("\n".join(complaints[:_MOST_COMPLAINTS] + more))


def _case(fields: Any, tool_results: Json | None, first_agent: str | None) -> Case:
    if isinstance(fields, Case):
        fields = {name: getattr(fields, name) for name in fields.model_fields_set}
        return Case.model_validate(_with_results(fields, tool_results))
    if not isinstance(fields, dict):
        return Case.model_validate(fields)
    if fields.get("tool", "") is None and "arguments" in fields:
        raise _ambiguous("arguments")
    case = Case.model_validate(_with_results(fields, tool_results))
    _refuse_ambiguous_nulls(case, fields, case.start_agent or first_agent)
    return case


def _with_results(fields: Json, tool_results: Json | None) -> Json:
    return with_shared({"tool_results": tool_results}, fields) if tool_results else fields


def _refuse_ambiguous_nulls(case: Case, fields: Json, first_agent: str | None) -> None:
    """A null `tool` means no call. But it is also how pandas writes a cell that was left empty."""
    *earlier, last = [turn if isinstance(turn, dict) else {} for turn in fields.get("turns") or [{}]]
    holder = first_agent
    for number, (written, (_, expected)) in enumerate(
        zip([*earlier, last | fields], case.script, strict=True)
    ):
        needs_a_call = {
            "calls": "calls" in expected,
            "stop_reason": expected.get("stop_reason") == "pending",
            # An earlier turn may have made the call, unless it says where it ended.
            "agent": expected.get("agent", holder) != holder and (number == 0 or holder is not None),
            "path": number == 0 and len(expected.get("path", ())) > 1,
            "final_context": number == 0 and _changes(expected.get("final_context", {}), case.context),
        }
        if written.get("tool", "") is None and any(needs_a_call.values()):
            raise _ambiguous(next(name for name, needs in needs_a_call.items() if needs))
        holder = expected.get("agent")


def _changes(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return any(_changes(value, given.get(key)) for key, value in wanted.items())
    return bool(wanted != given)


def _ambiguous(field: str) -> ValueError:
    return ValueError(
        f"field 'tool' is null, which is ambiguous beside {field!r}: null expects no call, and that needs one. "
        'Leave `tool` out or make it "" (in pandas, fillna({"tool": ""})), or write none if no call is meant.'
    )


def _load_checks(case: Case, folder: Path) -> None:
    for part in (case, *case.turns):
        if part.check and isinstance(part.check, str):
            part.check = _load_check(part.check, folder)


def _load_check(spec: str, folder: Path) -> Any:
    """Its file is looked for beside the cases first."""
    beside = (folder / spec.rpartition(":")[0]).is_file()
    if not callable(check := load_attribute(str(folder / spec) if beside else spec)):
        raise UsageError(f"{spec} is not a function.")
    return check


def _explain(error: Any) -> str:
    field = ".".join(str(part + 1) if isinstance(part, int) else part for part in error["loc"])
    message = str(error["msg"]).removeprefix("Value error, ").partition(" or instance of _")[0]
    return f"field {field!r}: {message}" if field else message


def _name(cases: list[Case]) -> None:
    """A baseline knows cases by name, so the default does not depend on a case's place."""
    given = Counter(case.name for case in cases if case.name)
    refuse([f"{c.source}: field 'name': {c.name!r} is used twice" for c in cases if given[c.name] > 1])
    taken = set(given)
    for case in cases:
        if not case.name:
            stem = default_name(case.last_input)
            while not case.name or case.name in taken:
                given[stem] += 1
                case.name = stem if given[stem] == 1 else f"{stem} #{given[stem]}"
            taken.add(case.name)
