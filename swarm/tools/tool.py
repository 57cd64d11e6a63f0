"""The one shape that every kind of tool is compiled to, and tools that come as a JSON Schema."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic_core import from_json

from ..agent import Agent
from ..base.gates import Gate
from ..base.text import Json, clip, json_bytes, legal_name, parse_json
from ..errors import ArgumentError, UsageError

CONTEXT = "context_variables"
MAX_ARGUMENT_CHARACTERS = 10_000_000


@dataclass(slots=True, eq=False)
class Tool:
    name: str
    schema: Json
    """As it is offered, in OpenAI's format."""
    check: Callable[[Json], Json]
    """From the model's arguments to the function's. Raises ArgumentError."""
    function: Callable[..., Any] | None = None
    """None for a delegate, and for a schema-only tool, which the caller answers."""
    takes_context: bool = False
    id_parameter: str | None = None
    approval: bool | Callable[..., Any] = False
    read_only: bool = False
    repeatable: bool = False
    once: bool = False
    timeout: float | None = None
    inline: bool = False
    """The function never blocks."""
    handoff: Agent | None = None
    delegate: Agent | None = None
    source: Any = None
    """What it was made from: an entry of the agent's `functions`, or else None."""
    stand_in: bool = False
    """It answers in the place of the app's own tool, so none of the app's ways to run tools gets it."""
    own_gates: tuple[Gate, ...] = ()
    former_names: tuple[str, ...] = ()
    parallel: bool = False
    """A delegate that may work beside others."""

    @property
    def gates(self) -> tuple[Gate, ...]:
        """Its own, and that of the agent that it leads to. Most tools have none."""
        agent = self.handoff or self.delegate
        return self.own_gates if agent is None or agent.enabled is True else (*self.own_gates, agent.enabled)

    @property
    def code_name(self) -> str:
        """It tells apart the tools that different agents have under one name."""
        function = inspect.unwrap(self.function) if self.function else None
        return f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', self.name)}"

    def with_defaults(self, arguments: Json) -> Json:
        """Checked arguments, and the function's defaults for those that were left out."""
        parameters = inspect.signature(self.function).parameters if self.function else {}
        defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        return defaults | arguments

    @property
    def schema_only(self) -> bool:
        return self.function is None and self.delegate is None


def tool_named(name: str, tools: Iterable[Tool]) -> Tool | None:
    """A waiting call may name a tool as it was called then."""
    named = [tool for tool in tools if name == tool.name or name in tool.former_names]
    return min(named, key=lambda tool: tool.name != name, default=None)


def tool_schema(name: str, description: str, parameters: Json) -> Json:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def parse_arguments(text: str) -> Json:
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        raise ArgumentError(f"The arguments are over the limit of {MAX_ARGUMENT_CHARACTERS:,} characters.")
    try:
        arguments = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise ArgumentError(f"The arguments are not valid JSON ({error}): {clip(text)}") from None
    if not isinstance(arguments, dict):
        raise ArgumentError(f"The arguments must be a JSON object, not: {clip(text)}")
    return arguments


def schema_only_tool(schema: Json) -> Tool:
    """OpenAI's dict format. It is sent as written, and the caller answers its calls."""
    if "function" not in schema and "name" in schema:  # The flat form of the Responses API.
        schema = {"type": "function", "function": {key: schema[key] for key in schema if key != "type"}}
    function = schema.get("function")
    name = function.get("name") if isinstance(function, dict) else None
    if not isinstance(name, str) or legal_name(name) != name or schema.get("type") != "function":
        raise UsageError(
            'A tool schema must be {"type": "function", "function": {"name": ..., "parameters": ...}}, named '
            f"with 1 to 64 letters, digits, _ or -. Got: {clip(repr(schema))}"
        )
    return Tool(name, schema, schema_check(name, schema["function"].get("parameters", {})))


def schema_check(name: str, parameters: Json) -> Callable[[Json], Json]:
    """A `Tool.check` that validates against a JSON Schema. Raises UsageError if the schema is invalid."""
    return _compile(name, json_bytes(parameters))


@lru_cache(maxsize=2048)
def _compile(name: str, parameters: bytes) -> Callable[[Json], Json]:
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(parse_json(parameters), validate_formats=True, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"The parameters of tool {name!r} are not a usable JSON Schema: {cause}") from None

    def check(arguments: Json) -> Json:
        problems = [
            f"{'.'.join(map(str, error.instance_path)) or 'arguments'}: {clip(error.message, 300)}"
            for error in islice(validator.iter_errors(arguments), 10)
        ]
        if problems:
            raise ArgumentError("; ".join(problems) + ".")
        return arguments

    return check
