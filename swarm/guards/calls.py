"""`check_call` and `check_result`: what goes to a tool, and what comes back."""

import json
from functools import partial
from typing import Any

from ..base.containers import private_copy
from ..base.messages import text_of
from ..base.text import Json, is_handoff_text, json_bytes
from ..errors import ArgumentError, Blocked, ToolError
from ..middleware import Ask, Flow, Reply, Request, RunCall, Tool, ToolCall, Turn
from ..tools.output import FINAL_ANSWER
from ..tools.results import text_and_images
from ..tools.tool import parse_arguments, tool_named
from ..types import Result
from .guard import CheckFailed, Guard, rewritten
from .relay import Relay

NOT_JSON = "The arguments are not a valid JSON object, with each key once."


class CallGuard(Guard):
    """It judges a reply's calls before the reply is stored, so that blocked arguments never are."""

    parameters, replaces = ("name", "arguments"), False

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        relay = Relay(turn.agent.name)
        asking = ask(request)
        reply = yield from (relay.listen(asking, partial(_only_words, relay)) if request.stream else asking)
        if calls := reply.message.get("tool_calls"):
            turn.scratch[self, turn.parent_id] = []
            tools, judged = request.tools if reply.tools is None else reply.tools, []
            for call in calls:
                judged.append((yield from self._judged(turn, call, tools)))
            if judged != calls:
                reply = rewritten(reply, reply.message.get("content"), judged, reply.finish_reason)
        yield from relay.close(reply.message.get("tool_calls"))
        return reply

    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Flow[Result]:
        """Again, unless nothing that it goes by can have changed."""
        passed = turn.scratch.get((self, turn.parent_id), ())
        if self.reads_context or (call.name, call.arguments) not in passed:
            yield from self.allow(turn, call.tool, call.arguments)
        return (yield from run(call))

    def allow(self, turn: Turn, tool: Tool, arguments: Json) -> Flow[None]:
        """Raises Blocked. The check gets the arguments as the function would."""
        yield from self.verdict(turn, tool.name, private_copy(tool.with_defaults(arguments)))
        turn.scratch.setdefault((self, turn.parent_id), []).append((tool.name, arguments))

    def _judged(self, turn: Turn, call: Json, tools: list[Tool]) -> Flow[Json]:
        name = call["function"]["name"]
        tool = tool_named(name, tools)
        is_typed_output = name == FINAL_ANSWER and tool and tool.source is None and tool.schema_only
        if "blocked" in call or is_typed_output:
            return call
        try:
            yield from self._allow_written(turn, name, call["function"]["arguments"], tool)
        except Blocked as error:
            function = {"name": name if tool else "unknown_tool", "arguments": "{}"}
            return {"id": call["id"], "type": "function", "function": function, "blocked": str(error)}
        return call

    def _allow_written(self, turn: Turn, name: str, text: str, tool: Tool | None) -> Flow[None]:
        try:
            written = parse_arguments(text)
            json.loads(text, object_pairs_hook=_refuse_twice)
        except (ArgumentError, ValueError):
            raise Blocked(NOT_JSON) from None
        try:
            converted = tool.check(parse_arguments(text)) if tool else None
        except Exception:
            converted = None
        if tool and converted is not None:
            yield from self.allow(turn, tool, converted)
            return
        try:
            yield from self.verdict(turn, name, written, quietly=True)
        except CheckFailed:  # It may rely on an argument that is missing, which the model can put right.
            parameters = json_bytes(tool.schema["function"].get("parameters")).decode() if tool else None
            raise Blocked(
                f"The arguments must fit {parameters}." if tool else "There is no such tool."
            ) from None


def _refuse_twice(pairs: list[tuple[str, Any]]) -> None:
    """The check would see only the last value of a key."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError


def _only_words(relay: Relay, chunk: Json) -> Flow[None]:
    """Not the reasoning either, in which a model spells out the call that it is about to make."""
    if shown := {key: chunk[key] for key in ("content", "refusal") if chunk.get(key)}:
        yield from relay.show(shown)


class ResultGuard(Guard):
    def call(self, turn: Turn, call: ToolCall, run: RunCall) -> Flow[Result]:
        if call.tool.delegate:  # Its answer was judged before it was stored: see `model`.
            return (yield from run(call))
        try:
            result = yield from run(call)
        except Blocked:
            raise
        except ToolError as error:
            if (replacement := (yield from self.verdict_on(turn, str(error)))) is None:
                raise
            raise ToolError(replacement) from None
        text, _ = text_and_images(result.value)
        if result.agent and (not text or is_handoff_text(text)):
            return result
        try:
            replacement = yield from self.verdict_on(turn, text)
        except Blocked as error:  # Unless it is told so, a model calls again.
            raise Blocked(f"{call.name} ran, but its result is withheld. {error}") from None
        return result if replacement in (None, text) else result.model_copy(update={"value": replacement})

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        return ask(request) if turn.parent_id is None else self._delegates_answer(turn, ask(request))

    def _delegates_answer(self, turn: Turn, asking: Flow[Reply]) -> Flow[Reply]:
        reply = yield from asking
        calls = reply.message.get("tool_calls") or []
        typed = [call["function"] for call in calls if call["function"]["name"] == FINAL_ANSWER]
        if reply.finish_reason == "blocked" or (calls and not typed):
            return reply
        text = typed[0]["arguments"] if typed else text_of(reply.message)
        try:
            replacement = yield from self.verdict_on(turn, text)
        except Blocked as error:
            return rewritten(reply, str(error), None, "blocked")
        return reply if replacement in (None, text) else rewritten(reply, replacement, None, "stop")
