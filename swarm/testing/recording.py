"""A recording: what each model call asked and what came back, in a form that suits git.

A request is kept as the agent put it, before any provider's wire has shaped it, so one recording serves
plain and streamed runs alike. Requests are found by content, so the order of calls does not matter.
"""

import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from ..base.secrets import HIDDEN, Masker
from ..base.text import Json, well_formed
from ..errors import UsageError
from ..middleware import Request
from ..models.mending import wire_messages
from ..models.providers import Provider
from ..models.request import SDK_OPTIONS
from .placeholders import KEY, align, align_all, origins

HEADER = {"swarm_recording": 1}
_NO_QUIRKS = Provider("recording")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_BARE_KEY = re.compile(r'"key":"([^"\\]+)"')
"""Among settings it is a credential, as in Azure's data sources. Elsewhere the name is too common."""
_INLINE_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")


class Question(NamedTuple):
    """A request as it is compared. Its parts are JSON text, so that it can be hashed and sorted."""

    messages: tuple[str, ...]
    prompt: str

    @property
    def parts(self) -> tuple[str, ...]:
        return *self.messages, self.prompt


Recording = dict[Question, list[Json]]


@dataclass
class ModelCall:
    """As it was made, secrets and all."""

    question: Question
    reply: Json
    masker: Masker
    """Its run's."""
    number: int
    """Of an eval's attempt. Equal requests get their replies in this order, whichever was answered first."""


def question_of(request: Request, speaker: str) -> Question:
    settings = {name: value for name, value in sorted(request.settings.items()) if name not in SDK_OPTIONS}
    prompt = {
        "agent": speaker,
        "model": request.model,
        "instructions": request.instructions,
        "tools": [tool.schema["function"] for tool in request.tools],
        "tool_choice": request.tool_choice,
        "parallel_tool_calls": request.parallel_tool_calls,
        "settings": to_jsonable_python(settings, fallback=repr),
    }
    prompt = {name: value for name, value in prompt.items() if value or value is False}
    messages = map(_without_ids, wire_messages(request.history, _NO_QUIRKS, ()))
    texts = (_INLINE_DATA.sub(lambda data: _digest(data[0]), as_text(each)) for each in messages)
    return Question(tuple(map(sys.intern, texts)), sys.intern(as_text(prompt)))


def without_secrets(calls: list[ModelCall], masker: Masker) -> Recording:
    """Hidden at the end, as a value is often in one call before another names it as a secret."""
    for call in calls:
        masker.add_keys(_BARE_KEY.findall(call.question.prompt))
        masked_question(call.question, masker)
        masker.data(call.reply)
    recording: Recording = {}
    for call in sorted(calls, key=lambda call: call.number):
        question = masked_question(call.question, masker, call.masker)
        recording.setdefault(question, []).append(_masked_reply(call, question, masker))
    return recording


def masked_question(question: Question, *maskers: Masker) -> Question:
    prompt = json.loads(question.prompt)
    # In a tool's schema, "password" is a parameter's name, and what stands under it is no secret.
    by_name = {name: maskers[0].data(value) for name, value in prompt.items() if name != "tools"}
    messages = (_masked(maskers[0].data(json.loads(message)), maskers) for message in question.messages)
    return Question(tuple(map(sys.intern, messages)), sys.intern(_masked(prompt | by_name, maskers)))


def _masked_reply(call: ModelCall, question: Question, masker: Masker) -> Json:
    def is_wanted(secret: str) -> bool:
        """Not the client's own key, which no tool and no eval has a use for."""
        return masker.known(secret) != secret or call.masker.known(secret) == secret

    text = _masked(masker.data(call.reply), (masker, call.masker))
    reply: Json = json.loads(text)
    if KEY in text:
        said, asked = align(text, as_text(call.reply)), align_all(question.parts, call.question.parts)
        if said and asked and any(found := origins(said, asked, is_wanted)):
            reply["origins"] = found
    return reply


def _masked(value: Any, maskers: tuple[Masker, ...]) -> str:
    """Text by text: in JSON, an escape could hide a secret from the masker, or be cut in half by it."""

    def one(string: re.Match[str]) -> str:
        text = json.loads(string[0])
        for masker in maskers:
            text = masker.known(text)
        return as_text(text.replace(HIDDEN, KEY))

    return _STRING.sub(one, as_text(value))


def _without_ids(message: Json) -> Json:
    """Call ids are random, and on the wire each result follows its call anyway."""
    kept = {name: value for name, value in message.items() if value and name != "tool_call_id"}
    if calls := message.get("tool_calls"):
        kept["tool_calls"] = [call["function"] for call in calls]
    return kept


def as_text(value: Any) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _digest(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def shared_start(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def partial_path(path: Path) -> Path:
    """Where a recording that did not go to its end is put, so that the older one stays."""
    return path.with_suffix(f".partial{path.suffix}")


def save(recording: Recording, path: Path) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    draft.write_text("".join(f"{as_text(line)}\n" for line in _lines(recording)), "utf-8", newline="\n")
    draft.replace(path)


def _lines(recording: Recording) -> Iterator[Json]:
    """Each prompt once. Then the calls, sorted, each with only the messages that the one above lacks."""
    yield HEADER
    names = {prompt: _digest(prompt) for prompt in sorted({question.prompt for question in recording})}
    for prompt, name in names.items():
        yield {"prompt": name, "is": json.loads(prompt)}
    above: tuple[str, ...] = ()
    for question, replies in sorted(recording.items()):
        keep, above = shared_start(above, question.messages), question.messages
        added = [json.loads(message) for message in question.messages[keep:]]
        yield {"prompt": names[question.prompt], "keep": keep, "add": added, "replies": replies}


def load(path: Path) -> Recording:
    if not path.is_file():
        raise UsageError(f"There is no recording at {path}. Make one with swarm.testing.record.")
    recording: Recording = {}
    prompts: dict[str, str] = {}
    messages: tuple[str, ...] = ()
    for number, text in enumerate(path.read_bytes().splitlines() or [b""], 1):
        try:
            line = json.loads(text)
            if number == 1:
                if line != HEADER:
                    raise ValueError(f"it must be {as_text(HEADER)}")
            elif "is" in line:
                prompts[line["prompt"]] = as_text(line["is"])
            else:
                messages = (*messages[: line["keep"]], *map(as_text, line["add"]))
                recording[Question(messages, prompts[line["prompt"]])] = list(line["replies"])
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{path} is not a recording: line {number} is bad ({error!r}).") from None
    return recording
