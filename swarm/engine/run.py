"""One call of `run` or `resume`: what it holds, and the one way that entries are committed."""

from __future__ import annotations

import asyncio
import operator
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from ..agent import Agent, as_list, check_agent
from ..base.effects import Do, Flow
from ..base.secrets import Masker, naming_secrets
from ..base.shared_history import fold
from ..base.text import Json, content_text
from ..directory import Directory, likeness
from ..errors import BusyError, UsageError
from ..guards.calls import CallGuard, ResultGuard
from ..history import Filtering
from ..middleware import Event, Middleware, checked
from ..models.endpoints import Endpoint, Endpoints
from ..schemas.steps import Step
from ..tools.output import FINAL_ANSWER, Output, is_typed
from ..tools.routing import Routing
from ..tools.toolbox import Toolbox, by_name, enabled_among, handoff_tools
from .context import Context, Tokens
from .dialogue import Dialogue
from .entries import Answer, Entry, Journal, Naming, Options, Reply, Spent
from .seam import Seam
from .state import State

if TYPE_CHECKING:
    from ..mcp import McpServers


@dataclass(slots=True)
class Services:
    """What a client lends to its runs."""

    endpoints: Endpoints
    mcp: Callable[[], McpServers]
    raise_tool_errors: bool
    show_handoffs: bool
    outer: Sequence[Middleware]
    inner: Sequence[Middleware]
    """An agent's own middleware goes between the two."""


@dataclass(slots=True)
class Given:
    """What the caller passed that no entry can hold."""

    agent: Agent | None = None
    context: Json = field(default_factory=dict)
    output_type: Any = None
    middleware: Sequence[Middleware] = ()
    tokens: Tokens = field(default_factory=dict)
    first_agent: Agent | None = None


@dataclass(slots=True)
class Unfinished:
    """What a response keeps of a run that can be resumed."""

    state: State
    given: Given
    lock: threading.Lock

    def __deepcopy__(self, memo: Any) -> Unfinished:
        return self  # A copy of a paused response must not be a second approval.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Nor may a pickled one.


class Run:
    first_agent: str
    context: Context

    def __init__(self, services: Services, stream: bool = False) -> None:
        self.services, self.stream = services, stream
        self.state, self.given, self.lock = State(), Given(), threading.Lock()
        self.journal: Journal | None = None
        self.conversation_id: str | None = None
        self.directory: Directory | None = None
        """With a store, which knows agents only by name."""
        self.masker = Masker()
        self.scratch: dict[Any, Any] = {}
        self.lent_history: list[Json] | None = None
        """Middleware's copy of the messages that later runs share."""
        self.screened: list[Any] | None = None
        """The history as input guards last let it through, if any judged what was there before."""
        self.own_tools: dict[str | None, Toolbox] = {}
        self.steps: list[Step] = []
        self.settings: list[Json] = []
        """Of each model call, for the record."""
        self.output: Any = None
        self.first_message: int | None = None
        """Where its own messages begin. None until it has begun."""
        self.starting: Options | None = None
        self.stop_asked = self.announces_start = False
        self.writing: asyncio.Lock | None = None
        """While delegates work at the same time. The store must get entries in the order that they apply in."""
        self.once_locks: dict[tuple[str, int | None], asyncio.Lock] = {}
        self._deferred: list[tuple[Step, Spent]] = []
        self._compiled: tuple[list[Any], Toolbox] = [], {}
        self._keyed: set[Endpoint] = set()
        self._holds = False
        self._releasing: Future[None] | None = None
        self._prompts: dict[tuple[str, ...], Json] = {}

    @property
    def options(self) -> Options:
        """Input guards are asked before the run's start is applied."""
        return self.state.options if self.starting is None else self.starting

    def open_context(self) -> None:
        self.context = Context(self.given.context, self.state.writes, self.given.tokens)
        self.know_keys(self.services.endpoints.default)
        if self.context.live:
            self.masker.learn(self.context.live)
        if self.state.writes:  # A secret that a tool has removed or replaced may still turn up.
            self.masker.learn(self.context.given)

    def learn_from_history(self) -> None:
        """What earlier calls and results named as a secret may be repeated in this run."""
        if texts := fold(self.state.root.history, _traffic_with_secrets, list[str]()):
            self.masker.text("\n".join(texts))

    def begin(self) -> None:
        self.first_message, self.first_agent = len(self.state.root.history), self.state.root.holder.name

    def hold(self) -> None:
        """For a run with no store. A journal is held by opening it."""
        self._holds = self.lock.acquire(blocking=False)
        if not self._holds:
            raise BusyError("This paused run is being resumed by another caller.")

    def release(self) -> None:
        """Let go of the conversation, without waiting for a database. It may be called again."""
        if self.journal:
            self._releasing = self.journal.close() or self._releasing
        elif self._holds:
            self._holds = False
            self.lock.release()

    def released(self) -> Flow[None]:
        """Wait until other processes can take the conversation."""
        if releasing := self._releasing:
            yield Do(lambda: releasing, inline=True)

    def streams(self, dialogue: Dialogue) -> bool:
        """A delegate speaks to its caller, not to the user."""
        return self.stream and dialogue.is_root

    def leaves_unjudged(self, dialogue: Dialogue) -> bool:
        """With `execute_tools=False`, the caller gets the reply as it came."""
        return dialogue.is_root and not self.state.options.get("execute_tools", True)

    def commit(
        self, entry: Entry, step: Step | None = None, agent: Agent | None = None, then: Agent | None = None
    ) -> Flow[None]:
        """Nothing takes effect before it is written. The agents are those that the entry names."""
        if self.journal:
            yield from self._write(self.journal, entry, step)
        if step is None:
            self.state.apply(entry, agent)
            return
        dialogue = self.state.dialogues[step.parent_id]
        speaker = dialogue.agent  # The entry may hand the dialogue on.
        self.state.apply(entry, agent, then)
        self.steps.append(step)
        if self.layers(speaker):
            message = cast("Json | None", entry.get("message"))
            yield from self.seam(dialogue, speaker).tell(Event("step", step, message))

    def _write(self, journal: Journal, entry: Entry, step: Step | None) -> Flow[None]:
        if turn := self.writing:
            yield Do(turn.acquire, inline=True)
        try:
            owner = self.state.owner_after(entry)
            is_news = entry["kind"] == "start" or owner != self.state.root.owner.name
            append = partial(journal.append, entry, step, owner if is_news else None)
            yield Do(append, uninterrupted=True, for_store=True)
        finally:
            if turn:
                turn.release()

    def commit_aside(self, step: Step, spent: Spent) -> Flow[None]:
        """An input guard asks its model before there is a run to count that in."""
        self._deferred.append((step, spent))
        if self.first_message is not None:
            yield from self.commit_deferred()

    def commit_deferred(self) -> Flow[None]:
        while self._deferred:
            step, spent = self._deferred.pop(0)
            step.agent = self.state.dialogues[step.parent_id].holder.name
            yield from self.commit({"kind": "aside", **spent}, step)

    def naming(self, agent: Agent) -> Naming:
        naming: Naming = {"agent": agent.name}
        if self.directory:
            naming["likeness"] = likeness(agent)
            if self.directory.has_namesake(agent):
                naming["unregistered"] = True
        return naming

    def layers(self, agent: Agent) -> Sequence[Middleware]:
        """The middleware that an agent's turns go through, the outermost first."""
        services = self.services
        if not (agent.middleware or agent.routes_only or agent.history):  # This is asked at every step.
            return [*self.given.middleware, *services.outer, *services.inner]
        layers = [
            *self.given.middleware,
            *services.outer,
            *checked(agent.middleware),
            *[Routing()] * agent.routes_only,
            *services.inner,
        ]
        # The filter is outermost, so that other middleware gets what the agent sees.
        if isinstance(agent.history, Middleware):
            return [agent.history, *layers]
        return [Filtering(agent.history), *layers] if callable(agent.history) else layers

    def seam(self, dialogue: Dialogue, agent: Agent | None = None) -> Seam:
        agent = agent or dialogue.agent
        layers, outer = self.layers(agent), dialogue.outer
        while outer:  # An agent gets no way round its guards by delegating.
            guards = (each for each in outer.agent.middleware if isinstance(each, CallGuard | ResultGuard))
            layers, outer = [*(each for each in guards if each not in layers), *layers], outer.outer
        return Seam(self, dialogue, agent, layers)

    def next_agent(self, dialogue: Dialogue, entry: Reply | Answer) -> Agent | None:
        """Note in an entry that answers the user who gets the next message."""
        then = dialogue.agent.then
        if then is None or not dialogue.is_root:
            return None
        entry["then"] = {
            "agent": then.name,
            "unregistered": bool(self.directory and self.directory.has_namesake(then)),
        }
        return then

    def know_keys(self, endpoint: Endpoint) -> None:
        if endpoint not in self._keyed:
            self._keyed.add(endpoint)
            self.masker.add_keys(endpoint.keys)

    def prompt_fields(self, instructions: str, tools: list[str]) -> Json:
        """Steps with an equal prompt share one copy of it."""
        if (key := (instructions, *tools)) not in self._prompts:
            self._prompts[key] = {"instructions": self.masker.text(instructions), "tools": tools}
        return self._prompts[key]

    def output_of(self, dialogue: Dialogue) -> Output | None:
        agent, asked = dialogue.agent, self.given.output_type
        output_type = asked if asked is not None and dialogue.is_root else agent.output_type
        return Output(output_type) if is_typed(output_type) and not agent.routes_only else None

    def tools_of(self, dialogue: Dialogue) -> Flow[Toolbox]:
        agent = dialogue.agent
        if agent.then is not None:  # Before the model is paid, and its tools have run.
            check_agent(agent.then)
            if self.directory and dialogue.is_root:
                self.directory.check_handoff(agent.then)
        tools = self._functions_of(agent)
        if agent.handoffs:
            tools |= {tool.name: tool for tool in handoff_tools(agent, tools)}
        if output := self.output_of(dialogue):
            if FINAL_ANSWER in tools:
                raise UsageError(
                    f"{agent.name!r} has a tool named {FINAL_ANSWER}, which typed output needs. Rename it."
                )
            tools[FINAL_ANSWER] = output.tool
        if agent.mcp_connections:
            connections = as_list(agent.mcp_connections)
            self.masker.learn([[dict(each.env), dict(each.headers)] for each in connections])
            remote = yield from self.services.mcp().tools(connections, set(tools))
            tools |= {tool.name: tool for tool in remote}
        self.own_tools[dialogue.id] = tools
        if self.layers(agent):
            tools = yield from self.seam(dialogue).tools(tools)
        return (yield from enabled_among(tools.values(), self.context.live))

    def _functions_of(self, agent: Agent) -> Toolbox:
        """An agent that is asked again in one run mostly has the functions that it had."""
        sources, tools = self._compiled
        if len(sources) != len(agent.functions) or not all(map(operator.is_, sources, agent.functions)):
            tools = by_name(agent.functions, agent.name)
            self._compiled = list(agent.functions), tools
        return dict(tools)


def _traffic_with_secrets(found: list[str], messages: Sequence[Json], position: int) -> list[str]:
    """Those of the arguments and results that a masker would learn from."""
    texts = []
    for message in [each for each in messages if len(each) > 2]:  # More than a role and a text.
        if message["role"] == "tool":
            texts.append(content_text(message.get("content")))
        elif calls := message.get("tool_calls"):
            texts += [str(call["function"].get("arguments")) for call in calls]  # A caller's may be anything.
    return found + naming_secrets(texts) if texts else found
