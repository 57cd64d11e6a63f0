"""What the model is given of a server's result."""

import os
from typing import Any

from mcp import types

from ..base.secrets import is_secret_name
from ..base.text import parse_json
from ..errors import ToolError
from ..schemas.mcp import HIDDEN, MCPConnection
from ..tools.results import as_text
from ..types import Image

_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}  # Providers refuse the rest.
_SHORTEST_KEY = 12
"""A password such as "postgres" is also a word of the data."""


def value_of(result: types.CallToolResult, connection: MCPConnection) -> str | list[str | Image]:
    """Raises ToolError if the tool failed."""
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str) and part]
    structured = result.structured_content
    # The protocol has the text repeat it, but many servers put only a summary there.
    if structured is not None and not _repeated(structured, texts):
        texts.append(_without_media(as_text(structured), result.content))
        parts.append(texts[-1])
    text = "\n".join(texts)
    if result.is_error:
        raise ToolError(connection.redact(text) or "The tool failed, and did not say why.")
    if any(isinstance(part, Image) for part in parts):
        return [_without_keys(part, connection) if isinstance(part, str) else part for part in parts]
    return _without_keys(text, connection) or "Done, with no output."


def _without_keys(text: str, connection: MCPConnection) -> str:
    """Some tools print their environment. Fewer values are hidden than in an error, as this is the data."""
    for name, value in (*connection.env.items(), *connection.headers.items()):
        key = value.removeprefix("Bearer ")
        if len(key) >= _SHORTEST_KEY and key in text and is_secret_name(name) and not os.path.exists(key):
            text = text.replace(key, HIDDEN)
    return text


def _repeated(structured: Any, texts: list[str]) -> bool:
    """Only what is certain counts: to send data twice costs tokens, and to hide it costs the answer."""
    if not texts or structured == {}:
        return bool(texts)
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:  # SDKs wrap what is no object: {"result": 3}
        forms += structured.values()
    for form in forms:
        if any(_says(text, form) for text in texts):
            return True
        if isinstance(form, list) and len(form) == len(texts) and all(map(_says, texts, form)):
            return True
    return False


def _says(text: str, value: Any) -> bool:
    try:
        return bool(text == value or parse_json(text) == value)
    except ValueError:
        return False


def _without_media(structured: str, blocks: list[types.ContentBlock]) -> str:
    """Structured content may repeat an image or a file in base64, which as text would flood the model."""
    for block in blocks:
        holder = getattr(block, "resource", block)
        if data := getattr(holder, "data", None) or getattr(holder, "blob", None):
            structured = structured.replace(f'"{data}"', '"..."')
    return structured


def _part(block: types.ContentBlock) -> str | Image:
    """What the model can be given of a block. The rest is described, so that it does not look empty."""
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case (
            types.ImageContent(data=data, mime_type=kind)
            | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mime_type=str(kind)))
        ) if kind in _IMAGE_TYPES:
            return Image(f"data:{kind};base64,{data}")
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource():
            return (
                f"[{block.resource.uri}: {block.resource.mime_type or 'binary'} data, which cannot be shown]"
            )
    return f"[{block.mime_type} data, which cannot be shown]"
