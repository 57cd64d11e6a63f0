"""The suites in evals/, replayed from recordings of the real local model."""

from pathlib import Path

import pytest

from swarm import Swarm
from swarm.evals import describe, evaluate
from swarm.loading import load_agent
from swarm.testing import replay

ROOT = Path(__file__).parents[2]


def score(cases):
    return f"{sum(case.status == 'pass' for case in cases)} of {len(cases)}"


@pytest.mark.parametrize(
    ("suite", "agent"), [("support", "triage"), ("airline", "triage"), ("financial", "analyst")]
)
def test_the_recording_gives_the_documented_scores(suite, agent):
    with replay(ROOT / f"evals/recordings/{suite}.jsonl"):
        report = evaluate(
            ROOT / f"evals/{suite}.yaml",
            load_agent(f"examples.{suite}:{agent}"),
            client=Swarm(provider="local"),
        )
    summary = report.summary
    assert summary.counts["error"] == summary.counts["inconclusive"] == 0, describe(report)
    hard = [case for case in report.cases if case.name.startswith("hard:")]
    rate = "{:.0%} ({:.0%} to {:.0%})".format(summary.pass_rate, *summary.interval)
    row = f"| {suite} | {score(report.cases)} | {rate} | {score(hard)} | {summary.tokens:,} |"
    assert row in (ROOT / "docs/performance.md").read_text("utf-8")
