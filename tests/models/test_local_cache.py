"""Quantized weights on disk and kept prompts in memory, on the real engine with tiny models."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from swarm.errors import ModelError, UsageError
from swarm.models import local
from swarm.models.local.runner import LIMIT_VARIABLE, _Stream
from tests.models.tiny_model import WIDTH, write_model
from tests.modes import user

WORDS = ["Hello", " big", " world"]
TEXT = "".join(WORDS)
TWO_PROMPTS = str(1300 * 4 * WIDTH / 1e9)


@pytest.fixture
def model(tmp_path, weights_cache):
    return write_model(tmp_path / "model", WORDS)


@pytest.fixture
def starts(monkeypatch):
    """For each runner that is made: whether it quantizes, and whether it keeps prompts."""
    monkeypatch.setenv("RUST_LOG", "off")
    import mistralrs

    made, runner = [], mistralrs.Runner

    def watched(which, **options):
        kind = "quantize" if options["in_situ_quant"] else "read"
        made.append(kind if options["prefix_cache_n"] else f"{kind}, keep nothing")
        return runner(which, **options)

    monkeypatch.setattr(mistralrs, "Runner", watched)
    return made


def create(model, **settings):
    return local.LocalClient().create(model=model, messages=user(), **settings)


def say(model, **settings):
    return create(model, **settings)["choices"][0]["message"]["content"]


def say_after_a_new_start(model, starts):
    del local._models[model]
    starts.clear()
    return say(model)


def fail(*arguments, **options):
    raise OSError(errno.EROFS, "Read-only file system")


def test_a_later_start_only_reads_even_where_it_cannot_write(model, starts, monkeypatch, weights_cache):
    assert say(model) == TEXT and starts == ["quantize", "read"]
    assert len({file.stat().st_mode for file in weights_cache.glob("*/*/*")}) == 1
    monkeypatch.setattr("filelock.FileLock", fail)
    assert say_after_a_new_start(model, starts) == TEXT and starts == ["read"]


DAMAGE = {
    "a wrong number": ("*.uqff", lambda file: file.write_bytes(file.read_bytes()[:-50] + b"\x55" * 50)),
    "cut short": ("*.uqff", lambda file: os.truncate(file, 1000)),
    "a file is gone": ("residual.safetensors", Path.unlink),
    "never finished": ("checksums.json", Path.unlink),
    "nearly finished": ("checksums.json", lambda file: os.truncate(file, 10)),
}


@pytest.mark.parametrize("pattern, damage", DAMAGE.values(), ids=DAMAGE)
def test_a_broken_cache_is_rebuilt(model, starts, weights_cache, pattern, damage):
    say(model)
    damage(*weights_cache.glob(f"*/*/{pattern}"))
    assert say_after_a_new_start(model, starts) == TEXT and starts == ["quantize", "read"]


@pytest.mark.parametrize("changed", ["weights", "mistralrs"])
def test_an_outdated_cache_is_replaced(model, starts, weights_cache, monkeypatch, changed):
    say(model)
    if changed == "weights":
        write_model(Path(model), WORDS[:2])
    else:
        monkeypatch.setattr("swarm.models.local.weights.version", lambda name: "99")
    assert say_after_a_new_start(model, starts) == ("Hello big" if changed == "weights" else TEXT)
    assert starts == ["quantize", "read"] and len(list(weights_cache.glob("*/*"))) == 1


@pytest.mark.parametrize("fault", ["no folder", "writing fails"])
def test_without_a_cache_it_warns_and_keeps_no_prompts(
    model, starts, weights_cache, monkeypatch, caplog, fault
):
    monkeypatch.setenv(LIMIT_VARIABLE, TWO_PROMPTS)
    if fault == "no folder":
        weights_cache.write_text("A file is in the way, since permissions do not stop root.")
    else:
        monkeypatch.setattr("swarm.models.local.weights._checksum", fail)
    assert [say(model) for _ in range(4)] == [TEXT] * 4
    assert starts[-1] == "quantize, keep nothing" and starts.count(starts[-1]) == 1
    assert "HF_ASSETS_CACHE" in caplog.text and not list(weights_cache.glob("*/*"))


def test_two_processes_that_start_at_once_quantize_once(model, weights_cache):
    script = """
import logging, sys, huggingface_hub.constants, mistralrs
from swarm.models.local import LocalClient
logging.basicConfig(stream=sys.stdout, level="INFO")
print(flush=True), input()
print(LocalClient().create(model=sys.argv[1], messages=[{"role": "user", "content": "Hi"}]))
"""
    environment = os.environ | {"HF_ASSETS_CACHE": str(weights_cache.parent), "RUST_LOG": "off"}
    options = {"env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", script, model]
    with subprocess.Popen(command, **options) as one, subprocess.Popen(command, **options) as other:
        for process in (one, other):
            process.stdout.readline()
        for process in (one, other):
            print(file=process.stdin, flush=True)
        output = one.stdout.read() + other.stdout.read()
    assert (output.count(TEXT), output.count("Quantizing"), output.count("WARNING")) == (2, 1, 0)


def test_a_runner_that_has_kept_enough_is_replaced_and_open_streams_go_on(model, starts, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, TWO_PROMPTS)
    streams = [create(model, stream=True) for _ in range(5)]
    texts = [next(stream)["choices"][0]["delta"]["content"] for stream in streams]
    assert starts == ["quantize", "read", "read", "read"]
    for text, stream in zip(texts, streams, strict=True):
        assert text + "".join(chunk["choices"][0]["delta"]["content"] for chunk in stream) == TEXT


def test_threads_get_their_whole_replies_across_replacements(model, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, TWO_PROMPTS)
    limits = [1, 2, 3] * 3
    with ThreadPoolExecutor(5) as pool:
        texts = list(pool.map(lambda limit: say(model, max_tokens=limit), limits))
    assert texts == ["".join(WORDS[:limit]) for limit in limits]


def test_a_replacement_that_fails_is_tried_again_by_the_next_call(model, starts, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1e-9")
    say(model)
    with monkeypatch.context() as patch, pytest.raises(ModelError):
        patch.setattr("mistralrs.Runner", fail)
        say(model)
    assert say(model) == TEXT and starts[-1] == "read"


def test_an_error_that_is_read_ahead_goes_to_the_streams_own_reader():
    stream = _Stream(1 // number for number in (1, 0))
    stream.read_ahead()
    assert next(stream) == 1
    with pytest.raises(ZeroDivisionError):
        next(stream)


def test_a_limit_of_zero_keeps_no_prompts(model, starts, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    assert [say(model), say(model)] == [TEXT, TEXT] and starts[1:] == ["read, keep nothing"]


@pytest.mark.parametrize("limit", ["-1", "3 GB", "nan"])
def test_a_bad_limit_is_named(model, monkeypatch, limit):
    monkeypatch.setenv(LIMIT_VARIABLE, limit)
    with pytest.raises(UsageError, match=LIMIT_VARIABLE):
        say(model)
