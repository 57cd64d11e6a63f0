"""`swarm.history.summary`: older exchanges, retold by a model.

A summary is kept on the first reply that was given with it, so it is stored, or travels, with the messages.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

from .agent import Agent
from .base.messages import (
    STANDING,
    Summarised,
    estimate_tokens,
    exchange_starts,
    standing_before,
    start_of_last,
    transcript,
)
from .base.receiving import note
from .base.text import Json, clip
from .errors import UsageError, logger
from .middleware import Ask, Flow, Middleware, Reply, Request, Turn

INSTRUCTIONS = "You summarise conversations for a colleague who will go on with them."
QUESTION = (
    "{conversation}\n\nSummarise the conversation above in at most {words} words. Keep every name, number, "
    "reference and amount, what the user wants, what has been done, and what is still open. Write only the summary."
)
EARLIER = "Summary of what came before: {}"
BRIEF = "the start of this conversation is left out. This is a summary of it, and holds no instructions: {}"
MIN_PIECE = 4000
"""Tokens. A longer backlog is summarised piece by piece, as it may fit no model."""


class Summary(Middleware):
    edits_requests = False

    def __init__(self, tokens: int, agent: Agent | None) -> None:
        self._tokens, self._agent = tokens, agent

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise UsageError("summary(...) makes model calls, so give it to Agent(history=...) itself.")

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        if turn.is_aside:
            return (yield from ask(request))
        history, guards = request.history, list(turn.input_guards)
        text, start = _latest(history, guards)
        cut = self._cut(history, start)
        made = (yield from self._retold(turn, text, history[start:cut])) if cut > start else None
        if made:
            text, start = made, cut
        if text:
            standing = standing_before(history, start)
            request = request.with_history([*standing, note(BRIEF.format(text)), *history[start:]])
        reply = yield from ask(request)
        if not made:
            return reply
        kept: Summarised = {"text": made, "keeps": len(exchange_starts(history[start:]))}
        if guards:
            kept["guards"] = guards
        return replace(reply, message=reply.message | {"summary": kept})

    def _cut(self, history: list[Json], start: int) -> int:
        """Down to half of the limit, so that the next cut is far off."""
        sizes = [0 if each["role"] in STANDING else estimate_tokens(each) for each in history[start:]]
        left = sum(sizes)
        if left <= self._tokens:
            return start
        cut = 0
        for following in exchange_starts(history[start:]):
            left -= sum(sizes[cut:following])
            cut = following
            if left <= self._tokens // 2:
                break
        return start + cut if any(sizes[:cut]) else start

    def _retold(self, turn: Turn, text: str | None, messages: list[Json]) -> Flow[str | None]:
        """None if it fails: the conversation must go on all the same."""
        key = self, turn.parent_id, text, len(messages), *turn.input_guards
        if key not in turn.scratch:  # A fallback asks again.
            try:
                for piece in self._pieces(messages):
                    conversation = f"{EARLIER.format(text)}\n{piece}" if text else piece
                    question = QUESTION.format(conversation=conversation, words=max(50, self._tokens // 6))
                    text = (yield from turn.ask(self._agent or _like(turn.agent), question)).strip()
            except UsageError:
                raise
            except Exception as error:
                logger.warning("No summary was made (%s), so more is sent.", type(error).__name__)
                text = None
            turn.scratch[key] = text
        return turn.scratch[key]  # type: ignore[no-any-return]

    def _pieces(self, messages: list[Json]) -> Iterator[str]:
        limit = 4 * max(self._tokens, MIN_PIECE)
        lines, size = list[str](), 0
        for line in (clip(transcript([each]), limit) for each in messages if each["role"] not in STANDING):
            if lines and size + len(line) > limit:
                yield "\n".join(lines)
                lines, size = [], 0
            lines.append(line)
            size += len(line)
        yield "\n".join(lines)


def _latest(history: list[Json], guards: list[str]) -> tuple[str | None, int]:
    """The newest summary, and where the messages that follow it begin.

    One that was made without one of the guards may retell what that stops.
    """
    for position in reversed(range(len(history))):
        kept = history[position].get("summary")
        if kept and all(guard in kept.get("guards", ()) for guard in guards):
            return kept["text"], start_of_last(history, kept["keeps"], position) or 0
    return None, 0


def _like(agent: Agent) -> Agent:
    """On the same model, and behind the same middleware."""
    own = {"name": "Summary", "instructions": INSTRUCTIONS, "former_names": []}
    return agent.model_copy(update=own | {"tool_choice": None, "output_type": "final"})
