"""Reasoning that a server leaves in tags at the start of a reply's text."""

from ..base.receiving import NOTE_START

_CLOSERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "</think>": "",  # The template opened it, and the model had nothing to think.
    NOTE_START: ".]",  # A small model may copy one of our notes, which is nothing to tell the user.
    "<tool_response>": "</tool_response>",  # Or make up a result, in place of making the call.
}
FIRST_CHARACTERS = frozenset(opener[0] for opener in _CLOSERS)


class Thinking:
    """Parts the start of a text, piece by piece, into reasoning and answer. Blanks wait for what follows."""

    def __init__(self) -> None:
        self.is_over = False
        """The answer has begun, and any later tag is a part of it."""
        self._blanks: list[str] = []
        self._held = self._closer = ""
        self._had_tag = self._had_thought = False

    def feed(self, piece: str) -> tuple[str, str]:
        """The reasoning and the answer that are now certain."""
        text, self._held, thought = self._held + piece, "", ""
        while True:
            if self._closer:
                inside, closed, text = text.partition(self._closer)
                if not closed:
                    return self._trimmed(thought + self._without_half_tag(inside)), ""
                thought, self._closer = thought + inside, ""
            start = text.lstrip()
            self._blanks.append(text[: len(text) - len(start)])
            opener = next((opener for opener in _CLOSERS if start.startswith(opener)), None)
            if opener is None:
                break
            text, self._closer, self._had_tag = start[len(opener) :], _CLOSERS[opener], True
        self._held = start
        self.is_over = not any(opener.startswith(start) for opener in _CLOSERS)
        return self._trimmed(thought), self._answer() if self.is_over else ""

    def end(self) -> tuple[str, str]:
        """What was held. A tag that never closed holds only reasoning."""
        self.is_over = True
        return (self._trimmed(self._held), "") if self._closer else ("", self._answer())

    def _answer(self) -> str:
        return self._held if self._had_tag else "".join(self._blanks) + self._held

    def _without_half_tag(self, inside: str) -> str:
        at = inside.rfind(self._closer[0])
        if at < 0 or not self._closer.startswith(inside[at:]):
            return inside
        self._held = inside[at:]
        return inside[:at]

    def _trimmed(self, thought: str) -> str:
        """Models whose thinking is off still write the tags, around blank lines."""
        thought = thought if self._had_thought else thought.lstrip()
        self._had_thought = self._had_thought or bool(thought)
        return thought
