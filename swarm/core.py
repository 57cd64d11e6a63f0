"""`Swarm` and `AsyncSwarm`: the same flows (see client.py), under the two drivers."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from .agent import Agent as Agent
from .base.effects import finish, finish_async
from .base.text import Json
from .engine import hooks
from .engine.client import Client
from .streams import AsyncStream, Stream
from .types import Response as Response
from .types import Result as Result

Context = Mapping[Any, Any] | None


class RunOptions(TypedDict, total=False):
    model_override: str | None
    execute_tools: bool
    output_type: Any
    token_budget: int | None
    conversation_id: str | None
    run_id: str | None


class Decisions(TypedDict, total=False):
    approve: Iterable[str]
    deny: Mapping[str, str] | Iterable[str] | None
    results: Mapping[str, Any] | None
    context_variables: Context
    output_type: Any
    debug: bool


def _named(fourth: Any, last: tuple[Any, ...]) -> Any:
    """In OpenAI's Swarm the fourth argument is the model, and `max_turns` and `execute_tools` come last."""
    named = {"model_override" if isinstance(fourth, str) and not fourth.isdigit() else "max_turns": fourth}
    return named | dict(zip(("max_turns", "execute_tools"), last, strict=False))


class Swarm(Client):
    """Runs agents. Safe to share between threads."""

    # fmt: off
    @overload
    def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
            max_turns: float = inf, stream: Literal[False] = False, debug: bool = False,
            **options: Unpack[RunOptions]) -> Response: ...
    @overload
    def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
            max_turns: float = inf, *, stream: Literal[True], debug: bool = False,
            **options: Unpack[RunOptions]) -> Stream: ...
    @overload
    def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
            max_turns: float = inf, stream: bool = False, debug: bool = False,
            **options: Unpack[RunOptions]) -> Response | Stream: ...
    def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
            max_turns: float = inf, stream: bool = False, debug: bool = False,
            *swarm_order: Any, **options: Unpack[RunOptions]) -> Response | Stream:
        """Converse until an agent answers, a call waits for a decision, or a limit is reached."""
        run = self._new_run(stream, debug)
        flow = self._run_flow(run, agent, messages, context_variables, **_named(max_turns, swarm_order) | options)
        return Stream(run, flow) if stream else finish(flow)

    @overload
    def resume(self, paused: Response | str, *, stream: Literal[False] = False,
               **decisions: Unpack[Decisions]) -> Response: ...
    @overload
    def resume(self, paused: Response | str, *, stream: Literal[True],
               **decisions: Unpack[Decisions]) -> Stream: ...
    @overload
    def resume(self, paused: Response | str, *, stream: bool,
               **decisions: Unpack[Decisions]) -> Response | Stream: ...
    def resume(self, paused: Response | str, *, stream: bool = False,
               **decisions: Unpack[Decisions]) -> Response | Stream:
        """Go on after a pause or a failure, from a response or a conversation id."""
        run = self._new_run(stream, decisions.pop("debug", False))
        flow = self._resume_flow(run, paused, **decisions)
        return Stream(run, flow) if stream else finish(flow)

    def run_and_stream(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
                       model_override: str | None = None, debug: bool = False, max_turns: float = inf,
                       execute_tools: bool = True) -> Stream:
        run = self._new_run(True, debug)
        options: Json = {"model_override": model_override, "execute_tools": execute_tools}
        return Stream(run, self._run_flow(run, agent, messages, context_variables, max_turns=max_turns, **options))

    def get_chat_completion(self, agent: Agent, history: list[Any], context_variables: Json,
                            model_override: str | None, stream: bool, debug: bool) -> Any:
        run = self._hook_run(stream)
        return finish(hooks.chat_completion(run, agent, history, context_variables, model_override))

    def handle_tool_calls(self, tool_calls: list[Any], functions: list[Any], context_variables: Json,
                          debug: bool) -> Response:
        return finish(hooks.tool_calls(self._hook_run(), tool_calls, functions, context_variables))
    # fmt: on

    def load(self, conversation_id: str) -> Response:
        """A stored conversation as it stands."""
        return finish(self._load_flow(conversation_id))

    def close(self) -> None:
        """End connections and MCP servers now. A client that was passed in is left open."""
        finish(self._close_flow())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncSwarm(Client):
    """`Swarm`, awaited. Blocking tools run on threads."""

    _is_async = True

    # fmt: off
    @overload
    async def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
                  max_turns: float = inf, stream: Literal[False] = False, debug: bool = False,
                  **options: Unpack[RunOptions]) -> Response: ...
    @overload
    async def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
                  max_turns: float = inf, *, stream: Literal[True], debug: bool = False,
                  **options: Unpack[RunOptions]) -> AsyncStream: ...
    @overload
    async def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
                  max_turns: float = inf, stream: bool = False, debug: bool = False,
                  **options: Unpack[RunOptions]) -> Response | AsyncStream: ...
    async def run(self, agent: Agent, messages: Sequence[Any], context_variables: Context = None,
                  max_turns: float = inf, stream: bool = False, debug: bool = False,
                  *swarm_order: Any, **options: Unpack[RunOptions]) -> Response | AsyncStream:
        run = self._new_run(stream, debug)
        flow = self._run_flow(run, agent, messages, context_variables, **_named(max_turns, swarm_order) | options)
        return AsyncStream(run, flow) if stream else await finish_async(flow)

    @overload
    async def resume(self, paused: Response | str, *, stream: Literal[False] = False,
                     **decisions: Unpack[Decisions]) -> Response: ...
    @overload
    async def resume(self, paused: Response | str, *, stream: Literal[True],
                     **decisions: Unpack[Decisions]) -> AsyncStream: ...
    @overload
    async def resume(self, paused: Response | str, *, stream: bool,
                     **decisions: Unpack[Decisions]) -> Response | AsyncStream: ...
    async def resume(self, paused: Response | str, *, stream: bool = False,
                     **decisions: Unpack[Decisions]) -> Response | AsyncStream:
        run = self._new_run(stream, decisions.pop("debug", False))
        flow = self._resume_flow(run, paused, **decisions)
        return AsyncStream(run, flow) if stream else await finish_async(flow)

    async def get_chat_completion(self, agent: Agent, history: list[Any],
                                  context_variables: Json, model_override: str | None, stream: bool,
                                  debug: bool) -> Any:
        run = self._hook_run(stream)
        flow = hooks.chat_completion(run, agent, history, context_variables, model_override)
        return await finish_async(flow)

    async def handle_tool_calls(self, tool_calls: list[Any], functions: list[Any],
                                context_variables: Json, debug: bool) -> Response:
        flow = hooks.tool_calls(self._hook_run(), tool_calls, functions, context_variables)
        return await finish_async(flow)
    # fmt: on

    async def load(self, conversation_id: str) -> Response:
        return await finish_async(self._load_flow(conversation_id))

    async def close(self) -> None:
        await finish_async(self._close_flow())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


for _front in (Swarm, AsyncSwarm):  # Noted now, since programs also patch the classes themselves.
    _front._stock_hooks = {name: getattr(_front, name) for name in hooks.NAMES}
