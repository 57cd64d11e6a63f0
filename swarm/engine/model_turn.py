"""A model's turn: asking until some model answers, and what its reply means for the dialogue."""

from __future__ import annotations

import os
from dataclasses import replace
from math import inf
from typing import Any, cast

from ..base.effects import Flow, watched
from ..base.messages import Message
from ..base.receiving import as_seen_by
from ..base.retreat import Retreat
from ..base.secrets import Masker
from ..base.set_aside import described, notes_for, with_cuts
from ..base.text import Json, legal_name
from ..errors import ArgumentError, Blocked, UsageError
from ..models import exchange
from ..models.endings import CUT_SHORT, NoAnswerError
from ..models.merging import Reply
from ..models.refusals import refusal_of
from ..models.request import Request
from ..prices import own_cost
from ..schemas.steps import Step, Stopwatch, add_usage, reported_usage
from ..tools import output as typed
from ..tools.toolbox import Toolbox, by_name, enabled_among
from ..types import StopReason
from . import budget, entries
from .control import screened_history
from .dialogue import Dialogue
from .request import requests_of
from .run import Run
from .seam import Seam


def ask_model(run: Run, dialogue: Dialogue, tools: Toolbox) -> Flow[Toolbox]:
    """Commits the reply. Returns the tools that were really offered, which its calls may run."""
    outage: Exception | None = None
    history, refusal = (
        (yield from screened_history(run, dialogue))
        if run.layers(dialogue.agent)
        else (dialogue.history, None)
    )
    if refusal:
        yield from run.commit({"kind": "stop", "thread": dialogue.id, "reason": "blocked", "said": refusal})
        if run.streams(dialogue):
            yield from exchange.whole_message_chunks(refusal, dialogue.agent.name)
        return tools
    if history is not dialogue.history and budget.used_up(run.state):  # By guards that ask a model.
        return tools
    requests = yield from requests_of(run, dialogue, tools, history)
    budget.check_priced(run.options, requests)
    for request in requests:
        attempt, came = yield from _ask_one_model(run, dialogue, request)
        if isinstance(came, Reply):
            yield from _commit_reply(run, dialogue, attempt, came)
            return tools if came.tools is None else by_name(came.tools, attempt.seam.agent.name)
        may_fall_back = exchange.may_fall_back(came, attempt.seam.sent, attempt.shown)
        if (may_fall_back or isinstance(came, NoAnswerError)) and budget.used_up(run.state):
            return tools  # The loop ends the run for that reason.
        if outage and isinstance(came, UsageError):  # It lacks its key, say. The next may do.
            outage.add_note(f"The fallback {request.model!r} could not be asked: {came}")
        elif may_fall_back:
            outage = came
        else:
            raise came
    assert outage
    raise outage


def _commit_reply(run: Run, dialogue: Dialogue, attempt: Attempt, reply: Reply) -> Flow[None]:
    step, retreat = attempt.step(reply), attempt.retreat
    entry = _entry(dialogue, reply)
    entry.update(attempt.spent(step, reply))  # type: ignore[typeddict-item]
    if retreat.cuts is not retreat.noted:
        entry["message"]["set_aside"] = notes_for(attempt.whole_history, retreat.cuts, retreat.noted)
    became_text = _judge_output(run, dialogue, entry)
    then = run.next_agent(dialogue, entry) if entry["stop"] == "answer" else None
    yield from run.commit(entry, step, then=then)
    is_silent_refusal = entry["stop"] == "refusal" and not attempt.has_spoken
    if run.streams(dialogue) and (became_text or is_silent_refusal or not attempt.shown):
        yield from _chunks_of(entry["message"], entry["message"]["sender"])


class Attempt:
    """One request, on its way through the middleware to one model."""

    def __init__(self, run: Run, seam: Seam, request: Request, retreat: Retreat) -> None:
        self.run, self.retreat, self.seam = run, retreat, seam
        self.whole_history = request.history
        self.request = (
            request.with_history(with_cuts(request.history, retreat.cuts)) if retreat.cuts else request
        )
        self.shown = False
        """Whether the consumer has seen any of it. After that, nothing is tried again."""
        self.has_spoken = False
        """Whether that was more than reasoning. Some wires give a refusal's text only with the ending."""
        self._watch = Stopwatch()
        self.usages: list[Json | None] = []
        self._counted: Exception | None = None

    def ask(self) -> Flow[Reply]:
        self.run.know_keys(self.request.endpoint)
        if self.request.settings:
            self.run.masker.learn(self.request.settings)
        seam, request = self.seam, self.request
        seam.prepared = seam.sent = request
        # Directly where it can be, as each chunk of a stream passes through every flow above it.
        asking = (
            seam.model(request, self._send)
            if seam.layers
            else exchange.ask(self._as_received(request), seam.agent.name)
        )
        return watched(asking, self._note_shown) if self.request.stream else asking

    def step(self, reply: Reply | None, error: str | None = None) -> Step:
        sent, speaker = self.seam.sent, self.seam.agent.name
        self.run.settings.append(sent.settings)
        if callable(sent.endpoint.provider.api_key):  # It has given its key only now.
            self.run.masker.add_keys(sent.endpoint.keys)
        fields: Json = self.run.prompt_fields(sent.instructions, [tool.name for tool in sent.tools])
        if self.seam.is_aside:
            fields = fields | {"aside": speaker}
        elif reply:
            choice = {
                "message": _masked(reply.message, self.run.masker),
                "finish_reason": reply.finish_reason,
            }
            response = {"agent_name": speaker, "object": "chat.completion", "choices": choice}
            fields = fields | {"response": response}
        return Step(
            agent=speaker,
            parent_id=self.seam.parent_id,
            model=sent.model,
            provider=sent.endpoint.provider.name,
            usage=(usage := self._usage(reply)),
            known_cost=self._known_cost(usage),
            error=error,
            set_aside=described(self.retreat.cuts) if self.retreat.cuts else None,
            **fields,
            **self._watch.read(),
        )

    def spent(self, step: Step, reply: Reply | None) -> entries.Spent:
        return budget.spent(self.run.options, step, self.seam.sent, reply)

    def count_usage_of(self, error: Exception) -> None:
        """What a call that failed had reported by then. One error passes here from each side of the middleware."""
        if error is not self._counted and isinstance(usage := getattr(error, "usage", None), dict):
            self._counted = error
            self.usages.append(usage)

    def commit_failure(self, step: Step) -> Flow[None]:
        return self.run.commit({"kind": "failure", **self.spent(step, None)}, step)

    def _usage(self, reply: Reply | None) -> Any:
        """All that was paid for: middleware may ask twice, or answer otherwise than the model did."""
        usages = self.usages = self.usages or [reply.usage if reply else None]
        return (
            reported_usage(usages[0])
            if len(usages) == 1
            else vars(add_usage(list(map(reported_usage, usages))))
        )

    def _known_cost(self, counts: Json | None) -> float | None:
        provider = self.seam.sent.endpoint.provider.name
        if (own := own_cost(provider, self.seam.sent.model, counts)) is not None:
            return own
        billed: list[Any] = [usage.get("cost") if usage else None for usage in self.usages]
        return sum(billed) if all(type(each) in (int, float) and 0 <= each < inf for each in billed) else None

    def _send(self, request: Request) -> Flow[Reply]:
        asked = {tool.name for tool in self.request.tools}
        if added := [tool for tool in request.tools if tool.name not in asked and tool.gates]:
            asked |= (yield from enabled_among(added, self.run.context.live)).keys()
            request = replace(
                request, tools=[tool for tool in request.tools if tool.name in asked or not tool.gates]
            )
        try:
            reply = yield from exchange.ask(self._as_received(request), self.seam.agent.name)
        except Exception as error:
            self.count_usage_of(error)
            raise
        self.usages.append(reply.usage)
        return reply

    def _as_received(self, request: Request) -> Request:
        """Last of all, so that middleware and recordings have the history as it is."""
        if not self.run.services.show_handoffs:
            agent = self.seam.agent
            seen = as_seen_by(agent.name, request.history, bool(agent.handoffs), agent.former_names)
            request = request if seen is request.history else request.with_history(seen)
        self.seam.sent = request
        return request

    def _note_shown(self, chunk: Json) -> bool:
        self.shown = True
        self.has_spoken = bool(chunk.get("content") or chunk.get("refusal"))
        return self.has_spoken or bool(chunk.get("tool_calls"))


def _ask_one_model(run: Run, dialogue: Dialogue, request: Request) -> Flow[tuple[Attempt, Reply | Exception]]:
    """Again and again with less of the history, for as long as the provider refuses that."""
    retreat, first_refusal = Retreat(request.history, request.model), None
    while True:
        attempt = Attempt(run, run.seam(dialogue), request, retreat)
        try:
            reply = yield from attempt.ask()
        except Blocked as error:  # From middleware of the app's own.
            attempt.shown = False
            return attempt, Reply({"content": str(error)}, "blocked")
        except Exception as error:
            attempt.count_usage_of(error)
            yield from attempt.commit_failure(attempt.step(None, type(error).__name__))
            if attempt.shown or not (refusal := refusal_of(error)):
                return attempt, error
            first_refusal = first_refusal or error
            if not retreat.go_further(refusal):
                return attempt, first_refusal
            continue
        said = attempt.shown or reply.message.get("content") or reply.message.get("tool_calls")
        if reply.finish_reason not in ("content_filter", "refusal") or said:
            return attempt, reply
        step = attempt.step(reply, reply.finish_reason)
        if not retreat.go_further("empty"):
            retreat.cuts = retreat.noted  # They did not help.
            return attempt, reply
        yield from attempt.commit_failure(step)


def _masked(message: Json, masker: Masker) -> Json:
    calls = []
    for call in message.get("tool_calls") or ():
        function, arguments = call["function"], masker.text(call["function"]["arguments"])
        calls.append(
            call
            if arguments is function["arguments"]
            else call | {"function": function | {"arguments": arguments}}
        )
    return {
        "content": message.get("content") and masker.text(message["content"]),
        "tool_calls": calls or None,
    }


def _entry(dialogue: Dialogue, reply: Reply) -> entries.Reply:
    whole = {
        "role": "assistant",
        "content": None,
        "tool_calls": None,
        **reply.message,
        "sender": dialogue.agent.name,
    }
    message = cast(Message, whole)
    return {
        "kind": "reply",
        "thread": dialogue.id,
        "message": message,
        "keys": [f"{legal_name(call['id'])}-{os.urandom(8).hex()}" for call in message["tool_calls"] or ()],
        "stop": _stop_reason(message, reply.finish_reason),
        "tokens": 0,
    }


def _stop_reason(message: Message, finish_reason: str | None) -> StopReason | None:
    if message["tool_calls"]:  # The calls decide, as servers end replies with calls by "stop" too.
        return None
    if message.get("refusal"):
        return "refusal"
    return cast(StopReason, finish_reason) if finish_reason in (*CUT_SHORT, "blocked") else "answer"


def _judge_output(run: Run, dialogue: Dialogue, entry: entries.Reply) -> bool:
    """Make a valid typed answer the last message, or have it corrected. True if a call became text."""
    output = run.output_of(dialogue)
    if dialogue.is_root:
        run.output = None  # That of an agent who had its turn before.
    if output is None or run.leaves_unjudged(dialogue):
        return False
    message = entry["message"]
    calls = [call["function"] for call in message["tool_calls"] or ()]
    if entry["stop"] != "answer" and [call["name"] for call in calls] != [typed.FINAL_ANSWER]:
        return False
    try:
        value = (
            output.from_call(calls[0]["arguments"]) if calls else output.from_text(message["content"] or "")
        )
    except ArgumentError as error:
        entry["stop"], entry["bad_output"] = None, 1
        if not calls:  # A bad call is answered like any other.
            entry["correction"] = f"That answer cannot be used. {error} {typed.INSTRUCTION}"
        return False
    if dialogue.is_root:
        run.output = value
    entry["message"] = {**message, "content": output.shape.dump(value), "tool_calls": None}
    entry["keys"], entry["stop"] = [], "answer"
    return bool(calls)


def _chunks_of(message: Message, speaker: str) -> list[Json]:
    """For a message that did not come as a stream."""
    start, delta, end = exchange.whole_message_chunks(message["content"], speaker)
    if not message["content"] and (refusal := message.get("refusal")):
        delta["refusal"] = refusal
    if calls := message["tool_calls"]:
        delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
    return [start, delta, end]
