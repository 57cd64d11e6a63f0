"""Measure client CPU for one conversation through this library, its peers and two hand-written loops.

Each contender has its own process and talks to one scripted server in another. They take turns, a sample
each, so that a slow spell of the machine falls on all of them. Every answer is checked.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import report
from .scenario import WORKLOADS

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
ENVIRONMENT = ROOT / ".venv-bench"
PYTHON = ENVIRONMENT / "bin" / "python"
# Nothing is inherited that could bring a real key, a proxy or a tracer into the measurement.
VARIABLES = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ} | {
    "OPENAI_API_KEY": "benchmark",
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}
STARTS = {
    "import openai": [PYTHON, "-c", "import openai"],
    "import swarm": [PYTHON, "-c", "import swarm"],
    "from swarm import Agent, Swarm": [PYTHON, "-c", "from swarm import Agent, Swarm"],
    "swarm --help": [ENVIRONMENT / "bin" / "swarm", "--help"],
    "python -c pass": [PYTHON, "-c", "pass"],
}


def install():
    """Make the peers' environment, unless it was made from the same three files."""
    files = requirements, constraints, _ = (
        HERE / "requirements.txt",
        HERE / "constraints.txt",
        ROOT / "pyproject.toml",
    )
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    stamp = ENVIRONMENT / "installed"
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"Installing the peers into {ENVIRONMENT}", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
        pip = [PYTHON, "-m", "pip", "install", "--quiet"]
        subprocess.run(
            [*pip, "-r", requirements, "-c", constraints, "-e", ROOT], check=True, stdout=sys.stderr
        )
        stamp.write_text(digest)


@contextmanager
def started(module, *arguments, **variables):
    command = [PYTHON, "-m", f"{__package__}.{module}", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=VARIABLES | variables, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def reply(process):
    if not (line := process.stdout.readline()):
        sys.exit(f"{' '.join(process.args[2:])} failed; its error is above.")
    return json.loads(line)


def measure(workload, contenders, rounds, variables):
    samples = {name: [] for name in contenders}
    with ExitStack() as stack:
        workers = [
            (name, stack.enter_context(started("worker", name, workload, **variables))) for name in samples
        ]
        for _, worker in workers:
            reply(worker)  # it has warmed up
        for turn in range(rounds):
            first = turn % len(workers)
            for name, worker in workers[first:] + workers[:first]:
                print(file=worker.stdin, flush=True)
                samples[name].append(reply(worker))
    return samples


def measure_starts(rounds):
    samples = {name: [] for name in STARTS}
    for _ in range(rounds + 1):
        for name, command in STARTS.items():
            start = time.perf_counter()
            subprocess.run(command, env=VARIABLES, check=True, stdout=subprocess.DEVNULL)
            samples[name].append((time.perf_counter() - start) * 1000)
    return {name: times[1:] for name, times in samples.items()}  # the first run writes bytecode


def options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    names, parts = list(report.CONTENDERS), [*WORKLOADS, "imports"]
    parser.add_argument("-c", "--contenders", nargs="+", choices=names, default=names)
    parser.add_argument("-w", "--workloads", nargs="+", choices=parts, default=parts)
    parser.add_argument("-r", "--rounds", type=int, help="samples of each (default: 9, and 5 of a crowd)")
    parser.add_argument("--aiohttp", action="store_true", help="give async peers the SDK's aiohttp transport")
    parser.add_argument("--profile", action="store_true", help="profile this library instead of measuring")
    parser.add_argument(
        "--svg", type=Path, metavar="FILE", help="also write a chart, as in docs/performance.svg"
    )
    return parser.parse_args()


def main():
    chosen = options()
    install()
    results = {}
    with tempfile.TemporaryDirectory() as folder, started("server") as server:
        port = reply(server)
        for name in (name for name in WORKLOADS if name in chosen.workloads):
            print(f"{name}: {WORKLOADS[name].summary}", file=sys.stderr)
            variables = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/{name}", "BENCH_FOLDER": folder}
            variables["BENCH_AIOHTTP"] = "1" if chosen.aiohttp else ""
            if chosen.profile:
                with started("worker", "swarm", name, "--profile", **variables) as worker:
                    print(worker.stdout.read())
            elif able := [each for each in chosen.contenders if each in (WORKLOADS[name].only or [each])]:
                rounds = chosen.rounds or (5 if WORKLOADS[name].crowd else 9)
                results[name] = measure(name, able, rounds, variables)
    if results:
        print(
            *report.cpu_tables(results),
            report.setting(PYTHON, chosen.aiohttp),
            sep="\n\n",
            end="\n\n",
            flush=True,
        )
        if chosen.svg:
            chosen.svg.write_text(report.chart(results), encoding="utf-8")
    if "imports" in chosen.workloads and not chosen.profile:
        print(report.starts_table(measure_starts(chosen.rounds or 7)))


if __name__ == "__main__":
    main()
