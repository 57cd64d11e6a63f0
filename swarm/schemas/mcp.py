"""How to reach MCP servers. Plain data: connecting is the job of `swarm.mcp`."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

HIDDEN = "***"


class _Secrets(dict[str, str]):
    """An ordinary dict whose printed form has only the names."""

    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, HIDDEN))


# Not SecretStr: its JSON is asterisks, so a saved connection would load again with a wrong key and no error.
Secrets = Annotated[dict[str, str], AfterValidator(_Secrets)]
Gate = StrictBool | Callable[..., Any]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _HoldsSecrets(BaseModel):
    model_config = ConfigDict(
        defer_build=True, extra="forbid", validate_assignment=True, hide_input_in_errors=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _hide_input(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """`hide_input_in_errors` does not cover `errors()`, nor the error of a model that holds this one."""
        try:
            return validate(data)
        except ValidationError as error:
            problems = [
                InitErrorDetails(type=PydanticCustomError(e["type"], e["msg"]), loc=e["loc"], input=HIDDEN)
                for e in error.errors()
            ]
        raise ValidationError.from_exception_data(cls.__name__, problems)


class MCPConnection(_HoldsSecrets):
    """One MCP server: a `command` to start, or the `url` of a streamable HTTP endpoint.

    The values of `env` and `headers` are never printed. Dumping the model is the one way to write them out.
    """

    server_name: str = Field(default="mcp", min_length=1)
    command: str | None = None
    args: list[str] = []
    env: Secrets = Field(default_factory=_Secrets)
    cwd: Path | None = None
    url: str | None = Field(default=None, pattern=r"^https?://\S+$")
    headers: Secrets = Field(default_factory=_Secrets)
    # Both lists hold the server's own names for its tools.
    allowed_tools: list[str] | None = None
    approval: bool | list[str] = False
    enabled: Gate | dict[str, Gate] = True
    """For all its tools, or by the server's own names."""
    prefix: str = ""
    timeout: Seconds = 60
    connect_timeout: Seconds = 30

    def model_post_init(self, context: Any) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` (a server to start) or `url` (a running one)")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("`args`, `env` and `cwd` go with `command`; a `url` takes `headers`")
        if self.command and self.headers:
            raise ValueError("`headers` go with `url`; a `command` takes `env`")

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            # The HTTP library would refuse these later, and quote the value.
            if not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value):
                raise ValueError(f"header {name!r} has a line break, non-ASCII text or a space at one end")
        return headers

    @field_serializer("enabled", when_used="json")
    def _gates_by_name(self, enabled: Any) -> Any:
        """A name is no gate, so such a dump does not load again. Leaving the gate out would open it."""
        if isinstance(enabled, dict):
            return {name: self._gates_by_name(gate) for name, gate in enabled.items()}
        return getattr(enabled, "__name__", "function") if callable(enabled) else enabled

    def gates(self, tool_name: str) -> tuple[Gate, ...]:
        gate = self.enabled.get(tool_name, True) if isinstance(self.enabled, dict) else self.enabled
        return () if gate is True else (gate,)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():  # Hosted servers put keys in the URL.
            yield (
                name,
                re.sub(r"(?<=//)[^/]*(?=@)|(?<=\?).*", HIDDEN, value) if name == "url" and value else value,
            )

    def redact(self, text: str) -> str:
        """`text` without this connection's secrets, which servers quote in their complaints."""
        tokens = [value.rpartition(" ")[2] for value in self.headers.values()]  # what follows "Bearer"
        lines = [line for value in self.env.values() for line in value.splitlines()]
        for secret in sorted([*self.headers.values(), *tokens, *lines], key=len, reverse=True):
            if len(secret) > 3:  # DEBUG=1 must not blank out every 1
                text = text.replace(secret, HIDDEN)
        return text


class MultipleMCPConnections(_HoldsSecrets):
    """Several MCP servers, for `Agent(mcp_connections=...)`."""

    connections: list[MCPConnection] = []
