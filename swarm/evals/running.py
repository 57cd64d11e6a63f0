"""A whole eval: every case, as often as asked, a few at a time."""

import contextvars
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from pydantic_core import to_jsonable_python

from ..agent import Agent, check_agent, names_a_model
from ..base.text import Json, well_formed
from ..core import AsyncSwarm, Swarm
from ..errors import MissingExtraError, SwarmError, UsageError
from ..testing.replaying import order_matters
from .attempts import AttemptRunner, Evaluation
from .baseline import compare, counterparts, load_report
from .cases import Case
from .grading import JUDGE, Verdict
from .hiding import hide_secrets, masker_for
from .names import check_names
from .reading import load_cases
from .results import CaseResult, Report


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
    context: Callable[[None], Any] | None = None,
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
        context: Gives context variables for each attempt, as a worker's does. A case's own go over them.
        max_turns: The most model calls for one user message.
        on_progress: Is told how many attempts have finished, and how many there are.
    """
    if min(repeats, concurrency, max_turns) < 1 or not 0 <= threshold <= 1:
        raise UsageError("repeats, concurrency and max_turns must be at least 1, and threshold from 0 to 1.")
    if isinstance(client, AsyncSwarm):
        raise UsageError("An eval needs a Swarm, not an AsyncSwarm. Async tools work in both.")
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
    if judge_model or model or names_a_model(agent):
        judge.model = judge_model or model or agent.model
    if isinstance(run_tools, str):
        run_tools = [run_tools]
    with ExitStack() as owned:
        client = client if isinstance(client, Swarm) else owned.enter_context(Swarm(client))
        evaluation = Evaluation(client, agent, run_tools, model, judge, max_turns, masker_for(suite), context)
        check_names(suite, evaluation)
        _fill(
            report,
            evaluation,
            suite,
            1 if order_matters() else concurrency,
            on_progress or (lambda done, planned: None),
        )
    report.cases = [case for case in report.cases if case.attempts]
    report.comparison = compare(baseline, report) if baseline else None
    hide_secrets(report, evaluation.masker)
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
    if not counterparts(earlier, report):
        raise UsageError(
            f"The baseline, of {earlier.suite}, has a pass or a failure for none of these cases."
        )
    return earlier


def _fill(
    report: Report,
    evaluation: Evaluation,
    suite: list[Case],
    concurrency: int,
    progress: Callable[[int, int], Any],
) -> None:
    begun: list[AttemptRunner] = []

    def runners() -> Iterator[AttemptRunner]:
        """Round by round, so that an interrupted eval has seen as many different cases as it could."""
        for number, case in enumerate(suite * report.repeats):
            if not evaluation.cancelled:
                begun.append(runner := AttemptRunner(evaluation, case, number))
                yield runner

    finished: list[AttemptRunner] = []
    started = time.perf_counter()
    try:
        progress(0, report.planned)
        with suppress(SwarmError):  # Importing the SDK is no part of the first attempts' latency.
            evaluation.client.client  # noqa: B018
        for done, _ in enumerate(_play(runners(), finished, report.planned, concurrency), 1):
            progress(done, report.planned)
    except KeyboardInterrupt:
        pass
    finally:
        evaluation.cancelled = True
    report.seconds = time.perf_counter() - started
    ended = sorted(finished, key=lambda runner: runner.number)
    for runner in set(begun) - set(ended):
        runner.abandon()
    _collect(report, ended)


def _collect(report: Report, finished: list[AttemptRunner]) -> None:
    results = {case.name: case for case in report.cases}
    is_answered = any(step.response for runner in finished for step in runner.record.steps)
    for runner in finished:
        if not is_answered and isinstance(runner.error, UsageError | MissingExtraError):
            raise runner.error  # No key, say: that is bad input, and not a result.
        results[runner.case.name].attempts.append(runner.attempt)
    report.models = sorted({step.model for runner in finished for step in runner.record.steps if step.model})


def _play(
    runners: Iterator[AttemptRunner], finished: list[AttemptRunner], count: int, concurrency: int
) -> Iterator[None]:
    """Yields as each runner ends. It is in `finished` before that, so that Ctrl-C loses none.

    Daemon threads, not a pool: after Ctrl-C, nobody should wait for a slow model.
    """
    endings: SimpleQueue[BaseException | None] = SimpleQueue()
    taking = threading.Lock()

    def take() -> AttemptRunner | None:
        with taking:
            return next(runners, None)

    def work() -> None:
        try:
            for runner in iter(take, None):
                finished.append(runner.run())
                endings.put(None)
        except BaseException as error:
            endings.put(error)

    if concurrency == 1:  # On the caller's thread, which real tools may need.
        for runner in runners:
            finished.append(runner.run())
            yield
        return
    for _ in range(min(concurrency, count)):
        threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    for _ in range(count):
        if error := _wait(endings):
            raise error
        yield


def _wait(endings: SimpleQueue[BaseException | None]) -> BaseException | None:
    """In short waits. A signal that comes just before one, or to another thread, is handled only after it."""
    while True:
        with suppress(Empty):
            return endings.get(timeout=0.1)
