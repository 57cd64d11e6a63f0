"""What an eval found. A report's JSON is this model, and reads back as a baseline."""

from collections import Counter
from math import ceil
from statistics import fmean
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, computed_field

from ..prices import total_cost
from ..schemas.steps import ManySteps
from .statistics import Tally, wilson

Status = Literal["error", "fail", "inconclusive", "pass"]
"""`error`: the provider or the program broke. `inconclusive`: the case lacks something. Neither is wrong."""


class Attempt(BaseModel):
    """One run of one case."""

    status: Status
    problems: list[str] = Field(default_factory=list)
    """Why it did not pass, a sentence each."""
    path: list[str] = Field(default_factory=list)
    """The agents that held the conversation, from the first."""
    agent: str | None = None
    """Where it ended. None if that cannot be known."""
    tool: str | None = None
    """The first tool that was called."""
    text: str = ""
    tokens: int = 0
    cost: float | None = None
    """In dollars, without the judge. None if a price is not known."""
    seconds: float = 0
    promised_transfers: int = 0
    bounces: int = 0
    record: ManySteps | None = None
    """Every step, kept only if it did not pass."""


class CaseResult(BaseModel):
    name: str
    source: str
    """Its file and line."""
    input: str
    """The user's last message."""
    expected: dict[str, Any]
    attempts: list[Attempt]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        """A case passes only if every attempt does."""
        seen = {attempt.status for attempt in self.attempts}
        order: tuple[Status, ...] = ("fail", "error", "inconclusive")
        return next((status for status in order if status in seen), "pass")

    @property
    def tally(self) -> Tally:
        counts = Counter(attempt.status for attempt in self.attempts)
        return counts["pass"], counts["pass"] + counts["fail"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interval(self) -> tuple[float, float] | None:
        passes, judged = self.tally
        return wilson(passes / judged, judged) if judged else None

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(problem for attempt in self.attempts for problem in attempt.problems))


class Change(BaseModel):
    """A case whose pass rate differs from the baseline's."""

    name: str
    before: Tally
    after: Tally
    verdict: Literal["regression", "improvement", "noise"]


class Comparison(BaseModel):
    verdict: Literal["regression", "improvement", "noise", "same"]
    before: float | None
    after: float | None
    """The pass rates of the cases that both runs judged."""
    p_value: float
    """How often chance alone would move the whole suite this far in this direction."""
    changes: list[Change]
    unmatched: list[str]
    """Cases that only one of the runs judged."""
    undecided: list[str] = Field(default_factory=list)
    """Those of them that have only errors or are inconclusive now, so that a regression could hide there."""


class Summary(BaseModel):
    counts: dict[Status, int]
    """Of attempts."""
    pass_rate: float | None
    """The mean over cases, of attempts that passed or failed. None if there are none."""
    interval: tuple[float, float] | None
    """95%. Its sample size is the number of cases: repeats of one case are not independent."""
    confusion: dict[str, dict[str, int]]
    """Expected agent, then the agent reached, then the number of attempts."""
    promised_transfers: int
    bounces: int
    tokens: int
    cost: float | None = None
    median_seconds: float
    p95_seconds: float


class Report(BaseModel):
    suite: str
    agent: str
    models: list[str] = Field(default_factory=list)
    repeats: int = 1
    threshold: float = 1
    planned: int
    """The number of attempts, had none been interrupted."""
    seconds: float = 0
    cases: list[CaseResult]
    comparison: Comparison | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interrupted(self) -> bool:
        return sum(len(case.attempts) for case in self.cases) < self.planned

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Only passes count towards the threshold, so errors and inconclusive cases never help."""
        tallies = [case.tally for case in self.cases]
        if self.interrupted or not any(judged for _, judged in tallies):
            return False
        if self.comparison and (self.comparison.verdict == "regression" or self.comparison.undecided):
            return False
        return sum(passes for passes, _ in tallies) / self.planned >= self.threshold

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Summary:
        attempts = [attempt for case in self.cases for attempt in case.attempts]
        counts = Counter(attempt.status for attempt in attempts)
        rates = [passes / judged for passes, judged in (case.tally for case in self.cases) if judged]
        times = sorted(attempt.seconds for attempt in attempts if attempt.status != "error") or [0]
        return Summary(
            counts={status: counts[status] for status in reversed(get_args(Status))},
            pass_rate=fmean(rates) if rates else None,
            interval=wilson(fmean(rates), len(rates)) if rates else None,
            confusion=self._confusion(),
            promised_transfers=sum(attempt.promised_transfers for attempt in attempts),
            bounces=sum(attempt.bounces for attempt in attempts),
            tokens=sum(attempt.tokens for attempt in attempts),
            cost=total_cost([attempt.cost for attempt in attempts if attempt.tokens or attempt.cost]),
            median_seconds=times[ceil(len(times) * 0.5) - 1],
            p95_seconds=times[ceil(len(times) * 0.95) - 1],
        )

    def _confusion(self) -> dict[str, dict[str, int]]:
        rows: dict[str, Counter[str]] = {}
        for case in self.cases:
            expected = case.expected.get("agent") or case.expected.get("path", [None])[-1]
            if expected and (reached := [attempt.agent for attempt in case.attempts if attempt.agent]):
                rows.setdefault(expected, Counter()).update(reached)
        return {expected: dict(row) for expected, row in sorted(rows.items())}
