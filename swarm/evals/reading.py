"""Cases from YAML, JSON, JSON Lines and CSV. Every complaint names the file, the place and the field."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ..base.text import Json, clip
from ..errors import UsageError
from ..loading import load_attribute
from .cases import Case, parse_json, unknown
from .sizes import MAX_BYTES, MAX_CASES, MAX_YAML_CHARACTERS, TOO_DEEP, Allowance
from .tables import read_table

Rows = Iterable[tuple[str, Any]]
"""Each case as it was written, after its place in the file."""

_SHARED = {"start_agent": str, "context": dict, "tool_results": dict}
_MOST_COMPLAINTS = 20


def load_cases(source: str | Path | Iterable[Case | Json], tool_results: Json | None = None) -> list[Case]:
    """Read and check a file of cases, or cases given as dicts. Raises UsageError."""
    if isinstance(source, str | Path):
        label, rows = str(source), _read(Path(source))
    else:
        label, rows = "cases", _numbered(source)
    cases, complaints = [], list[str]()
    for place, row in rows:
        if len(complaints) > _MOST_COMPLAINTS:
            break
        try:
            if tool_results and isinstance(row, dict | Case):
                given = (
                    row if isinstance(row, dict) else {key: getattr(row, key) for key in row.model_fields_set}
                )
                row = _merged({"tool_results": tool_results}, given)
            case = Case.model_validate(row)
            cases.append(case.model_copy(update={"source": case.source or f"{label}, {place}"}))
            for part in (cases[-1], *cases[-1].turns):
                if part.check and isinstance(part.check, str):
                    part.check = _load_check(part.check, Path(label).parent)
        except ValidationError as error:
            complaints += [f"{label}, {place}: {_explain(each)}" for each in error.errors()]
        except UsageError as error:
            complaints.append(f"{label}, {place}: field 'check': {error}")
    refuse(complaints)
    if not cases:
        raise UsageError(f"{label} holds no cases.")
    _name(cases)
    return cases


def refuse(complaints: list[str]) -> None:
    if complaints:
        more = ["and more"] if len(complaints) > _MOST_COMPLAINTS else []
        raise UsageError("\n".join(complaints[:_MOST_COMPLAINTS] + more))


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
    for case in cases:
        if not case.name:
            stem = clip(" ".join(case.last_input.split()), 80) or "case"
            given[stem] += 1
            case.name = stem if given[stem] == 1 else f"{stem} #{given[stem]}"


def _read(path: Path) -> Rows:
    if not (reader := _READERS.get(path.suffix.lower())):
        raise UsageError(f"{path}: a file of cases must end in {', '.join(_READERS)}.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"its size is over {MAX_BYTES >> 20} MiB. Split it.")
        allowance, rows = Allowance(), list[tuple[str, Any]]()
        for place, row in reader(path.read_text("utf-8-sig")):
            if len(rows) == MAX_CASES:
                raise ValueError(f"{place}: there are over {MAX_CASES:,} cases. Split the file.")
            allowance.spend(row, place)
            rows.append((place, row))
        return rows
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{place}: not YAML: {error.context or ''} {error.problem}") from None
    except RecursionError:
        raise UsageError(f"{path}: {TOO_DEEP}") from None
    except (ValueError, OverflowError, csv.Error, yaml.YAMLError) as error:
        raise UsageError(f"{path}, {error}") from None


def _numbered(rows: Iterable[Any]) -> Rows:
    return ((f"case {number}", row) for number, row in enumerate(rows, 1))


def _with_shared(document: Any) -> Iterator[Any]:
    """A list of cases, or `cases:` beside what they all share."""
    if document is None or isinstance(document, list):
        return iter(document or [])
    if not isinstance(document, dict) or not isinstance(document.get("cases"), list):
        raise ValueError("top level: must be a list of cases, or have one under `cases`.")
    shared = {key: value for key, value in document.items() if key != "cases"}
    for key, value in shared.items():
        if key not in _SHARED:
            raise ValueError(f"top level: {unknown('field', key, _SHARED)}")
        if not isinstance(value, _SHARED[key]):
            raise ValueError(
                f"top level: field {key!r} must be a {_SHARED[key].__name__}, not {value!r:.60}."
            )
    return (_merged(shared, case) if isinstance(case, dict) else case for case in document["cases"])


def _merged(shared: Json, case: Json) -> Json:
    both = [key for key in shared if isinstance(shared[key], dict) and isinstance(case.get(key), dict)]
    return shared | case | {key: shared[key] | case[key] for key in both}


class _Loader(yaml.SafeLoader):
    """Only what JSON would call a number or a truth value is one: `no`, `007` and `12:30` stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise ValueError(
                f"line {event.start_mark.line + 1}: cases are plain data, with no tag but !!str."
            )
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"line {key.start_mark.line + 1}: a key must be text.")
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: field {key.value!r} is given twice.")
            seen.add(key.value)
        return node


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+][0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})\\Z"), None)


def _yaml(text: str) -> Rows:
    if len(text) > MAX_YAML_CHARACTERS:
        raise ValueError(f"it has over {MAX_YAML_CHARACTERS:,} characters. Split it, or use JSON Lines.")
    loader = _Loader(text)
    if (node := loader.get_single_node()) is None:
        return []
    Allowance().spend(node, "as a whole")  # First, since a merge copies what its aliases name.
    cases = _with_shared(loader.construct_document(node))
    if isinstance(node, yaml.MappingNode):
        node = next(value for key, value in node.value if key.value == "cases")
    return ((f"line {node.value[at].start_mark.line + 1}", case) for at, case in enumerate(cases))


def _json(text: str) -> Rows:
    return _numbered(_with_shared(parse_json(text))) if text.strip() else []


def _json_lines(text: str) -> Rows:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield f"line {number}", parse_json(line, f"line {number}")


_READERS: dict[str, Callable[[str], Rows]] = {
    ".yaml": _yaml,
    ".yml": _yaml,
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".csv": read_table,
    ".tsv": read_table,
}
