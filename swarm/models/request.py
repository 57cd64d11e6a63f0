"""What one model call asks for, on any wire."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any

from ..agent import DEFAULT_MODEL
from ..base.text import Json
from ..errors import UsageError
from ..tools.tool import Tool
from .endpoints import Endpoint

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
    affords_more: "Callable[[Request, Json | None], bool] | None" = field(
        default=None, repr=False, compare=False
    )
    """Whether the run's budgets allow asking again, or going on after a pause, once this usage is counted."""

    def with_history(self, history: list[Json]) -> "Request":
        """`dataclasses.replace` takes five times as long, and this is done for most model calls."""
        copy = Request(*_ALL_FIELDS(self))
        copy.history = history
        return copy

    def to_fallback(self, endpoint: Endpoint, model: str) -> "Request":
        own, settings = self.endpoint.provider.own_settings, self.settings
        if own and endpoint.provider.wire != self.endpoint.provider.wire:
            settings = {key: value for key, value in settings.items() if key not in own}
            if extra := settings.get("extra_body"):
                settings["extra_body"] = {key: value for key, value in extra.items() if key not in own}
        return replace(self, endpoint=endpoint, model=model, settings=settings, by_default=False)

    @property
    def without_reasoning(self) -> bool:
        """The default model reasons unless told not to, and then takes no tools on Chat Completions."""
        if self.model != DEFAULT_MODEL or not (self.by_default or self.endpoint.learnt.lacks_responses):
            return False
        extra_body = self.settings.get("extra_body") or ()
        return _EFFORT_SETTINGS.isdisjoint([*self.settings, *extra_body])

    @property
    def hosted_tools(self) -> list[Json]:
        """Tools that the provider runs. Left in `extra_body`, they would displace the agent's own."""
        if not self.settings:
            return []
        extra_body = self.settings.get("extra_body") or {}
        given = [self.settings.get("hosted_tools") or [], extra_body.get("tools") or []]
        if not all(
            isinstance(tools, list | tuple) and all(isinstance(tool, dict) for tool in tools)
            for tools in given
        ):
            raise UsageError('hosted_tools must be a list of dicts, such as [{"type": "web_search"}].')
        return [*given[0], *given[1]]

    def setting(self, name: str) -> Any:
        """As the server gets it."""
        extra_body = self.settings.get("extra_body") or {}
        return extra_body.get(name, self.settings.get(name))


_ALL_FIELDS = attrgetter(*(each.name for each in fields(Request)))


def chosen_tool(tool_choice: Any) -> str | None:
    """The name, if the choice forces one tool."""
    if isinstance(tool_choice, dict):
        name: str | None = tool_choice.get("function", tool_choice).get("name")
        return name
    return None if tool_choice in (None, "auto", "none", "required", "any") else str(tool_choice)
