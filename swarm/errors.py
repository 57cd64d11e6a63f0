"""What can go wrong, by what the caller can do about it."""

from __future__ import annotations

import importlib
import logging
from types import ModuleType
from typing import Any

logger = logging.getLogger("swarm")


class SwarmError(Exception):
    """Base of this library's errors. Raised mid-run, `response` holds the valid history so far."""

    response: Any = None


class UsageError(SwarmError, ValueError, TypeError):
    """An agent, tool, argument or setting cannot be used as given."""


class ToolError(SwarmError):
    """For tools to raise: its text is sent to the model."""


class ArgumentError(ToolError):
    """The model's call does not fit the tool, so the tool did not run."""


class Blocked(ToolError):
    """For guards to raise. Its text is the reply to the user or, for a call or a result, what the model is told."""

    def __str__(self) -> str:
        return super().__str__().strip() or "Sorry, that is not allowed."


class BlockedAnswer(Blocked):
    """A tool's final result was blocked, which ends the run as a model's blocked answer does."""


class Retry(SwarmError):
    """For an output guard to raise: the model is told why, and is asked again."""


class DisabledError(SwarmError):
    """Neither the agent that has the conversation nor the one that would take over is enabled."""


class ModelError(SwarmError):
    """The server answered, but with a failure or with a reply that was cut off."""


class LoopError(SwarmError):
    """The run goes round in circles."""


class OutputError(SwarmError):
    """The run did not produce the output that was asked for."""


class MCPError(SwarmError):
    """An MCP server could not be reached."""


class ResumeError(SwarmError):
    """The run cannot go on as asked. Nothing was decided."""


class AlreadyDecidedError(ResumeError):
    """The call has been approved, denied or answered before."""


class PendingError(SwarmError):
    """The conversation awaits a decision, and takes no new message until it has one."""


class BusyError(SwarmError):
    """Another runner holds the conversation."""


class StoreError(SwarmError):
    """A conversation could not be read or written."""


class UnknownConversationError(StoreError, LookupError):
    """The store has no conversation with this id."""


class MissingExtraError(SwarmError, ImportError):
    """An optional dependency is not installed."""


def with_notes(error: BaseException) -> str:
    """Its text and its notes, which say what to do next and which `str` leaves out."""
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs the '{extra}' extra of handoff-swarm ({module} could not be imported). "
            f'In your clone of handoff-swarm, run: pip install ".[{extra}]"'
        ) from error
