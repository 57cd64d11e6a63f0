"""The three methods of OpenAI's Swarm that programs override.

An override becomes the innermost middleware. When it calls `super()`, the stock method goes on with the real
run, and changes only what the override changed. Called from anywhere else, a stock method works alone.
"""

from types import MethodType
from typing import Any

from ..agent import Agent
from ..base.effects import finish, finish_async
from ..base.text import Json
from ..engine.client import Client
from ..middleware import Middleware
from ..types import Response, Result
from . import calls, completions
from .chunks import AsyncChunks, Chunks


class _Methods(Client):
    def handle_function_result(self, result: Any, debug: bool = False) -> Result:
        return calls.function_result(result)

    def _innermost(self, debug: bool) -> list[Middleware]:
        return [
            kind(self, method, debug)
            for name, kind in _OVERRIDES.items()
            if type(method := getattr(self, name)) is not MethodType or method.__func__ not in _STOCK
        ]


# fmt: off
class SwarmMethods(_Methods):
    def get_chat_completion(self, agent: Agent, history: list[Any], context_variables: Json,
                            model_override: str | None, stream: bool, debug: bool) -> Any:
        flow = completions.stock(self, agent, history, context_variables, model_override, stream)
        return Chunks(flow).started() if stream else finish(flow)

    def handle_tool_calls(self, tool_calls: list[Any], functions: list[Any], context_variables: Json,
                          debug: bool) -> Response:
        return finish(calls.stock(self, tool_calls, functions, context_variables, debug))


class AsyncSwarmMethods(_Methods):
    _is_async = True

    async def get_chat_completion(self, agent: Agent, history: list[Any], context_variables: Json,
                                  model_override: str | None, stream: bool, debug: bool) -> Any:
        flow = completions.stock(self, agent, history, context_variables, model_override, stream)
        return await (AsyncChunks(flow).started() if stream else finish_async(flow))

    async def handle_tool_calls(self, tool_calls: list[Any], functions: list[Any], context_variables: Json,
                                debug: bool) -> Response:
        return await finish_async(calls.stock(self, tool_calls, functions, context_variables, debug))
# fmt: on


# The outermost first: unknown names are let through after it is settled which tools were offered.
_OVERRIDES: dict[str, Any] = {
    "handle_tool_calls": calls.Override,
    "get_chat_completion": completions.Override,
    "handle_function_result": calls.ResultOverride,
}
# Noted now, since programs also patch the classes themselves.
_STOCK = [getattr(front, name) for front in (SwarmMethods, AsyncSwarmMethods) for name in _OVERRIDES]
