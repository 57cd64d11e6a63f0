"""Record the model calls of a block of code once, and answer them from the file ever after."""

import difflib
import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ..base.effects import before_first_chunk
from ..base.secrets import Masker
from ..base.text import Json, clip, printable
from ..errors import ModelError, SwarmError, logger
from ..middleware import Ask, Flow, Middleware, Reply, Request, Turn, everywhere, process_wide
from ..models import exchange
from ..models.refusals import RefusedError, refusal_of
from .masked_index import MaskedIndex
from .placeholders import Origin, Piece, align_all, fill
from .recording import (
    ModelCall,
    Question,
    Recording,
    as_text,
    load,
    masked_question,
    partial_path,
    question_of,
    save,
    shared_start,
    without_secrets,
)
from .scripted import completion

_DIFF_LINES = 60
_FORMER_DEFAULT = "gpt-4o"
"""What earlier recordings hold for an agent that names no model."""
_number = ContextVar("number", default=0)


class ReplayError(SwarmError, AssertionError):
    """The run asked something that the recording does not hold."""


@contextmanager
def record(path: str | PathLike[str]) -> Iterator[None]:
    """Write every model call that this process makes inside the block to `path`.

    If the block or its model failed, an older recording stays, and the new one goes beside it.
    """
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    older = file.exists() and file.stat().st_size and load(file)  # Only a recording is ever replaced.
    recorder, ended = _Recorder(), False
    try:
        with everywhere(recorder):
            yield
        ended = True
    finally:
        with recorder.lock:
            calls = recorder.calls.copy()
            recording = without_secrets(calls, recorder.masker)
        if any("error" not in call.reply for call in calls):
            if older and not (ended and _got_past_failures(calls)):
                file = partial_path(file)
                logger.warning(
                    "Recording did not go to its end, so %s is kept. The new calls are in %s.", path, file
                )
            save(recording, file)


def _got_past_failures(calls: list[ModelCall]) -> bool:
    """By a retry, a fallback or sending less. An eval or a server goes on after an outage without raising it."""
    for at, failed in enumerate(calls):
        if "error" not in failed.reply or failed.reply.get("refusal") in ("content", "media", "size"):
            continue  # Such a refusal is the provider's answer, and would come again.
        asked = failed.question.messages
        answered = (later for later in calls[at:] if "error" not in later.reply)
        # One masker means one run.
        if not any(
            each.masker is failed.masker or each.question.messages[: len(asked)] == asked for each in answered
        ):
            return False
    return True


@contextmanager
def replay(path: str | PathLike[str]) -> Iterator[None]:
    """Answer every model call inside the block from `path`. No provider is reached, and tools still run."""
    with everywhere(_Player(Path(path))):
        yield


@contextmanager
def numbered_calls(number: int) -> Iterator[None]:
    """Record the block's calls as if the blocks had run one after another, by their numbers."""
    token = _number.set(number)
    try:
        yield
    finally:
        _number.reset(token)


def order_matters() -> bool:
    """Whether a replay is on in which one request has different replies, so that threads would race for them."""
    recordings = (each.recording for each in process_wide if isinstance(each, _Player))
    return any(reply != replies[0] for each in recordings for replies in each.values() for reply in replies)


class _Recorder(Middleware):
    edits_requests = False

    def __init__(self) -> None:
        self.calls: list[ModelCall] = []
        self.masker, self.lock = Masker(), threading.Lock()

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        question, shown = question_of(request, turn.agent.name), list[bool]()
        try:
            reply = yield from before_first_chunk(ask(request), lambda: shown.append(True))
        except Exception as error:
            # Kept, so that a fallback or a recovery replays. Its text may quote the key.
            failure = {
                "error": type(error).__name__,
                "outage": exchange.may_fall_back(error, request, bool(shown)),
            }
            if refusal := refusal_of(error):
                failure["refusal"] = refusal
            self._keep(turn, question, failure)
            raise
        said = reply.message | {"finish_reason": reply.finish_reason, "usage": reply.usage}
        kept = {name: value for name, value in said.items() if value and name not in ("role", "provider")}
        self._keep(turn, question, json.loads(as_text(kept)))
        return reply

    def _keep(self, turn: Turn, question: Question, reply: Json) -> None:
        with self.lock:
            self.masker.learn(turn.context)
            self.calls.append(ModelCall(question, reply, turn.masker, _number.get()))


class _Player(Middleware):
    edits_requests = False

    def __init__(self, path: Path) -> None:
        self.path, self.recording = path, load(path)
        self._masked = MaskedIndex(self.recording)
        self._asked: Counter[Question] = Counter()
        self._lock = threading.Lock()

    def model(self, turn: Turn, request: Request, ask: Ask) -> Flow[Reply]:
        reply = self._next_reply(turn, request)
        if "error" not in reply:
            return exchange.read(completion(reply, request.stream), request, turn.agent.name, verbatim=True)
        failure = f"This call failed with {reply['error']} when {self.path} was recorded."
        if "refusal" in reply:
            raise RefusedError(failure, reply["refusal"])
        raise ModelError(failure) if reply["outage"] else SwarmError(failure)

    def _next_reply(self, turn: Turn, request: Request) -> Json:
        turn.masker.learn(turn.context)
        question = question_of(request, turn.agent.name)
        found = self._find(question, turn.masker)
        if not found and request.by_default:
            found = self._find(
                question_of(replace(request, model=_FORMER_DEFAULT), turn.agent.name), turn.masker
            )
        if not found:
            diff = _diff(self.recording, question, turn.masker)
            raise _replay_error(turn, f"made a request that {self.path} does not hold.\n\n{diff}\n")
        recorded, pieces = found
        with self._lock:
            self._asked[recorded] += 1
            count, replies = self._asked[recorded], self.recording[recorded]
        if count > len(replies):
            raise _replay_error(
                turn, f"has made this request {count} times, and {self.path} holds it {len(replies)}."
            )
        reply = dict(replies[count - 1])
        if origins := reply.pop("origins", None):
            found_at = [Origin(*each) if each else None for each in origins]
            reply = json.loads(fill(as_text(reply), found_at, pieces))
        return reply

    def _find(self, question: Question, masker: Masker) -> tuple[Question, list[Piece]] | None:
        for recorded in [question] if question in self.recording else self._masked.candidates(question):
            pieces = align_all(recorded.parts, question.parts)
            if pieces and not any(_is_more_than_a_secret(piece, masker) for piece in pieces):
                return recorded, pieces
        return None


def _is_more_than_a_secret(piece: Piece, masker: Masker) -> bool:
    """A placeholder must not swallow words that have been added next to a known secret."""
    return piece.kind == "part" and masker.known(piece.text) not in (piece.text, masker.hidden)


def _replay_error(turn: Turn, problem: str) -> ReplayError:
    return ReplayError(printable(f"{turn.agent.name} {problem}\nIf the change is meant, record again."))


def _diff(recording: Recording, question: Question, masker: Masker) -> str:
    """Against the recorded request that is most like it."""
    own = Masker()
    question = masked_question(question, own, masker)
    prompt = json.loads(question.prompt)

    def likeness(other: Question) -> tuple[Any, ...]:
        shared = shared_start(other.messages, question.messages)
        words, others = (
            set("".join(each.messages[shared : shared + 1]).split()) for each in (question, other)
        )
        return (
            json.loads(other.prompt).get("agent") == prompt.get("agent"),
            shared,
            -abs(len(other.messages) - len(question.messages)),
            -len(words ^ others),
            other.prompt == question.prompt,
        )

    nearest = max(recording, key=likeness, default=Question((), "{}"))
    nearest = masked_question(nearest, own, masker)  # An older recording may hold a secret in clear.
    lines = list(difflib.unified_diff(_outline(nearest), _outline(question), "recorded", "now", lineterm=""))
    more = [f"... and {len(lines) - _DIFF_LINES} more lines"] if len(lines) > _DIFF_LINES else []
    return "\n".join([clip(line, 500) for line in lines[:_DIFF_LINES]] + more)


def _outline(question: Question) -> list[str]:
    """One line for each value, with its whole path, so that any line of a diff can be read alone."""
    prompt = json.loads(question.prompt)
    prompt["tools"] = {tool.pop("name"): tool for tool in prompt.get("tools", ())}
    whole = prompt | {"messages": [json.loads(message) for message in question.messages]}
    return [line for name, value in whole.items() for line in _leaves(name, value)]


def _leaves(path: str, value: Any) -> Iterator[str]:
    if value and isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{path}.{name}", item)
    elif value and isinstance(value, list):
        for position, item in enumerate(value):
            yield from _leaves(f"{path}[{position}]", item)
    elif isinstance(value, str):  # Long lines are cut up, or a change near the end would be clipped.
        for line in value.split("\n"):
            for start in range(0, len(line) or 1, 200):
                yield f"{path}: {json.dumps(line[start : start + 200], ensure_ascii=False)}"
    else:
        yield f"{path}: {json.dumps(value)}"
