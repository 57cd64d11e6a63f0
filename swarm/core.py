"""`Swarm` and `AsyncSwarm`: the same flows (see engine/client.py), under the two drivers."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from .agent import Agent as Agent
from .base.effects import finish, finish_async
from .base.text import Json
from .compat import AsyncSwarmMethods, SwarmMethods
from .engine.entries import WITH_A_STEP as WITH_A_STEP
from .engine.entries import decision_kind as decision_kind
from .engine.given import read_by as read_by
from .engine.given import read_decisions
from .engine.response import Need, needs_of, snapshot_of
from .engine.state import State as State
from .middleware import Middleware
from .streams import AsyncStream as AsyncStream
from .streams import Stream as Stream
from .types import Response as Response
from .types import Result as Result
from .types import Snapshot

Context = Mapping[Any, Any] | None
_SWARM_OPTIONS: Json = {"model_override": None, "max_turns": inf, "execute_tools": True}
"""All that an override of `run_and_stream` can take."""


class RunOptions(TypedDict, total=False):
    model_override: str | None
    execute_tools: bool
    output_type: Any
    token_budget: int | None
    cost_budget: float | None
    conversation_id: str | None
    run_id: str | None
    first_agent: Agent | None
    middleware: Middleware | Sequence[Middleware]


class Decisions(TypedDict, total=False):
    approve: Iterable[str]
    deny: Mapping[str, str] | Iterable[str] | None
    results: Mapping[str, Any] | None
    edit: Mapping[str, Mapping[str, Any]] | None
    by: str | None
    context_variables: Context
    agent: Agent | None
    output_type: Any
    middleware: Middleware | Sequence[Middleware]
    debug: bool


def snapshot(entries: Iterable[Any]) -> Snapshot:
    """How a conversation stands, from the entries that `Store.read` or `Store.export` gives."""
    return snapshot_of(State(entries))


def needs(entries: Iterable[Any]) -> list[Need]:
    """The agents and tools that a conversation cannot go on without."""
    return list(needs_of(State(entries)))


def decided_ids(
    approve: Any = (), deny: Any = None, results: Any = None, edit: Any = None, by: Any = None
) -> set[str]:
    """The calls that these arguments of `resume` decide. It refuses what `resume` would for their shape."""
    read_by(by)
    return set(read_decisions(approve, deny, results, edit))


def _named(fourth: Any, last: tuple[Any, ...]) -> Any:
    """In OpenAI's Swarm the fourth argument is the model, and `max_turns` and `execute_tools` come last."""
    named = {"model_override" if isinstance(fourth, str) and not fourth.isdigit() else "max_turns": fourth}
    return named | dict(zip(("max_turns", "execute_tools"), last, strict=False))


class Swarm(SwarmMethods):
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
        named = _named(max_turns, swarm_order) | options
        if stream and named.keys() <= _SWARM_OPTIONS.keys() and type(self).run_and_stream is not Swarm.run_and_stream:
            given: Json = {"agent": agent, "messages": messages, "context_variables": context_variables or {}}
            return self.run_and_stream(**given, debug=debug, **_SWARM_OPTIONS | named)
        run = self._new_run(stream, debug)
        flow = self._run_flow(run, agent, messages, context_variables, **named)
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
    # fmt: on

    def load(
        self, conversation_id: str, context_variables: Context = None, *, agent: Agent | None = None
    ) -> Response:
        """A stored conversation as it stands, with the context that a run given these values would have."""
        return finish(self._load_flow(conversation_id, context_variables, agent))

    def update(
        self,
        conversation_id: str,
        *,
        messages: Sequence[Any] = (),
        context_variables: Context = None,
        agent: Agent | str | None = None,
        by: str | None = None,
    ) -> Response:
        """Write to a stored conversation with no model call. Returns what `load` would."""
        return finish(self._update_flow(conversation_id, messages, context_variables, agent, by))

    def peek(self, conversation_id: str) -> Snapshot:
        """Its messages and waiting calls, even if its agents are gone."""
        return finish(self._peek_flow(conversation_id))

    def close(self) -> None:
        """End connections and MCP servers now. A client that was passed in is left open."""
        finish(self._close_flow())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncSwarm(AsyncSwarmMethods):
    """`Swarm`, awaited. Blocking tools run on threads."""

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
    # fmt: on

    async def load(
        self, conversation_id: str, context_variables: Context = None, *, agent: Agent | None = None
    ) -> Response:
        return await finish_async(self._load_flow(conversation_id, context_variables, agent))

    async def update(
        self,
        conversation_id: str,
        *,
        messages: Sequence[Any] = (),
        context_variables: Context = None,
        agent: Agent | str | None = None,
        by: str | None = None,
    ) -> Response:
        return await finish_async(self._update_flow(conversation_id, messages, context_variables, agent, by))

    async def peek(self, conversation_id: str) -> Snapshot:
        return await finish_async(self._peek_flow(conversation_id))

    async def close(self) -> None:
        await finish_async(self._close_flow())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
