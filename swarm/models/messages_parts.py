"""A message's content parts, as blocks of the Messages API."""

import base64
import mimetypes
from urllib.parse import unquote_to_bytes

from ..base.text import Json
from .refusals import LackingPartError

_NATIVE = ("image", "document", "search_result", "container_upload")
_TEXT_TYPES = ("text/", "application/json", "application/xml")
_SPELLINGS = {"image/jpg": "image/jpeg"}


def blocks_of(message: Json) -> list[Json]:
    content = message["content"]
    if not isinstance(content, list):
        return text_blocks(str(content))
    blocks: list[Json] = []
    for part in content:
        marker = {"cache_control": part["cache_control"]} if "cache_control" in part else {}
        blocks += (block | marker for block in _blocks(part))
    return blocks


def text_blocks(text: str) -> list[Json]:
    """A blank one would be refused."""
    return [{"type": "text", "text": text}] if text and not text.isspace() else []


def _blocks(part: Json) -> list[Json]:
    kind = part.get("type")
    if kind == "text":
        return text_blocks(part["text"])
    if kind == "image_url":
        url = part[kind]["url"] if isinstance(part[kind], dict) else part[kind]
        return [_at(url, "image/png")]
    if kind == "file":
        return [_file(part[kind])]
    if kind in _NATIVE:
        return [part]
    raise LackingPartError(
        f"The Messages API has no content part of type {kind!r}. Send text, image_url or file.", "media"
    )


def _file(file: Json) -> Json:
    name, data = file.get("filename") or "", file.get("file_data")
    named_type = mimetypes.guess_type(name)[0] or "application/pdf"
    if file.get("file_id"):
        block = _block(named_type, {"type": "file", "file_id": file["file_id"]})
    elif isinstance(data, str) and data:
        block = _at(data if ":" in data[:8] else f"data:;base64,{data}", named_type)
    else:
        raise LackingPartError("A file part needs file_data or a file_id.", "media")
    return block | {"title": name} if name and block["type"] == "document" else block


def _at(url: str, assumed_type: str) -> Json:
    if not url.startswith("data:"):
        return _block(assumed_type, {"type": "url", "url": url})
    head, _, data = url.removeprefix("data:").partition(",")
    media_type = head.partition(";")[0].lower()
    if media_type in ("", "application/octet-stream"):
        media_type = assumed_type
    media_type = _SPELLINGS.get(media_type, media_type)
    if media_type.startswith(_TEXT_TYPES):
        text = _text(data, head.endswith(";base64"))
        return _block(media_type, {"type": "text", "media_type": "text/plain", "data": text})
    if not media_type.startswith(("image/", "application/pdf")):
        raise LackingPartError(
            f"The Messages API takes images, PDFs and text files, and not {media_type[:100]!r}.", "media"
        )
    return _block(media_type, {"type": "base64", "media_type": media_type, "data": data})


def _text(data: str, is_base64: bool) -> str:
    try:
        return (base64.b64decode(data) if is_base64 else unquote_to_bytes(data)).decode("utf-8-sig")
    except ValueError:
        raise LackingPartError("A text file must be UTF-8, in valid base64.", "media") from None


def _block(media_type: str, source: Json) -> Json:
    return {"type": "image" if media_type.startswith("image/") else "document", "source": source}
