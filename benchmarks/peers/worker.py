"""One contender on one workload, in a process of its own. Each line of input asks for one sample."""

import asyncio
import cProfile
import importlib
import inspect
import json
import pstats
import resource
import sys
import time
from contextlib import nullcontext
from functools import partial
from itertools import count, repeat

from . import scenario

SAMPLE_SECONDS = 0.25
orders = (f"A-{n}" for n in count())


def hold(turns, runner, at_once=False):
    """The answer of each turn."""
    if not inspect.iscoroutinefunction(turns[0]):
        return [turn() for turn in turns]

    async def all_of_them():
        if at_once:
            return await asyncio.gather(*(turn() for turn in turns))
        return [await turn() for turn in turns]

    return runner.run(all_of_them())


def stored_conversations(begin, workload, runner):
    """One for each turn. It has just had a turn, and is replaced before turns have lengthened it much."""
    for number in count():
        converse = begin(f"conversation-{number}")
        hold([partial(converse, scenario.question(next(orders)))], runner)
        yield from [converse] * max(1, workload.messages // 200)


def main(contender, name, profile=False):
    workload = scenario.WORKLOADS[name]
    results, sys.stdout = sys.stdout, sys.stderr  # whatever a contender prints is not a result
    module = importlib.import_module(f"{__package__}.contenders.{contender}")
    built, runner = getattr(module, workload.builder)(workload), asyncio.Runner()
    conversations = stored_conversations(built, workload, runner) if workload.is_stored else repeat(built)

    def sample(size, profiler=None):
        """CPU seconds for one conversation: every thread's, user and system."""
        batch = [next(orders) for _ in range(size)]
        turns = [partial(next(conversations), scenario.question(order)) for order in batch]
        start = time.process_time()
        with profiler or nullcontext():
            answers = hold(turns, runner, workload.crowd)
        spent = time.process_time() - start
        for order, answer in zip(batch, answers, strict=True):
            if answer != "".join(scenario.answer_pieces(workload, order)):
                sys.exit(f"{contender} gave a wrong answer on {name}: {answer!r:.300}")
        return spent / size

    sample(2)  # imports, connections and caches
    warm = sample(3)
    size = workload.crowd or max(2, round(SAMPLE_SECONDS / warm))
    if workload.is_stored:  # making the conversations takes longer than their turns
        size = 10 if workload.messages < 1000 else 2
    if profile:
        profiler = cProfile.Profile()
        for _ in range(4):
            sample(size, profiler)
        print(f"{contender} on {name}: {4 * size} conversations", file=results)
        stats = pstats.Stats(profiler, stream=results)
        stats.sort_stats("tottime").print_stats(30)
        stats.sort_stats("cumtime").print_stats(50)
        return
    print("{}", file=results, flush=True)
    for _ in sys.stdin:
        cpu = sample(size)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(json.dumps({"ms": cpu * 1000, "peak_mb": peak / 1e6}), file=results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:3], profile="--profile" in sys.argv)
