"""Text and JSON that is safe where it is going: the wire, a tool name, a terminal."""

import json
import re
import zlib
from typing import Any

from pydantic_core import from_json, to_json

Json = dict[str, Any]

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]+")
_HANDOFF = re.compile(r'\{"assistant": ?"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"\}')
_LOST = " was not taken: a later one won."
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def json_bytes(value: Any) -> bytes:
    """Compact UTF-8 JSON. A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        return to_json(value)
    except ValueError:
        return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def parse_json(data: str | bytes) -> Any:
    """Raises ValueError. Accepts the half emoji that servers send when a chunk ends inside one."""
    try:
        return from_json(data)
    except (ValueError, TypeError):
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("JSON is nested too deeply") from None


def well_formed(text: str) -> str:
    """Join split surrogate pairs and replace lone ones, so that the text can be encoded."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def content_text(content: Any) -> str:
    """The text of a message's content, which may be a string, a list of parts or absent."""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return str(content or "")


def handoff_text(agent_name: str) -> str:
    """The result of a call that only hands off, as OpenAI's Swarm writes it."""
    return f'{{"assistant": {json_bytes(agent_name).decode()}}}'


def is_handoff_text(text: str) -> bool:
    return _HANDOFF.fullmatch(text) is not None


def handoff_target(text: str) -> str | None:
    """The agent that such a result names."""
    if not is_handoff_text(text):
        return None
    return json.loads(text, strict=False)["assistant"] if "\\" in text else text.split('"')[3]


def lost_handoff_text(agent_name: str) -> str:
    return f"The handoff to {agent_name}{_LOST}"


def is_lost_handoff(text: str) -> bool:
    return text.startswith("The handoff to ") and text.endswith(_LOST)


def canonical_json(text: str) -> str:
    """Equal for JSON texts that differ only in spacing or in the order of keys."""
    try:
        value = parse_json(text)
    except (ValueError, TypeError):
        return text
    return json.dumps(value, sort_keys=True) if "," in text else json_bytes(value).decode()  # The quicker.


def legal_name(name: str) -> str:
    """A name that every provider accepts. Different names stay different."""
    return name if _LEGAL_NAME.fullmatch(name) else tagged_name(name, name)


def tagged_name(name: str, identity: str) -> str:
    """A legal form of `name` with a suffix that depends only on `identity`."""
    stem = _ILLEGAL.sub("_", name).strip("_")[:55] or "tool"
    return f"{stem}_{zlib.crc32(identity.encode(errors='replace')):08x}"


def printable(text: str) -> str:
    """Show control characters as escapes, so that a terminal prints them instead of obeying them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def clip(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
