"""Record the model calls of a block of code once, and answer them from the file ever after."""

import difflib
import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ..base.effects import Flow, before_first_chunk
from ..base.text import Json, clip, printable
from ..errors import ModelError, SwarmError, logger
from ..middleware import Ask, Middleware, Turn, everywhere
from ..middleware import Request as ModelRequest
from ..models.exchange import is_outage, read
from ..models.merging import Reply
from .recording import Recording, Request, keys_in_use, load, masked, request_of, save, shared_start
from .scripted import completion

_DIFF_LINES = 60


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
        recording = recorder.recording.copy()
        if any("error" not in reply for replies in recording.values() for reply in replies):
            if older and not (ended and _got_past_failures(recording)):
                file = file.with_suffix(f".partial{file.suffix}")
                logger.warning(
                    "Recording did not go to its end, so %s is kept. The new calls are in %s.", path, file
                )
            save(recording, file)


def _got_past_failures(recording: Recording) -> bool:
    """By a retry or a fallback. An eval or a server goes on after an outage without raising it."""
    answered = [request.messages for request, replies in recording.items() if "error" not in replies[-1]]
    failed = (request.messages for request, replies in recording.items() if "error" in replies[-1])
    return all(any(later[: len(asked)] == asked for later in answered) for asked in failed)


@contextmanager
def replay(path: str | PathLike[str]) -> Iterator[None]:
    """Answer every model call inside the block from `path`. No provider is reached, and tools still run."""
    with everywhere(_Player(Path(path))):
        yield


class _Recorder(Middleware):
    edits_requests = False

    def __init__(self) -> None:
        self.recording: Recording = {}

    def model(self, turn: Turn, asked: ModelRequest, ask: Ask) -> Flow[Reply]:
        request, shown = request_of(asked, turn.agent.name), threading.Event()
        try:
            reply = yield from before_first_chunk(ask(asked), shown.set)
        except Exception as error:  # Kept, so that a fallback replays. Its text may quote the key.
            failure = {
                "error": type(error).__name__,
                "outage": is_outage(error, asked) and not shown.is_set(),
            }
            self.recording.setdefault(request, []).append(failure)
            raise
        said = reply.message | {"finish_reason": reply.finish_reason, "usage": reply.usage}
        said = {name: value for name, value in said.items() if value and name not in ("role", "provider")}
        self.recording.setdefault(request, []).append(json.loads(masked(said, keys_in_use(asked))))
        return reply


class _Player(Middleware):
    edits_requests = False

    def __init__(self, path: Path) -> None:
        self.path, self.recording = path, load(path)
        self._asked: Counter[Request] = Counter()
        self._lock = threading.Lock()

    def model(self, turn: Turn, asked: ModelRequest, ask: Ask) -> Flow[Reply]:
        reply = self._next_reply(request_of(asked, turn.agent.name), turn.agent.name)
        if "error" in reply:
            kind = ModelError if reply["outage"] else SwarmError
            raise kind(f"This call failed with {reply['error']} when {self.path} was recorded.")
        return (yield from read(completion(reply, asked.stream), asked, turn.agent.name))

    def _next_reply(self, request: Request, agent: str) -> Json:
        with self._lock:
            earlier = self._asked[request]
            self._asked[request] += 1
        replies = self.recording.get(request, [])
        if earlier < len(replies):
            return replies[earlier]
        if replies:
            problem = f"has made this request {earlier + 1} times, and {self.path} holds it {len(replies)}."
        else:
            problem = f"made a request that {self.path} does not hold.\n\n{_diff(self.recording, request)}\n"
        raise ReplayError(printable(f"{agent} {problem}\nIf the change is meant, record again."))


def _diff(recording: Recording, request: Request) -> str:
    """Against the recorded request that is most like it."""
    prompt = json.loads(request.prompt)

    def likeness(other: Request) -> tuple[Any, ...]:
        shared = shared_start(other.messages, request.messages)
        words, others = (
            set("".join(each.messages[shared : shared + 1]).split()) for each in (request, other)
        )
        return (
            json.loads(other.prompt).get("agent") == prompt.get("agent"),
            shared,
            -abs(len(other.messages) - len(request.messages)),
            -len(words ^ others),
            other.prompt == request.prompt,
        )

    nearest = max(recording, key=likeness, default=Request((), "{}"))
    lines = list(difflib.unified_diff(_outline(nearest), _outline(request), "recorded", "now", lineterm=""))
    more = [f"... and {len(lines) - _DIFF_LINES} more lines"] if len(lines) > _DIFF_LINES else []
    return "\n".join([clip(line, 500) for line in lines[:_DIFF_LINES]] + more)


def _outline(request: Request) -> list[str]:
    """One line for each value, with its whole path, so that any line of a diff can be read alone."""
    prompt = json.loads(request.prompt)
    prompt["tools"] = {tool.pop("name"): tool for tool in prompt.get("tools", ())}
    whole = prompt | {"messages": [json.loads(message) for message in request.messages]}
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
