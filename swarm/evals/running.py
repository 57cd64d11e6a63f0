"""A whole eval: every case, as often as asked, a few at a time."""

import contextvars
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from pydantic_core import to_jsonable_python

from ..agent import Agent, check_agent, names_a_model
from ..base.text import Json, well_formed
from ..core import AsyncSwarm, Swarm
from ..errors import MissingExtraError, SwarmError, UsageError
from ..tools.toolbox import toolbox
from .attempts import AttemptRunner, Evaluation
from .baseline import compare, counterparts, load_report
from .cases import ANY_TOOL, Case, Handoff, unknown
from .grading import JUDGE, Verdict
from .hiding import RunMaskers, hide_secrets, masker_for
from .reading import load_cases, refuse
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
        _check_names(suite, evaluation)
        maskers = _fill(report, evaluation, suite, concurrency, on_progress or (lambda done, planned: None))
    report.cases = [case for case in report.cases if case.attempts]
    report.comparison = compare(baseline, report) if baseline else None
    with evaluation.learning:  # After Ctrl-C, attempts may still be ending.
        hide_secrets(report, evaluation.masker, maskers)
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
) -> RunMaskers:
    """Returns the maskers of each case's runs."""
    # Round by round, so that an interrupted eval has seen as many different cases as it could.
    runners = (
        AttemptRunner(evaluation, case)
        for _ in range(report.repeats)
        for case in suite
        if not evaluation.cancelled
    )
    finished: list[AttemptRunner] = []
    started, answered = time.perf_counter(), False
    progress(0, report.planned)
    try:
        with suppress(SwarmError):  # Importing the SDK is no part of the first attempts' latency.
            evaluation.client.client  # noqa: B018
        for done, runner in enumerate(_play(runners, finished, report.planned, concurrency), 1):
            answered = answered or any(step.response for step in runner.record.steps)
            if isinstance(runner.error, UsageError | MissingExtraError) and not answered:
                raise runner.error  # No key, say: every case would end the same way.
            progress(done, report.planned)
    except KeyboardInterrupt:
        pass
    finally:
        evaluation.cancelled = True
    report.seconds = time.perf_counter() - started
    return _collect(report, finished.copy())


def _collect(report: Report, finished: list[AttemptRunner]) -> RunMaskers:
    results = {case.name: case for case in report.cases}
    maskers: RunMaskers = {name: [] for name in results}
    for runner in finished:
        maskers[runner.case.name].append(runner.maskers)
        results[runner.case.name].attempts.append(runner.attempt)
    report.models = sorted({step.model for runner in finished for step in runner.record.steps if step.model})
    return maskers


def _play(
    runners: Iterator[AttemptRunner], finished: list[AttemptRunner], count: int, concurrency: int
) -> Iterator[AttemptRunner]:
    """Yields each runner as it ends. It is in `finished` before that, so that Ctrl-C loses none.

    Daemon threads, not a pool: after Ctrl-C, nobody should wait for a slow model.
    """
    done: SimpleQueue[AttemptRunner | BaseException] = SimpleQueue()
    taking = threading.Lock()

    def take() -> AttemptRunner | None:
        with taking:
            return next(runners, None)

    def play(runner: AttemptRunner) -> AttemptRunner:
        finished.append(runner.run())
        return runner

    def work() -> None:
        try:
            for runner in iter(take, None):
                done.put(play(runner))
        except BaseException as error:
            done.put(error)

    if concurrency == 1:  # On the caller's thread, which real tools may need.
        yield from map(play, runners)
        return
    for _ in range(min(concurrency, count)):
        threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    for _ in range(count):
        if isinstance(runner := done.get(), BaseException):
            raise runner
        yield runner


def _check_names(cases: list[Case], evaluation: Evaluation) -> None:
    """A name that the swarm lacks is a mistake in the case, found before any call."""
    names = _Names(evaluation)
    complaints = [
        f"{case.source}: field {field!r}: {why}" for case in cases for field, why in names.mistakes(case)
    ]
    if isinstance(evaluation.run_tools, Collection):
        complaints += [f"run_tools: {why}" for tool in evaluation.run_tools for why in names.tool(tool)]
    refuse(complaints)


class _Names:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.agents = [agent.name for agent in evaluation.agents]
        self.parameters: dict[str, list[Json]] = {}
        for agent in evaluation.agents:
            for name, tool in toolbox(agent).items():
                self.parameters.setdefault(name, []).append(tool.schema["function"].get("parameters") or {})

    def mistakes(self, case: Case) -> Iterator[tuple[str, str]]:
        found: list[tuple[str, Iterator[str]]] = [("start_agent", self.given_agent(case.start_agent))]
        for tool, result in case.tool_results.items():
            found.append(("tool_results", self.tool(None if tool == ANY_TOOL else tool)))
            if isinstance(result, Handoff):
                found.append(("tool_results", self.given_agent(result.agent)))
        for _, expected in case.script:
            found.append(("agent", self.agent(expected.get("agent"))))
            found += [("path", self.agent(name)) for name in expected.get("path", ())]
            found.append(("tool", self.tool(expected.get("tool"))))
            found.append(("arguments", self.arguments(expected.get("tool"), expected.get("arguments", {}))))
            found += [("never_calls", self.tool(name)) for name in expected.get("never_calls", ())]
            for name, arguments in expected.get("calls", {}).items():
                found += [("calls", self.tool(name)), ("calls", self.arguments(name, arguments))]
            start = case.start_agent or self.evaluation.agent.name
            if expected.get("path", [start])[0] != start:
                yield "path", f"it must begin with {start}, where the case starts."
        yield from ((field, why) for field, complaints in found for why in complaints)

    def given_agent(self, name: str | None) -> Iterator[str]:
        if name and name not in self.agents:
            yield unknown("agent", name, self.agents)
        elif self.agents.count(name or "") > 1:
            yield f"more than one agent is named {name!r}."

    def agent(self, name: str | None) -> Iterator[str]:
        """A tool that runs may make an agent that no reading of the code finds."""
        if (
            name
            and name not in self.agents
            and not (self.evaluation.run_tools and _is_new(name, self.agents))
        ):
            yield unknown("agent", name, self.agents)

    def tool(self, name: str | None) -> Iterator[str]:
        if name and name not in self.parameters:
            may_appear = self.evaluation.run_tools is True or any(
                each.mcp_connections for each in self.evaluation.agents
            )
            if not (may_appear and _is_new(name, self.parameters)):
                yield unknown("tool", name, self.parameters)

    def arguments(self, tool: str | None, arguments: Json) -> Iterator[str]:
        schemas = self.parameters.get(tool or "", [])
        if schemas and all("properties" in each and not each.get("additionalProperties") for each in schemas):
            known = [name for each in schemas for name in each["properties"]]
            yield from (unknown(f"{tool} parameter", name, known) for name in arguments if name not in known)


def _is_new(name: str, known: Collection[str]) -> bool:
    """Rather than a slip in the spelling of a known one."""
    return not get_close_matches(name.lower(), [each.lower() for each in known], 1, cutoff=0.9)
