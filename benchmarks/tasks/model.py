"""SmolLM3-3B as a function from a prompt to text, with every reply kept on disk."""

import functools
import hashlib
import itertools
import json
import os
import re
import sys
import tempfile
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
QUANTISATION = "Q4K"
CACHE = Path.home() / ".cache" / "swarm-bench-tasks"
TODAY = "2 January 2027"  # The template shows a date, and the real one would empty the cache each night.
CALLS_PER_LOAD = 150  # On a CPU, mistralrs keeps every prompt that it has read, at about 80 MB each.
CALLS = itertools.count(1)


def render(messages, tools):
    """The model's own prompt, with thinking off."""
    return template().render(
        messages=messages,
        tools=tools,
        enable_thinking=False,
        add_generation_prompt=True,
        strftime_now=lambda _: TODAY,
    )


def complete(prompt, limit):
    """The text, finish reason and usage. Text is kept unparsed, so a change to parsing costs no model call."""
    digest = hashlib.sha256(json.dumps([REPOSITORY, QUANTISATION, limit, prompt]).encode()).hexdigest()
    file = CACHE / f"{digest}.json"
    if file.exists():
        return json.loads(file.read_text()) | {"cached": True}
    done = generate(prompt, limit)
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(f".{os.getpid()}")  # A server that is killed leaves no half of a reply.
    partial.write_text(json.dumps(done))
    partial.replace(file)
    return done | {"cached": False}


def generate(prompt, limit):
    if next(CALLS) % CALLS_PER_LOAD == 0:
        runner.cache_clear()
    loaded = runner()
    from mistralrs import ChatCompletionRequest

    messages = [{"role": "user", "content": prompt}]
    request = ChatCompletionRequest(model="default", messages=messages, max_tokens=limit, temperature=0)
    done = loaded.send_chat_completion_request(request)
    counts = ("prompt_tokens", "completion_tokens", "total_tokens")
    return {
        "text": done.choices[0].message.content or "",
        "finish_reason": done.choices[0].finish_reason,
        "usage": {name: getattr(done.usage, name) for name in counts},
    }


@functools.cache
def template():
    import jinja2
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    file = REPOSITORY, "chat_template.jinja"
    source = Path(try_to_load_from_cache(*file) or hf_hub_download(*file)).read_text(encoding="utf-8")
    source = re.sub(r"\{% (end)?generation %\}", "", source)  # Marks for training, which Jinja does not know.
    return jinja2.Environment(trim_blocks=True, lstrip_blocks=True).from_string(source)


@functools.cache
def runner():
    print(f"Loading {REPOSITORY}: about a minute, and 11 GB", file=sys.stderr)
    os.environ.setdefault("RUST_LOG", "off")  # Read at import.
    import mistralrs
    from huggingface_hub import snapshot_download

    folder = snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.safetensors", "*.jinja"])
    weights = mistralrs.Which.Plain(model_id=folder, dtype=mistralrs.ModelDType.F32)
    with tempfile.TemporaryDirectory() as scratch:
        verbatim = Path(scratch, "verbatim.jinja")  # The prompt is already rendered.
        verbatim.write_text("{{ messages[0].content }}")
        return mistralrs.Runner(
            weights, in_situ_quant=QUANTISATION, jinja_explicit=str(verbatim), max_seqs=1, prefix_cache_n=16
        )
