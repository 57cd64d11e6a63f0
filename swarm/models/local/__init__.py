"""`provider="local"`: a Hugging Face model in this process, run by mistralrs, behind Chat Completions."""

import os
import threading
import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...base.text import Json
from ...errors import ModelError, SwarmError, UsageError, require
from ..merging import Merger
from ..refusals import RefusedError
from ..request import SDK_OPTIONS
from .model import SAMPLING, TEMPLATE_OPTIONS, Model
from .weights import CachedWeights

__all__ = ["LocalClient", "load"]

# Repositories often hold the same weights again in other formats, many GB of them.
MODEL_FILES = ["*.json", "*.jinja", "model*.safetensors"]
SHAPE = {"tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "max_completion_tokens"}
HOSTED_ONLY = {"stream_options", "user", "metadata", "store", *SDK_OPTIONS}  # Change no reply.

_models: dict[str, Model] = {}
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


def load(name: str) -> Model:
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
                    cache = Path(hub.constants.HF_ASSETS_CACHE, "handoff-swarm").absolute()
                    _models[key] = Model(engine, folder, CachedWeights(cache, key, folder))
    return _models[key]


@contextmanager
def _explained(kind: type[SwarmError], what: str) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise RefusedError(f"{what}: {error}", error.refusal) from None
    except Exception as error:  # The hub, Jinja and mistralrs share no narrower base class.
        raise kind(f"{what}: {error}") from error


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


def _whole_reply(chunks: Iterable[Json]) -> Json:
    merger = Merger()
    for chunk in chunks:
        merger.add(chunk)
    reply = merger.reply("local")
    choice = {"index": 0, "message": reply.message, "finish_reason": reply.finish_reason}
    return {**chunk, "object": "chat.completion", "choices": [choice]}
