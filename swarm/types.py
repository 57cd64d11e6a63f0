"""What tools return and what runs return."""

from __future__ import annotations

import base64
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NewType, Self

from pydantic import Field, model_validator

from .agent import Agent as Agent
from .base.containers import private_copy
from .base.messages import said, text_of
from .errors import UsageError
from .schemas.base_schemas import Schema, UsageInfo
from .schemas.steps import ManySteps

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionMessage as ChatCompletionMessage
    from openai.types.chat import ChatCompletionMessageToolCall as ChatCompletionMessageToolCall
    from openai.types.chat.chat_completion_message_tool_call import Function as Function

AgentFunction = Callable[..., Any]
StopReason = Literal[
    "answer", "pending", "stopped", "max_turns", "token_budget", "length", "content_filter", "refusal",
    "blocked", "human", "cost_budget",
]  # fmt: skip
Need = Literal["approval", "result"]

CallId = NewType("CallId", str)
"""A parameter with this annotation is hidden from the model and gets the call's stable, unique id."""


class Result(Schema):
    """A tool's value together with a handoff, context updates, or the end of the run."""

    value: Any = ""
    agent: Agent | None = None
    context_variables: dict[Any, Any] = Field(default_factory=dict)
    final: bool = False

    @model_validator(mode="before")
    @classmethod
    def _warn_of_unknown_keywords(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := given.keys() - cls.__pydantic_fields__.keys()):
            warnings.warn(f"Result ignores unknown keywords: {', '.join(sorted(unknown))}", stacklevel=3)
        return given


@dataclass(frozen=True)
class Image:
    """An image for a tool to return, alone or in a list with text. `url` is a web or data URL."""

    url: str

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png") -> Image:
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")

    @classmethod
    def from_file(cls, path: str | Path) -> Image:
        import mimetypes

        media_type = mimetypes.guess_type(path)[0] or ""
        if not media_type.startswith("image/"):
            raise UsageError(f"{path} is not named like an image. Use Image.from_bytes with its media type.")
        return cls.from_bytes(Path(path).read_bytes(), media_type)


class PendingCall(Schema):
    """A tool call that waits for `resume`."""

    id: str
    """Ours, and never repeated. Decisions name it."""
    name: str
    arguments: Any
    """Parsed. With `execute_tools=False`, arguments that are no JSON object stay text."""
    needs: Need
    agent: str
    tool_call_id: str
    """The provider's id, as it stands in the messages."""


class Snapshot(Schema):
    """How a stored conversation stands, as far as can be told without its agents."""

    agent: str
    messages: list[Any]
    pending: list[PendingCall]
    stop_reason: StopReason | None
    """`None` while it runs, or if it was interrupted."""


class Response(Schema):
    messages: list[Any] = Field(default_factory=list)
    """The messages that this `run` or `resume` added. From `load`, the whole conversation."""
    agent: Agent = None  # type: ignore[assignment]  # Only hand-built responses lack one.
    context_variables: dict[Any, Any] = Field(default_factory=dict)
    output: Any = None
    usage: UsageInfo = Field(default_factory=UsageInfo)
    record: ManySteps = Field(default_factory=ManySteps, repr=False)
    pending: list[PendingCall] = Field(default_factory=list)
    stop_reason: StopReason | None = None
    """`None` if the run failed or was interrupted."""
    conversation_id: str | None = None
    state: Any = Field(default=None, repr=False, exclude=True)
    """What `resume` goes on from. Opaque."""

    @property
    def text(self) -> str:
        """All that agents said to the user in these messages."""
        return "\n\n".join(map(text_of, said(self.messages)))

    @model_validator(mode="before")
    @classmethod
    def _allow_no_agent(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("agent", True) is None:
            return {key: value for key, value in given.items() if key != "agent"}
        return given

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """The agent, and the objects in the context, go by reference here too."""
        memo = {} if memo is None else memo
        memo.setdefault(id(self.agent), self.agent)
        memo.setdefault(id(self.context_variables), private_copy(self.context_variables))
        return super().__deepcopy__(memo)


def __getattr__(name: str) -> Any:
    # Swarm programs import these from here. They are fetched on demand, as openai is slow to import.
    if name not in ("ChatCompletionMessage", "ChatCompletionMessageToolCall", "Function"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from openai.types import chat
    from openai.types.chat.chat_completion_message_tool_call import Function

    return Function if name == "Function" else getattr(chat, name)
