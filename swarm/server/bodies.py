"""What a caller may send, and the part of it that reaches an agent."""

import re
from typing import Any, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator
from starlette.requests import Request

from ..base.text import Json, clip
from ..core import read_by
from ..errors import UsageError
from ..schemas.base_schemas import Schema
from .messages import CallerMessage
from .refusals import Refusal

MAX_MESSAGES = 2000
MAX_PARTS = 4000
"""Of content, in all messages together."""
NAME = r"[A-Za-z0-9_.-]{1,64}"
"""A conversation's id, as its owner gives it."""

Body = TypeVar("Body", bound=Schema)


class StreamOptions(Schema):
    include_usage: bool | None = False


class ChatRequest(Schema):
    """Any other field is ignored, whatever it holds."""

    model: str
    messages: list[CallerMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    conversation_id: str | None = Field(default=None, pattern=f"^{NAME}$")

    @field_validator("messages", mode="before")
    @classmethod
    def _few_parts(cls, messages: Any) -> Any:
        """Counted before any is checked, which would hold up every other caller."""
        if isinstance(messages, list):
            contents = (each.get("content") for each in messages[:MAX_MESSAGES] if isinstance(each, dict))
            if sum(len(content) for content in contents if isinstance(content, list)) > MAX_PARTS:
                raise _invalid("messages", f"There may be at most {MAX_PARTS} parts of content in all")
        return messages

    def all_messages(self) -> list[Json]:
        return [each.model_dump(exclude_none=True) for each in self.messages]

    def visible_messages(self) -> list[Json]:
        """Chat UIs add system messages unasked, so those are left out."""
        kept = [each for each in self.all_messages() if each["role"] != "system"]
        if not kept or kept[-1]["role"] != "user":
            raise _invalid("messages", "The last message must be the user's")
        if self.conversation_id and any(each["role"] == "assistant" for each in kept):
            raise _invalid("messages", "With a conversation_id, send only the new user messages")
        return kept

    def task_messages(self) -> list[Json]:
        """A task may stand in a system message. As the user's it passes the guards, and gains no authority."""
        if self.conversation_id:
            raise _invalid("conversation_id", "The model with no tools keeps no conversations")
        kept = [each for each in self.all_messages() if each["content"]]
        if not kept or kept[-1]["role"] == "assistant":
            raise _invalid("messages", "The last message must be the user's, and not empty")
        return [each | {"role": "user"} if each["role"] == "system" else each for each in kept]


class ByApprover(Schema):
    owner: str
    conversation_id: str
    by: str | None = None

    @field_validator("by")
    @classmethod
    def _is_a_name(cls, by: str | None) -> str | None:
        try:
            return read_by(by)
        except UsageError as error:
            raise _invalid("by", str(error).replace("by=", "It").rstrip(".")) from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """A misspelt key must not read as "no decision". pydantic would build an error for every one."""
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise _invalid(clip(key, 80), "There is no such field")
        return given


class Decisions(ByApprover):
    approve: list[str] = Field(default_factory=list, fail_fast=True)
    edit: dict[str, dict[str, Any]] = Field(default_factory=dict, fail_fast=True)
    deny: dict[str, str] = Field(default_factory=dict, fail_fast=True)
    results: dict[str, Any] = Field(default_factory=dict)


class PersonsReply(ByApprover):
    content: str

    @field_validator("content")
    @classmethod
    def _has_text(cls, content: str) -> str:
        if not content.strip():
            raise _invalid("content", "The reply is empty")
        return content


class HandBack(ByApprover):
    agent: str | None = None


async def read(request: Request, schema: type[Body]) -> Body:
    # A page may post forms and plain text to any address. For JSON, its browser first asks our leave.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "unsupported_media_type", "The Content-Type must be application/json.")
    try:
        return schema.model_validate_json(await request.body())  # Its parser stops at 200 levels.
    except ValidationError as error:
        problems = error.errors(include_url=False, include_context=False, include_input=False)
        problem = max(problems, key=lambda each: len(each["loc"]))  # Of a union, the closest fit.
        path = (str(step) for step in problem["loc"] if re.fullmatch(r"(?!str$)[a-z0-9_]+", str(step)))
        raise _invalid(clip(".".join(path)) or None, problem["msg"]) from None


def _invalid(param: str | None, problem: str) -> Refusal:
    return Refusal(400, "invalid_request", f"{param or 'The body'}: {problem}.", param)
