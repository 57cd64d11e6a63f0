"""What to set aside when a provider refuses a request.

A refusal does not say which message is at fault, so each try sets something else or more aside, the
likeliest first. The message that is being answered is never touched.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import get_args

from .messages import STANDING, How, is_from_user
from .set_aside import Cut, Cuts, History, arguments_of, has_media, noted_cuts, provisional_cuts
from .text import content_text

SHORTEST = 2000
"""Characters of a shortened text."""
_OMIT, _BLANK = Cut("omitted"), Cut("blanked")


class Retreat:
    """What one model call sets aside, as it is refused again and again."""

    def __init__(self, history: History, model: str) -> None:
        self.history, self.model = history, model
        self.noted = self.cuts = noted_cuts(history, model)
        self._steps: dict[str, Iterator[Cuts]] = {}

    def go_further(self, refusal: str) -> bool:
        """False if nothing is left to try. A step that would add nothing is passed over."""
        if refusal not in self._steps:
            self._steps[refusal] = self._steps_for(refusal)
        for step in self._steps[refusal]:
            if new := {at: cut for at, cut in step.items() if _is_more(cut, self.cuts.get(at))}:
                self.cuts = self.cuts | new
                return True
        return False

    def _steps_for(self, refusal: str) -> Iterator[Cuts]:
        self._sort_messages()
        if refusal == "empty":  # A filter's empty reply is paid for, so only the likeliest cause is tried.
            yield self._hidden(self.unanswered)
            return
        if refusal == "unknown":
            yield from self._unknown()
            return
        if refusal == "media":
            yield from self._media()
        elif refusal == "size":
            yield from self._size_steps()
        # Whatever it is called, if an earlier message failed too, the cause may well lie in the history.
        if refusal == "content" or self.unanswered:
            yield from self._content()

    def _sort_messages(self) -> None:
        history = self.history
        spoken = [at for at, message in enumerate(history) if message["role"] not in STANDING]
        self.asked = [at for at in spoken if is_from_user(history[at])]
        self.current = self.asked[-1] if self.asked else -1
        self.earlier = [at for at in spoken if at < self.current]
        self.traffic = [at for at in spoken if at > self.current and history[at]["role"] != "user"]
        self.unanswered = [
            at for at in self._not_replied_to(self.earlier) if _is_more(_BLANK, self.noted.get(at))
        ]
        self.fresh = list(self._not_replied_to(self.traffic))

    def _not_replied_to(self, positions: list[int]) -> Iterator[int]:
        """No model is known to have accepted these: a user's message came next, or nothing has yet."""
        replied = False
        for at in reversed(positions):
            message = self.history[at]
            if message["role"] == "assistant":
                replied = replied or bool(message.get("content") or message.get("tool_calls"))
                continue
            if not replied:
                yield at
            if is_from_user(message):
                replied = False

    def _hidden(self, positions: Iterable[int]) -> Cuts:
        return {at: _OMIT if self.history[at]["role"] == "user" else _BLANK for at in positions}

    def _content(self) -> Iterator[Cuts]:
        yield from self._unaccepted(self.fresh)
        yield from self._unaccepted(self.unanswered)
        still_sent = [at for at in self.asked[:-1] if _is_more(_OMIT, self.cuts.get(at))]
        if still_sent and not self.traffic:  # The last exchange.
            yield {at: _OMIT for at in self.earlier if at >= still_sent[-1]}
        yield dict.fromkeys(self.earlier, _OMIT) | self._hidden(self.traffic)

    def _unknown(self) -> Iterator[Cuts]:
        """One success after such an error proves little. Only what had failed before is cut for good."""
        needed_last_time = provisional_cuts(self.history, self.model)
        yield needed_last_time
        if needed_last_time or self.unanswered:
            for step in self._content():
                yield {at: cut._replace(provisional=at not in self.unanswered) for at, cut in step.items()}

    def _unaccepted(self, positions: list[int]) -> Iterator[Cuts]:
        """These messages; then, in place of the results among them, their calls' arguments; then both."""
        results = [at for at in positions if self.history[at]["role"] == "tool"]
        before = self.cuts
        yield self._hidden(positions)
        if callers := [at for at in self._callers(results) if _is_more(_BLANK, self.cuts.get(at))]:
            self.cuts = before | {at: cut for at, cut in self.cuts.items() if at not in results}
            yield self._hidden(callers)
            yield self._hidden(results)

    def _callers(self, results: list[int]) -> Iterator[int]:
        """The messages that made the calls, if they hold text or arguments to take out."""
        for at, message in enumerate(self.history):
            made_them = message.get("tool_calls") and at + 1 in results
            if made_them and (message.get("content") or self._longest_arguments(at) > len("{}")):
                yield at

    def _longest_arguments(self, at: int) -> int:
        return max((len(arguments_of(call)) for call in self.history[at].get("tool_calls") or ()), default=0)

    def _media(self) -> Iterator[Cuts]:
        cut = Cut("without attachments", 0, self.model)
        for positions in (self.fresh + self.unanswered, self.earlier + self.traffic):
            yield {at: cut for at in positions if has_media(self.history[at])}

    def _size_steps(self) -> Iterator[Cuts]:
        # If the current message is nearly all of it, small steps would only send it many times.
        if self.current < 0 or self._size(self.current) < 10 * sum(self._sizes().values()):
            while step := self._shortened(self._sizes()) or self._older_half(self._sizes()):
                yield step
        yield dict.fromkeys(self.earlier, Cut("omitted", 0, self.model))
        yield dict.fromkeys(self.traffic, Cut("blanked", 0, self.model))

    def _sizes(self) -> dict[int, int]:
        return {at: self._size(at) for at in self.earlier + self.traffic}

    def _shortened(self, sizes: dict[int, int]) -> Cuts:
        """Earlier results and arguments or this exchange's, whichever weigh more, to a quarter of the largest."""
        unanswered = set(self.unanswered)
        long = [
            at
            for at in sizes
            if sizes[at] > SHORTEST
            and (
                self.history[at]["role"] == "tool"
                or at in unanswered
                or self._longest_arguments(at) > SHORTEST
            )
        ]
        pools = [at for at in long if at < self.current], [at for at in long if at > self.current]
        pool = max(pools, key=lambda positions: sum(sizes[at] for at in positions))
        keep = max([SHORTEST, *(sizes[at] // 4 for at in pool)])
        return {at: Cut("shortened", keep, self.model) for at in pool if sizes[at] > keep}

    def _older_half(self, sizes: dict[int, int]) -> Cuts:
        totals = dict(zip(self.earlier, accumulate(sizes[at] for at in self.earlier), strict=True))
        half = max(totals.values(), default=0) / 2
        start = next((at for at in self.asked[:-1] if totals[at] - sizes[at] >= half), self.current)
        return {at: Cut("omitted", 0, self.model) for at in self.earlier if at < start} if half else {}

    def _size(self, at: int) -> int:
        """In characters, as it is sent now."""
        message, cut = self.history[at], self.cuts.get(at)
        if cut and cut.how in ("omitted", "blanked"):
            return 0
        if cut:
            text = len(content_text(message.get("content"))) + self._longest_arguments(at)
            return min(text, cut.keep or text)
        return sum(len(str(message.get(key) or "")) for key in ("content", "tool_calls", "images"))


def _is_more(cut: Cut, earlier: Cut | None) -> bool:
    order = get_args(How)
    return earlier is None or (order.index(cut.how), -cut.keep) > (order.index(earlier.how), -earlier.keep)
