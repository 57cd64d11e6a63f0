"""`Agent(routes_only=True)`: it hands off or asks the user a question, and its prose is never shown."""

from contextlib import suppress
from dataclasses import replace

from ..base.effects import Flow
from ..base.receiving import note
from ..base.text import Json
from ..errors import ArgumentError, OutputError, UsageError
from ..middleware import Ask, Middleware, Reply, Request, Turn
from .tool import Tool, parse_arguments, tool_schema

ASK_USER = "ask_user"
TRIES = 3
INSTRUCTION = (
    f"Never answer in text: call a tool. If you cannot tell yet what the user needs, call {ASK_USER}."
)
CORRECTION = (
    "that text was not shown, and it transfers nobody. "
    f"Call the transfer tool that fits the user's message, or else {ASK_USER}."
)


def _refuse(arguments: Json) -> Json:
    """Reached only by a call that did not become the question."""
    raise ArgumentError(f"Call {ASK_USER} alone, with a question that is not empty.")


_QUESTION = {"question": {"type": "string", "description": "What to say to the user."}}
_ASK_USER = Tool(
    ASK_USER,
    tool_schema(
        ASK_USER,
        "Ask the user what they need, when their message fits no other tool.",
        {"type": "object", "properties": _QUESTION, "required": ["question"]},
    ),
    _refuse,
)


class Routing(Middleware):
    edits_requests = False

    def tools(self, turn: Turn, tools: list[Tool]) -> list[Tool]:
        if any(tool.name == ASK_USER for tool in tools):
            raise UsageError(
                f"{turn.agent.name!r} has a tool named {ASK_USER}, which routes_only needs. Rename it."
            )
        return [*tools, _ASK_USER]

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        instructions = f"{request.instructions}\n\n{INSTRUCTION}".lstrip()
        request = replace(request, instructions=instructions, stream=False)  # What is streamed is shown.
        for _ in range(TRIES):
            reply = yield from ask(request)
            if calls := reply.message.get("tool_calls"):
                question = _question(calls)
                said = {"content": question, "tool_calls": None if question else calls}
                return replace(reply, message=reply.message | said)
            if reply.finish_reason == "content_filter" or reply.message.get("refusal"):
                return replace(reply, message=reply.message | {"content": None})
            request = request.with_history([*request.history, reply.message, note(CORRECTION)])
        raise OutputError(
            f"{turn.agent.name} only routes, but answered in text {TRIES} times. Nothing was shown."
        )


def _question(calls: list[Json]) -> str | None:
    if all(call["function"]["name"] == ASK_USER for call in calls):
        with suppress(ArgumentError):
            asked = [parse_arguments(call["function"]["arguments"]).get("question") for call in calls]
            return " ".join(each.strip() for each in asked if isinstance(each, str)).strip() or None
    return None
