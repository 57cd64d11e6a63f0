"""Chat Completions shapes: what the server speaks, and what a step's record holds."""

import os
import time
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ..prices import cost_of, total_cost


def new_id() -> str:
    return os.urandom(16).hex()


def _now() -> int:
    return int(time.time())


class Schema(BaseModel):
    model_config = ConfigDict(defer_build=True)  # Keeps `import swarm` fast.


class ModelCard(Schema):
    id: str
    object: Literal["model"] = "model"
    created: int = Field(default_factory=_now)
    owned_by: str = "swarm"


class TextContent(Schema):
    type: Literal["text"] = "text"
    text: str


class ImageUrl(Schema):
    url: str
    detail: str | None = None


class ImageUrlContent(Schema):
    type: Literal["image_url"] = "image_url"
    image_url: ImageUrl


ContentItem = TextContent | ImageUrlContent


class ChatMessageInput(Schema):
    role: Literal["user", "assistant", "system"]
    content: str | Annotated[list[ContentItem], Field(fail_fast=True)]


class ChatCompletionRequest(Schema):
    model: str
    messages: list[ChatMessageInput]
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    stream: bool | None = False
    repetition_penalty: Annotated[float, Field(gt=0)] | None = None


Tokens = Annotated[int, Field(ge=0)] | None


class Bill(NamedTuple):
    """All that it takes to price one model call, which is done only when someone asks."""

    provider: str | None
    model: str | None
    counts: dict[str, Any] | None
    at: float | None
    known: float | None

    @property
    def cost(self) -> float | None:
        return cost_of(self.provider, self.model, self.counts, self.at) if self.known is None else self.known


class UsageInfo(Schema):
    """Token counts. `None` means that the server did not report the count."""

    prompt_tokens: Tokens = None
    completion_tokens: Tokens = None
    total_tokens: Tokens = None
    cached_tokens: Tokens = None
    reasoning_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cache_write_1h_tokens: Tokens = None
    """Those of the writes that are kept for an hour, at a higher price."""

    def _price_by(self, bills: tuple[Bill, ...]) -> None:
        """Where copies and pickles keep them. To declare a private attribute would double what one costs."""
        object.__setattr__(self, "__pydantic_private__", {"_bills": bills})

    @property
    def cost(self) -> float | None:
        """In dollars. None if a call's price or counts are not known."""
        return total_cost([bill.cost for bill in (self.__pydantic_private__ or {}).get("_bills", ())])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UsageInfo) and vars(self) == vars(other)


class ChatMessageResponse(Schema):
    role: str = "assistant"
    content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class DeltaMessage(Schema):
    role: str | None = None
    content: str | None = None


class ChatCompletionResponseChoice(Schema):
    index: int = 0
    message: ChatMessageResponse
    input: str | None = None
    finish_reason: str | None = None


class ChatCompletionResponseStreamChoice(Schema):
    index: int = 0
    delta: DeltaMessage
    finish_reason: str | None = None


CompletionObject = Literal["chat.completion", "chat.completion.chunk"]


class ChatCompletionResponse(Schema):
    id: str = Field(default_factory=lambda: f"chatcmpl-{new_id()}")
    model: str
    object: CompletionObject
    choices: list[ChatCompletionResponseChoice | ChatCompletionResponseStreamChoice]
    created: int = Field(default_factory=_now)
    usage: UsageInfo | None = None


class AgentChatCompletionResponse(Schema):
    id: str = Field(default_factory=lambda: f"agent-{new_id()}")
    agent_name: str | None = None
    object: CompletionObject | None = None
    choices: ChatCompletionResponseChoice | None = None
    created: int = Field(default_factory=_now)
