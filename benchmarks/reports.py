"""CPU time to show, trace and replay a run, at growing sizes: python -m benchmarks.reports [ROW ...]"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from rich.console import Console

from swarm import Agent, Result, Swarm
from swarm.reports import Timeline, print_timeline, timeline_html
from swarm.testing import ScriptedClient, call, record, replay
from swarm.tracing import instrument

SIZES = (200, 2000, 20_000)


def count(number: int):
    """Note a number."""
    return Result(value=f"Noted {number} in the ledger. " * 5, context_variables={"last": number})


AGENT = Agent(instructions="Count carefully. " * 50, functions=[count])


def short_runs(steps, client, question="Count from {}."):
    """Of 20 steps each, since each request of one long run would hold all its history."""
    for start in range(0, steps // 2, 10):
        yield client.run(AGENT, [{"role": "user", "content": question.format(start)}], max_turns=10)
        getattr(client.client, "requests", []).clear()  # Or collections would walk the scripted model's log.


def scripted(steps):
    replies = (
        {
            "tool_calls": [call("count", number=at)],
            "usage": {"prompt_tokens": 900 + at, "completion_tokens": 20},
        }
        for at in range(steps // 2)
    )
    return Swarm(ScriptedClient(*replies))


def long_run(steps):
    responses = list(short_runs(steps, scripted(steps)))
    responses[0].record.steps = [step for response in responses for step in response.record.steps]
    return responses[0]


@contextmanager
def command(steps):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "run.json")
        file.write_text(long_run(steps).record.model_dump_json(), "utf-8")
        in_colour = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
        show = [sys.executable, "-m", "swarm", "show", file]
        yield partial(subprocess.run, show, env=in_colour, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def terminal(steps):
    run = long_run(steps).record
    with open(os.devnull, "w", encoding="utf-8") as sink:
        yield lambda: print_timeline(Timeline.of_record(run), Console(file=sink, force_terminal=True))


@contextmanager
def page(steps):
    run = long_run(steps).record
    yield lambda: timeline_html(Timeline.of_record(run))


@contextmanager
def traced(steps):
    def run():
        for _ in short_runs(steps, instrument(scripted(steps), tracer_provider=TracerProvider())):
            pass

    yield run


@contextmanager
def replayed(steps, question="Count from {}."):
    def run(tape, client):
        with tape:
            for _ in short_runs(steps, client, question):
                pass

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tape.jsonl")
        run(record(file), scripted(steps))
        yield lambda: run(replay(file), Swarm(ScriptedClient()))


ROWS = {
    "swarm show": command,
    "terminal": terminal,
    "HTML page": page,
    "traced run": traced,
    "replay": replayed,
    "replay with secrets": partial(replayed, question="Count from {}. password=hunter2hunter2"),
}


def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def milliseconds(job):
    gc.collect()  # The garbage of setting up is not the job's.
    started = cpu_seconds()
    job()
    return (cpu_seconds() - started) * 1000


def best(prepared):
    with prepared as job:
        return f"{min(milliseconds(job) for _ in range(2)):,.0f}"


if __name__ == "__main__":
    print("| CPU ms |", " | ".join(f"{steps:,} steps" for steps in SIZES), "|\n|---|" + "---:|" * len(SIZES))
    for name in sys.argv[1:] or ROWS:
        print("|", " | ".join([name, *(best(ROWS[name](steps)) for steps in SIZES)]), "|", flush=True)
