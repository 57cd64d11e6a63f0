"""Reading one answer of a server into a reply, and into the chunks that a stream's consumer sees."""

import json
from collections.abc import Iterator
from typing import Any

from ..base.effects import END, Closing, Flow
from ..base.text import Json, well_formed
from ..errors import ModelError, UsageError
from .body import Body
from .call_formats import has_opener
from .endings import PAUSED, Fault, NoAnswerError, ending_of, fault_in
from .merging import MALFORMED, Merger, Reply
from .request import Request
from .sieve import Sieve, is_plain
from .transport import Chunks, is_heartbeat, read_whole
from .wire import Wire


class Reader:
    """Reads one answer, and yields Swarm's stream chunks for `speaker` as they arrive.

    It goes on from the reader `before` it, whose reply was discarded. The consumer sees one message, so text
    that it has seen stays at the start of that message.
    """

    def __init__(
        self,
        wire: Wire,
        request: Request,
        speaker: str,
        before: "Reader | None" = None,
        *,
        verbatim: bool = False,
    ) -> None:
        self.wire, self.request, self.speaker = wire, request, speaker
        self.fault: Fault | None = None
        """Why the reply that was read cannot stand. Its message is then left open in the stream."""
        self.said = False
        """Whether the consumer has seen text or a call of this answer."""
        self.was_cut = False
        """Whether the stream just stopped, with no word from the server that it was over."""
        self._verbatim = verbatim
        self._is_open: bool = before._is_open if before else False
        self._seen: str = before._seen if before else ""
        self.usage: Json | None = before.usage if before else None
        """Of all the answers so far, failed ones too."""
        self._text: list[str] = []

    def read(self, answer: Any) -> Flow[Reply]:
        request = self.request
        is_one_reply = not request.settings or request.setting("n") in (None, 1)
        merger = Merger(
            request.tools,
            is_one_reply=is_one_reply,
            mends=not self._verbatim,
            usual_ids=request.endpoint.provider.call_ids,
        )
        try:
            if request.stream:
                reply = yield from self._read_stream(Body(answer, request.endpoint.provider), merger)
            else:
                whole = yield from read_whole(answer, request.endpoint.provider)
                merger.add_whole(self.wire.read(whole))
                reply = self._whole_reply(merger)
        except UsageError:  # It is a TypeError, but not the server's.
            raise
        except MALFORMED as error:
            raise ModelError(f"The reply does not have the shape of a model's answer: {error!r}") from error
        finally:
            self.usage = _added(self.usage, merger.usage) if self.usage else merger.usage
        reply.usage = self.usage
        return reply

    def close(self) -> Iterator[Json]:
        if self._is_open:
            self._is_open = False
            yield {"delim": "end"}

    def failure(self, fault: Fault) -> NoAnswerError:
        error = NoAnswerError(
            f"Agent {self.speaker!r} got no answer from model {self.request.model!r}: its last reply "
            f"{fault.what}. Try again, or give the agent another model or a fallback."
        )
        error.usage, error.said = self.usage, self.said or bool(self._seen)
        return error

    def _whole_reply(self, merger: Merger) -> Reply:
        reply = merger.reply(self.request.endpoint.provider.name)
        if self._verbatim:
            return reply
        whole = reply.message["content"]
        if not whole or is_plain(whole, self.request):
            self.fault = fault_in(reply.message, reply.finish_reason)
            return reply
        sieve = Sieve(self.request)
        (thought, text), (last_thought, rest) = sieve.feed(whole), sieve.end(whole)
        if thought or last_thought:
            merger.add_reasoning(thought + last_thought)
        return self._judged(merger, sieve, text + rest)

    def _read_stream(self, body: Body, merger: Merger) -> Flow[Reply]:
        translate, sieve = self.wire.stream_reader(), Sieve(self.request)
        is_wary, may_call, keep = True, bool(self.request.tools), self._text.append
        chunks, direct = Chunks(body), body.pull.direct()
        yield body.closing
        while not chunks.ended:
            try:
                pull = body.next_pull()
                piece = next(direct, END) if direct and pull is body.pull else (yield pull)
            except Exception as error:
                arrived = chunks.failed(error)
            else:
                arrived = chunks.read(piece)
            for event in arrived:
                if not (delta := merger.add(translate(event) if translate else event)):
                    body.has_moved = body.has_moved or not is_heartbeat(event)
                    continue
                text, body.has_moved = delta["content"], True
                if not text and self.said:
                    yield delta
                elif is_wary or (may_call and has_opener(text)):
                    if text and not self._verbatim:
                        delta = _with(delta, *sieve.feed(text), merger)
                    yield from self._show(delta)
                    is_wary = not (self._text and (sieve.is_idle or self._verbatim))
                else:
                    keep(text)
                    yield delta
            if translate and merger.finish_reason:  # Only Chat Completions goes on after that, up to [DONE].
                break
        if chunks.said_done or not chunks.ended:
            yield from body.drain()
        yield Closing(None)
        self.was_cut = not (merger.finish_reason or chunks.said_done)
        return (yield from self._end_stream(merger, sieve))

    def _end_stream(self, merger: Merger, sieve: Sieve) -> Flow[Reply]:
        reply = merger.reply(self.request.endpoint.provider.name)
        if reply.finish_reason is None:
            raise ModelError("The stream ended before the reply was finished.")
        if not self._verbatim:
            last = _with({"role": "assistant"}, *sieve.end(reply.message["content"] or ""), merger)
            reply = self._judged(merger, sieve, "".join(self._text) + (last["content"] or ""))
            if self.fault and self.fault is not PAUSED:
                last["content"] = None
            yield from self._show(last | {"tool_calls": merger.calls.withheld() or None})
            shown = well_formed("".join(self._text))
            self._seen = (self._seen if self.wire.resumes else _gapped(self._seen, shown)) + shown
            reply.message["content"] = (shown if self.fault else self._seen) or None
        if not self.fault:
            yield from self.close()
        return reply

    def _judged(self, merger: Merger, sieve: Sieve, text: str) -> Reply:
        """The reply with only `text` for its content, and with the calls that were written after that."""
        provider = self.request.endpoint.provider.name
        reply = merger.reply(provider)
        is_whole = ending_of(reply.finish_reason) in ("stop", "calls") and not reply.message.get("refusal")
        # Beside real calls, written ones are mostly their echo.
        if sieve.call_text and is_whole and not reply.message["tool_calls"]:
            calls = sieve.calls(text)
            if isinstance(calls, Fault):
                self.fault = calls
            else:
                for call in calls:
                    merger.calls.append(call.name, json.dumps(call.arguments, ensure_ascii=False))
                reply = merger.reply(provider)
        reply.message["content"] = well_formed(text) or None
        self.fault = self.fault or fault_in(reply.message, reply.finish_reason)
        return reply

    def _show(self, delta: Json) -> Iterator[Json]:
        if text := delta["content"]:
            if self._seen and not (self._text or self.wire.resumes):
                delta["content"] = _gapped(self._seen, text)[len(self._seen) :] + text
            self._text.append(text)
        if text or delta["tool_calls"]:
            self.said = True
        elif len(delta) == 3:  # Nothing but a role is left of it.
            return
        if not self._is_open:
            self._is_open, delta["sender"] = True, self.speaker
            yield {"delim": "start"}
        yield delta


def _with(delta: Json, thought: str, text: str, merger: Merger) -> Json:
    delta["content"] = text or None
    if thought:
        merger.add_reasoning(thought)
        delta["reasoning_content"] = delta.get("reasoning_content", "") + thought
    return delta


def _gapped(seen: str, following: str) -> str:
    """Text of a discarded reply, set apart from that of the next."""
    return f"{seen}\n\n" if seen and following and not seen[-1].isspace() else seen


def _added(one: Any, other: Any) -> Any:
    """Two usages, field by field."""
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _added(one.get(key), other.get(key)) for key in one | other}
    if type(one) in (int, float) and type(other) in (int, float):
        return one + other
    return one if other is None else other
