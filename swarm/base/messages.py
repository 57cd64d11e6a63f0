"""Messages: their shape, and the caller's own, checked for what the loop relies on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NotRequired, Required, TypedDict, get_args

from pydantic import BaseModel

from ..errors import UsageError
from .shared_history import fold
from .text import Json, clip, content_text, well_formed

_ROLES = ("user", "assistant", "tool", "system", "developer", "function")
STANDING = ("system", "developer")
"""The roles of messages that hold for the whole conversation."""
_IMAGE_TOKENS = 1000


class CalledFunction(TypedDict):
    name: str
    arguments: str


class MessageCall(TypedDict):
    id: str
    type: Literal["function"]
    function: CalledFunction
    blocked: NotRequired[str]
    """What a guard said of it. Its arguments are then left out."""


How = Literal["without attachments", "shortened", "blanked", "omitted"]
"""From the mildest."""


class SetAside(TypedDict):
    """Messages that are not sent as they are. `first` and `last` count back from the one that holds this."""

    first: int
    last: int
    check: int
    how: How
    keep: int
    model: str | None
    provisional: bool


class Summarised(TypedDict):
    text: str
    keeps: int
    """How many of the exchanges before the message that holds this are not in the text."""
    guards: NotRequired[list[str]]
    """The labels of the input guards that what it retells had passed."""


class Message(TypedDict, total=False):
    """The keys that this library reads. The caller's and a provider's own may stand beside them."""

    role: Required[Literal["user", "assistant", "tool", "system", "developer", "function"]]
    content: Any
    """Text, a list of parts, or null."""
    sender: str
    tool_calls: list[MessageCall] | None
    refusal: str
    tool_call_id: str
    tool_name: str
    images: list[str]
    set_aside: list[SetAside]
    once: str
    """On the result of a `tool(once=True)` that has run: which function that was."""
    edited: str
    """On a result: the arguments that the call ran with, where an approver changed them."""
    summary: Summarised | None
    withholds: bool
    """On an input guard's reply. The user's messages just before it stay withheld if they are passed again."""
    by: str
    """On an assistant's message that `update` added: who wrote it."""
    correction: bool
    """It has the user's role, but we wrote it."""


def is_from_user(message: Mapping[str, Any]) -> bool:
    return bool(message["role"] == "user" and not message.get("correction"))


def exchange_starts(messages: Sequence[Mapping[str, Any]]) -> list[int]:
    return [position for position, message in enumerate(messages) if is_from_user(message)]


def standing_positions(messages: Sequence[Json]) -> list[int]:
    return fold(messages, _standing, list[int]())


def _standing(found: list[int], messages: Sequence[Json], position: int) -> list[int]:
    return found + [at for at, message in enumerate(messages, position) if message["role"] in STANDING]


def standing_before(messages: Sequence[Json], end: int) -> list[Json]:
    return [messages[at] for at in standing_positions(messages) if at < end]


def start_of_last(messages: Sequence[Json], exchanges: int, end: int) -> int | None:
    """Where the last so many exchanges before `end` begin. None if there are fewer."""
    starts = (at for at in reversed(range(end)) if is_from_user(messages[at]))
    return next(islice(starts, min(exchanges - 1, end), None), None)


def estimate_tokens(message: Json) -> int:
    """Four bytes a token. Real counts differ by model, so leave a margin."""
    text = message.get("content") or ""
    images = len(message.get("images") or ())
    if type(text) is not str:
        images += sum("text" not in part for part in text) if isinstance(text, list) else 0
        text = content_text(text)
    if calls := message.get("tool_calls"):
        text += str(calls)
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return 4 + size // 4 + images * _IMAGE_TOKENS


def said(messages: Sequence[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """The messages in which agents spoke to the user. An answer that was sent back for correction is none."""
    for position, message in enumerate(messages, 1):
        corrected = position < len(messages) and messages[position].get("correction")
        if message["role"] == "assistant" and text_of(message).strip() and not corrected:
            yield message


def visible(messages: Sequence[Mapping[str, Any]]) -> list[Json]:
    """What a chat window shows: the role and content of what the user wrote and was told."""
    spoken, shown = set(map(id, said(messages))), []
    for message in messages:
        if id(message) in spoken:
            signed = {"from_person": True} if "by" in message else {}  # Who it was is for the staff to know.
            shown.append({"role": "assistant", "content": text_of(message), **signed})
        elif is_from_user(message):
            shown.append({"role": "user", "content": message.get("content")})
    return shown


def text_of(message: Mapping[str, Any]) -> str:
    text = content_text(message.get("content"))
    return text if text.strip() else content_text(message.get("refusal")) or text


def answer_text(messages: Sequence[Mapping[str, Any]]) -> str:
    """Without remarks on the way. There are several answers if several agents each had their turn."""
    return "\n\n".join(text_of(message) for message in said(messages) if not message.get("tool_calls"))


def transcript(messages: Iterable[Mapping[str, Any]]) -> str:
    return well_formed("\n".join(line for message in messages for line in _lines(message)))


def _lines(message: Mapping[str, Any]) -> Iterator[str]:
    speaker = message.get("sender") or message.get("tool_name") or message["role"]
    if content := message.get("content"):
        yield f"{speaker}: {content_text(content)}"
    for call in message.get("tool_calls") or ():
        yield f"{speaker} calls {call['function'].get('name')}({call['function'].get('arguments')})"


def read_messages(messages: Any) -> list[Json]:
    if not isinstance(messages, list | tuple):
        raise UsageError(
            f'messages must be a list, such as [{{"role": "user", "content": "Hi"}}], '
            f"not {type(messages).__name__}. For one task there is agent.run(task)."
        )
    read = [each if type(each) is dict else _as_dict(each) for each in messages]
    for position, message in enumerate(read):
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise UsageError(
                f"messages[{position}] must be a dict whose role is user, assistant, tool or system: "
                f"{clip(repr(message), 80)}"
            )
        if len(message) > 2 or type(message.get("content")) is not str:  # Most are a role and a text.
            read[position] = _read_message(position, message)
    return read


def _as_dict(message: Any) -> Any:
    if isinstance(message, BaseModel):
        return message.model_dump(exclude_none=True)
    return dict(message) if isinstance(message, dict) else message


def _read_message(position: int, message: Json) -> Json:
    if (calls := message.get("tool_calls")) and isinstance(calls, list | tuple):
        calls = [call.model_dump() if isinstance(call, BaseModel) else call for call in calls]
        message = message | {"tool_calls": calls}
    for key, value in message.items():
        if value is not None and key in _FIELDS and not _FIELDS[key][0](value):
            raise UsageError(f"The {key} of messages[{position}] must be {_FIELDS[key][1]}.")
    return message


def _is_content(content: Any) -> bool:
    parts = content if isinstance(content, list) else ()
    return all(isinstance(part.get("text", ""), str) for part in parts if isinstance(part, dict))


def _are_calls(calls: Any) -> bool:
    return isinstance(calls, list | tuple) and all(
        isinstance(call, dict)
        and isinstance(call.get("function"), dict)
        and isinstance(call.get("id"), str | None)
        for call in calls
    )


def _are_notes(notes: Any) -> bool:
    kinds: Json = {"first": int, "last": int, "check": int, "how": str, "keep": int, "model": str | None}
    kinds["provisional"] = bool
    return isinstance(notes, list) and all(
        isinstance(note, dict)
        and all(isinstance(note.get(name, ...), kind) for name, kind in kinds.items())
        and note["how"] in get_args(How)
        and note["last"] > 0
        for note in notes
    )


def _is_summary(kept: Any) -> bool:
    is_whole = isinstance(kept, dict) and isinstance(kept.get("text"), str) and type(kept.get("keeps")) is int
    return is_whole and kept["keeps"] > 0 and isinstance(kept.get("guards", []), list)


_TEXT = (lambda value: isinstance(value, str), "a string")
_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "content": (_is_content, "a string, or a list of parts whose text is a string"),
    "tool_calls": (_are_calls, "a list of dicts, each with an id and a function"),
    "images": (
        lambda urls: isinstance(urls, list) and all(isinstance(url, str) for url in urls),
        "a list of URLs",
    ),
    "set_aside": (_are_notes, "as this library wrote it"),
    "summary": (_is_summary, "as this library wrote it"),
    "edited": _TEXT,
    "tool_call_id": _TEXT,
    "name": _TEXT,
}
