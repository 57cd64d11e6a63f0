"""What the command line costs: `python -m benchmarks.repl`. Exits 1 if a target is missed.

All figures are CPU time, and the best of several runs.
"""

import io
import resource
import subprocess
import sys
import time
from functools import partial

from rich.console import Console

from swarm import Agent
from swarm.graph import reachable
from swarm.repl.screen import Screen

SHAPES = {
    "paragraphs": ("", "Some **bold** words and `code` in a sentence that goes on. " * 4 + "\n\n"),
    "one paragraph": ("", "Some **bold** words and `code`. "),
    "one list": ("", "- An item with a *few* words\n"),
    "one code block": ("```python\n", "total = sum(x * 2 for x in range(10))\n"),
}


def cpu(work, repeats=3):
    def spent():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(repeats):
        before = spent()
        work()
        times.append(spent() - before)
    return min(times) * 1000


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def stream(opening, unit, size):
    """Four characters a chunk, to a terminal."""
    text = opening + unit * (size // len(unit))
    screen = Screen(
        Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=100, height=40)
    )
    for at in range(0, len(text), 4):
        screen.write(text[at : at + 4])
    screen.settle()


def ring(count, rows):
    """Agents that each hand to the next by a function, and have five tools that read a table."""
    agents = {}
    orders = {number: {"id": number, "items": [{"name": "kettle"}]} for number in range(rows)}
    for number in range(count):
        tools = [lambda key: orders[key] for _ in range(5)]
        agents[number] = Agent(name=str(number), functions=tools)
    for number, agent in agents.items():
        agent.functions.append(lambda to=agents[(number + 1) % count]: to)
    return [agents[0]]


def main():
    own, sdk = (
        cpu(partial(python, "-m", "swarm", "--help"), 5),
        cpu(partial(python, "-c", "import openai"), 5),
    )
    print(f"swarm --help {own:.0f} ms, import openai {sdk:.0f} ms: {own / sdk:.2f} of it (target: under 0.5)")
    met = own < sdk / 2
    for name, shape in SHAPES.items():
        times = [cpu(partial(stream, *shape, size)) for size in (4_000, 40_000, 400_000)]
        print(f"streaming {name}, 4 kB / 40 kB / 400 kB: {' / '.join(f'{each:.0f}' for each in times)} ms")
        met &= times[1] < 15 * times[0] and times[2] < 15 * times[1]
    for count, rows in ((5, 0), (5, 100_000), (50, 0)):
        spent = cpu(partial(reachable, ring(count, rows)), 10)
        print(f"finding {count} agents with 6 tools each, beside {rows:,} rows of data: {spent:.2f} ms")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
