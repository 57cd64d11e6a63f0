"""OpenAI's Responses API, translated from and to Chat Completions shapes."""

from collections.abc import Callable, Iterator
from typing import Any

from ..base.effects import Flow
from ..base.text import Json, content_text
from .chat import chat_body
from .request import Request
from .transport import post
from .wire import Wire

REASONING = "reasoning_items"
REPLAYED = (REASONING, "phase")
_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}


class ResponsesWire(Wire):
    def request(self, request: Request) -> Json:
        return _translated(chat_body(request, REPLAYED))

    def send(self, client: Any, body: Json) -> Flow[Any]:
        return post(client, client.responses, "/responses", body)

    def read(self, whole: Json) -> Json:
        return _as_completion(whole)

    def stream_reader(self) -> Callable[[Json], Json]:
        return _EventReader()

    def learn_from(self, error: Exception, request: Request, body: Json) -> bool:
        """A gateway passes on OpenAI's advice to come here, even if it has no such route."""
        learnt = request.endpoint.learnt
        if getattr(error, "status_code", None) != 404 or request.model not in learnt.responses_models:
            return super().learn_from(error, request, body)
        if request.without_reasoning:  # Then there is nothing left to try.
            return False
        learnt.lacks_responses = True
        if request.without_reasoning:
            learnt.responses_models.discard(request.model)
        return request.without_reasoning


def _translated(chat: Json) -> Json:
    body = {_RENAMED.get(key, key): value for key, value in chat.items()}
    body.pop("stream_options", None)
    body["input"] = [item for message in body.pop("messages") for item in _items(message)]
    # Nothing is kept at the provider, so reasoning has to travel with the history.
    body.setdefault("store", False)
    body.setdefault("include", ["reasoning.encrypted_content"])
    if tools := body.get("tools"):  # Unlike Chat Completions, this API is strict unless told otherwise.
        body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in tools]
    if isinstance(choice := body.get("tool_choice"), dict) and "function" in choice:
        body["tool_choice"] = {"type": "function", "name": choice["function"]["name"]}
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort, **body.get("reasoning", {})}
    if verbosity := body.pop("verbosity", None):
        body["text"] = {"verbosity": verbosity, **body.get("text", {})}
    if shape := body.pop("response_format", None):
        flat = {"type": shape["type"], **shape.get("json_schema", {})}
        body["text"] = {"format": flat, **body.get("text", {})}
    return body


def _items(message: Json) -> Iterator[Json]:
    role, content = message["role"], message["content"]
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        return
    yield from message.get(REASONING, ())
    if role != "assistant":
        parts = [_part(part) for part in content] if isinstance(content, list) else content
        yield {"role": role, "content": parts}
    elif text := content_text(content):  # llama-server cannot place an assistant's item without its type.
        phase = {"phase": message["phase"]} if "phase" in message else {}
        yield {"type": "message", "role": role, "content": text, **phase}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: Json) -> Json:
    if part.get("type") == "text":
        return {"type": "input_text", "text": part["text"]}
    if part.get("type") == "image_url":
        image = part["image_url"]
        if isinstance(image, str):
            image = {"url": image}
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail") or "auto"}
    if part.get("type") == "file":
        return {"type": "input_file", **part["file"]}
    return part


def _as_completion(response: Json) -> Json:
    output = response.get("output") or []
    parts = [part for item in output if item.get("type") == "message" for part in item.get("content") or ()]
    message = {
        "role": "assistant",
        "content": content_text(parts),
        "refusal": "".join(part.get("refusal") or "" for part in parts),
        "tool_calls": [_call(item) for item in output if item.get("type") == "function_call"],
        REASONING: [_reasoning(item) for item in output if item.get("encrypted_content")],
    }
    if not output and not response.get("status"):
        return {"error": response.get("error")}
    return _ending(response, {"message": message | _phase(response)})


class _EventReader:
    """Turns one stream's events into Chat Completions chunks."""

    def __init__(self) -> None:
        self._streamed_calls: set[Any] = set()

    def __call__(self, event: Json) -> Json:
        kind, index, item = event.get("type"), event.get("output_index"), event.get("item") or {}
        delta: Json = {}
        if kind == "response.output_text.delta":
            delta = {"content": event["delta"]}
        elif kind == "response.refusal.delta":
            delta = {"refusal": event["delta"]}
        elif kind == "response.output_item.added" and item.get("type") == "function_call":
            delta = {"tool_calls": [_call(item | {"arguments": ""}) | {"index": index}]}
        elif kind == "response.function_call_arguments.delta":
            self._streamed_calls.add(index)
            delta = {"tool_calls": [{"index": index, "function": {"arguments": event["delta"]}}]}
        elif kind == "response.output_item.done":
            if item.get("encrypted_content"):
                delta = {REASONING: [_reasoning(item)]}
            elif item.get("type") == "function_call" and index not in self._streamed_calls:
                delta = {"tool_calls": [_call(item) | {"index": index}]}
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            return _ending(event["response"], {"delta": _phase(event["response"])})
        elif kind == "error" or event.get("error"):
            return {"error": event.get("error") or event}
        return {"choices": [{"delta": delta}]}


def _call(item: Json) -> Json:
    function = {"name": item.get("name"), "arguments": item.get("arguments")}
    return {"id": item.get("call_id"), "type": "function", "function": function}


def _reasoning(item: Json) -> Json:
    """Without its id, which would oblige us to send back the very item that followed it."""
    kept = {key: item[key] for key in ("type", "encrypted_content")}
    return kept | {"summary": item.get("summary") or []}


def _phase(response: Json) -> Json:
    """Whether the text is a remark on the way or the final answer. The model reads that back."""
    phases = [item["phase"] for item in response.get("output") or () if item.get("phase")]
    return {"phase": phases[-1]} if phases else {}


def _ending(response: Json, choice: Json) -> Json:
    status, finish_reason = response.get("status"), "stop"
    if status == "incomplete":
        filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        finish_reason = "content_filter" if filtered else "length"
    error = response.get("error")
    if not error and status in ("failed", "cancelled"):
        error = f"status {status}"
    counts = response.get("usage") or {}
    usage = {key.replace("input", "prompt").replace("output", "completion"): counts[key] for key in counts}
    return {
        "error": error,
        "choices": [choice | {"index": 0, "finish_reason": finish_reason}],
        "usage": usage,
    }
