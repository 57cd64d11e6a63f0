"""A report without its secrets. They are hidden last, as grading and the baseline go by the real values."""

from collections.abc import Iterable
from typing import Any

from ..base.secrets import Masker
from ..base.text import Json
from ..schemas.steps import ManySteps
from .cases import Case, Handoff, default_name
from .results import Attempt, CaseResult, Report

_NAMES = {"tool", "never_calls", "agent", "path", "stop_reason"}
"""Expectations that hold only the names of agents and tools."""


def masker_for(cases: Iterable[Case]) -> Masker:
    """It knows what the cases name as secret. A tool's own name, such as reset_password, marks nothing."""
    masker = Masker()
    for case in cases:
        results = [dict(each) if isinstance(each, Handoff) else each for each in case.tool_results.values()]
        masker.learn([case.context, results])
        for text in (*results, *(said for said, _ in case.script)):
            if isinstance(text, str):
                masker.text(text)
        masker.data(case.conversation)
        for _, expected in case.script:
            masker.learn([expected | {"calls": list(expected.get("calls", {}).values())}])
    return masker


def hide_secrets(report: Report, masker: Masker) -> None:
    names = {}
    for case in report.cases:
        name = case.name
        for attempt in case.attempts:
            _hide_in_attempt(attempt, masker)
        _hide_in_case(case, masker)
        names[name] = case.name
    if comparison := report.comparison:
        for change in comparison.changes:
            change.name = names[change.name]
        comparison.undecided = [names[name] for name in comparison.undecided]
        comparison.unmatched = [names.get(name) or masker.text(name) for name in comparison.unmatched]


def _hide_in_case(case: CaseResult, masker: Masker) -> None:
    hidden_input = masker.text(case.input)
    # A name that is made from the input may have been cut in the middle of a secret.
    case.name = masker.text(case.name.replace(default_name(case.input), default_name(hidden_input), 1))
    case.input, case.expected = hidden_input, _hidden_expectations(case.expected, masker)


def _hide_in_attempt(attempt: Attempt, masker: Masker) -> None:
    attempt.text = masker.text(attempt.text)
    attempt.problems = [masker.known(problem) for problem in attempt.problems]
    if attempt.record:
        attempt.record = ManySteps.model_validate(masker.data(attempt.record.model_dump()))


def _hidden_expectations(expected: Json, masker: Masker) -> Json:
    hidden: dict[str, Any] = {}
    for field, value in expected.items():
        if field == "turns":
            hidden[field] = [_hidden_expectations(turn, masker) for turn in value]
        elif field == "calls":
            hidden[field] = {tool: masker.data(arguments) for tool, arguments in value.items()}
        else:
            hidden[field] = value if field in _NAMES else masker.data(value)
    return hidden
