"""Asking the app's check, so that every way in which it can go wrong blocks."""

import inspect
import json
import re
import traceback
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from types import GeneratorType
from typing import Any, ClassVar

from ..agent import Agent
from ..base.effects import Do, Flow, is_async
from ..base.text import Json, well_formed
from ..base.unstarted import take_unstarted
from ..errors import Blocked, UsageError, logger
from ..middleware import Middleware, Reply, Turn

_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")


class CheckFailed(Blocked):
    """The check did not come to a verdict."""

    def __init__(self) -> None:
        super().__init__("This could not be checked, so it was stopped.")


class Guard(Middleware):
    edits_requests = False
    verdicts: ClassVar[tuple[type[Exception], ...]] = (Blocked,)
    """What a check may raise on purpose."""
    parameters: ClassVar[tuple[str, ...]] = ("text",)
    replaces: ClassVar[bool] = True

    def __init__(self, check: Callable[..., Any]) -> None:
        if not callable(check):
            raise UsageError(f"A guard takes a function, not {type(check).__name__}. Pass f, not f().")
        self.check, self.name = check, str(getattr(check, "__name__", type(check).__name__))
        names = self._extras()
        self._takes_context, self._takes_turn = "context_variables" in names, "turn" in names
        self.reads_context = self._takes_context
        """Whether its verdict may depend on more than what it judges, and so holds for nobody else."""
        self._cannot_block = inspect.isgeneratorfunction(check) or is_async(check)

    def _extras(self) -> set[str]:
        try:
            signature = inspect.signature(self.check)
        except ValueError:  # Some built-in functions have none.
            return set()
        names = {"context_variables", "turn"} & signature.parameters.keys()
        try:
            signature.bind(*self.parameters, **dict.fromkeys(names))
        except TypeError:
            raise UsageError(
                f"The guard {self.name}{signature} must take ({', '.join(self.parameters)}), and besides that only "
                "context_variables or turn."
            ) from None
        return names

    def verdict_on(self, turn: Turn, text: str) -> Flow[str | None]:
        """For text that may be JSON, where an escape must not hide a character from the check."""
        plain = _ESCAPES.sub(_unescaped, text) if "\\u" in text else text
        replacement = yield from self.verdict(turn, plain)
        return None if replacement == plain else replacement

    def verdict(self, turn: Turn, *given: Any, quietly: bool = False) -> Flow[str | None]:
        """None, or the text to use instead."""
        wanted: Json = {"turn": _LentTurn(self, turn)} if self._takes_turn else {}
        if self._takes_context:
            wanted["context_variables"] = turn.context
        try:
            take_unstarted()
            verdict = yield Do(partial(_asked, self.check, given, wanted), inline=self._cannot_block)
            if isinstance(verdict, GeneratorType):
                verdict = _complete((yield from verdict))
        except self.verdicts:
            raise
        except _Forgotten:
            problem = "did not wait for turn.ask or wait. Write `yield from` before it, in a function that is not async"
        except Exception as error:  # Its own text may quote what was being checked.
            place = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"failed with {type(error).__name__} at {place.filename}, line {place.lineno}"
        else:
            if verdict is None or (self.replaces and isinstance(verdict, str)):
                return verdict and well_formed(verdict)
            else:
                problem = f"returned a {type(verdict).__name__}. To pass, return None; to stop, raise Blocked"
        finally:
            take_unstarted()  # A forgotten one blocks, and does not also end the run.
        if not quietly:
            logger.error("Guard %s blocked, because it %s.", self.name, problem)
        raise CheckFailed


class _Forgotten(Exception):
    """The check made a flow and did not run it, so its verdict rests on nothing."""


def _asked(check: Callable[..., Any], given: tuple[Any, ...], wanted: Json) -> Any:
    """A forgotten flow shows only on the thread or in the task that the check runs in."""
    verdict = check(*given, **wanted)
    return _awaited(verdict) if inspect.isawaitable(verdict) else _complete(verdict)


async def _awaited(verdict: Awaitable[Any]) -> Any:
    return _complete(await verdict)


def _complete(verdict: Any) -> Any:
    if any(flow is not verdict for flow in take_unstarted()):
        raise _Forgotten
    return verdict


class _LentTurn:
    """The turn as one check gets it, which notes what the check does with it."""

    def __init__(self, guard: Guard, turn: Turn) -> None:
        self._guard, self._turn = guard, turn

    def ask(self, agent: Agent, question: str | Sequence[Json]) -> Flow[str]:
        if callable(agent.instructions):
            self._guard.reads_context = True
        return self._turn.ask(agent, question)

    def __getattr__(self, name: str) -> Any:
        self._guard.reads_context = True
        return getattr(self._turn, name)


def _unescaped(match: re.Match[str]) -> str:
    return json.dumps(json.loads(f'"{match[0]}"'), ensure_ascii=False)[1:-1]


def rewritten(reply: Reply, content: str | None, calls: list[Json] | None, ending: str | None) -> Reply:
    """Without the model's reasoning and the provider's own fields, which may repeat what was stopped."""
    return Reply(
        {"role": "assistant", "content": content, "tool_calls": calls}, ending, reply.usage, reply.tools
    )
