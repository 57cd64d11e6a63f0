"""How a reply ended, and whether it may stand. Only an answer may end a run as one."""

from dataclasses import dataclass
from typing import Literal

from ..base.text import Json, clip
from ..errors import ModelError

Ending = Literal["stop", "length", "content_filter", "refusal", "calls", "lost_call", "error", "unknown"]

# Gateways pass on their upstream's own word, in either case.
_SPELLINGS: dict[Ending, str] = {
    "stop": "stop stopped end end_turn end_of_turn end_of_text endoftext eos eos_token eot stop_sequence "
    "stop_word stop_token complete completed done finish finished normal success null none",
    "length": "length model_length max_tokens max_output_tokens max_length token_limit context_length "
    "model_context_window_exceeded error_limit",
    "content_filter": "content_filter content_filtered safety image_safety recitation image_recitation spii "
    "blocklist prohibited_content image_prohibited_content model_armor guardrail_intervened sensitive "
    "error_toxic",
    "refusal": "refusal",
    "calls": "tool_calls tool_call tool_use function_call",
    "lost_call": "malformed_function_call function_call_filter malformed_tool_use malformed_tool_call "
    "unexpected_tool_call too_many_tool_calls",
    "error": "error abort aborted insufficient_system_resource",
}
_ENDINGS = {word: ending for ending, words in _SPELLINGS.items() for word in words.split()}
CUT_SHORT = ("length", "content_filter", "refusal")
"""These end the run with a stop reason of their own."""
VOIDS_CALLS = ("content_filter", "refusal", "schema_enforcement_failed")
"""The provider has disowned such a reply, so none of its calls may run."""


def ending_of(finish_reason: str | None) -> Ending:
    if finish_reason is None:  # Mocks give none.
        return "stop"
    if ending := _ENDINGS.get(finish_reason):
        return ending
    word = finish_reason.partition(":")[0]  # Gemini writes "content_filter: RECITATION".
    return _ENDINGS.get(word.strip().lower().replace("-", "_"), "unknown")


class NoAnswerError(ModelError):
    """The model gave neither an answer nor a call that can be used. Another model might."""

    usage: Json | None = None
    """Of all the replies that were discarded."""
    said: bool = False
    """Whether a stream's consumer has seen text or a call. Reasoning does not count."""


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a reply cannot stand."""

    what: str
    told: str | None = None
    """To the model, when it is asked again. None if the server failed, and any text may be half a sentence."""


EMPTY = Fault(
    "was empty",
    "[Your reply was empty. Answer the user now, or call one of the tools offered.]",
)
LOST_CALL = Fault(
    "lacked the tool call that the server announced",
    "[Your tool call did not arrive, so nothing was done. Call one of the tools offered, with valid "
    "arguments, or answer the user.]",
)
WRITTEN_CALL = Fault(
    "had a tool call in its text",
    "[Your tool call did not run, because your reply went on after it or broke off. Call the tool again, and "
    "stop there to wait for its result. If it was only an example, leave it out.]",
)
QUOTED_CALL = Fault(
    "quoted a tool call",
    "[Your reply repeated a tool call from the conversation as text. It was not run. Answer the user in plain "
    "words, without copying it. Make a real tool call only if the user needs one.]",
)
UNWANTED_CALL = Fault(
    "had a tool call in its text, where none was allowed",
    "[No tool can be called now. Answer the user in plain words.]",
)
PAUSED = Fault("was paused, and not finished")

_SAYINGS = ("refusal", "audio", "images")


def fault_in(message: Json, finish_reason: str | None) -> Fault | None:
    if message["tool_calls"]:  # They do not end the run, so the model can make up for any that was lost.
        return None
    ending = ending_of(finish_reason)
    if ending == "stop":
        has_text = message["content"] and not message["content"].isspace()
        return None if has_text or any(map(message.get, _SAYINGS)) else EMPTY
    if ending in CUT_SHORT or message.get("refusal"):
        return None
    if ending == "unknown":
        unknown = Fault(f"ended with the finish reason {clip(str(finish_reason), 80)!r}")
        return PAUSED if finish_reason == "pause_turn" else unknown
    return LOST_CALL
