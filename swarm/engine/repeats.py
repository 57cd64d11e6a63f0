"""Calls that are not run because they have been: `tool(once=True)`, and a call that goes round in circles."""

from collections.abc import Iterator
from contextlib import suppress

from ..base.messages import Message
from ..base.text import Json, canonical_json, content_text, is_handoff_text
from ..tools.tool import Tool, parse_arguments
from .dialogue import DENIED, REPEATED, Dialogue, OpenCall
from .state import State
from .tool_call import Checked, Outcome

MAX_SAME_RESULTS = 3
DONE_BEFORE = "This call has been made already. Nothing was run, and nobody was transferred."


def unless_repeated(
    state: State, dialogue: Dialogue, call: OpenCall, planned: Checked | Outcome
) -> Checked | Outcome:
    if isinstance(planned, Outcome) or call.delegate:
        return planned
    tool = planned.tool
    for earlier in _taken_effect(state, {tool.name, *tool.former_names}) if tool.once else ():
        assert earlier.answer
        # Another agent may have a tool of its own under this name.
        is_own = earlier.speaker in (call.speaker, *dialogue.agent.former_names) or earlier.name != tool.name
        is_same_tool = is_own or earlier.answer.get("once") in (None, tool.code_name)
        if is_same_tool and _are_equal(tool, earlier.arguments, call, planned.arguments):
            text, images = (
                content_text(earlier.answer.get("content")),
                list(earlier.answer.get("images") or ()),
            )
            return Outcome(
                DONE_BEFORE if is_handoff_text(text) else text, "repeated", images, once=tool.code_name
            )
    if not (tool.read_only or tool.repeatable or call.approved) and dialogue.streak(call) >= MAX_SAME_RESULTS:
        return Outcome(REPEATED, "repeated")
    return planned


def _taken_effect(state: State, names: set[str]) -> Iterator[OpenCall]:
    """Each call under these names that succeeded, or may have."""
    ours = [call for call in state.answered if call.name in names]
    answers = {id(call.answer) for call in ours}
    passed = [call for call in _calls_in(state.root.history, names) if id(call.answer) not in answers]
    for call in (*passed, *ours):
        assert call.answer
        text = content_text(call.answer.get("content"))
        is_unknown = text.startswith("Error: outcome unknown") or text.endswith("Its outcome is unknown.")
        if not call.failed or is_unknown or "once" in call.answer:
            yield call


def _calls_in(history: list[Message], names: set[str]) -> Iterator[OpenCall]:
    """As far as messages tell: of those that the caller passed, there is no more to go by."""
    sent: dict[object, OpenCall] = {}
    for message in history:
        if calls := message.get("tool_calls"):
            sent = {
                each.get("id"): OpenCall(
                    "",
                    "",
                    each["function"]["name"],
                    each["function"].get("arguments") or "{}",
                    message.get("sender"),
                )
                for each in calls
                if each["function"].get("name") in names
            }
        elif message["role"] == "tool" and (call := sent.pop(message.get("tool_call_id"), None)):
            call.answer, call.arguments = message, message.get("edited", call.arguments)
            call.failed = content_text(message.get("content")).startswith(("Error: ", DENIED))
            yield call


def _are_equal(tool: Tool, earlier: str, call: OpenCall, converted: Json) -> bool:
    """As the function would get them, so that "5" is 5 and a default that is spelt out changes nothing."""
    if canonical_json(earlier) == canonical_json(call.arguments):
        return True
    with suppress(Exception):  # They no longer fit, or cannot be compared.
        before = tool.check(parse_arguments(earlier))
        return bool(tool.with_defaults(before) == tool.with_defaults(converted))
    return False
