"""A whole eval: every case, as often as asked, a few at a time."""

import contextvars
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from pydantic_core import to_jsonable_python

from ..agent import Agent, check_agent, names_a_model
from ..base.text import Json, well_formed
from ..core import AsyncSwarm, Swarm
from ..errors import MissingExtraError, SwarmError, UsageError
from .attempts import Play
from .baseline import compare, identity, load_report
from .cases import Case
from .fitting import check_fit
from .grading import JUDGE, Verdict
from .reading import load_cases
from .results import CaseResult, Report
from .stage import Setup


def evaluate(
    cases: str | Path | Iterable[Case | Json],
    agent: Agent,
    *,
    client: Any = None,
    repeats: int = 1,
    concurrency: int = 8,
    threshold: float = 1,
    baseline: Report | str | Path | None = None,
    tool_results: Json | None = None,
    run_tools: bool | Collection[str] = False,
    model: str | None = None,
    judge_model: str | None = None,
    max_turns: int = 10,
    on_progress: Callable[[int, int], Any] | None = None,
) -> Report:
    """Play the cases against `agent`. Bad input raises UsageError; Ctrl-C returns what has finished.

    Args:
        client: A `Swarm`, or anything that `Swarm()` takes as its client.
        threshold: The share of attempts that must pass.
        baseline: An earlier report, or its JSON file. A regression from it fails the eval.
        tool_results: For tools that a case does not answer itself.
        run_tools: The tools that really run, or True for all.
        max_turns: The most model calls for one user message.
        on_progress: Is told how many attempts have finished, and how many there are.
    """
    if min(repeats, concurrency, max_turns) < 1 or not 0 <= threshold <= 1:
        raise UsageError("repeats, concurrency and max_turns must be at least 1, and threshold from 0 to 1.")
    check_agent(agent)
    suite = load_cases(cases, tool_results, first_agent=agent.name)
    report = Report(
        suite=str(cases) if isinstance(cases, str | Path) else "cases",
        agent=agent.name,
        repeats=repeats,
        threshold=threshold,
        planned=len(suite) * repeats,
        cases=[_blank_result(case) for case in suite],
    )
    baseline = None if baseline is None else _comparable(baseline, report)
    judge = Agent(name="Judge", instructions=JUDGE, output_type=Verdict, provider=agent.provider)
    if named := judge_model or model or (names_a_model(agent) and agent.model):
        judge.model = named
    with ExitStack() as owned:
        if isinstance(client, AsyncSwarm):
            raise UsageError("An eval needs a Swarm, not an AsyncSwarm. Async tools work in both.")
        client = client if isinstance(client, Swarm) else owned.enter_context(Swarm(client))
        setup = Setup(
            client, agent, [run_tools] if isinstance(run_tools, str) else run_tools, model, judge, max_turns
        )
        check_fit(suite, setup)
        _fill(report, setup, suite, concurrency, on_progress or (lambda done, planned: None))
    report.cases = [case for case in report.cases if case.attempts]
    report.comparison = compare(baseline, report) if baseline else None
    return report


def _blank_result(case: Case) -> CaseResult:
    *earlier, (_, expected) = case.script
    if any(each for _, each in earlier):
        expected = expected | {"turns": [each for _, each in earlier]}
    expected = to_jsonable_python(
        expected, fallback=lambda each: getattr(each, "__name__", type(each).__name__)
    )
    return CaseResult(
        name=case.name, source=case.source, input=well_formed(case.last_input), expected=expected, attempts=[]
    )


def _comparable(baseline: Report | str | Path, report: Report) -> Report:
    earlier = baseline if isinstance(baseline, Report) else load_report(baseline)
    judged = {case.name: identity(case) for case in earlier.cases if case.tally[1]}
    if not any(judged.get(case.name) == identity(case) for case in report.cases):
        raise UsageError(
            f"The baseline, of {earlier.suite}, has a pass or a failure for none of these cases."
        )
    return earlier


def _fill(
    report: Report, setup: Setup, suite: list[Case], concurrency: int, progress: Callable[[int, int], Any]
) -> None:
    # Round by round, so that an interrupted eval has seen as many different cases as it could.
    results = {case.name: case for case in report.cases}
    plays = (Play(setup, case) for _ in range(report.repeats) for case in suite if not setup.cancelled)
    started, models, answered = time.perf_counter(), set[str](), False
    progress(0, report.planned)
    try:
        with suppress(SwarmError):  # Importing the SDK is no part of the first attempts' latency.
            setup.client.client  # noqa: B018
        for done, play in enumerate(_finished(plays, report.planned, concurrency), 1):
            steps = play.record.steps
            answered = answered or any(step.response for step in steps)
            if isinstance(play.error, UsageError | MissingExtraError) and not answered:
                raise play.error  # No key, say: every case would end the same way.
            models.update(step.model for step in steps if step.model)
            results[play.case.name].attempts.append(play.attempt)
            progress(done, report.planned)
    except KeyboardInterrupt:
        pass
    finally:
        setup.cancelled = True
    report.seconds, report.models = time.perf_counter() - started, sorted(models)


def _finished(plays: Iterator[Play], count: int, concurrency: int) -> Iterator[Play]:
    """Daemon threads, not a pool: after Ctrl-C, nobody should wait for a slow model."""
    done: SimpleQueue[Play | BaseException] = SimpleQueue()
    taking = threading.Lock()

    def take() -> Play | None:
        with taking:
            return next(plays, None)

    def work() -> None:
        try:
            for play in iter(take, None):
                done.put(play.run())
        except BaseException as error:
            done.put(error)

    if concurrency == 1:  # On the caller's thread, which real tools may need.
        yield from (play.run() for play in plays)
        return
    for _ in range(min(concurrency, count)):
        threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    for _ in range(count):
        if isinstance(play := done.get(), BaseException):
            raise play
        yield play
