"""Measure how a swarm routes and answers, without running its tools."""

from .cases import Case
from .output import describe, to_json, to_junit
from .reading import load_cases
from .results import Attempt, CaseResult, Report
from .running import evaluate
from .saving import save_case

__all__ = [
    "Attempt",
    "Case",
    "CaseResult",
    "Report",
    "describe",
    "evaluate",
    "load_cases",
    "save_case",
    "to_json",
    "to_junit",
]
