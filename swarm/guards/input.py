"""`check_input`. The engine asks it, since a message is stored before any middleware sees a request."""

import hashlib
from collections.abc import Callable, Container, MutableMapping, Sequence
from typing import Any

from ..agent import Agent
from ..base.effects import Flow
from ..base.messages import exchange_starts, is_from_user
from ..base.text import Json, content_text
from ..errors import Blocked
from ..middleware import Middleware, Turn
from .guard import CheckFailed, Guard

WITHHELD = "[This message was withheld.]"
MAX_REMEMBERED = 10_000

Verdict = Sequence[str | None]
"""The text to use instead, and the reply if the message is blocked."""
Verdicts = MutableMapping[str, Verdict]
"""By a digest of the text."""


class InputGuard(Guard):
    def __init__(self, check: Callable[..., Any]) -> None:
        super().__init__(check)
        self._earlier: Verdicts = {}
        """An app without a store passes every earlier message again, and a check may cost a model call."""

    def screen(
        self,
        turn: Turn,
        messages: list[Any],
        only: Container[int] | None = None,
        kept: Verdicts | None = None,
    ) -> Flow[tuple[list[Any], str | None]]:
        """The messages as they may go on, and the reply if one of the latest is blocked.

        `only` has the positions of those that this guard has not checked before. `kept` has the
        conversation's own verdicts on those, and gets the new ones.
        """
        asked = exchange_starts(messages)
        first_new = asked[-1] if asked else 0
        while first_new and is_from_user(messages[first_new - 1]):
            first_new -= 1
        screened, refusal, is_withheld = list(messages), None, False
        for at in reversed(range(len(messages))):
            if not is_from_user(messages[at]):
                is_withheld = bool(messages[at].get("withholds"))
            elif is_withheld and at < first_new:  # Another time, the check might come to another verdict.
                screened[at] = {"role": "user", "content": WITHHELD}
        for at in asked:
            if (only is not None and at not in only) or screened[at].get("content") == WITHHELD:
                continue
            text = _text_in(screened[at])
            replacement, blocked = yield from self._judge(
                turn, text, at >= first_new, {} if kept is None else kept
            )
            if blocked:
                screened[at] = {"role": "user", "content": WITHHELD}
                refusal = blocked if at >= first_new else refusal
            elif replacement is not None and replacement != text:
                screened[at] = _with_text(screened[at], replacement)
        return screened, refusal

    def _judge(self, turn: Turn, text: str, is_new: bool, kept: Verdicts) -> Flow[Verdict]:
        key = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        of_this_run: Verdicts = turn.scratch.setdefault(self, {})
        verdict = of_this_run.get(key) or (None if is_new else kept.get(key) or self._earlier.get(key))
        if verdict is None:
            try:
                verdict = (yield from self.verdict(turn, text)), None
            except CheckFailed as error:
                return None, str(error)
            except Blocked as error:
                verdict = None, str(error)
            of_this_run[key] = verdict
            if not self.reads_context:  # Or the verdict would be another user's.
                if len(self._earlier) >= MAX_REMEMBERED:
                    self._earlier.clear()
                self._earlier[key] = verdict
        if key not in kept:
            kept[key] = verdict
        return verdict


def labelled(layers: Sequence[Middleware], agent: Agent) -> dict[str, InputGuard]:
    """The input guards in order, each under the label by which a conversation notes what has passed it.

    Namesakes cannot be told apart, so one more of them changes the labels of all.
    """
    guards = [each for each in layers if isinstance(each, InputGuard)]
    if not guards:
        return {}
    names = [f"{each.name} of {agent.name}" if each in agent.middleware else each.name for each in guards]
    labels = {}
    for at, (name, guard) in enumerate(zip(names, guards, strict=True)):
        number, total = names[: at + 1].count(name), names.count(name)
        labels[f"{name}, {number}/{total}" if total > 1 else name] = guard
    return labels


def _text_in(message: Json) -> str:
    """A replacement stands for all its parts, so their words must stay apart."""
    content = message.get("content")
    if not isinstance(content, list):
        return content_text(content)
    return "\n".join(filter(None, (content_text([part]) for part in content)))


def _with_text(message: Json, text: str) -> Json:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    others = [part for part in parts if not (isinstance(part, dict) and "text" in part)]
    return message | {"content": [{"type": "text", "text": text}, *others] if others else text}
