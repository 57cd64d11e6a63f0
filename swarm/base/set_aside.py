"""Sending less of a history that a provider has refused. The history itself stays whole.

What made a request pass is noted on the reply, under `set_aside`. So it holds wherever the messages go: in a
store, or back into `run`.
"""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from .messages import STANDING, How, SetAside
from .shared_history import fold
from .text import Json, content_text

History = Sequence[Mapping[str, Any]]

OMITTED = (
    "[A note from the system, not from the user: earlier messages are left out here, as they were refused "
    "for their content or length. Answer what follows.]"
)
BLANKED = "[The call was made, but its result was refused for its content or length and cannot be shown. Do not repeat it.]"
NO_ARGUMENTS = "[The arguments of this call are left out, as they were refused for their content or length.]"
NO_MEDIA = "[A note from the system: an attachment is left out here, as it was refused.]"
SHORTENED = "\n[A note from the system: {:,} characters are left out here, as the text was too long.]\n"


class Cut(NamedTuple):
    how: How
    keep: int = 0
    model: str | None = None
    """The model that it holds for. Another may have a larger window, or take images."""
    provisional: bool = False
    """The error may have passed by itself. So the next request goes without this cut, unless it fails too."""


Cuts = dict[int, Cut]
"""By position in the history."""


def noted_cuts(history: History, model: str) -> Cuts:
    """Those that hold for every request."""
    replies = fold(history, _with_notes, list[int]())
    return {
        at: cut for reply in replies for at, cut in _noted_on(history, reply, model) if not cut.provisional
    }


def _with_notes(found: list[int], messages: History, position: int) -> list[int]:
    return found + [at for at, message in enumerate(messages, position) if "set_aside" in message]


def provisional_cuts(history: History, model: str) -> Cuts:
    """Those that the last reply needed. They lapse with the first reply that does not."""
    replies = [at for at, message in enumerate(history) if message["role"] == "assistant"]
    return {
        at: cut for reply in replies[-1:] for at, cut in _noted_on(history, reply, model) if cut.provisional
    }


def _noted_on(history: History, reply: int, model: str) -> Iterator[tuple[int, Cut]]:
    """Notes count backwards from their reply, so they outlast a caller's trimming of the oldest messages."""
    for note in history[reply].get("set_aside") or ():
        first, last = reply - note["first"], reply - note["last"]
        if last >= 0 and note["model"] in (None, model) and note["check"] == _check(history[last]):
            cut = Cut(note["how"], note["keep"], note["model"], note["provisional"])
            for at in range(max(first, 0), last + 1):
                if history[at]["role"] not in STANDING:
                    yield at, cut


def notes_for(history: History, cuts: Cuts, noted: Cuts) -> list[SetAside]:
    """For the reply that follows the history."""
    new = {at: cut for at, cut in cuts.items() if noted.get(at) != cut}
    return [
        {
            "first": len(history) - first,
            "last": len(history) - last,
            "check": _check(history[last]),
            "how": cut.how,
            "keep": cut.keep,
            "model": cut.model,
            "provisional": cut.provisional,
        }
        for first, last, cut in _ranges(new)
    ]


def described(cuts: Cuts) -> list[str]:
    """For the record. Messages count from 1."""
    return [
        (f"message {first + 1}" if first == last else f"messages {first + 1} to {last + 1}")
        + f": {cut.how}{f' to {cut.keep:,} characters' if cut.keep else ''}"
        for first, last, cut in _ranges(cuts)
    ]


def _ranges(cuts: Cuts) -> Iterator[tuple[int, int, Cut]]:
    numbered = enumerate(sorted(cuts))
    for (_, cut), run in groupby(numbered, lambda pair: (pair[1] - pair[0], cuts[pair[1]])):
        positions = [at for _, at in run]
        yield positions[0], positions[-1], cut


def _check(message: Mapping[str, Any]) -> int:
    """So that a note hits no other message if the caller has taken some out."""
    return zlib.crc32(ascii((message["role"], content_text(message.get("content"))[:1000])).encode())


def with_cuts(history: History, cuts: Cuts) -> list[Json]:
    sent: list[Any] = []
    note = {"role": "user", "content": OMITTED, "correction": True}
    for at, message in enumerate(history):
        if (cut := cuts.get(at)) is None:
            sent.append(message)
        elif cut.how != "omitted":
            sent.append(_reduced(message, cut))
        elif not (sent and sent[-1] is note):
            sent.append(note)
    return sent


def _reduced(message: Mapping[str, Any], cut: Cut) -> Json:
    text = content_text(message.get("content"))
    if cut.how == "shortened":
        text = _shortened(text, cut.keep)
    if message["role"] == "assistant":  # Its calls stay, or the model would make them again.
        calls = [_reduced_call(call, cut) for call in message.get("tool_calls") or ()]
        return {**message, "content": text if text and cut.how != "blanked" else None, "tool_calls": calls}
    if cut.how == "blanked":
        return {**message, "content": BLANKED, "images": None}
    return {
        **message,
        "content": f"{text}\n{NO_MEDIA}".lstrip() if has_media(message) else text,
        "images": None,
    }


def _reduced_call(call: Json, cut: Cut) -> Json:
    whole = arguments_of(call)
    left = NO_ARGUMENTS if cut.how == "blanked" else _shortened(whole, cut.keep)
    if whole in (left, "{}"):
        return call
    arguments = json.dumps({"set_aside": left}, ensure_ascii=False)  # Providers insist on an object.
    return call | {"function": call["function"] | {"arguments": arguments}}


def _shortened(text: str, keep: int) -> str:
    if not 0 < keep < len(text):
        return text
    end = keep // 4
    return text[: keep - end] + SHORTENED.format(len(text) - keep) + text[len(text) - end :]


def arguments_of(call: Json) -> str:
    return str(call["function"].get("arguments") or "{}")


def has_media(message: Mapping[str, Any]) -> bool:
    parts = content if isinstance(content := message.get("content"), list) else ()
    has_part = any(isinstance(part, dict) and part.get("type") != "text" for part in parts)
    return message["role"] != "assistant" and bool(has_part or message.get("images"))
