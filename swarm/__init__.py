"""Multi-agent handoffs. An agent is instructions plus functions; returning an agent hands off."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent import Agent, Human
    from .core import AsyncStream, AsyncSwarm, Stream, Swarm
    from .errors import Blocked, Retry, SwarmError, ToolError
    from .middleware import Middleware
    from .models.providers import Provider, add_provider
    from .tools.function import tool
    from .types import CallId, Image, PendingCall, Response, Result

__version__ = "0.2.0"
__all__ = [
    "Agent", "AsyncStream", "AsyncSwarm", "Blocked", "CallId", "Human", "Image", "Middleware", "PendingCall",
    "Provider", "Response", "Result", "Retry", "Stream", "Swarm", "SwarmError", "ToolError", "add_provider", "tool",
]  # fmt: skip

# Loaded on first use, so that `swarm --help` does not wait for pydantic.
_HOMES = ("errors", "agent", "types", "core", "tools.function", "models.providers")
_SUBMODULES = (
    "core",
    "errors",
    "guards",
    "history",
    "middleware",
    "prices",
    "repl",
    "schemas",
    "testing",
    "types",
    "util",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        homes = (vars(import_module(f".{home}", __name__)) for home in _HOMES)
        return globals().setdefault(name, next(home[name] for home in homes if name in home))

    def __dir__() -> list[str]:
        return __all__
