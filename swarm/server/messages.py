"""A caller's messages. Only roles and content are read."""

import mimetypes
import re
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, field_validator, model_validator
from pydantic_core import PydanticCustomError

from ..schemas.base_schemas import ImageUrlContent, Schema, TextContent

# A model server opens whatever address it is given, its own files included. Hence the checks on URLs.


class Image(ImageUrlContent):
    @model_validator(mode="after")
    def _is_no_local_file(self) -> "Image":
        if not re.match("https://|data:image/", self.image_url.url):
            raise _problem("An image's URL must start with https:// or data:image/")
        return self


class FileData(Schema):
    filename: str | None = None
    file_data: str

    @model_validator(mode="before")
    @classmethod
    def _has_no_id(cls, given: Any) -> Any:
        """An id would open any file in the server's account with the provider, whoever put it there."""
        if isinstance(given, dict) and given.get("file_id") and not given.get("file_data"):
            raise _problem("A file_id cannot be used here. Send the file itself, as file_data")
        return given

    @model_validator(mode="after")
    def _is_a_data_url(self) -> "FileData":
        if re.fullmatch(r"[A-Za-z0-9+/]+=*", self.file_data):
            kind = mimetypes.guess_type(self.filename or "")[0] or "application/octet-stream"
            self.file_data = f"data:{kind};base64,{self.file_data}"
        if not self.file_data.startswith("data:"):
            raise _problem("file_data must be a data: URL, or base64")
        return self


class File(Schema):
    type: Literal["file"]
    file: FileData


class AudioData(Schema):
    data: str = Field(pattern=r"^[A-Za-z0-9+/]+=*$")
    format: str = Field(pattern="^[a-z0-9]{1,16}$")


class Audio(Schema):
    type: Literal["input_audio"]
    input_audio: AudioData


def _kind_of(part: Any) -> str:
    """In capitals, which keeps it out of an error's path."""
    fields = part if isinstance(part, dict) else vars(part) if isinstance(part, Schema) else {}
    return str(fields.get("type", "image_url" if "image_url" in fields else "text")).upper()


Part = Annotated[
    Annotated[TextContent, Tag("TEXT")]
    | Annotated[Image, Tag("IMAGE_URL")]
    | Annotated[File, Tag("FILE")]
    | Annotated[Audio, Tag("INPUT_AUDIO")],
    Discriminator(
        _kind_of,
        custom_error_type="part",
        custom_error_message="A part's type must be text, image_url, file or input_audio",
    ),
]


class CallerMessage(Schema):
    role: Literal["user", "assistant", "system"]
    content: str | Annotated[list[Part], Field(fail_fast=True)]

    @model_validator(mode="before")
    @classmethod
    def _only_what_counts(cls, given: Any) -> Any:
        """What is ignored is not checked either, such as a reply that holds only calls or thoughts."""
        if not isinstance(given, dict) or given.get("role") not in ("assistant", "system", "developer"):
            return given
        role = "assistant" if given["role"] == "assistant" else "system"
        content = given.get("content") or given.get("refusal")
        if isinstance(content, list):
            kinds = ("TEXT", "IMAGE_URL") if role == "assistant" else ("TEXT",)
            content = [part for part in map(_refusal_as_text, content) if _kind_of(part) in kinds]
        elif role == "system" and not isinstance(content, str):
            content = None
        return {"role": role, "content": content or ""}

    @field_validator("role", mode="before")
    @classmethod
    def _is_no_result(cls, role: Any) -> Any:
        if role in ("tool", "function"):
            raise _problem("The server runs its own tools, and takes no results. Leave this message out")
        return role


def _refusal_as_text(part: Any) -> Any:
    return {"text": part.get("refusal")} if _kind_of(part) == "REFUSAL" else part


def _problem(message: Any) -> PydanticCustomError:
    return PydanticCustomError("invalid", message)
