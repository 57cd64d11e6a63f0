"""mistralrs's runner, held to a limit of memory.

It keeps what it has computed for each prompt, so that the next need only read what is new. On a CPU it never
lets any of that go, and has no call that does. So the runner is replaced when it has kept enough.
"""

import ctypes
import json
import math
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...errors import logger
from .weights import QUANTIZATION, CachedWeights

LIMIT_VARIABLE, DEFAULT_LIMIT = "SWARM_LOCAL_PROMPTS_GB", 3.0
_SPARE_TOKENS = 512  # mistralrs makes room for this many at a time.


class Runner:
    """Any thread may use it."""

    def __init__(self, engine: Any, folder: Path, template: str, weights: CachedWeights) -> None:
        self._engine, self._folder, self._template, self._weights = engine, folder, template, weights
        self._token_limit = _limit_in_bytes() / _bytes_per_token(folder)
        self._kept_tokens = 0
        self._streams: weakref.WeakSet[_Stream] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._runner: Any = None
        self.context_length: int = self._running().max_sequence_length()

    def count_tokens(self, text: str) -> int:
        with self._lock:
            return len(self._running().tokenize_text(text, False, None))

    def send(self, request: Any, prompt_tokens: int) -> Iterator[Any]:
        """The chunks of the reply. Dropping them stops it."""
        needed = prompt_tokens + _SPARE_TOKENS
        with self._lock:
            if self._token_limit and self._kept_tokens and self._kept_tokens + needed > self._token_limit:
                self._stop()
            chunks = self._running().send_chat_completion_request(request)
            self._kept_tokens += needed
            self._streams.add(stream := _Stream(self._counted(chunks)))
        return stream

    def _counted(self, chunks: Iterable[Any]) -> Iterator[Any]:
        for chunk in chunks:
            self._kept_tokens += 1
            yield chunk

    def _stop(self) -> None:
        for stream in list(self._streams):  # A runner takes its unfinished replies with it.
            stream.read_ahead()
        self._runner, self._kept_tokens = None, 0

    def _running(self) -> Any:
        if self._runner is None:
            try:
                self._runner = self._weights.load(self._start)
            except Exception as error:
                # Each replacement would have to quantize again, so this runner must never need one.
                self._runner = self._start(quantization=QUANTIZATION, keeps_prompts=False)
                self._token_limit = 0
                logger.warning(
                    "The local model is slower, as its quantized weights cannot be cached: %s. "
                    "Set HF_ASSETS_CACHE to a folder that can be written.",
                    str(error),  # A log record must not keep the traceback, and with it a runner.
                )
            _return_freed_memory()
        return self._runner

    def _start(self, quantization: str | None = None, keeps_prompts: bool = True, **uqff: Any) -> Any:
        engine = self._engine
        _return_freed_memory()
        with tempfile.TemporaryDirectory() as scratch:
            # Our prompt passes through as it is. mistralrs still searches the real template's text, to
            # learn how this model writes calls and reasoning.
            relay = Path(scratch, "relay.jinja")
            relay.write_text(
                "{{ messages[0].content }}{% if false %}" + self._template + "{% endif %}", "utf-8"
            )
            return engine.Runner(
                engine.Which.Plain(model_id=str(self._folder), dtype=engine.ModelDType.F32, **uqff),
                in_situ_quant=quantization,
                jinja_explicit=str(relay),
                max_seqs=1,  # Requests queue, so memory does not grow with the number of callers.
                prefix_cache_n=8 if keeps_prompts and self._token_limit else 0,
            )


class _Stream(Iterator[Any]):
    """A reply's chunks, which another thread can fetch before their reader comes for them."""

    def __init__(self, chunks: Iterator[Any]) -> None:
        self._chunks = chunks
        self._error: Exception | None = None
        self._lock = threading.Lock()

    def __next__(self) -> Any:
        with self._lock:
            for chunk in self._chunks:
                return chunk
        raise self._error or StopIteration

    def read_ahead(self) -> None:
        with self._lock:
            fetched: list[Any] = []
            try:
                fetched.extend(self._chunks)
            except Exception as error:  # It is the reader's.
                self._error = error
            self._chunks = iter(fetched)


def _limit_in_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise ValueError(f"{LIMIT_VARIABLE} must be a number of gigabytes, 0 or more, not {text!r}")
    return gigabytes * 1e9


def _bytes_per_token(folder: Path) -> int:
    """A key and a value for each head of each layer, in numbers of two bytes."""
    config = json.loads((folder / "config.json").read_bytes())
    config = config.get("text_config") or config
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    return int(2 * 2 * config["num_hidden_layers"] * (config.get("num_key_value_heads") or heads) * head_size)


def _return_freed_memory() -> None:
    """glibc holds on to what a runner's threads have freed, and the next runner's would not reuse it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
