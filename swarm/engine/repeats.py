"""Calls that are not run because they have been: `tool(once=True)`, and a call that goes round in circles."""

import inspect
from collections.abc import Iterator
from contextlib import suppress

from ..base.messages import Message
from ..base.text import Json, canonical_json, content_text
from ..tools.tool import Tool, parse_arguments
from .state import DENIED, REPEATED, Dialogue, OpenCall, State
from .tool_call import Checked, Outcome

MAX_SAME_RESULTS = 3


def unless_repeated(
    state: State, dialogue: Dialogue, call: OpenCall, planned: Checked | Outcome
) -> Checked | Outcome:
    if isinstance(planned, Outcome) or call.delegate:
        return planned
    tool = planned.tool
    if tool.once:
        for arguments, answer in _taken_effect(state, call.name):
            if _are_equal(tool, arguments, call, planned.arguments):
                return Outcome(content_text(answer.get("content")), "repeated", answer.get("images") or [])
    if not (tool.read_only or tool.repeatable or call.approved) and dialogue.streak(call) >= MAX_SAME_RESULTS:
        return Outcome(REPEATED, "repeated")
    return planned


def _taken_effect(state: State, name: str) -> Iterator[tuple[str, Message]]:
    """The arguments and the answer of each call of a tool that succeeded, or may have."""
    ours = set()
    for call in state.answered:
        assert call.answer
        ours.add(id(call.answer))
        if call.name == name and (not call.failed or _is_unknown(call.answer["content"])):
            yield call.arguments, call.answer
    sent: dict[object, str] = {}
    for message in state.root.history:  # Of those that the caller passed, there is only the text to go by.
        if calls := message.get("tool_calls"):
            sent = {
                each.get("id"): each["function"].get("arguments") or "{}"
                for each in calls
                if each["function"].get("name") == name
            }
        elif message["role"] == "tool" and message.get("tool_call_id") in sent and id(message) not in ours:
            text = content_text(message.get("content"))
            if _is_unknown(text) or not text.startswith(("Error: ", DENIED)):
                yield sent[message.get("tool_call_id")], message


def _is_unknown(text: str) -> bool:
    return text.startswith("Error: outcome unknown") or text.endswith("Its outcome is unknown.")


def _are_equal(tool: Tool, earlier: str, call: OpenCall, converted: Json) -> bool:
    """As the function would get them, so that "5" is 5 and a default that is spelt out changes nothing."""
    if canonical_json(earlier) == canonical_json(call.arguments):
        return True
    with suppress(Exception):  # They no longer fit, or cannot be compared.
        parameters = inspect.signature(tool.function).parameters if tool.function else {}
        defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        return bool(defaults | tool.check(parse_arguments(earlier)) == defaults | converted)
    return False
