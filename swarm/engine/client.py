"""All that `Swarm` and `AsyncSwarm` share, written as flows. They add only the driver."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from types import MethodType
from typing import TYPE_CHECKING, Any, Literal

from ..agent import Agent, check_agent
from ..base.effects import Do, Flow, is_async
from ..base.messages import read_messages
from ..errors import BusyError, ResumeError, SwarmError, UnknownConversationError, UsageError, require
from ..graph import agents_by_name
from ..models.endpoints import Endpoints
from ..schemas.steps import Step
from ..tools.output import Output, is_typed
from ..tools.toolbox import toolbox
from ..types import Response, Result
from . import hooks
from .journal import restore
from .loop import converse
from .run import Run, Services
from .start import proceed, read_context, read_decisions, start
from .state import Options

if TYPE_CHECKING:
    from ..mcp import McpServers
    from ..store import Store

_DEFAULTS = Options()
_making_mcp = threading.Lock()


class Client:
    _is_async = False
    _stock_hooks: dict[str, Any] = {}
    # Swarm programs subclass without calling __init__, so every setting has a default here.
    store: Store | Any = None  # Any, not None: code that has given a store need not check for one.
    agents: Iterable[Agent] = ()
    on_step: Callable[[Step], Any] | None = None
    on_end: Callable[[Response, BaseException | None], Any] | None = None
    on_tool_error = "report"
    _wrap_model: Any = None
    _mcp_servers: McpServers | None = None

    def __init__(
        self,
        client: Any = None,
        *,
        provider: Any = None,
        api_key: str | None = None,
        base_url: str | None = None,
        store: str | Store | None = None,
        agents: Iterable[Agent] = (),
        on_step: Callable[[Step], Any] | None = None,
        on_end: Callable[[Response, BaseException | None], Any] | None = None,
        on_tool_error: Literal["report", "raise"] = "report",
    ) -> None:
        """
        Args:
            client: Anything with `chat.completions.create`, or an API key.
            provider: A provider's name, a `Provider`, or a client.
            store: A database URL, to keep conversations that have a `conversation_id`.
            agents: Where a stored conversation's agents are looked up, with all that they can reach.
            on_step: Sees each step as it ends.
            on_end: Sees each run's response as it ends, and its error if it failed.
            on_tool_error: Whether a tool's exception is reported to the model or raised.
        """
        if on_tool_error not in ("report", "raise"):
            raise UsageError(f'on_tool_error must be "report" or "raise", not {on_tool_error!r}.')
        if is_async(on_end):
            raise UsageError("on_end cannot be async: it is also called when a stream is dropped.")
        self._endpoints = Endpoints(client, provider, api_key, base_url, self._is_async)
        self.agents = list(agents)
        self.on_step, self.on_end, self.on_tool_error = on_step, on_end, on_tool_error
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

    def handle_function_result(self, result: Any, debug: bool = False) -> Result:
        return hooks.function_result(result)

    def _new_run(self, stream: bool = False, debug: bool = False) -> Run:
        replaced = {
            name: method
            for name, stock in self._stock_hooks.items()
            if getattr(method := getattr(self, name), "__func__", None) is not stock
            or type(method) is not MethodType
        }
        services = Services(
            self._endpoints,
            self._mcp,
            self.on_tool_error == "raise",
            self.on_step,
            replaced,
            wrap_model=self._wrap_model,
        )
        return Run(services, stream=stream, debug=debug)

    def _hook_run(self, stream: bool = False) -> Run:
        """A run for a stock hook, which the real run observes and must not call back into."""
        run = self._new_run(stream)
        inner = {name: hook for name, hook in run.services.hooks.items() if name == "handle_function_result"}
        run.services = replace(run.services, on_step=None, hooks=inner)
        return run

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
        **options: Any,
    ) -> Flow[Response]:
        """Not a generator itself, so that a streamed run refuses bad input at once."""
        check_agent(agent)
        if unknown := options.keys() - Options.__slots__:
            raise UsageError(
                f"run() has no option {min(unknown)!r}. Model settings go in Agent(model_settings=...)."
            )
        options = {
            key: value for key, value in options.items() if value not in (None, getattr(_DEFAULTS, key))
        }
        for limit in ("max_turns", "token_budget"):
            if not isinstance(options.get(limit, 0), int | float):
                raise UsageError(f"{limit} must be a number, not {options[limit]!r}.")
        if is_typed(options.get("output_type")):
            Output(options["output_type"])
        if conversation_id is not None:
            run.conversation_id = conversation_id
            run.journal = self._required_store().journal(conversation_id)
            toolbox(agent)  # Refuse bad tools before the message is stored.
        opening = partial(
            start, run, agent, read_messages(messages), read_context(context_variables), options, run_id
        )
        return self._conduct(run, opening, [agent], may_be_new=True)

    def _resume_flow(
        self,
        run: Run,
        paused: Response | str,
        approve: Any = (),
        deny: Any = None,
        results: Any = None,
        context_variables: Any = None,
        output_type: Any = None,
        **unknown: Any,
    ) -> Flow[Response]:
        if unknown:
            raise UsageError(
                f"resume() has no option {min(unknown)!r}. It takes approve=, deny= and results=."
            )
        decisions = read_decisions(approve, deny, results)
        context, roots = read_context(context_variables), []
        if isinstance(paused, Response):
            if paused.state is None:
                raise ResumeError(
                    "Nothing is pending: the run has ended, or its response was saved and read back. "
                    "To resume in another process, use a store."
                )
            context, roots = paused.state.given_context | context, [paused.agent]
            run.state, run.conversation_id = paused.state, paused.conversation_id
        else:
            run.conversation_id = paused
        if run.conversation_id is not None:
            run.journal = self._required_store().journal(run.conversation_id)
        return self._conduct(run, partial(proceed, run, decisions, context, output_type), roots)

    def _conduct(
        self, run: Run, opening: Callable[[], Flow[None]], roots: list[Agent], may_be_new: bool = False
    ) -> Flow[Response]:
        """Hold the conversation, run the loop, and see that any failure carries the history so far."""
        journal, lock = run.journal, run.state.lock
        if not journal and not lock.acquire(blocking=False):
            raise BusyError("This paused run is being resumed by another caller.")
        release = journal.close if journal else lock.release
        try:
            if journal:
                find = self._finder(roots)
                if not may_be_new:
                    yield Do(partial(self.store.possible_id, run.conversation_id or ""))
                entries = yield Do(journal.open, uninterrupted=True)
                if not entries and not may_be_new:
                    raise UnknownConversationError(
                        f"There is no conversation {run.conversation_id!r} in the store."
                    )
                run.state = restore(entries, find)
            yield from opening()
            yield from converse(run, run.state.thread)
            response = run.response()
        except BaseException as error:
            if run.first_message is not None:
                self._report_failure(run, error)
            raise
        finally:
            release()
        if self.on_end:
            self.on_end(response, None)
        if run.stream:
            yield {"response": response}
        return response

    def _report_failure(self, run: Run, error: BaseException) -> None:
        so_far = run.response(failed=True)
        with suppress(AttributeError):  # A frozen exception class.
            error.response_so_far = so_far  # type: ignore[attr-defined]
        if isinstance(error, SwarmError):
            error.response = so_far
        if self.on_end:
            self.on_end(so_far, error)

    def _load_flow(self, conversation_id: str) -> Flow[Response]:
        run = self._new_run()
        entries, run.steps = yield Do(partial(self._required_store().read, conversation_id))
        run.state, run.conversation_id = restore(entries, self._finder([])), conversation_id
        run.begin({})
        run.first_message, run.first_agent = 0, entries[0]["agent"]
        return run.response()

    def _finder(self, roots: list[Agent]) -> Callable[[str], Agent]:
        # The caller's own agent comes first: apps that build agents per request register one set, too.
        named = agents_by_name(self.agents)
        named |= agents_by_name(root for root in roots if named.get(root.name) is not root)

        def find(name: str) -> Agent:
            if name not in named:
                raise UsageError(
                    f"The conversation is with agent {name!r}, which this client does not know "
                    f"(it knows: {', '.join(named) or 'none'}). Add it to Swarm(agents=[...])."
                )
            return named[name]

        return find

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
                yield Do(part.close, uninterrupted=True)
