"""`check_output`: all that reaches the user as an agent's words."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..base.messages import text_of
from ..base.receiving import note
from ..base.text import Json
from ..errors import Blocked, BlockedAnswer, Retry
from ..middleware import Ask, Flow, Reply, Request, RunCall, ToolCall, Turn
from ..tools.output import FINAL_ANSWER
from ..tools.results import text_and_images
from ..types import Result
from .guard import Guard, rewritten
from .relay import Relay

TRIES = 3
AGAIN = "your last reply was not shown to the user. {} Reply again."
GIVEN_UP = "Sorry, I cannot answer that."
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。！？]")


class OutputGuard(Guard):
    verdicts = (Blocked, Retry)

    def __init__(self, check: Callable[..., Any], by_sentence: bool) -> None:
        super().__init__(check)
        self._by_sentence = by_sentence

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        if request.stream and (not self._by_sentence or any(t.name == FINAL_ANSWER for t in request.tools)):
            request = replace(request, stream=False)  # Typed output has no sentences.
        for _ in range(TRIES):
            sentences = _Sentences(self, turn)
            reply = yield from (sentences.of(ask(request)) if request.stream else ask(request))
            try:
                return (yield from sentences.finish(reply) if sentences.heard else self._whole(turn, reply))
            except Blocked as error:
                return rewritten(reply, str(error), None, "blocked")
            except Retry as error:  # The model is not shown the text again either.
                request = request.with_history([*request.history, note(AGAIN.format(error))])
        return rewritten(reply, GIVEN_UP, None, "blocked")

    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Flow[Result]:
        """A final result goes to the user with no model in between."""
        result = yield from run(call)
        if not result.final:
            return result
        try:
            replacement = yield from self.verdict_on(turn, text_and_images(result.value)[0])
        except Blocked as error:
            raise BlockedAnswer(str(error)) from None
        except Retry as error:
            raise Blocked(f"{call.name} ran, but its result was not shown. {error}") from None
        return result if replacement is None else result.model_copy(update={"value": replacement})

    def _whole(self, turn: Turn, reply: Reply) -> Flow[Reply]:
        if reply.finish_reason == "blocked":  # Another guard's reply is the app's own text.
            return reply
        text, calls = text_of(reply.message), reply.message.get("tool_calls")
        replacement = (yield from self.verdict_on(turn, text)) if text else None
        checked = []
        for call in calls or ():
            checked.append((yield from self._typed_answer(turn, call)))
        if replacement in (None, text) and checked == (calls or []):
            return reply
        if replacement == "" and not calls:
            raise Blocked(GIVEN_UP)  # Nothing is left, and that is no answer.
        said = text if replacement is None else replacement
        ending = "refusal" if reply.message.get("refusal") else reply.finish_reason
        return rewritten(reply, said or None, checked or None, ending)

    def _typed_answer(self, turn: Turn, call: Json) -> Flow[Json]:
        function = call["function"]
        if function["name"] != FINAL_ANSWER:
            return call
        replacement = yield from self.verdict_on(turn, function["arguments"])
        return call if replacement is None else call | {"function": function | {"arguments": replacement}}


class _Sentences:
    """One streamed reply, let through a sentence at a time."""

    def __init__(self, guard: OutputGuard, turn: Turn) -> None:
        self._guard, self._turn, self._relay = guard, turn, Relay(turn.agent.name)
        self.heard = False
        self._held: list[str] = []
        self._shown: list[str] = []
        self._stop: Exception | None = None

    def of(self, asking: Flow[Reply]) -> Flow[Reply]:
        """After a stop the reply is still read to its end, which has its usage."""
        return self._relay.listen(asking, self._take)

    def finish(self, reply: Reply) -> Flow[Reply]:
        yield from self._release()
        calls, ending = reply.message.get("tool_calls"), reply.finish_reason
        if not self._relay.is_open and (self._stop or not calls):
            raise self._stop or Blocked(GIVEN_UP)
        if self._stop:  # What has been shown stays said, so it is too late to try again.
            self._shown.append(str(self._stop) if isinstance(self._stop, Blocked) else GIVEN_UP)
            yield from self._relay.show({"content": self._shown[-1]})
            calls, ending = None, "blocked"
        yield from self._relay.close(calls)
        said = "".join(self._shown)
        return reply if said == reply.message["content"] else rewritten(reply, said or None, calls, ending)

    def _take(self, chunk: Json) -> Flow[None]:
        text = chunk.get("content") or ""
        self.heard |= bool(text)
        before = self._held[-1][-1:] if self._held else ""
        start = len(before)
        text = before + text
        for end in _SENTENCE_END.finditer(text, start):
            self._held.append(text[start : end.end()])
            start = end.end()
            yield from self._release()
        if rest := text[start:]:
            self._held.append(rest)

    def _release(self) -> Flow[None]:
        text, self._held = "".join(self._held), []
        if self._stop:
            return
        if sentence := text.strip():
            try:
                replacement = yield from self._guard.verdict(self._turn, sentence)
            except (Blocked, Retry) as error:
                self._stop = error
                return
            text = text if replacement is None else replacement and text.replace(sentence, replacement, 1)
        if text:
            self._shown.append(text)
            yield from self._relay.show({"content": text})
