"""Comparison with an earlier report, case by case."""

import glob
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import ValidationError

from ..base.secrets import HIDDEN
from ..errors import UsageError
from .results import CaseResult, Change, Comparison, Report
from .statistics import Tally, chance_of_drop

SIGNIFICANCE = 0.05


def load_report(path: str | Path) -> Report:
    try:
        return Report.model_validate_json(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        why = " ".join([*map(str, first["loc"]), first["msg"]])
        raise UsageError(f"{path} is not an eval's JSON report: {why}.") from None


def counterparts(baseline: Report, report: Report) -> dict[str, CaseResult]:
    """The cases that the baseline judged, by their names in `report`. An edited case is another case.

    `report` must still hold its secrets: which of them were hidden in the baseline depends on that run.
    """
    by_name = {case.name: case for case in baseline.cases}
    # Hiding may have made their names the same, so these are paired in order.
    renamed = [case for case in baseline.cases if HIDDEN in case.name]
    found = {}
    for case in report.cases:
        named = [by_name[case.name]] if case.name in by_name and HIDDEN not in case.name else []
        if old := next((each for each in named or renamed if _is_same_case(each, case)), None):
            found[case.name] = old
            renamed = [each for each in renamed if each is not old]
    return {name: old for name, old in found.items() if old.tally[1]}


def _is_same_case(old: CaseResult, new: CaseResult) -> bool:
    return _could_be(old.input, new.input) and _could_be(old.expected, new.expected)


def _could_be(masked: Any, clear: Any) -> bool:
    if masked in (HIDDEN, clear):
        return True
    if isinstance(masked, dict) and isinstance(clear, dict):
        return masked.keys() == clear.keys() and all(_could_be(masked[key], clear[key]) for key in masked)
    if isinstance(masked, list) and isinstance(clear, list):
        return len(masked) == len(clear) and all(map(_could_be, masked, clear))
    if isinstance(masked, str) and isinstance(clear, str) and HIDDEN in masked:
        return fnmatchcase(clear, glob.escape(masked).replace(f'"{HIDDEN}"', "*").replace(HIDDEN, "*"))
    return False


def compare(baseline: Report, report: Report) -> Comparison:
    old = counterparts(baseline, report)
    pairs = {
        case.name: (old[case.name].tally, case.tally)
        for case in report.cases
        if case.tally[1] and case.name in old
    }
    # The more cases vary at all, the more often one of them moves far by chance.
    varying = sum(0 < before[0] + after[0] < before[1] + after[1] for before, after in pairs.values())
    changes = [
        Change(name=name, before=before, after=after, verdict=_verdict([(before, after)], varying)[0])
        for name, (before, after) in pairs.items()
        if _rate(before) != _rate(after)
    ]
    verdict, p_value = _verdict(list(pairs.values()), 1)
    if any(change.verdict == "regression" for change in changes):  # Gains elsewhere do not hide it.
        verdict = "regression"
    paired = {id(case) for case in old.values()}
    only_before = [case.name for case in baseline.cases if id(case) not in paired]
    only_now = [case.name for case in report.cases if case.name not in pairs]
    judged_before = old.keys() | {case.name for case in baseline.cases if case.tally[1]}
    return Comparison(
        verdict=verdict if changes else "same",
        before=fmean(_rate(before) for before, _ in pairs.values()) if pairs else None,
        after=fmean(_rate(after) for _, after in pairs.values()) if pairs else None,
        p_value=p_value,
        changes=changes,
        unmatched=list(dict.fromkeys(only_now + only_before)),
        undecided=[case.name for case in report.cases if case.name in judged_before and not case.tally[1]],
    )


def _verdict(pairs: list[tuple[Tally, Tally]], tests: int) -> tuple[Any, float]:
    worse, better = chance_of_drop(pairs), chance_of_drop((after, before) for before, after in pairs)
    if (chance := min(worse, better)) * tests >= SIGNIFICANCE:
        return "noise", chance
    return "regression" if worse < better else "improvement", chance


def _rate(tally: Tally) -> float:
    return tally[0] / tally[1]
