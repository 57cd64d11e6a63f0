"""A Chat Completions body, as the Responses API takes it. What has no counterpart there is refused."""

from typing import Any

from ..base.text import Json, content_text
from ..errors import UsageError
from .refusals import LackingPartError
from .responses_output import AFTER, ITEMS

_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_LACKING: dict[str, Any] = {
    "n": 1,
    "modalities": ["text"],
    **dict.fromkeys(("stop", "seed", "audio", "prediction", "functions", "function_call")),
    "logit_bias": {},
    "frequency_penalty": 0,
    "presence_penalty": 0,
}
"""The settings that it lacks, each with the value that asks for nothing."""
_ENCRYPTED = "reasoning.encrypted_content"


def translated(chat: Json) -> Json:
    body = {_RENAMED.get(key, key): value for key, value in chat.items()}
    body.pop("stream_options", None)
    body["input"] = [item for message in body.pop("messages") for item in _items(message)]
    # Nothing is kept at the provider, so reasoning has to travel with the history.
    body.setdefault("store", False)
    if (included := body.setdefault("include", [_ENCRYPTED])) and _ENCRYPTED not in included:
        body["include"] = [*included, _ENCRYPTED]
    if not _LACKING.keys().isdisjoint(body):
        _take_out_lacking(body)
    _translate_tools(body)
    if body.pop("logprobs", None):
        body["include"] = [*body["include"], "message.output_text.logprobs"]
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort, **body.get("reasoning", {})}
    if verbosity := body.pop("verbosity", None):
        body["text"] = {"verbosity": verbosity, **body.get("text", {})}
    if shape := body.pop("response_format", None):
        flat = {"type": shape["type"], **shape.get("json_schema", {})}
        body["text"] = {"format": flat, **body.get("text", {})}
    return body


def _take_out_lacking(body: Json) -> None:
    given = {name: body.pop(name) for name in _LACKING if name in body}
    if asked := [name for name, value in given.items() if value not in (_LACKING[name], [])]:
        raise UsageError(
            f"Model {body['model']!r} is asked through the Responses API, which has no {', '.join(asked)}. "
            "Take that out of model_settings, or put it in extra_body if this server does take it."
        )


def _translate_tools(body: Json) -> None:
    if (search := body.pop("web_search_options", None)) is not None:
        body["tools"] = [*body.get("tools", ()), _web_search(search)]
    if tools := body.get("tools"):  # Unlike Chat Completions, this API is strict unless told otherwise.
        body["tools"] = [{"strict": False, **_flat(tool)} if "function" in tool else tool for tool in tools]
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = choice = _flat(choice)
        if "tools" in choice:
            body["tool_choice"] = choice | {"tools": [_flat(tool) for tool in choice["tools"]]}


def _web_search(options: Json) -> Json:
    tool = {"type": "web_search", **options}
    if place := options.get("user_location"):
        tool["user_location"] = _flat(place)
    return tool


def _flat(nested: Json) -> Json:
    """Chat Completions puts a thing's fields under the name of its type."""
    kind = nested.get("type", "function")
    return {"type": kind, **nested[kind]} if isinstance(nested.get(kind), dict) else nested


def _items(message: Json) -> list[Json]:
    role, content = message["role"], message["content"]
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}]
    if role != "assistant":
        parts = [_part(part) for part in content] if isinstance(content, list) else content
        return [{"role": role, "content": parts}]
    items: list[Json] = []
    if text := content_text(content):  # llama-server cannot place an assistant's item without its type.
        phase = {"phase": message["phase"]} if "phase" in message else {}
        items.append({"type": "message", "role": role, "content": text, **phase})
    for call in message.get("tool_calls", ()):
        items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    for inserted, kept in enumerate(message.get(ITEMS, ())):
        items.insert(inserted + kept.get(AFTER, 0), {key: kept[key] for key in kept if key != AFTER})
    return items


def _part(part: Json) -> Json:
    kind = str(part.get("type"))
    marker = {key: part[key] for key in ("prompt_cache_breakpoint",) if key in part}
    if kind == "text":
        return {"type": "input_text", "text": part["text"], **marker}
    if kind == "image_url":
        image = part[kind] if isinstance(part[kind], dict) else {"url": part[kind]}
        detail = image.get("detail") or "auto"
        return {"type": "input_image", "image_url": image["url"], "detail": detail, **marker}
    if kind == "file":
        return {"type": "input_file", **part[kind], **marker}
    if kind == "input_audio" and (audio := part.get(kind)):
        subtype = "mpeg" if audio["format"] == "mp3" else audio["format"]
        return {"type": kind, "audio_url": f"data:audio/{subtype};base64,{audio['data']}", **marker}
    if kind.startswith("input_"):  # It is written for this API.
        return part
    raise LackingPartError(
        f"The Responses API has no content part of type {kind!r}. Send text, image_url, file or input_audio.",
        "media",
    )
