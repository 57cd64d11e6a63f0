"""What a server said was wrong, from an error body of any shape, without what it quoted of the request.

Quotations must go, or a user who writes "prompt is too long" would decide how an error is understood.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ..errors import ModelError

_CODE_FIELDS = ("code", "type", "error_type")
_TEXT_FIELDS = ("message", "msg", "param", "error", "detail", "innererror", "metadata", "raw")
_STATUS_OF_CODE = {"rate_limit_exceeded": 429, "server_error": 500}
_DEEPEST, _LONGEST = 16, 2000

# Gateways pass on their upstream's body as text, alone or after a few words of their own.
_RELAYED_BODY = re.compile(r"(\A\s*|Exception - (b')?|(returned|Error code:) \d{3}(:| -) )(?=[\[{])")
_ECHO = re.compile(r"""['"]input['"]: |input_value=|\bmessages = """)
_NOT_OWN_WORDS = r"(?<!', message: )(?<!'message': )(?<!'error': )"  # Servers also print their own errors.
_QUOTATION = re.compile(_NOT_OWN_WORDS + r"""(?<!\w)(['"`])((?:\\.|[^\\])*?)(\1(?!\w)|\\?\Z)""", re.S)


@dataclass(slots=True)
class Complaint:
    status: int | None
    """For a failure inside a 200, the status that its code stands for, if any."""
    codes: set[str] = field(default_factory=set)
    texts: list[str] = field(default_factory=list)
    """Its messages, and the names of the fields that it blames."""


def complaint_in(error: BaseException) -> Complaint | None:
    """None unless the error is a server's own word."""
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if isinstance(status, int):
        complaint = Complaint(status)
    elif isinstance(error, ModelError) and body:
        complaint = Complaint(_status_of(str(getattr(error, "code", None))))
    else:
        return None
    # Other libraries' errors may have no body.
    _gather(body or {"message": str(error), "code": getattr(error, "code", None)}, complaint, 0)
    return complaint


def _status_of(code: str) -> int | None:
    return int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF_CODE.get(code)


def _gather(value: Any, complaint: Complaint, depth: int) -> None:
    """Only known fields are read. Others, such as `input` and `flagged_input`, hold the request."""
    if depth > _DEEPEST:
        return
    inner: list[Any] = []
    if isinstance(value, list):
        inner = value
    elif isinstance(value, dict):
        complaint.codes.update(value[name] for name in _CODE_FIELDS if isinstance(value.get(name), str))
        inner = [value[name] for name in _TEXT_FIELDS if name in value]
    elif isinstance(value, str):
        own_words, relayed = _split_relayed(value)
        complaint.texts.append(_without_quotations(own_words))
        inner = [relayed]
    for each in inner:
        _gather(each, complaint, depth + 1)


def _split_relayed(text: str) -> tuple[str, Any]:
    start = _RELAYED_BODY.search(text, 0, _LONGEST)
    if start is None:
        return text, None
    try:
        body, _ = json.JSONDecoder().raw_decode(text, start.end())
    except (ValueError, RecursionError):
        return text, None
    return text[: start.end()], body


def _without_quotations(text: str) -> str:
    """A single quoted word stays, as it names a field or a type."""
    before_echo = _ECHO.split(text[:_LONGEST])[0]
    return _QUOTATION.sub(lambda quoted: "…" if " " in quoted[2] else quoted[0], before_echo)
