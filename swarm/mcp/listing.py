"""A server's list of tools, read one tool at a time. The SDK refuses a whole list for a flaw in one entry."""

from dataclasses import dataclass, replace
from typing import Any, Self

from mcp import types

from ..base.text import Json

_ENTRIES = "swarm/entries"


@dataclass(frozen=True)
class Listed:
    """What we use of a tool. A flaw elsewhere, as in its icons or its output schema, does not count."""

    name: str
    description: str
    parameters: Json
    read_only: bool
    for_model: bool
    flaw: str | None
    """Why it cannot be used."""


class Sieve:
    """The messages from a server, with each list of tools cut down to what the SDK accepts.

    The entries travel on in the list's `_meta`, for `listed_on`. The SDK's middleware could do this too, but
    it is provisional and would add its layers to every call.
    """

    def __init__(self, messages: Any) -> None:
        self._messages = messages

    def __getattr__(self, name: str) -> Any:
        return getattr(self._messages, name)

    async def __aenter__(self) -> Self:
        await self._messages.__aenter__()
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self._messages.__aexit__(*failure)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return _sifted(await anext(self._messages))

    async def receive(self) -> Any:
        return _sifted(await self._messages.receive())


def _sifted(received: Any) -> Any:
    message = getattr(received, "message", None)  # What could not be parsed comes as an exception.
    if type(message) is types.JSONRPCResponse:
        result = message.result
        if isinstance(entries := result.get("tools"), list) and "content" not in result:
            sound = [tool for tool in map(_read, entries) if not tool.flaw]
            result["tools"] = [{"name": tool.name, "inputSchema": tool.parameters} for tool in sound]
            result["_meta"] = {_ENTRIES: entries}
    return received


def listed_on(page: types.ListToolsResult) -> list[Listed]:
    """Flawed tools too, since a connection's settings may name them."""
    accepted = {tool.name for tool in page.tools}
    return [
        tool if tool.flaw or tool.name in accepted else replace(tool, flaw="The `mcp` package refused it")
        for tool in map(_read, _object(page.meta).get(_ENTRIES, ()))
    ]


def _read(entry: Any) -> Listed:
    entry = _object(entry)
    name, schema = _text(entry.get("name")), entry.get("inputSchema")
    # Servers leave out the schema of a tool without parameters, or its type, or write null for an empty part.
    parameters = {"type": "object"} | {
        key: value for key, value in _object(schema).items() if value is not None
    }
    flaw = None
    if not name:
        flaw = "It has no name"
    elif not isinstance(schema, dict | None) or not _describes_an_object(parameters):
        flaw = "Its inputSchema is not the JSON Schema of an object"
    return Listed(
        name,
        _text(entry.get("description")) or _text(entry.get("title")),
        parameters,
        read_only=_object(entry.get("annotations")).get("readOnlyHint") is True,
        for_model=_is_for_model(_object(entry.get("_meta"))),
        flaw=flaw,
    )


def _describes_an_object(schema: Json) -> bool:
    """As far as the SDK looks. The rest of a schema is checked if its tool is offered."""
    properties, required = schema.get("properties", {}), schema.get("required", [])
    return (
        schema["type"] == "object"
        and isinstance(schema.get("$schema", ""), str)
        and isinstance(properties, dict)
        and all(isinstance(each, dict | bool) for each in properties.values())
        and isinstance(required, list)
        and all(isinstance(each, str) for each in required)
    )


def _is_for_model(meta: Json) -> bool:
    """MCP Apps, and OpenAI's apps before them, mark the tools that only a person's click may call."""
    if meta.get("openai/visibility") == "private":
        return False
    audience = _object(meta.get("ui")).get("visibility")
    return audience in (None, "model") or (isinstance(audience, list) and "model" in audience)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
