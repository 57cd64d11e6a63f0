"""One model call's request, in Chat Completions form. Nothing unset is sent."""

from dataclasses import dataclass, field
from typing import Any

from ..agent import DEFAULT_MODEL
from ..base.text import Json, clip
from ..tools.tool import Tool
from .endpoints import Endpoint
from .mending import in_strict_turns, tool_traffic_as_text, wire_messages
from .providers import Provider

SDK_OPTIONS = ("extra_headers", "extra_query", "timeout")
"""Model settings that steer the SDK and are not part of the body."""
_EFFORT_SETTINGS = frozenset({"reasoning_effort", "reasoning"})


@dataclass(slots=True)
class Request:
    """One model call, before any provider's wire has shaped it."""

    endpoint: Endpoint
    model: str
    instructions: str
    history: list[Json]
    tools: list[Tool] = field(default_factory=list)
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    settings: Json = field(default_factory=dict)
    stream: bool = False
    by_default: bool = False
    """Nobody chose the model."""

    @property
    def without_reasoning(self) -> bool:
        """The default model reasons unless told not to, and then takes no tools on Chat Completions."""
        if not (self.by_default and self.model == DEFAULT_MODEL):
            return False
        return _EFFORT_SETTINGS.isdisjoint([*self.settings, *(self.settings.get("extra_body") or ())])


def chat_request(question: Request, row: Provider, replay: tuple[str, ...]) -> Json:
    """The keywords for `chat.completions.create`."""
    messages = wire_messages(question.history, row, replay)
    tool_fields = _tool_fields(question, row)
    if row.history_needs_tools and not tool_fields:
        messages = tool_traffic_as_text(messages)
    if row.strict_turns:
        messages = in_strict_turns(messages)
    if question.instructions:
        messages.insert(0, {"role": "system", "content": question.instructions})
    request: Json = {"model": question.model, "messages": messages, **tool_fields}
    if question.stream:
        request["stream"] = True
        if row.stream_usage:
            request["stream_options"] = {"include_usage": True}
    if question.without_reasoning:
        request["reasoning_effort"] = "none"
    for key, value in question.settings.items():
        if value is not None:
            request[row.renamed_settings.get(key, key)] = value
    return request


def chosen_tool(tool_choice: Any) -> str | None:
    """The name, if the choice forces one tool."""
    if isinstance(tool_choice, dict):
        name: str | None = tool_choice.get("function", tool_choice).get("name")
        return name
    return None if tool_choice in (None, "auto", "none", "required", "any") else str(tool_choice)


def _tool_fields(question: Request, row: Provider) -> Json:
    tools, choice = [tool.schema for tool in question.tools], question.tool_choice
    if not tools or (choice == "none" and choice not in row.tool_choices):
        return {}
    if limit := row.description_limit:
        tools = [_shortened(tool, limit) for tool in tools]
    if name := chosen_tool(choice):
        choice = {"type": "function", "function": {"name": name}}
        if "named" not in row.tool_choices:  # The nearest that it takes.
            tools, choice = [tool for tool in tools if tool["function"]["name"] == name], "required"
    if choice in ("required", "any"):
        choice = "required" if "required" in row.tool_choices else None
    fields = {"tools": tools, "tool_choice": choice, "parallel_tool_calls": question.parallel_tool_calls}
    return {key: value for key, value in fields.items() if value is not None}


def _shortened(tool: Json, limit: int) -> Json:
    description = tool["function"].get("description") or ""
    if len(description) <= limit:
        return tool
    return tool | {"function": tool["function"] | {"description": clip(description, limit)}}
