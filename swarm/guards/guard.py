"""Asking the app's check, so that every way in which it can go wrong blocks."""

import inspect
import traceback
from collections.abc import Callable
from functools import partial
from types import GeneratorType
from typing import Any, ClassVar

from ..base.effects import Do, Flow
from ..base.text import Json, well_formed
from ..errors import Blocked, UsageError, logger
from ..middleware import Middleware, Reply, Turn


class CheckFailed(Blocked):
    """The check did not come to a verdict."""

    def __init__(self) -> None:
        super().__init__("This could not be checked, so it was stopped.")


class Guard(Middleware):
    edits_requests = False
    verdicts: ClassVar[tuple[type[Exception], ...]] = (Blocked,)
    """What a check may raise on purpose."""
    replaces: ClassVar[bool] = True

    def __init__(self, check: Callable[..., Any]) -> None:
        if not callable(check):
            raise UsageError(f"A guard takes a function, not {type(check).__name__}. Pass f, not f().")
        self.check, self.name = check, str(getattr(check, "__name__", type(check).__name__))
        try:
            names = set(inspect.signature(check).parameters)
        except ValueError:  # Some built-in functions have none.
            names = set()
        self.reads_context, self._takes_turn = "context_variables" in names, "turn" in names
        self._is_flow = inspect.isgeneratorfunction(check)

    def verdict(self, turn: Turn, *given: Any, quietly: bool = False) -> Flow[str | None]:
        """None, or the text to use instead."""
        wanted: Json = {"turn": turn} if self._takes_turn else {}
        if self.reads_context:
            wanted["context_variables"] = turn.context
        try:
            verdict = yield Do(partial(self.check, *given, **wanted), inline=self._is_flow)
            if isinstance(verdict, GeneratorType):
                verdict = yield from verdict
        except self.verdicts:
            raise
        except Exception as error:  # Its own text may quote what was being checked.
            place = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"failed with {type(error).__name__} at {place.filename}, line {place.lineno}"
        else:
            if verdict is None or (self.replaces and isinstance(verdict, str)):
                return verdict and well_formed(verdict)
            problem = f"returned a {type(verdict).__name__}. To pass, return None; to stop, raise Blocked"
        if not quietly:
            logger.error("Guard %s blocked, because it %s.", self.name, problem)
        raise CheckFailed


def rewritten(reply: Reply, content: str | None, calls: list[Json] | None, ending: str | None) -> Reply:
    """Without the model's reasoning and the provider's own fields, which may repeat what was stopped."""
    return Reply(
        {"role": "assistant", "content": content, "tool_calls": calls}, ending, reply.usage, reply.tools
    )
