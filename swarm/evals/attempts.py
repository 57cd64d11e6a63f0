"""One attempt at one case: its turns are played in order, and each is graded as it ends."""

import time
from collections.abc import Iterator
from typing import Any, Self

from ..base.text import Json, clip, well_formed
from ..errors import OutputError
from ..schemas.steps import ManySteps
from .cases import Case
from .grading import OPEN, Seen, grade, question_for_judge
from .results import Attempt
from .stage import Setup, Stage, Stuck


class Play:
    def __init__(self, setup: Setup, case: Case) -> None:
        self.setup, self.case, self.stage = setup, case, Stage(setup, case)
        self.agent = setup.named(case.start_agent) if case.start_agent else setup.agent
        self.history, self.context = case.conversation, case.context
        self.attempt = Attempt(status="pass", path=[self.agent.name])
        self.record = ManySteps()
        self.error: Exception | None = None

    def run(self) -> Self:
        attempt = self.attempt
        try:
            for problem in self._problems():
                attempt.problems.append(problem)
        except Exception as error:
            self.error = error
            attempt.status = "fail" if attempt.status == "fail" else "error"
            attempt.problems.append(clip(f"{type(error).__name__}: {error}", 4000))
        attempt.problems = [well_formed(problem) for problem in attempt.problems]
        attempt.record = None if attempt.status == "pass" else self.record
        return self

    def _problems(self) -> Iterator[str]:
        attempt, script = self.attempt, self.case.script
        for number, (said, expected) in enumerate(script, 1):
            is_last, where = number == len(script), f"Turn {number}: " if len(script) > 1 else ""
            if said:
                self.history = [*self.history, {"role": "user", "content": said}]
            attempt.agent = None
            seen, obstacle = self._turn(is_last and expected.keys() <= {"tool", "arguments"})
            seen.settled = seen.finished or self._has_arrived(seen, expected)
            attempt.path, attempt.text = seen.path, well_formed(seen.text)
            attempt.tool = seen.tool and well_formed(seen.tool)
            doubtful = self._may_be_misinformed(seen)
            attempt.agent = seen.path[-1] if seen.settled and is_last and not doubtful else None
            undecided = not (seen.finished or is_last)
            for finding in self._findings(expected, seen, obstacle):
                if finding is OPEN or doubtful:
                    undecided = True
                else:
                    attempt.status = "fail"
                    yield where + finding
            if undecided and attempt.status != "fail":
                attempt.status = "inconclusive"
                reached = f"It got as far as {' > '.join(seen.path)}." if seen.path[1:] else None
                yield where + " ".join(filter(None, [reached, str(obstacle or ""), self._hidden_context()]))
            if undecided or not seen.finished:
                return

    def _turn(self, first_reply_only: bool) -> tuple[Seen, BaseException | None]:
        """What happened, and what ended it early, if anything did."""
        setup, started, obstacle = self.setup, time.perf_counter(), None
        try:
            response = self.stage.run(
                self.agent,
                self.history,
                self.context,
                max_turns=setup.max_turns,
                model_override=setup.model,
                execute_tools=not first_reply_only,
            )
        except (Stuck, Exception) as error:
            if (response := getattr(error, "response_so_far", None)) is None:  # type: ignore[assignment]
                raise
            obstacle = error
        self.attempt.seconds += time.perf_counter() - started
        self.attempt.tokens += sum(
            step.usage.total_tokens or 0 for step in response.record.steps if step.usage
        )
        if self.record.steps:
            self.record.steps += response.record.steps
        else:
            self.record = response.record.model_copy(update={"steps": list(response.record.steps)})
        if obstacle and not isinstance(obstacle, Stuck | OutputError):
            raise obstacle
        if response.pending and not (obstacle or first_reply_only):
            name = response.pending[0].name
            obstacle = Stuck(
                f"{name} needs approval, which an eval never gives. Give `tool_results: {{{name}: ...}}`."
            )
        self.agent, self.context = response.agent, response.context_variables
        self.history = self.history + response.messages
        finished = obstacle is None and response.stop_reason not in ("pending", "max_turns")
        return Seen(response, self.attempt.path, finished, not self.stage.hidden_context), obstacle

    def _has_arrived(self, seen: Seen, expected: Json) -> bool:
        """Whether a turn that was cut short had reached its final agent."""
        *earlier, last = seen.path
        if (
            not earlier or last != self.agent.name
        ):  # The first may route in a way that its code does not show.
            return False
        if not (exits := self.setup.exits(self.agent)):
            return True
        # The expected agent, which could only have sent the request back, has set to work on it.
        # Another agent may yet send it back, so that is never a wrong route.
        only_back = all(target.name in earlier for targets in exits.values() for target in targets)
        as_expected = expected.get("agent", last) == last and expected.get("path", seen.path) == seen.path
        latest = next(each for each in reversed(self.history) if each["role"] == "assistant")
        called = {call["function"]["name"] for call in latest.get("tool_calls") or ()}
        at_work = bool(called) and called.isdisjoint(exits) and seen.response.stop_reason != "max_turns"
        return only_back and as_expected and at_work

    def _findings(self, expected: Json, seen: Seen, obstacle: BaseException | None) -> Iterator[Any]:
        if isinstance(obstacle, OutputError):
            yield str(obstacle)
        elif seen.response.stop_reason == "max_turns":
            yield f"There was no answer after {self.setup.max_turns} model calls ({' > '.join(seen.path)})."
        elif seen.response.stop_reason in ("length", "content_filter") and not seen.text:
            yield f"The reply was cut off before it said anything ({seen.response.stop_reason})."
        yield from grade(expected, seen)
        if "judge" in expected and seen.finished:
            question = question_for_judge(expected["judge"], self.history)
            verdict = self.stage.run(self.setup.judge, [question], max_turns=self.setup.max_turns).output
            if verdict is None:
                raise OutputError("The judge gave no verdict.")
            if not verdict.passed:
                yield f"The judge says no: {clip(verdict.reason, 500)}"

    def _may_be_misinformed(self, seen: Seen) -> bool:
        """Whether instructions may have been written from a context that lacked something."""
        later = (agent for agent in self.setup.agents if agent.name in seen.path[1:])
        return bool(self.stage.hidden_context) and any(callable(agent.instructions) for agent in later)

    def _hidden_context(self) -> str | None:
        name = self.stage.hidden_context
        return name and (
            f"{name} was followed without being run, so the context is not known. Give `tool_results: "
            f"{{{name}: {{Result: {{agent: ..., context_variables: ...}}}}}}`, or let it run with --run-tool {name}."
        )
