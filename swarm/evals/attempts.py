"""One attempt at one case: its turns are played in order, and each is graded as it ends."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Self

from ..agent import Agent
from ..base.containers import read_context
from ..base.opening import opened_now
from ..base.secrets import Masker
from ..base.text import Json, clip, well_formed
from ..core import Swarm
from ..errors import OutputError
from ..graph import reachable, referred_agents
from ..middleware import Ask, Event, Flow, Middleware, Reply, Request, Turn
from ..schemas.steps import ManySteps, total_usage
from ..testing.replaying import numbered_calls
from ..tools.toolbox import toolbox
from ..types import Response
from .cases import Case
from .grading import OPEN, TurnResult, grade, question_for_judge
from .handoffs import bounces, promised_transfers
from .results import Attempt
from .stand_ins import MissingResult, StandIns


@dataclass
class Evaluation:
    """What all the attempts of one eval share."""

    client: Swarm
    agent: Agent
    run_tools: bool | Collection[str]
    model: str | None
    judge: Agent
    max_turns: int
    masker: Masker
    context: Callable[[None], Any] | None = None
    cancelled: bool = False

    def __post_init__(self) -> None:
        self.agents = reachable([self.agent, *self.client.agents])

    def agent_named(self, name: str) -> Agent:
        return next(agent for agent in self.agents if agent.name == name)


class _Observer(Middleware):
    """Keeps the messages of one run, its delegates' too. Unlike its steps, they hide no secret."""

    edits_requests = False

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.messages: list[Json] = []

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        self._stop_if_cancelled()  # The eval has returned, and a `replay` around it may have ended.
        turn.masker.add_keys(request.endpoint.keys)
        return ask(request)

    def event(self, turn: Turn, event: Event) -> None:
        if event.step:
            self._stop_if_cancelled()
        if event.message:
            self.messages.append(event.message)
        if event.response:
            self.evaluation.masker.adopt(turn.masker)

    def _stop_if_cancelled(self) -> None:
        if self.evaluation.cancelled:
            raise KeyboardInterrupt


class AttemptRunner:
    def __init__(self, evaluation: Evaluation, case: Case, number: int) -> None:
        self.evaluation, self.case, self.number = evaluation, case, number
        self.agent = evaluation.agent_named(case.start_agent) if case.start_agent else evaluation.agent
        self.history, self.context = case.conversation, case.context
        self.attempt = Attempt(status="pass", path=[self.agent.name])
        self.record = ManySteps()
        self.error: Exception | None = None
        self._opened = ExitStack()
        self._hide = evaluation.masker.known

    def run(self) -> Self:
        attempt = self.attempt
        try:
            with numbered_calls(self.number), self._opened:
                shared = self._opened.enter_context(opened_now(self.evaluation.context, None))
                self.context = read_context(shared) | self.context
                self._play_turns()
        except Exception as error:
            self.error = error
            attempt.status = "fail" if attempt.status == "fail" else "error"
            attempt.problems.append(clip(self._hide(f"{type(error).__name__}: {error}"), 4000))
        attempt.problems = [well_formed(problem) for problem in attempt.problems]
        attempt.cost = total_usage(self.record.steps).cost
        attempt.record = None if attempt.status == "pass" else self.record
        return self

    def abandon(self) -> None:
        """From another thread, as its own may wait for a model until the process has ended."""
        with suppress(Exception):  # Its own thread may be doing the same.
            self._opened.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)

    def _play_turns(self) -> None:
        attempt, script = self.attempt, self.case.script
        for number, (said, expected) in enumerate(script, 1):
            is_last = number == len(script)
            where = f"Turn {number}: " if len(script) > 1 else ""
            if said:
                self.history = [*self.history, {"role": "user", "content": said}]
            result = self._play_turn(expected, is_last and expected.keys() <= {"tool", "arguments"})
            result.settled = result.finished or self._has_arrived(result, expected)
            attempt.path, attempt.text = result.path, well_formed(result.text)
            attempt.tool = well_formed(result.tool) if result.tool else None
            attempt.agent = result.path[-1] if result.settled and is_last else None

            undecided = not (result.finished or is_last)
            for finding in self._findings(expected, result):
                if finding is OPEN:
                    undecided = True
                else:
                    attempt.status = "fail"
                    attempt.problems.append(where + finding)
            if undecided and attempt.status != "fail":
                attempt.status = "inconclusive"
                attempt.problems.append(where + _what_is_missing(result))
            if not result.finished:
                return

    def _play_turn(self, expected: Json, first_reply_only: bool) -> TurnResult:
        evaluation, observer = self.evaluation, _Observer(self.evaluation)
        expected_stop = expected.get("stop_reason")
        stand_ins = StandIns(
            self.case.tool_results, evaluation.run_tools, evaluation.agent_named, expected_stop == "pending"
        )
        started, obstacle = time.perf_counter(), None
        try:
            response = Swarm.run(
                evaluation.client,
                self.agent,
                self.history,
                self.context,
                max_turns=evaluation.max_turns,
                model_override=evaluation.model,
                execute_tools=not first_reply_only,
                middleware=[stand_ins, observer],
                first_agent=evaluation.agent,
            )
        except (MissingResult, Exception) as error:
            if not isinstance(so_far := getattr(error, "response_so_far", None), Response):
                raise
            response, obstacle = so_far, error
        self.attempt.seconds += time.perf_counter() - started
        self._note(response, observer)
        if obstacle and not isinstance(obstacle, MissingResult | OutputError):
            raise obstacle
        is_cut_short = (
            response.stop_reason in ("pending", "max_turns") and response.stop_reason != expected_stop
        )
        finished = not (obstacle or is_cut_short)
        return TurnResult(response, observer.messages, self.attempt.path, self._hide, obstacle, finished)

    def _note(self, response: Response, observer: _Observer) -> None:
        steps = response.record.steps
        self.attempt.tokens += sum(step.usage.total_tokens or 0 for step in steps if step.usage)
        self.attempt.promised_transfers += promised_transfers(response)
        self.attempt.bounces += bounces(response)
        self.record = self.record.followed_by(response.record) if self.record.steps else response.record
        self.agent, self.context = response.agent, response.context_variables
        self.history = self.history + response.messages
        self.evaluation.masker.learn(self.context)
        self.evaluation.masker.data(observer.messages)

    def _has_arrived(self, result: TurnResult, expected: Json) -> bool:
        """Whether a turn that was cut short had reached its final agent."""
        *earlier, last = result.path
        # The first agent may route in a way that its code does not show.
        if not earlier or last != self.agent.name:
            return False
        if not (exits := _exits(self.agent)):
            return True
        # The expected agent, which could only have sent the request back, has set to work on it.
        # Another agent may yet send it back, so that is never a wrong route.
        only_back = all(target.name in earlier for targets in exits.values() for target in targets)
        as_expected = expected.get("agent", last) == last and expected.get("path", result.path) == result.path
        latest = next(each for each in reversed(self.history) if each["role"] == "assistant")
        called = {call["function"]["name"] for call in latest.get("tool_calls") or ()}
        at_work = bool(called) and called.isdisjoint(exits) and result.response.stop_reason != "max_turns"
        return only_back and as_expected and at_work

    def _findings(self, expected: Json, result: TurnResult) -> Iterator[str]:
        stop_reason, limit = result.response.stop_reason, self.evaluation.max_turns
        if isinstance(result.obstacle, OutputError):
            yield str(result.obstacle)
        elif stop_reason != expected.get("stop_reason"):
            if stop_reason == "max_turns":
                yield f"There was no answer after {limit} model calls ({' > '.join(result.path)})."
            elif stop_reason == "blocked" and expected:
                yield "A guard blocked it. If that is right, expect `stop_reason: blocked`."
            elif stop_reason in ("length", "content_filter") and not result.text:
                yield f"The reply was cut off before it said anything ({stop_reason})."
        yield from grade(expected, result)
        if "judge" in expected and result.finished:
            yield from self._ask_judge(expected["judge"])

    def _ask_judge(self, rubric: str) -> Iterator[str]:
        evaluation = self.evaluation
        middleware = [StandIns({}, False, evaluation.agent_named), _Observer(evaluation)]
        question = question_for_judge(rubric, self.history)
        try:
            verdict = Swarm.run(
                evaluation.client,
                evaluation.judge,
                [question],
                max_turns=evaluation.max_turns,
                middleware=middleware,
            ).output
        except MissingResult:  # The client has offered the judge a tool of its own.
            verdict = None
        if verdict is None:
            raise OutputError("The judge gave no verdict.")
        if not verdict.passed:
            yield f"The judge says no: {clip(self._hide(verdict.reason), 500)}"


def _exits(agent: Agent) -> dict[str, list[Agent]]:
    """Its tools that may hand the conversation on, and to whom."""
    exits = {}
    for name, tool in toolbox(agent).items():
        if targets := [tool.handoff] if tool.handoff else referred_agents(tool.function):
            exits[name] = targets
    return exits


def _what_is_missing(result: TurnResult) -> str:
    reached = f"It got as far as {' > '.join(result.path)}. " if len(result.path) > 1 else ""
    if result.obstacle or not result.response.pending:
        return f"{reached}{result.obstacle}"
    name = result.response.pending[0].name
    return (
        f"{reached}{name} needs approval, which an eval never gives. "
        f"Expect `stop_reason: pending`, or give `tool_results: {{{name}: ...}}`."
    )
