"""`swarm eval`."""

import atexit
import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, echo

from ..errors import UsageError
from .options import BaseUrlOption, ContextOption, ModelOption, ProviderOption

INTERRUPTED = 130


class _Interrupted(Exception):
    """Tells `record` that it has only a part of the suite."""


def _file(name: str, purpose: str) -> Any:
    return Option(name, metavar="FILE", dir_okay=False, help=purpose)


# fmt: off
def evaluate(
    cases: Annotated[Path, Argument(metavar="CASES", help="A .yaml, .json, .jsonl or .csv file.")],
    agent: Annotated[str, Option("--agent", metavar="AGENT", help="As file.py:attribute or module:attribute.")],
    provider: ProviderOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    context: ContextOption = None,
    judge_model: Annotated[str | None, Option(metavar="NAME", help="The model that grades rubrics.")] = None,
    repeats: Annotated[int, Option(min=1, metavar="N", help="Attempts at each case.")] = 1,
    concurrency: Annotated[int, Option(min=1, metavar="N", help="Attempts at a time.")] = 8,
    max_turns: Annotated[int, Option(min=1, metavar="N", help="Model calls for one user message.")] = 10,
    threshold: Annotated[float, Option(min=0, max=1, metavar="SHARE", help="The share that must pass.")] = 1,
    tool_result: Annotated[list[str] | None, Option(
        metavar="TOOL=TEXT", help="Answer a tool where the case does not. * is every ordinary tool.")] = None,
    run_tool: Annotated[list[str] | None, Option(
        metavar="TOOL", help="Really run this tool, side effects and all. * is every tool.")] = None,
    baseline: Annotated[Path | None, _file("--baseline", "Fail on a regression from this JSON report.")] = None,
    json: Annotated[Path | None, _file("--json", "Write the report as JSON.")] = None,
    junit: Annotated[Path | None, _file("--junit", "Write it as JUnit XML.")] = None,
    html: Annotated[Path | None, _file("--html", "Write it as one HTML page.")] = None,
    record: Annotated[Path | None, _file("--record", "Record the model calls.")] = None,
    replay: Annotated[Path | None, _file("--replay", "Answer the model calls from a recording.")] = None,
) -> None:
    # fmt: on
    """Measure an agent on a file of cases, without running its tools.

    Exits with 0 on a pass, 1 below the threshold or on a regression, and 2 for bad input.
    """
    from .. import Swarm, evals, testing
    from ..loading import load_agent, load_context
    from ..reports import eval_html
    from ..testing.recording import partial_path

    atexit.register(gc.freeze)  # Python's last sweep through the SDK's classes would only delay the exit.
    if record and replay:
        raise UsageError("Give --record or --replay, not both.")
    if bad := [each for each in tool_result or () if "=" not in each]:
        raise UsageError(f"--tool-result takes TOOL=TEXT, not {bad[0]!r}.")
    # A recording that is cut short goes beside the old one.
    partial = partial_path(record) if record else None
    _prepare([json, junit, html, record, partial], kept=[cases, replay, baseline])
    with suppress(_Interrupted), ExitStack() as stack:
        if record or replay:
            stack.enter_context(testing.record(record) if record else testing.replay(replay or ""))
        report = evals.evaluate(
            cases,
            load_agent(agent),
            client=stack.enter_context(Swarm(provider=provider, base_url=base_url)),
            context=load_context(context) if context else None,
            model=model,
            judge_model=judge_model,
            repeats=repeats,
            concurrency=concurrency,
            max_turns=max_turns,
            threshold=threshold,
            baseline=baseline,
            tool_results=dict(each.split("=", 1) for each in tool_result or ()),
            run_tools="*" in (run_tool or ()) or run_tool or False,
            on_progress=stack.enter_context(_progress_bar()),
        )
        if report.interrupted:
            raise _Interrupted
    try:
        for path, render in ((json, evals.to_json), (junit, evals.to_junit), (html, eval_html)):
            if path and report.cases:  # An eval that was stopped at once replaces no earlier report.
                path.write_text(render(report), "utf-8")
    finally:
        echo(evals.describe(report))
    raise Exit(INTERRUPTED if report.interrupted else int(not report.passed))


def _prepare(written: list[Path | None], kept: list[Path | None]) -> None:
    """Find out now, not after the model calls are paid for."""
    taken = [path for path in kept if path]
    with ExitStack() as probes:
        for path in filter(None, written):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                is_new = not path.exists()
                path.open("a").close()
            except OSError as error:
                raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
            if is_new:
                probes.callback(path.resolve().unlink)
            # Only the file system knows of hard links, and whether letter case matters.
            if same := next((other for other in taken if other.exists() and path.samefile(other)), None):
                raise UsageError(f"{same} is named twice, and would be overwritten. Write to another file.")
            taken.append(path)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """While it shows, SIGTERM (a CI job's timeout) keeps the finished cases, as Ctrl-C does."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Evaluating", total=None)
            yield lambda done, planned: bar.update(task, completed=done, total=planned)
    finally:
        signal.signal(signal.SIGTERM, earlier)
