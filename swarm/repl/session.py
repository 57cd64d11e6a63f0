"""A conversation held in a terminal: what is carried from turn to turn, in memory or in a store."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..agent import Agent, check_agent
from ..base.containers import read_context
from ..base.messages import read_messages
from ..base.secrets import Masker
from ..base.text import Json, printable
from ..core import Context, RunOptions, Swarm
from ..errors import UnknownConversationError, UsageError, logger
from ..middleware import Event, Middleware, Turn, checked
from ..schemas.base_schemas import new_id
from ..schemas.steps import ManySteps, Step
from ..types import Response
from .keyboard import decide
from .printer import Printer
from .screen import Screen

_STOPS = {
    "max_turns": "Stopped at the limit of model calls (max_turns).",
    "token_budget": "Stopped at the token budget.",
    "cost_budget": "Stopped at the cost budget.",
    "length": "The answer was cut off at the model's length limit.",
    "content_filter": "The provider's content filter stopped the answer.",
    "refusal": "The model refused.",
    "blocked": "A guard blocked this.",
}


@dataclass
class Round:
    """A user's message, how things stood when it was sent, and the runs that answered it."""

    position: int
    """How many messages the conversation had, this one included."""
    agent: Agent
    context: Json
    responses: list[Response] = field(default_factory=list)
    """More than one if it paused."""

    @property
    def messages(self) -> list[Json]:
        return [message for response in self.responses for message in response.messages]

    @property
    def steps(self) -> list[Step]:
        return [step for response in self.responses for step in response.record.steps]

    @property
    def record(self) -> ManySteps:
        first, *later = (response.record for response in self.responses)
        return first.followed_by(*later)

    def save(self, path: Path) -> None:
        path.write_text(self.record.model_dump_json(indent=2), encoding="utf-8")


class Session:
    def __init__(
        self,
        client: Swarm,
        agent: Agent,
        screen: Screen,
        context_variables: Context = None,
        messages: Sequence[Any] = (),
        conversation_id: str | None = None,
        stream: bool = False,
        debug: bool = False,
        **options: Any,
    ) -> None:
        check_agent(agent)
        if not isinstance(client, Swarm):
            raise UsageError(f"client= takes a Swarm, such as Swarm(client), not {type(client).__name__}.")
        if unknown := options.keys() - {"max_turns", *RunOptions.__annotations__}:
            raise UsageError(f"There is no run option {min(unknown)!r}.")
        self.client, self.first_agent, self.screen = client, agent, screen
        self._given, self._seed = read_context(context_variables), read_messages(messages)
        self._mode: Json = {"stream": stream, "debug": debug}
        self._middleware = checked(options.pop("middleware", None))
        self._options = {"first_agent": agent} | options
        self.masker = Masker()
        """It knows the secrets of every run so far."""
        self.asks = True
        """Whether there is a user to decide on calls that wait."""
        self.context_for: Callable[[str | None], Any] = lambda conversation_id: self._given
        """The caller's context for a conversation that begins later."""
        self.start(conversation_id)

    def start(self, conversation_id: str | None = None) -> None:
        self.conversation_id = conversation_id
        self.agent, self.context, self.messages = self.first_agent, self._given, list(self._seed)
        self.turns: list[Round] = []
        self.awaits_person = False

    def reset(self) -> None:
        """A stored conversation stays in the store, and a new one begins."""
        conversation_id = self.conversation_id and new_id()
        self._given = read_context(self.context_for(conversation_id))
        self.start(conversation_id)

    def catch_up(self) -> Response | None:
        """Read the stored conversation, if there is one. Another process may have added to it."""
        if self.conversation_id is None:
            return None
        with suppress(UnknownConversationError):
            stored = self.client.load(self.conversation_id, self._given, agent=self.first_agent)
            self.agent, self.messages, self.context = stored.agent, stored.messages, stored.context_variables
            return stored
        return None

    def decide_stored(self) -> Response | None:
        """A stored conversation takes no new message while a call waits."""
        stored = self.catch_up()
        if stored and stored.pending and self.asks:
            self.turns.append(Round(len(self.messages), self.agent, self.context))
            self._settle(stored, Printer(self.screen))
        return stored

    def send(self, text: str) -> Response:
        """Run one turn. If it raises, what it had done until then is kept."""
        stored, before = self.decide_stored(), len(self.messages)
        self.messages.append({"role": "user", "content": text})
        self.turns.append(turn := Round(len(self.messages), self.agent, self.context))
        # A store has the history and what tools changed. It must not be given those as the caller's own.
        context = self.context if self.conversation_id is None else self._given
        messages = self.messages[before if stored else 0 :]
        # A store's names are looked up from the first agent.
        agent = self.agent if self.conversation_id is None else self.first_agent
        run = partial(self.client.run, agent, messages, context, conversation_id=self.conversation_id)
        printer = Printer(self.screen)
        try:
            self.screen.spin()
            response = self._show(partial(run, **self._options), printer)
        except BaseException:
            if not turn.messages:  # So that it can be typed again.
                del self.messages[before:]
            raise
        return self._settle(response, printer)

    def reply_as_person(self, text: str) -> None:
        message = {"role": "assistant", "content": text, "sender": self.agent.name}
        if self.conversation_id is not None:
            self._update(messages=[message])
        else:
            self.messages.append(message | {"by": self.agent.name})

    def hand_to(self, agent: Agent) -> None:
        if self.conversation_id is None:
            self.agent = agent
        elif self.catch_up():
            self._update(agent=agent)
        else:
            raise UsageError("A stored conversation begins with the first agent. Send a message first.")

    def _update(self, **change: Any) -> None:
        assert self.conversation_id
        known, self.client.agents = self.client.agents, [self.first_agent, *self.client.agents]
        try:  # The caller's client need not know the agents.
            self.client.update(self.conversation_id, **change)
        finally:
            self.client.agents = known
        self.catch_up()

    def _settle(self, response: Response, printer: Printer) -> Response:
        while response.pending and self.asks:
            decisions = decide(self.screen, response.pending)
            given = {} if self.conversation_id is None else self._given
            resume = partial(self.client.resume, response, context_variables=given, **decisions)
            response = self._show(resume, printer)
        if notice := _STOPS.get(response.stop_reason or ""):
            self.screen.line((notice, "yellow"))
        return response

    def _show(self, run: Callable[..., Any], printer: Printer) -> Response:
        watcher = _Watcher(None if self._mode["stream"] else printer, self._keep)
        begin = partial(run, **self._mode, middleware=[watcher, *self._middleware])
        with self._logging():
            if self._mode["stream"]:
                with closing(begin()) as chunks:
                    response: Response = printer.stream(chunks)
            else:
                response = begin()
            printer.finish(response)
            return response

    @contextmanager
    def _logging(self) -> Iterator[None]:
        with ExitStack() as afterwards:
            afterwards.callback(self.screen.settle)
            if not logger.hasHandlers():
                logger.addHandler(handler := logging.StreamHandler())
                handler.setFormatter(_Printable())
                afterwards.callback(logger.removeHandler, handler)
            yield

    def _keep(self, response: Response, masker: Masker) -> None:
        self.masker.adopt(masker)
        response.record.interactive = self.asks
        self.turns[-1].responses.append(response)
        self.messages += response.messages
        self.agent, self.context = response.agent, response.context_variables


@dataclass(eq=False)
class _Watcher(Middleware):
    """Only the end event has the history when Ctrl-C lands between two chunks."""

    printer: Printer | None
    """None where the chunks of a stream are printed."""
    keep: Callable[[Response, Masker], None]

    def event(self, turn: Turn, event: Event) -> None:
        if event.response:
            self.keep(event.response, turn.masker)
        elif self.printer and event.step and event.message and turn.parent_id is None:
            self.printer.message(event.message, event.step.error)
            if event.step.kind == "tool":
                self.printer.await_model()


class _Printable(logging.Formatter):
    """A failing tool's traceback, from its own first frame. It may quote the model."""

    def formatException(self, failure: Any) -> str:
        kind, error, frames = failure
        while frames and str(frames.tb_frame.f_globals.get("__package__")).partition(".")[0] == "swarm":
            frames = frames.tb_next
        return super().formatException((kind, error, frames))

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
