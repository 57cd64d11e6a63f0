"""The Chat Completions wire. Nothing unset is sent."""

import re
import warnings
from functools import cache
from typing import Any

from ..base.effects import Flow
from ..base.text import Json, clip
from .caching import with_cache_markers
from .fitting import fitted
from .mending import in_strict_turns, tool_traffic_as_text, wire_messages, with_one_system_message
from .providers import Provider
from .request import Request, chosen_tool
from .transport import post
from .wire import Wire

_ONE_SYSTEM_MESSAGE = re.compile(
    r"system (message|prompt|role)s? (must|should|can only|may only) .*(beginning|first|start)"
    r"|(only (one|a single)|multiple|more than one) system|Unexpected role 'system' after"
    r"|After the optional system message",
    re.I,
)
_NO_FORCING = re.compile(
    r"tool_choice.{0,80}not supported|tool_choice forces tool use|forced tool (use|choice)", re.I
)


class ChatWire(Wire):
    def request(self, request: Request) -> Json:
        return with_cache_markers(chat_body(request, request.endpoint.provider.replay), request)

    def send(self, client: Any, body: Json) -> Flow[Any]:
        return post(client, client.chat.completions, "/chat/completions", body)

    def read(self, whole: Json) -> Json:
        return whole

    def stream_reader(self) -> None:
        return None

    def learn_from(self, error: Exception, request: Request, body: Json) -> bool:
        """The table cannot know everything: an Azure deployment's name, say, hides its model."""
        if wants_one_system_message(error, request, body["messages"]) or refuses_forced_call(error, request):
            return True
        if getattr(error, "status_code", None) not in (400, 404, 422):
            return False
        endpoint, said = request.endpoint, str(error)
        if "v1/responses" in said and hasattr(endpoint.client, "responses"):
            endpoint.learnt.responses_models.add(request.model)
            return True
        ours_were_sent = "stream_options" in body and request.settings.get("stream_options") is None
        if "stream_options" in said and ours_were_sent:
            endpoint.learnt.refuses_stream_options = True
            return True
        return False


def wants_one_system_message(error: Exception, request: Request, sent: list[Json]) -> bool:
    """If so, that is noted. Quotations count here, as servers quote the chat template's own exception."""
    has_later = any(message.get("role") == "system" for message in sent[1:])
    if has_later and _ONE_SYSTEM_MESSAGE.search(str(error)[:2000]):
        request.endpoint.learnt.one_system_message = True
        return True
    return False


def refuses_forced_call(error: Exception, request: Request) -> bool:
    """If so, that is noted."""
    is_forced = request.tool_choice not in (None, "auto", "none") and _can_be_forced(request)
    if is_forced and getattr(error, "status_code", None) == 400 and _NO_FORCING.search(str(error)[:2000]):
        request.endpoint.learnt.unforced_models.add(request.model)
        return True
    return False


def chat_body(request: Request, replay: tuple[str, ...], *, mends_turns: bool = True) -> Json:
    """The keywords for `chat.completions.create`. `replay` names the reasoning fields that go back."""
    row = request.endpoint.provider
    messages = wire_messages(request.history, row, replay)
    tool_fields = _tool_fields(request, row)
    if row.history_needs_tools and not tool_fields:
        messages = tool_traffic_as_text(messages)
    if request.instructions:
        messages.insert(0, {"role": "system", "content": request.instructions})
    if row.one_system_message or row.strict_turns or request.endpoint.learnt.one_system_message:
        messages = with_one_system_message(messages)
    if row.strict_turns and mends_turns:
        messages = in_strict_turns(messages)
    body: Json = {"model": request.model, "messages": messages, **tool_fields}
    if request.stream:
        body["stream"] = True
        if row.stream_usage and not request.endpoint.learnt.refuses_stream_options:
            body["stream_options"] = {"include_usage": True}
    if request.without_reasoning:
        body["reasoning_effort"] = "none"
    for key, value in request.settings.items():
        if key == "extra_body" and value:
            value = {name: each for name, each in value.items() if name != "tools"}
        if value is None or key == "hosted_tools":
            continue
        if key in row.dropped_settings and re.match(row.dropped_settings[key], request.model):
            warn_of_dropped(key, request.model)
        else:
            body[row.renamed_settings.get(key, key)] = value
    return body


@cache
def warn_of_dropped(setting: str, model: str) -> None:
    """It is no error, as an agent's settings also go to its fallbacks."""
    warnings.warn(f"Model {model!r} does not take the setting {setting!r}, so it is not sent.", stacklevel=1)


def _can_be_forced(request: Request) -> bool:
    pattern, thinking = request.endpoint.provider.unforced_models, request.setting("thinking")
    if request.model in request.endpoint.learnt.unforced_models:
        return False
    has_budget = isinstance(thinking, dict) and thinking.get("type") == "enabled"  # Then no Claude can be.
    return not (pattern and (has_budget or re.match(pattern, request.model)))


def _tool_fields(request: Request, row: Provider) -> Json:
    tools = [tool.schema for tool in request.tools]
    choice, hosted = request.tool_choice, request.hosted_tools
    if not (tools or hosted) or (choice == "none" and choice not in row.tool_choices):
        return {}
    if row.schema_rules:
        tools = [fitted(tool, row.schema_rules) for tool in tools]
    if limit := row.description_limit:
        tools = [_shortened(tool, limit) for tool in tools]
    obeyed = row.tool_choices if choice and _can_be_forced(request) else ()
    if name := chosen_tool(choice):
        choice = {"type": "function", "function": {"name": name}}
        if "named" not in obeyed:  # The nearest that it takes.
            tools = [tool for tool in tools if tool["function"]["name"] == name]
            choice, hosted = "required", []
    if choice in ("required", "any"):
        choice = "required" if "required" in obeyed else None
    fields = {
        "tools": tools + hosted,
        "tool_choice": choice,
        "parallel_tool_calls": request.parallel_tool_calls,
    }
    return {key: value for key, value in fields.items() if value is not None}


def _shortened(tool: Json, limit: int) -> Json:
    description = tool["function"].get("description") or ""
    if len(description) <= limit:
        return tool
    return tool | {"function": tool["function"] | {"description": clip(description, limit)}}
