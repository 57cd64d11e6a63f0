"""One question to one endpoint, on whichever wire it needs."""

import re
import sys
from dataclasses import replace
from typing import Any

from ..base.effects import Closing, Flow
from ..base.text import Json, clip, json_bytes, parse_json
from ..errors import ModelError, UsageError
from .endpoints import Endpoint
from .merging import MALFORMED, Merger, RejectedCallError, Reply
from .providers import Provider
from .request import Request, chat_request
from .responses import REPLAYED, EventReader, as_completion, responses_request
from .retirements import retirement_notice, warn_once
from .transport import CHAT, RESPONSES, Chunks, offers_responses, read_whole, send

REJECTED_CALL_RETRIES = 2
REJECTED_CALL = "[The server refused your tool call. Call only the tools offered, with valid arguments. {}]"


def ask(request: Request, speaker: str) -> Flow[Reply]:
    """Send a request, and read its reply. Yields Swarm's stream chunks for `speaker` as they arrive."""
    return Exchange(request.endpoint, request, speaker).ask()


def read(answer: Any, request: Request, speaker: str) -> Flow[Reply]:
    """Read what something else got for a request: a chat completion, or an iterator of its chunks."""
    return Exchange(request.endpoint, request, speaker).read(answer)


class Exchange:
    """Yields Swarm's stream chunks for `speaker` as they arrive."""

    def __init__(self, endpoint: Endpoint, question: Request, speaker: str) -> None:
        self.endpoint, self.question, self.speaker = endpoint, question, speaker
        self.shown = False
        """Whether the consumer has seen anything. After that, nothing is tried again."""

    def ask(self) -> Flow[Reply]:
        retries = REJECTED_CALL_RETRIES
        if (notice := retirement_notice(self.question.model)) and self.endpoint.is_openai_itself:
            warn_once(notice)
        while True:
            row, on_responses = self.endpoint.provider, self._on_responses()
            try:
                request = self._request(on_responses)
                answer = yield from send(self.endpoint.client, RESPONSES if on_responses else CHAT, request)
                return (yield from self.read(answer, on_responses))
            except Exception as error:
                if isinstance(error, ModelError) or hasattr(error, "status_code"):
                    _hide_key(error, getattr(self.endpoint.client, "api_key", None))
                if self.shown:
                    raise
                if retries and _is_rejected_call(error):
                    retries -= 1
                    told = {"role": "user", "content": REJECTED_CALL.format(clip(str(error), 500))}
                    self.question = replace(self.question, history=[*self.question.history, told])
                elif not self._learn_from(error, row, on_responses):
                    raise

    def _learn_from(self, error: Exception, row: Provider, on_responses: bool) -> bool:
        """Whether a refusal tells how to ask instead. An Azure deployment's name, say, hides its model."""
        status, model = getattr(error, "status_code", None), self.question.model
        if status in (400, 404, 422) and not on_responses:
            if "v1/responses" in str(error) and hasattr(self.endpoint.client, "responses"):
                self.endpoint.responses_models.add(model)
                return True
            if "stream_options" in str(error) and row.stream_usage:
                self.endpoint.provider = replace(row, stream_usage=False)
                return True
        if status == 404:
            error.add_note(
                f"Agent {self.speaker!r} asked provider {row.name!r} for model {model!r}. If it has no such "
                "model, or no longer has it, set Agent(model=...) or SWARM_MODEL. Otherwise check the address."
            )
            if notice := retirement_notice(model):
                error.add_note(notice)
        return False

    def read(self, answer: Any, on_responses: bool = False) -> Flow[Reply]:
        merger = Merger()
        try:
            if self.question.stream:
                yield from self._read_stream(Chunks(answer), merger, EventReader() if on_responses else None)
            else:
                whole = read_whole(answer)
                merger.add_whole(as_completion(whole) if on_responses else whole)
            return merger.reply(self.endpoint.provider.name)
        except UsageError:  # It is a TypeError, but not the server's.
            raise
        except MALFORMED as error:
            raise ModelError(f"The reply does not have the shape of a model's answer: {error!r}") from error

    def _read_stream(self, chunks: Chunks, merger: Merger, translate: EventReader | None) -> Flow[None]:
        yield chunks.closing
        while not chunks.ended:
            try:
                piece = yield chunks.pull
            except Exception as error:
                arrived = chunks.failed(error)
            else:
                arrived = chunks.read(piece)
            for chunk in arrived:
                if delta := merger.add(translate(chunk) if translate else chunk):
                    if not self.shown:
                        self.shown, delta["sender"] = True, self.speaker
                        yield {"delim": "start"}
                    yield delta
        yield Closing(None)
        if merger.finish_reason is None:
            raise ModelError("The stream ended before the reply was finished.")
        if self.shown:
            yield {"delim": "end"}

    def _on_responses(self) -> bool:
        row, model = self.endpoint.provider, self.question.model
        if row.wire == "responses" or model in self.endpoint.responses_models:
            return True
        if self.question.without_reasoning:  # Chat Completions then takes tools, and `stop` and `seed` too.
            return False
        listed = row.responses_models and re.match(row.responses_models, model)
        return bool(listed) and offers_responses(self.endpoint.client)

    def _request(self, on_responses: bool) -> Json:
        row = self.endpoint.provider
        if on_responses:
            return responses_request(chat_request(self.question, row, REPLAYED))
        return chat_request(self.question, row, row.replay)


def whole_message_chunks(content: str | None, speaker: str) -> list[Json]:
    """The chunks of a message that was not streamed by a model."""
    delta = {"role": "assistant", "content": content, "tool_calls": None, "sender": speaker}
    return [{"delim": "start"}, delta, {"delim": "end"}]


def _hide_key(error: Exception, key: Any) -> None:
    """Some servers quote the key that they refuse, and errors get printed and logged."""
    if isinstance(key, str) and len(key) >= 8 and key in str(error):  # A shorter one is a stand-in word.
        error.args = (str(error).replace(key, "<key>"),)
        for name in vars(error).keys() & {"message", "body"}:
            setattr(error, name, parse_json(json_bytes(getattr(error, name)).replace(key.encode(), b"<key>")))


def _is_rejected_call(error: Exception) -> bool:
    return isinstance(error, RejectedCallError) or getattr(error, "code", None) == "tool_use_failed"


def is_outage(error: Exception, request: Request) -> bool:
    """Whether the model is down or rate-limited, so that another might answer."""
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        return status in (408, 429) or status >= 500
    openai = sys.modules.get("openai")
    return isinstance(error, (ModelError, openai.APIConnectionError) if openai else ModelError)
