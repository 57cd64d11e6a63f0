"""Where middleware meets the engine: one agent's turn, and the layers that it goes through."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from types import GeneratorType
from typing import TYPE_CHECKING, Any, cast

from ..agent import Agent
from ..base.containers import private_copy
from ..base.effects import Do, Flow
from ..base.secrets import Masker
from ..base.shared_history import SharedHistory
from ..base.text import Json
from ..base.unstarted import expect, take_unstarted
from ..errors import UsageError
from ..guards.input import InputGuard, labelled
from ..middleware import Ask, Event, Middleware, Reply, Request, RunCall, ToolCall
from ..tools.results import as_result
from ..tools.toolbox import Toolbox, as_edited, private_tools
from ..types import Result
from .dialogue import Dialogue

if TYPE_CHECKING:
    from .run import Run


class MiddlewareError(UsageError):
    """A method returned what it must not. Unlike a tool's failure, this is never only reported."""


class Seam:
    """It is the `Turn` that middleware is given. `layers` are the outermost first."""

    # Swarm's methods know less than middleware does, so compat/ must see what was changed on the way.
    prepared: Request
    """The request as the agent put it."""
    sent: Request
    """The request as far as it got."""
    offered: Toolbox
    written: str
    checked: Json
    """A call's arguments: as the model wrote them, and as they were converted."""
    returned: Any
    """By the tool's function."""
    ending: Exception | None = None
    """Raised around a call, and not to be taken for the tool's failure."""

    def __init__(
        self, run: Run, dialogue: Dialogue, agent: Agent, layers: Sequence[Middleware], is_aside: bool = False
    ) -> None:
        self._run, self._dialogue, self.agent, self.layers = run, dialogue, agent, layers
        self.is_aside = is_aside

    @property
    def history(self) -> Sequence[Json]:
        history = self._dialogue.history
        if type(history) is not SharedHistory:
            return cast("Sequence[Json]", tuple(history))
        if self._run.lent_history is None:
            self._run.lent_history = private_copy(history[: history.shared])
        return (*self._run.lent_history, *history[history.shared :])

    @property
    def context(self) -> Json:
        return self._run.context.lend()

    @property
    def parent_id(self) -> str | None:
        return self._dialogue.id

    @property
    def conversation_id(self) -> str | None:
        return self._run.conversation_id

    @property
    def scratch(self) -> dict[Any, Any]:
        return self._run.scratch

    @property
    def masker(self) -> Masker:
        return self._run.masker

    @property
    def input_guards(self) -> dict[str, InputGuard]:
        return labelled(self.layers, self.agent)

    @property
    def overridden(self) -> bool:
        """Whether the run has a `model_override`."""
        return "model_override" in self._run.options

    @property
    def is_typed(self) -> bool:
        return not self.is_aside and self._run.output_of(self._dialogue) is not None

    @property
    def own_tools(self) -> Collection[str]:
        """The agent's, before any middleware hid one."""
        return self._run.own_tools.get(self._dialogue.id, ())

    def ask(self, agent: Agent, question: str | Sequence[Json]) -> Flow[str]:
        from .aside import ask_aside  # It makes a seam of its own.

        if self.is_aside:
            raise MiddlewareError(
                "turn.ask goes through middleware too. Do not ask again while turn.is_aside."
            )
        return expect(ask_aside(self._run, self._dialogue, agent, question))

    def tools(self, tools: Toolbox) -> Flow[Toolbox]:
        for layer in reversed(self._with("tools")):  # The outermost has the last word.
            chosen = yield from self._outcome(layer.tools, private_tools(tools.values()))
            if not isinstance(chosen, list | tuple):
                raise _misfit(layer, "tools", "a list of tools", chosen)
            tools = as_edited(chosen, self.agent.name)
        return tools

    def model(self, request: Request, send: Ask) -> Flow[Reply]:
        layers, is_shared = self._with("model"), type(self._dialogue.history) is SharedHistory
        # As late as can be, since a history filter may leave little to copy.
        editor = next(
            (each for each in layers if each.edits_requests or (is_shared and _is_apps(each))), None
        )
        for layer in reversed(layers):
            send = partial(self._model, layer, send)
            if layer is editor:
                send = partial(_with_a_copy, send)
        return send(request)

    def call(self, call: ToolCall, perform: RunCall) -> Flow[Result]:
        for layer in reversed(self._with("call")):
            perform = partial(self._call, layer, perform)
        return perform(call)

    def tell(self, event: Event) -> Flow[None]:
        for layer in self._with("event"):
            yield from self._outcome(layer.event, event)

    def tell_now(self, event: Event) -> None:
        """For the end, which may come when no driver is left to wait for anything."""
        for layer in self._with("event"):
            others, returned = take_unstarted(), layer.event(self, event)
            if isinstance(returned, GeneratorType) and next(returned, None) is not None:
                raise MiddlewareError(f"{type(layer).__name__}.event cannot wait for anything at the end.")
            _refuse_forgotten(layer.event)
            for flow in others:
                expect(flow)

    def _with(self, method: str) -> Sequence[Middleware]:
        """The layers that override a method."""
        if not self.layers:
            return ()
        stock = getattr(Middleware, method)
        return [each for each in self.layers if getattr(getattr(each, method), "__func__", None) is not stock]

    def _model(self, layer: Middleware, ask: Ask, request: Request) -> Flow[Reply]:
        def ask_as_edited(edited: Request) -> Flow[Reply]:
            return ask(replace(edited, tools=list(as_edited(edited.tools, self.agent.name).values())))

        self.sent = request
        inward = partial(_going_on, layer.model, ask_as_edited if layer.edits_requests else ask)
        reply = yield from self._outcome(layer.model, request, inward)
        if isinstance(reply, str):
            return Reply({"role": "assistant", "content": reply, "tool_calls": None})
        if not isinstance(reply, Reply):
            raise _misfit(layer, "model", "a Reply or a str", reply)
        return reply if reply.tools is not None else replace(reply, tools=self.sent.tools)

    def _call(self, layer: Middleware, run: RunCall, call: ToolCall) -> Flow[Result]:
        value = yield from self._outcome(layer.call, call, partial(_going_on, layer.call, run))
        if value is None or isinstance(value, ToolCall):
            raise _misfit(layer, "call", "what run(call) gives, or a result of its own", value)
        return as_result(value)

    def _outcome(self, method: Callable[..., Any], *given: Any) -> Flow[Any]:
        """A method may be plain, async or a generator, and may return a flow to be run in its place."""
        others = take_unstarted()  # An outer method answers for its own.
        try:
            returned = method(self, *given)
            while isinstance(returned, GeneratorType) or inspect.isawaitable(returned):
                if isinstance(returned, GeneratorType):
                    returned = yield from returned
                else:
                    returned = yield Do(partial(_awaited, method, returned), inline=True)
        except Exception:  # It may have taken a forgotten flow for a yes.
            _refuse_forgotten(method)
            raise
        else:
            _refuse_forgotten(method)
            return returned
        finally:
            for flow in others:
                expect(flow)


def _is_apps(layer: Middleware) -> bool:
    """Its promise to edit nothing is trusted with one run, but not with later ones."""
    return not type(layer).__module__.startswith("swarm.")


def _with_a_copy(ask: Ask, request: Request) -> Flow[Reply]:
    copies: Json = private_copy({"history": request.history, "settings": request.settings})
    return ask(replace(request, tools=private_tools(request.tools), **copies))


async def _awaited(method: Callable[..., Any], awaitable: Awaitable[Any]) -> Any:
    """A sync run awaits it in a context of its own, so a forgotten flow shows only in here."""
    returned = await awaitable
    _refuse_forgotten(method, returned)
    return returned


def _going_on(method: Callable[..., Any], inward: Callable[[Any], Flow[Any]], given: Any) -> Flow[Any]:
    """Neither the model nor the tool is reached past a check that did not run."""
    _refuse_forgotten(method)
    return inward(given)


def _refuse_forgotten(method: Callable[..., Any], returned: object = None) -> None:
    if (flows := take_unstarted()) and flows != [returned]:
        raise MiddlewareError(
            f"{getattr(method, '__qualname__', 'Middleware')} called wait(...) or turn.ask(...), and nothing was "
            "done. Write `yield from` before it, in a method that is not async."
        )


def _misfit(layer: Middleware, method: str, wanted: str, given: Any) -> MiddlewareError:
    return MiddlewareError(
        f"{type(layer).__name__}.{method} must return {wanted}, not {type(given).__name__}."
    )
