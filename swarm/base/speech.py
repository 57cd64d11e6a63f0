"""Pieces of messages as one text for the user, which comes to what `Response.text` is."""

from .text import Json, well_formed


class Speech:
    def __init__(self) -> None:
        self._held = ""
        self._has_spoken = self._message_has_text = False

    def begin_message(self) -> None:
        self._held, self._message_has_text = "\n\n" * self._has_spoken, False

    def add(self, piece: str) -> str:
        """What can be shown now."""
        if not (self._message_has_text or piece.strip()):  # The message may hold nothing else.
            self._held += piece
            return ""
        text, self._held = self._held + piece, ""
        self._has_spoken = self._message_has_text = True
        if "\ud800" <= text[-1:] <= "\udbff":  # The piece ends inside an emoji.
            text, self._held = text[:-1], text[-1]
        return well_formed(text)

    def of(self, chunk: Json) -> str:
        """Likewise, for any chunk of a stream."""
        if chunk.get("delim") == "start":
            self.begin_message()
        elif chunk.get("delim") == "end" and self._message_has_text:
            half, self._held = self._held, ""
            return well_formed(half)
        piece = chunk.get("content") or chunk.get("refusal")
        return self.add(piece) if piece else ""
