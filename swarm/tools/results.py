"""What a function returned, as a `Result` and as the text that the model reads."""

import dataclasses
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..agent import Agent
from ..base.text import handoff_text, well_formed
from ..types import Image, Result
from .tables import reader_for


def as_result(returned: Any) -> Result:
    if type(returned) is not str:  # Asking a pydantic class whether something is one of its own is slow.
        if isinstance(returned, Agent):
            return Result(value=handoff_text(returned.name), agent=returned)
        if isinstance(returned, Result):
            return returned
    return Result(value=returned)


def text_and_images(value: Any) -> tuple[str, list[str]]:
    if type(value) is str:
        return well_formed(value), []
    parts = value if isinstance(value, list | tuple) else [value]
    images = [part.url for part in parts if isinstance(part, Image)]
    if not images:
        return as_text(value), images
    texts = [as_text(part) for part in parts if not isinstance(part, Image)]
    return "\n".join(texts) or "The result is the attached image.", images


def as_text(value: Any) -> str:
    try:
        if not _is_structured(value):
            read = reader_for(value)
            if not read or not isinstance(data := read(value), list | dict):  # A lone number, say.
                return well_formed(str(value))
            value = data
        return well_formed(json.dumps(value, ensure_ascii=False, default=_plain))
    except Exception:  # The tool has done its work, so this must not read as its failure.
        with suppress(Exception):  # Keys that are dates, tuples or the like.
            return well_formed(json.dumps(_plain(value), ensure_ascii=False))
        return well_formed(str(value))


def _is_structured(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | BaseModel):
        return True
    return dataclasses.is_dataclass(value) or _is_mapping(value)


def _is_mapping(value: Any) -> bool:
    """Database rows count. A data frame, whose `keys` is a method too, does not."""
    return isinstance(value, Mapping) or (type(value).__name__ == "Row" and hasattr(type(value), "keys"))


def _plain(value: Any) -> Any:
    if isinstance(value, Agent):  # Never its instructions or its provider.
        return value.name
    if _is_mapping(value) and not isinstance(value, dict):
        return dict(value)
    if read := reader_for(value):
        return read(value)
    return to_jsonable_python(value, fallback=_unknown, bytes_mode="base64")


def _unknown(value: Any) -> Any:
    """For what pydantic meets inside a model or a dataclass."""
    read = reader_for(value)
    return read(value) if read else str(value)
