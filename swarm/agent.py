"""An agent: instructions plus plain functions."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, ValuesView
from dataclasses import InitVar, dataclass
from dataclasses import field as dataclass_field
from typing import TYPE_CHECKING, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    field_serializer,
    field_validator,
    model_validator,
)

from .base.foreign import advice_on_foreign_tool
from .errors import UsageError
from .schemas.mcp import MCPConnection, MultipleMCPConnections

DEFAULT_MODEL = "gpt-6-luna"

ALIASES = {
    "agent_name": "name",
    "agent_description": "description",
    "system_prompt": "instructions",
    "model_name": "model",
    "tools": "functions",
    "tools_list_dictionary": "functions",
}

_ONE_OR_MANY = frozenset({"handoffs", "fallback", "mcp_connections", "middleware", "former_names"})
_comparing: set[tuple[int, int, int]] = set()


class Agent(BaseModel):
    """Every field may be changed after construction, and takes effect at the next model call."""

    model_config = ConfigDict(defer_build=True, arbitrary_types_allowed=True, protected_namespaces=())

    name: str = "Agent"
    model: str = DEFAULT_MODEL
    instructions: str | Callable[..., Any] = "You are a helpful agent."
    functions: list[Any] = Field(default_factory=list)
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool = True
    description: str | None = None
    handoffs: list[Agent] = Field(default_factory=list)
    routes_only: bool = False
    then: Agent | None = None
    enabled: StrictBool | Callable[..., Any] = True
    former_names: list[str] = Field(default_factory=list)
    provider: Any = Field(default=None, exclude=True)  # It may hold a key.
    model_settings: Mapping[str, Any] | Callable[..., Any] | None = None
    fallback: list[str | dict[str, Any]] = Field(default_factory=list)
    output_type: Any = "final"
    history: Callable[..., Any] | None = None
    mcp_connections: list[MCPConnection] = Field(default_factory=list)
    middleware: list[Any] = Field(default_factory=list, exclude=True)
    max_loops: int | None = Field(default=None, ge=1)
    ignored_keywords: tuple[str, ...] = Field(default=(), exclude=True)
    """Keywords that the constructor did not know, for `swarm check`."""

    if TYPE_CHECKING:
        # Type checkers derive a subclass's constructor from its fields, so the aliases must look like some.
        agent_name: InitVar[Any] = None
        agent_description: InitVar[Any] = None
        system_prompt: InitVar[Any] = None
        model_name: InitVar[Any] = None
        tools: InitVar[Any] = None
        tools_list_dictionary: InitVar[Any] = None

        def __init__(
            self,
            *,
            name: str = ...,
            model: str = ...,
            instructions: str | Callable[..., Any] = ...,
            description: str | None = ...,
            functions: Iterable[Callable[..., Any] | Mapping[str, Any] | Delegate] = ...,
            handoffs: Agent | Iterable[Agent] = ...,
            **fields: Any,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _read_keywords(cls, given: Any) -> Any:
        known = cls.model_fields
        if not isinstance(given, dict):
            return given
        # Swarm programs pass lists of messages under this name, and Swarm ignored them.
        stray = {"history"} if isinstance(given.get("history"), list) and cls is Agent else set()
        if given.keys() <= known.keys() and not stray:
            return given
        fields = {key: given[key] for key in given if key not in stray}
        for alias, name in ALIASES.items():
            if alias in known or (value := fields.pop(alias, None)) is None:
                continue
            if name == "functions":
                tools = as_list(fields.get(name))
                fields[name] = tools + [each for each in as_list(value) if each not in tools]
            elif fields.setdefault(name, value) != value:
                raise UsageError(f"{alias}= is another spelling of {name}=, and the two differ. Give one.")
        unknown = stray | fields.keys() - known.keys() - {field.alias for field in known.values()}
        if unknown and cls.model_config.get("extra") != "allow":
            fields["ignored_keywords"] = ignored = tuple(sorted(unknown))
            warnings.warn(f"Agent ignores unknown keywords: {', '.join(ignored)}", stacklevel=3)
        return fields

    @field_validator("functions")
    @classmethod
    def _check_functions(cls, functions: list[Any]) -> list[Any]:
        for each in functions:
            if not callable(each) and not isinstance(each, dict | Delegate):
                raise not_a_tool(each)
        return functions

    @field_validator("fallback", "mcp_connections", "middleware", "former_names", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> list[Any]:
        return as_list(value)

    @field_validator("handoffs", mode="before")
    @classmethod
    def _one_or_many_agents(cls, value: Any) -> Any:
        return [value] if isinstance(value, Agent) else value  # Pydantic would iterate over its fields.

    @field_serializer("handoffs")
    def _handoff_names(self, handoffs: list[Agent]) -> list[str]:
        return [target.name for target in handoffs]

    @field_serializer("then")
    def _next_name(self, then: Agent | None) -> str | None:
        return then.name if then else None

    @field_serializer(
        "functions", "instructions", "model_settings", "history", "output_type", "enabled", when_used="json"
    )
    def _code_by_name(self, value: Any) -> Any:
        if isinstance(value, list):
            return [_label(each) for each in value]
        return value if isinstance(value, str | dict | bool | None) else _label(value)

    def run(self, task: str | list[Any], *, client: Any = None, **options: Any) -> Any:
        """Do one task. Returns the final text, the typed output, or the calls to schema-only tools."""
        from .task import run_task

        return run_task(self, task, client, options)

    async def run_async(self, task: str | list[Any], *, client: Any = None, **options: Any) -> Any:
        """`run`, awaited. The client is an `AsyncSwarm`, or anything that one takes."""
        from .task import run_task_async

        return await run_task_async(self, task, client, options)

    def as_tool(
        self, name: str | None = None, description: str | None = None, *, parallel: bool = False
    ) -> Delegate:
        """A tool that gives this agent a task of its own and returns its answer to the caller.

        With `parallel`, it works at the same time as other such delegates that the reply calls.
        """
        if isinstance(self, Human):
            raise UsageError(f"{self.name!r} is a person, and cannot be a delegate. Put it in handoffs=.")
        return Delegate(self, name, description, {"parallel": True} if parallel else {})

    if not TYPE_CHECKING:  # Type checkers would take it to allow any attribute.

        def __setattr__(self, name: str, value: Any) -> None:
            """A field that takes one item without a list does so when it is assigned, too."""
            if name in _ONE_OR_MANY and not isinstance(value, list):
                value = as_list(value)
            super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        # Agents refer to each other, so a pair that is already being compared counts as equal.
        pair = (threading.get_ident(), id(self), id(other))
        if self is other or pair in _comparing:
            return True
        _comparing.add(pair)
        try:
            if not isinstance(other, Agent) or type(self) is not type(other):
                return False
            return (vars(self), self.__pydantic_private__) == (vars(other), other.__pydantic_private__)
        finally:
            _comparing.remove(pair)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        # Names only: functions lead back to agents, and partials and providers may hold keys.
        yield "name", self.name
        yield "model", self.model
        yield "functions", [_label(each) for each in self.functions]
        if self.handoffs:
            yield "handoffs", self._handoff_names(self.handoffs)


class Human(Agent):
    """A person. A run that reaches one makes no model call, and ends with `stop_reason="human"`."""

    def __init__(self, name: str = "Human", description: str | None = None, **fields: Any) -> None:
        super().__init__(name=name, description=description, **fields)


@dataclass(frozen=True)
class Delegate:
    """What `Agent.as_tool` returns."""

    agent: Agent
    name: str | None = None
    description: str | None = None
    settings: Mapping[str, Any] = dataclass_field(default_factory=dict, hash=False)
    """Those of `tool(...)`."""


def check_agent(agent: object) -> None:
    if not isinstance(agent, Agent):
        raise UsageError(f"Expected an Agent, not {type(agent).__name__}.")


def names_a_model(agent: Agent) -> bool:
    """By keyword, by assignment, or as a subclass's default."""
    return agent.model != DEFAULT_MODEL or "model" in agent.model_fields_set


def fallbacks(agent: Agent) -> list[tuple[Any, str]]:
    """The provider and model of each."""
    pairs = []
    for each in as_list(agent.fallback):
        each = {"model": each} if isinstance(each, str) else each
        if not isinstance(each, dict) or "model" not in each or each.keys() - {"model", "provider"}:
            raise UsageError(
                f'A fallback of {agent.name!r} must be a model name or {{"provider": ..., "model": ...}}.'
            )
        pairs.append((each.get("provider", agent.provider), each["model"]))
    return pairs


def not_a_tool(value: object) -> UsageError:
    if advice := advice_on_foreign_tool(value):
        return UsageError(f"A {type(value).__name__} cannot be an agent's tool. {advice}")
    if isinstance(value, Agent):
        advice = "Put agents in handoffs=, or use agent.as_tool()."
    elif isinstance(value, MCPConnection | MultipleMCPConnections):
        advice = "Put it in mcp_connections=."
    elif isinstance(value, list | tuple | set):
        advice = "If it holds tools, unpack it: functions=[*tools]."
    elif type(value).__module__ == "builtins":  # Most likely what a function returned.
        advice = "Pass f, not f()."
    else:
        advice = "Pass a plain function that uses it or, if it is a set of tools, the function of each."
    return UsageError(
        f"functions holds {value!r:.80}, which is not callable and is not a tool schema. {advice}"
    )


def _label(code: Any) -> str:
    return getattr(code, "__name__", type(code).__name__)


def as_list(value: Any) -> list[Any]:
    if isinstance(value, MultipleMCPConnections):
        return list(value.connections)
    if isinstance(value, list | tuple | Iterator | ValuesView):
        return list(value)
    return [] if value is None else [value]
