"""`provider="local"`: a Hugging Face model in this process, run by mistralrs, behind Chat Completions."""

import json
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..base.text import Json
from ..errors import ModelError, SwarmError, UsageError, require
from .local_prompt import ChatTemplate, call_grammar, json_rule, split_calls, wants_typed_output
from .merging import Merger
from .request import SDK_OPTIONS, chosen_tool

# Repositories often hold the same weights again in other formats, many GB of them.
MODEL_FILES = ["*.json", "*.jinja", "model*.safetensors"]
# Small models choose tools best without sampling, and one that rambles must not run for many minutes.
DEFAULTS = {"temperature": 0.0, "max_tokens": 1024}
PENALTIES = {"presence_penalty", "frequency_penalty", "repetition_penalty"}
SAMPLING = {*DEFAULTS, *PENALTIES, "top_p", "top_k", "min_p"}
TEMPLATE_OPTIONS = {"reasoning_effort", "enable_thinking"}
SHAPE = {"tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "max_completion_tokens"}
HOSTED_ONLY = {"stream_options", "user", "metadata", "store", *SDK_OPTIONS}  # Change no reply.
TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
CALL_OPENING = re.compile(r"<\W?(tool|function|python_tag)|\[TOOL_CALLS|[<\[][|｜\w]*\Z")

_models: dict[str, "Model"] = {}
_loading = threading.Lock()


class LocalClient:
    """Answers `chat.completions.create` with plain dicts. Each model is loaded once in a process."""

    def __init__(self) -> None:
        self.chat = SimpleNamespace(completions=self)

    def create(
        self, *, model: str, messages: list[Json], stream: bool = False, **settings: Any
    ) -> Json | Generator[Json, None, None]:
        settings |= settings.pop("extra_body", None) or {}
        settings = {key: value for key, value in settings.items() if value is not None}
        known = SAMPLING | TEMPLATE_OPTIONS | SHAPE
        if unknown := settings.keys() - known - HOSTED_ONLY:
            raise UsageError(
                f"The local provider has no setting {min(unknown)!r}. It takes: {', '.join(sorted(known))}."
            )
        chunks = _chunks(model, load(model), messages, settings)
        return chunks if stream else _whole_reply(chunks)


def load(name: str) -> "Model":
    """Download and load a model, by hub name or folder, unless this process already has it."""
    folder = Path(name).expanduser()
    key = str(folder.resolve()) if folder.is_dir() else name
    if key not in _models:  # Checked outside the lock too, so that a long load holds up no loaded model.
        with _loading:
            if key not in _models:
                os.environ.setdefault("RUST_LOG", "off")  # Read at import. mistralrs logs to stdout.
                engine, hub = require("mistralrs", "local"), require("huggingface_hub", "local")
                if not folder.is_dir():
                    with _explained(UsageError, f"The model {name!r} is no folder, and cannot be downloaded"):
                        folder = Path(hub.snapshot_download(name, allow_patterns=MODEL_FILES))
                with _explained(UsageError, f"The local model {name!r} cannot be loaded"):
                    _models[key] = Model(engine, folder)
    return _models[key]


@contextmanager
def _explained(kind: type[SwarmError], what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, Jinja and mistralrs share no narrower base class.
        raise kind(f"{what}: {error}") from error


class Model:
    """Loaded weights and their chat template."""

    def __init__(self, engine: Any, folder: Path) -> None:
        if not any(folder.glob("*.safetensors")):
            raise ValueError("it has no safetensors weights")
        self.template = ChatTemplate(folder)
        self._engine = engine
        self._sending = threading.Lock()
        with tempfile.TemporaryDirectory() as scratch:
            # Our prompt passes through as it is. mistralrs still searches the real template's text, to
            # learn how this model writes calls and reasoning.
            relay = Path(scratch, "relay.jinja")
            relay.write_text(
                "{{ messages[0].content }}{% if false %}" + self.template.source + "{% endif %}", "utf-8"
            )
            self._runner = engine.Runner(
                engine.Which.Plain(model_id=str(folder), dtype=engine.ModelDType.F32),
                in_situ_quant="Q4K",  # With F32 activations, the fastest choice on a CPU.
                jinja_explicit=str(relay),
                max_seqs=1,  # Requests queue, so memory does not grow with the number of callers.
                prefix_cache_n=8,
            )

    def generate(self, messages: list[Json], settings: Json) -> Iterator[Json]:
        """Start a reply. Dropping the iterator stops the generation."""
        options = {key: settings[key] for key in TEMPLATE_OPTIONS & settings.keys()}
        prompt, tools = self.template.render(messages, _chosen_tools(settings), **options)
        sampling = DEFAULTS | {key: settings[key] for key in SAMPLING & settings.keys()}
        limit = settings.get("max_completion_tokens", sampling["max_tokens"])
        sampling["max_tokens"] = min(limit, self._room_after(prompt))
        grammar = self._grammar(tools, settings)
        native = [] if grammar else tools  # mistralrs reads calls in a model's own format; we read ours.
        stop = settings.get("stop") or None
        request = self._engine.ChatCompletionRequest(
            model="default",
            messages=prompt,
            stream=True,
            stop_seqs=[stop] if isinstance(stop, str) else stop,
            tool_schemas=[json.dumps(tool) for tool in native] or None,
            tool_choice=self._engine.ToolChoice.Auto if native else None,
            grammar=grammar,
            grammar_type="lark" if grammar else None,
            **sampling,
        )
        with self._sending:
            return _read(self._runner.send_chat_completion_request(request), may_call=bool(tools))

    def _grammar(self, tools: list[Json], settings: Json) -> str | None:
        form = settings.get("response_format", {"type": "text"})
        if form["type"] != "text":
            return "start: " + json_rule(form.get("json_schema", {}).get("schema", {"type": "object"}))
        forced = settings.get("tool_choice", "auto") != "auto"
        # Given the chance, SmolLM2 hands off to every agent at once.
        parallel = settings.get("parallel_tool_calls", True) and not self.template.is_smollm2
        if tools and (forced or not self.template.knows_tools):
            return call_grammar(tools, required=forced or wants_typed_output(tools), parallel=parallel)
        return None

    def _room_after(self, prompt: str) -> int:
        with self._sending:
            limit: int = self._runner.max_sequence_length()
            # The start of a huge prompt is enough to refuse it, and is counted quickly.
            length = len(self._runner.tokenize_text(prompt[: 32 * limit], False, None))
        if length >= limit:
            raise ValueError(
                f"the prompt is too long: {length} tokens or more, and the model holds {limit}. "
                "Shorten the messages, or trim them with Agent(history=...)"
            )
        return limit - length


def _chosen_tools(settings: Json) -> list[Json]:
    """The tools that `tool_choice` leaves."""
    tools: list[Json] = settings.get("tools", [])
    choice = settings.get("tool_choice")
    if not (name := chosen_tool(choice)):
        return [] if choice == "none" else tools
    if named := [tool for tool in tools if tool["function"]["name"] == name]:
        return named
    raise ValueError(f"tool_choice names {name!r}, which is not one of the tools")


def _chunks(name: str, model: Model, messages: list[Json], settings: Json) -> Generator[Json, None, None]:
    head = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": name,
    }
    with _explained(ModelError, f"The local model {name!r} cannot answer"):
        for chunk in model.generate(messages, settings):
            yield head | chunk


def _read(stream: Iterable[Any], *, may_call: bool) -> Iterator[Json]:
    """mistralrs's chunks in Chat Completions form, with the markup of calls kept out of the text."""
    held, silent = "", True
    for chunk in stream:
        [choice] = chunk.choices
        text, reason = choice.delta.content or "", choice.finish_reason
        calls = [(call.function.name, call.function.arguments) for call in choice.delta.tool_calls or []]
        if may_call:
            text, held = _split_markup(held + text)
            if reason == "stop" and not calls:
                rest, calls = split_calls(held)
                text += rest
            silent = silent and not text
            # mistralrs throws away a native call to an unknown tool, which must not pass for an answer.
            if not calls and (reason == "tool_calls" or (reason == "stop" and silent)):
                raise ValueError("it said nothing, or called a tool that it was not offered")
        delta = {
            "role": "assistant",
            "content": text,
            "reasoning_content": choice.delta.reasoning_content,
            "tool_calls": [_call(index, *call) for index, call in enumerate(calls)] or None,
        }
        yield {
            "choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else reason}],
            "usage": chunk.usage and {key: getattr(chunk.usage, key) for key in TOKEN_COUNTS},
        }


def _split_markup(text: str) -> tuple[str, str]:
    """Split off what opens a call, or may yet. It is held back until the reply shows what it is."""
    opening = CALL_OPENING.search(text)
    cut = opening.start() if opening else len(text)
    return text[:cut], text[cut:]


def _call(index: int, name: str, arguments: str) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"index": index, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}


def _whole_reply(chunks: Iterable[Json]) -> Json:
    merger = Merger()
    for chunk in chunks:
        merger.add(chunk)
    reply = merger.reply("local")
    choice = {"index": 0, "message": reply.message, "finish_reason": reply.finish_reason}
    return {**chunk, "object": "chat.completion", "choices": [choice]}
