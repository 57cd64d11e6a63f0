"""The local model's starts, and its memory over many calls: python -m benchmarks.local [--model NAME]

Each row is a process of its own, timed from its launch. The cache of weights is a temporary one.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import zlib

from swarm.models.local import LocalClient, load

QUESTIONS = ["What is the capital of France?", "My kettle arrived broken. What should I do?"]


def report(name, launched, replies=""):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cells = [f"{time.time() - launched:.1f}", f"{time.process_time():.1f}", f"{peak / 1e9:.2f}", replies]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def ask(model, text, max_tokens):
    messages = [{"role": "user", "content": text}]
    reply = LocalClient().create(model=model, messages=messages, max_tokens=max_tokens)
    return reply["choices"][0]["message"]["content"]


def measure(model, row, launched, calls):
    load(model)
    report(row, launched)
    replies = [ask(model, question, 12) for question in QUESTIONS]
    for number in range(calls):
        ask(model, f"Count from {number}.", 1)
    report(f"and {len(replies) + calls} calls", launched, f"{zlib.crc32(repr(replies).encode()):08x}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--calls", type=int, default=60, help="further calls after the later start")
    parser.add_argument("--row", help=argparse.SUPPRESS)
    parser.add_argument("--launched", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.row:
        measure(options.model, options.row, options.launched, options.calls)
        return
    print("| | Wall s | CPU s | Peak GB | Checksum of replies |\n|---|--:|--:|--:|---|", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        rows = [("No cache", os.devnull, 0), ("First start", cache, 0), ("Later start", cache, options.calls)]
        for row, folder, calls in rows:
            arguments = [
                "--model",
                options.model,
                "--row",
                row,
                f"--calls={calls}",
                f"--launched={time.time()}",
            ]
            environment = os.environ | {"HF_ASSETS_CACHE": folder, "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
            subprocess.run(
                [sys.executable, "-m", "benchmarks.local", *arguments], env=environment, check=True
            )


if __name__ == "__main__":
    main()
