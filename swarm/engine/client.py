"""All that `Swarm` and `AsyncSwarm` share, written as flows. They add only the driver."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, cast

from ..agent import Agent, check_agent
from ..base.containers import read_context
from ..base.effects import Do, Flow, is_async
from ..base.messages import Message, read_messages
from ..base.text import Json
from ..directory import Directory
from ..errors import ResumeError, SwarmError, UsageError, require
from ..guards.guard import Guard
from ..middleware import Event, Middleware, Observers, checked, process_wide
from ..models.endpoints import Endpoints
from ..models.keys import Key
from ..schemas.steps import Step
from ..tools.output import type_named
from ..tools.toolbox import toolbox
from ..types import Response, Snapshot
from .given import read_by, read_decisions, read_options
from .loop import converse
from .response import response_of, shown_messages, snapshot_of
from .run import Given, Run, Services, Unfinished
from .start import proceed, start
from .state import State
from .tool_result import commit_other_writes
from .update import read_update, receiver_of, update

if TYPE_CHECKING:
    from ..mcp import McpServers
    from ..store import Store

BEGUN: Json = {}
"""A chunk for `Stream.start` alone."""
_making_mcp = threading.Lock()


class Client:
    _is_async = False
    # Swarm programs subclass without calling __init__, so every setting has a default here.
    store: Store | Any = None  # Any, not None: code that has given a store need not check for one.
    agents: Iterable[Agent] = ()
    middleware: Sequence[Middleware] = ()
    on_step: Callable[[Step], Any] | None = None
    on_end: Callable[[Response, BaseException | None], Any] | None = None
    on_tool_error = "report"
    show_handoffs = False
    _mcp_servers: McpServers | None = None

    def __init__(
        self,
        client: Any = None,
        *,
        provider: Any = None,
        api_key: Key | None = None,
        base_url: str | None = None,
        store: str | Store | None = None,
        agents: Iterable[Agent] = (),
        middleware: Middleware | Sequence[Middleware] = (),
        on_step: Callable[[Step], Any] | None = None,
        on_end: Callable[[Response, BaseException | None], Any] | None = None,
        on_tool_error: Literal["report", "raise"] = "report",
        show_handoffs: bool = False,
    ) -> None:
        """
        Args:
            client: Anything with `chat.completions.create`, or an API key.
            provider: A provider's name, a `Provider`, or a client.
            store: A database URL, to keep conversations that have a `conversation_id`.
            agents: Where a stored conversation's agents are looked up, with all that they can reach.
            middleware: Around every agent's own, the outermost first.
            on_step: Sees each step as it ends.
            on_end: Sees each run's response as it ends, and its error if it failed.
            on_tool_error: Whether a tool's exception is reported to the model or raised.
            show_handoffs: Send every agent the whole history, other agents' handoffs included, as Swarm did.
        """
        if on_tool_error not in ("report", "raise"):
            raise UsageError(f'on_tool_error must be "report" or "raise", not {on_tool_error!r}.')
        if is_async(on_end):
            raise UsageError("on_end cannot be async: it is also called when a stream is dropped.")
        self._endpoints = Endpoints(client, provider, api_key, base_url, self._is_async)
        self.agents, self.middleware = list(agents), checked(middleware)
        self.on_step, self.on_end, self.on_tool_error = on_step, on_end, on_tool_error
        self.show_handoffs = show_handoffs
        for agent in self.agents:
            check_agent(agent)
        if store is not None and not hasattr(store, "journal"):
            require("sqlalchemy", "store")
            from ..store import Store

            store = Store(store)  # It refuses what is no URL, such as a path.
        self.store = store

    @cached_property
    def _endpoints(self) -> Endpoints:
        return Endpoints(None, None, None, None, self._is_async)

    @property
    def client(self) -> Any:
        """The provider's client, made on first use."""
        return self._endpoints.default.client

    @client.setter
    def client(self, client: Any) -> None:
        self._endpoints = Endpoints(client, None, None, None, self._is_async)

    @client.deleter
    def client(self) -> None:  # `mock.patch.object` deletes before it restores.
        del self._endpoints

    def _innermost(self, debug: bool) -> list[Middleware]:
        """What stands next to the model and the tools."""
        return []

    def _new_run(self, stream: bool = False, debug: bool = False) -> Run:
        outer = checked(self.middleware) if self.middleware else []
        if self.on_step or self.on_end or debug:
            outer.append(Observers(self.on_step, self.on_end, debug))
        inner = [*process_wide, *self._innermost(debug)]
        return Run(
            Services(
                self._endpoints, self._mcp, self.on_tool_error == "raise", self.show_handoffs, outer, inner
            ),
            stream,
        )

    def _mcp(self) -> McpServers:
        with _making_mcp:
            if self._mcp_servers is None:
                from ..mcp import McpServers

                self._mcp_servers = McpServers()
            return self._mcp_servers

    def _run_flow(
        self,
        run: Run,
        agent: Agent,
        messages: Any,
        context_variables: Any,
        conversation_id: str | None = None,
        run_id: str | None = None,
        middleware: Any = (),
        first_agent: Agent | None = None,
        **named: Any,
    ) -> Flow[Response]:
        """Not a generator itself, so that a streamed run refuses bad input at once."""
        check_agent(agent)
        options, history = read_options(named), cast("list[Message]", read_messages(messages))
        run.given = Given(
            agent, read_context(context_variables), named.get("output_type"), checked(middleware)
        )
        if first_agent is not None:
            check_agent(first_agent)
            run.given.first_agent = first_agent
        if not isinstance(run_id, str | None):
            raise UsageError(f"run_id must be a str, not {type(run_id).__name__}.")
        if conversation_id is not None:
            run.conversation_id, run.journal = (
                conversation_id,
                self._required_store().journal(conversation_id),
            )
            toolbox(agent)  # Refuse bad tools before the message is stored.
        return self._conduct(run, partial(start, run, agent, history, options, run_id), may_be_new=True)

    def _resume_flow(
        self,
        run: Run,
        paused: Response | str,
        context_variables: Any = None,
        output_type: Any = None,
        middleware: Any = (),
        agent: Agent | None = None,
        by: str | None = None,
        **named: Any,
    ) -> Flow[Response]:
        if unknown := named.keys() - {"approve", "deny", "results", "edit"}:
            raise UsageError(
                f"resume() has no option {min(unknown)!r}. It takes approve=, edit=, deny= and results=."
            )
        decisions = read_decisions(**named)
        if not isinstance(paused, Response):
            run.conversation_id = paused
        elif isinstance(unfinished := paused.state, Unfinished):
            run.state, run.given, run.lock = unfinished.state, unfinished.given, unfinished.lock
            run.conversation_id = paused.conversation_id
        else:
            raise ResumeError(
                "Nothing is pending: the run has ended, or its response was saved and read back. "
                "To resume in another process, use a store."
            )
        run.given = replace(run.given, context=run.given.context | read_context(context_variables))
        if agent is not None:
            check_agent(agent)
            run.given.agent = agent
        if output_type is not None:
            run.given.output_type = output_type
        passed = checked(middleware)  # Passing a logger must not take the paused run's rules away.
        kept = [each for each in run.given.middleware if _kind(each) not in map(_kind, passed)]
        run.given.middleware = [*passed, *kept]
        if run.conversation_id is not None:
            run.journal = self._required_store().journal(run.conversation_id)
        return self._conduct(run, partial(proceed, run, decisions, read_by(by)))

    def _conduct(
        self, run: Run, opening: Callable[[], Flow[None]], may_be_new: bool = False
    ) -> Flow[Response]:
        """Hold the conversation, run the loop, and see that any failure carries the history so far."""
        try:
            if run.journal:
                run.state = yield from self._read_back(run, partial(run.journal.open_state, may_be_new))
                _find_agents(run)
            else:
                run.hold()
            yield from opening()
            if run.announces_start:
                yield BEGUN
            yield from converse(run, run.state.root)
            yield from commit_other_writes(run)
            response = response_of(run)
            run.release()
            yield from run.released()
        except BaseException as error:
            run.release()
            if run.first_message is not None:
                _report_failure(run, error)
            if isinstance(error, Exception):  # Whoever cancels or drops a run is not kept waiting.
                yield from run.released()
            raise
        run.seam(run.state.root).tell_now(Event("end", response=response))
        if run.stream:
            yield {"response": response}
        return response

    def _read_back(self, run: Run, read: Callable[[], Any]) -> Flow[Any]:
        run.directory = Directory(self.agents, run.given.agent)
        return (yield Do(read, uninterrupted=True, for_store=True))

    def _update_flow(
        self, conversation_id: str, messages: Any, context_variables: Any, agent: Any, by: str | None
    ) -> Flow[Response]:
        entry, run = read_update(messages, read_context(context_variables), agent, by), self._new_run()
        own = run.given.agent = agent if isinstance(agent, Agent) else None
        run.conversation_id, run.journal = conversation_id, self._required_store().journal(conversation_id)
        try:
            entries = yield from self._read_back(run, partial(run.journal.open, may_be_new=False))
            run.state, receiver = State(entries), None if agent is None else receiver_of(run, agent, entries)
            if not receiver or run.state.root.calls:  # Otherwise it does not matter if the agent is gone.
                _find_agents(run)
            yield from update(run, entry, receiver)
        finally:
            run.release()
        yield from run.released()
        return (yield from self._load_flow(conversation_id, None, own))

    def _load_flow(self, conversation_id: str, context_variables: Any, agent: Agent | None) -> Flow[Response]:
        if agent is not None:
            check_agent(agent)
        run, context = self._new_run(), read_context(context_variables)
        entries, run.steps = yield Do(partial(self._required_store().read, conversation_id), for_store=True)
        run.directory, run.conversation_id = Directory(self.agents, agent), conversation_id
        run.state = State(entries)
        _find_agents(run)
        run.given = Given(agent, context, type_named(run.state.options.get("output_type")))
        run.open_context()
        run.learn_from_history()
        run.first_message, run.first_agent = 0, run.state.first_agent
        return response_of(run, shown=list(shown_messages(entries, run.steps)))

    def _peek_flow(self, conversation_id: str) -> Flow[Snapshot]:
        entries, _ = yield Do(partial(self._required_store().read, conversation_id), for_store=True)
        return snapshot_of(State(entries))

    def _required_store(self) -> Store:
        if self.store is None:
            raise UsageError('A conversation id needs a store, such as Swarm(store="sqlite:///swarm.db").')
        return self.store

    def _close_flow(self) -> Flow[None]:
        servers, self._mcp_servers = self._mcp_servers, None
        for close in self._endpoints.closers():
            yield Do(close, inline=True)
        for part in (servers, self.store):
            if part is not None:
                yield Do(part.close, uninterrupted=True, for_store=True)


def _kind(middleware: Middleware) -> object:
    """Guards share their classes, so they go by their functions too."""
    return type(middleware), middleware.check if isinstance(middleware, Guard) else None


def _find_agents(run: Run) -> None:
    """Only the agents that are still active are looked up, so the others may be renamed or removed."""
    state, directory = run.state, run.directory
    assert directory
    for dialogue in state.dialogues.values():
        if dialogue.is_root or dialogue.id in state.calls:
            for holder in dialogue.holders:
                if not holder.by_call:
                    holder.agent = directory.find(holder.name, holder.unregistered)
                    directory.check_origin(holder.agent, state.first_agent, holder.likeness)


def _report_failure(run: Run, error: BaseException) -> None:
    so_far = response_of(run, failed=True)
    with suppress(AttributeError):  # A frozen exception class.
        error.response_so_far = so_far  # type: ignore[attr-defined]
    if isinstance(error, SwarmError):
        error.response = so_far
    run.seam(run.state.root).tell_now(Event("end", response=so_far, error=error))
