"""One call of `run` or `resume`: the live context, the steps, and the way entries are committed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from ..agent import Agent, as_list
from ..base.effects import Do, Flow
from ..base.text import Json, legal_name
from ..errors import ArgumentError, UsageError
from ..models.endpoints import Endpoints
from ..models.exchange import Exchange
from ..models.merging import Reply
from ..schemas.steps import ManySteps, Step
from ..tools.output import FINAL_ANSWER, Output, is_typed
from ..tools.tool import Tool, parse_arguments
from ..tools.toolbox import Toolbox, toolbox
from ..types import PendingCall, Response
from . import context as contexts
from .journal import Journal, TypeName, stored_form
from .response import debug_line, task_of, total_usage, transcript
from .state import OpenCall, State, Thread, name_of

if TYPE_CHECKING:
    from ..mcp import McpServers

logger = logging.getLogger("swarm")


@dataclass(slots=True)
class Services:
    """What a client lends to its runs."""

    endpoints: Endpoints
    mcp: Callable[[], McpServers]
    raise_tool_errors: bool = False
    on_step: Callable[[Step], Any] | None = None
    hooks: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Those of Swarm's three methods that the program has overridden."""
    wrap_tool: Callable[[Agent, Tool], Tool] | None = None
    """Lets evals put a stand-in in any tool's place."""
    wrap_model: Callable[[Exchange, Flow[Reply]], Flow[Reply]] | None = None
    """Lets swarm.testing record a model call, or answer it without starting it."""


class Run:
    def __init__(self, services: Services, *, stream: bool = False, debug: bool = False) -> None:
        self.services, self.stream, self.debug = services, stream, debug
        self.state = State()
        self.journal: Journal | None = None
        self.conversation_id: str | None = None
        self.context: Json = {}
        self.steps: list[Step] = []
        self.output: Any = None
        self.first_message: int | None = None
        """Where its own messages begin. None until it has begun."""
        self.first_agent: str | None = None
        self.stop_asked = False
        self.temperatures: set[float | None] = set()
        self.stop_setting: Any = None
        self._earlier_context: Json | None = None
        self._shared: dict[tuple[str, ...], Json] = {}

    def begin(self, given_context: Json) -> None:
        self.state.given_context = given_context
        self.context = contexts.private_copy(given_context)
        contexts.lay_over(self.context, self.state.changes.values())
        self.first_message = len(self.state.thread.history)
        self.first_agent = name_of(self.state.thread.agent)

    def commit(self, entry: Json, step: Step | None = None) -> Flow[None]:
        """Nothing takes effect before it is written."""
        if self.journal:
            yield Do(partial(self.journal.append, stored_form(entry), step), uninterrupted=True)
        self.state.apply(entry)
        if step is None:
            return
        self.steps.append(step)
        if self.debug:
            print(f"[swarm] {debug_line(step)}")
        if self.services.on_step:
            yield Do(partial(self.services.on_step, step), inline=True)

    def prompt_fields(self, instructions: str, tools: Toolbox) -> Json:
        """Steps with an equal prompt share one copy of it."""
        fields: Json = {"instructions": instructions, "tools": list(tools)}
        return self._shared.setdefault((instructions, *tools), fields)

    def watch_context(self) -> Json:
        """The live context, for a tool. Only now is a snapshot needed to find out what changes."""
        if self._earlier_context is None:
            self._earlier_context = contexts.private_copy(self.context)
        return self.context

    def context_changes(self) -> list[contexts.Change]:
        """What has changed since the last time that this was asked."""
        if self._earlier_context is None:
            return []
        changed = list(contexts.changes(self._earlier_context, self.context))
        contexts.lay_over(self._earlier_context, changed)
        return changed

    def output_of(self, thread: Thread) -> Output | None:
        asked = self.state.options.output_type if thread.key is None else None
        output_type = thread.agent.output_type if asked is None else asked
        return Output(output_type) if is_typed(output_type) else None

    def tools_of(self, thread: Thread) -> Flow[Toolbox]:
        agent: Agent = thread.agent
        tools = toolbox(agent)
        if output := self.output_of(thread):
            if FINAL_ANSWER in tools:
                raise UsageError(
                    f"{agent.name!r} has a tool named {FINAL_ANSWER}, which typed output needs. Rename it."
                )
            tools[FINAL_ANSWER] = output.tool
        if agent.mcp_connections:
            connections = as_list(agent.mcp_connections)
            tools |= {
                tool.name: tool for tool in (yield from self.services.mcp().tools(connections, set(tools)))
            }
        if wrap := self.services.wrap_tool:
            tools = {name: wrap(agent, tool) for name, tool in tools.items()}
        return tools

    def response(self, *, failed: bool = False) -> Response:
        state, thread = self.state, self.state.thread
        first = self.first_message or 0
        messages = thread.history[first:]
        pending = [_pending(*each) for each in thread.waiting()]
        if failed and not pending:  # So that the history can be sent again.
            messages += [call.message(call.closing_text()) for call in thread.calls if not call.answer]
        usage = total_usage(self.steps)
        task = task_of(thread.history, state.run_start)
        asked = [{"role": "user", "content": task}] if first and task else []
        max_turns = state.options.max_turns
        record = ManySteps(
            agent_id=legal_name(self.first_agent or ""),
            agent_name=self.first_agent,
            task=task,
            max_loops=max(0, int(max_turns)) if max_turns < float("inf") else None,
            run_id=state.run_ids[-1],
            steps=self.steps,
            full_history=transcript(asked + messages),
            total_tokens=usage.total_tokens,
            stopping_token=self.stop_setting,
            dynamic_temperature_enabled=len(self.temperatures) > 1,
        )
        return Response(
            messages=messages,
            agent=thread.next_agent if failed and not pending and thread.next_agent else thread.agent,
            context_variables=self.context,
            output=self._typed_output(),
            usage=usage,
            record=record,
            pending=pending,
            stop_reason="pending" if pending else None if failed else thread.stop,
            conversation_id=self.conversation_id,
            state=state if thread.stop is None else None,
        )

    def _typed_output(self) -> Any:
        thread = self.state.thread
        if self.output is None and thread.stop == "answer" and self.state.options.execute_tools:
            named_only = isinstance(self.state.options.output_type, TypeName)
            if not named_only and (output := self.output_of(thread)):  # Read back from a store.
                with suppress(ArgumentError):
                    return output.from_text(thread.history[-1]["content"] or "")
        return self.output


def _pending(thread: Thread, call: OpenCall) -> PendingCall:
    try:
        arguments: Any = (
            parse_arguments(call.arguments) if call.shown is None else contexts.private_copy(call.shown)
        )
    except ArgumentError:
        arguments = call.arguments
    return PendingCall(
        id=call.key,
        name=call.name,
        arguments=arguments,
        needs=call.needs or "approval",
        agent=thread.agent.name,
        tool_call_id=call.id,
    )
