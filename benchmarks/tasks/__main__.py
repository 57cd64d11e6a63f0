"""Hold support conversations through this library and its peers, on one small real model, and judge each by
its side effects and by the facts that the user was told.

A run goes on from the results that are there, so pass --fresh after changing the library. That is cheap:
the server keeps every reply, and only new prompts reach the model.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from pathlib import Path

from ..peers.__main__ import PYTHON, ROOT, VARIABLES, install
from . import cases, report, results
from .contenders import PEERS
from .contenders.variants import VARIANTS
from .swarms import SWARMS

CONTENDERS = [*VARIANTS, *PEERS]


@contextmanager
def model_server():
    command = [sys.executable, "-m", f"{__package__}.server"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip() or sys.exit("The server failed; its error is above.")
        finally:
            process.kill()


def work(contender, url, folder, ids):
    if contender in PEERS and not (PYTHON.parent.parent / "installed").exists():
        install()
    python = PYTHON if contender in PEERS else sys.executable
    command = [python, "-m", f"{__package__}.worker", contender, url, folder.resolve(), *ids]
    # Either environment may have another checkout installed.
    variables = VARIABLES | {"PYTHONPATH": str(ROOT)}
    if subprocess.run(command, cwd=ROOT, env=variables, stdout=sys.stderr).returncode:
        sys.exit(f"{contender} stopped; its error is above. The results so far are kept.")


def run(chosen):
    with ExitStack() as stack:
        url = chosen.url or stack.enter_context(model_server())
        for contender in chosen.contenders:
            if chosen.fresh:
                results.forget(chosen.results, contender, chosen.cases)
            done = results.read(chosen.results, contender, chosen.cases)
            if ids := [case.id for case in chosen.cases if case.id not in done]:
                work(contender, url, chosen.results, ids)


def show(chosen):
    found = {name: results.read(chosen.results, name, chosen.cases) for name in chosen.contenders}
    if chosen.failures:
        for failure in report.failures(found):
            print(failure, end="\n\n")
    parts = {"Open cases": [case for case in chosen.cases if not case.held_out]}
    if chosen.held_out:
        parts |= {"Held out": [case for case in chosen.cases if case.held_out], "Both": chosen.cases}
    for title, part in parts.items():
        print(report.table(title, part, found), end="\n\n")
    print(report.setting(found))


def options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    add = parser.add_argument
    add("-c", "--contenders", nargs="+", default=["*"], help=f"names or patterns: {', '.join(CONTENDERS)}")
    add("-s", "--swarms", nargs="+", choices=list(SWARMS), default=list(SWARMS))
    add("-k", "--cases", nargs="+", default=["*"], help="ids or patterns, such as shop-one-1 or '*-two-*'")
    add("--held-out", action="store_true", help="also take the held-out third")
    add("--url", help="of a running `python -m benchmarks.tasks.server` (default: start one)")
    add("--results", type=Path, default=Path(__file__).with_name("results"), metavar="FOLDER")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--fresh", action="store_true", help="redo the chosen cases")
    mode("--report", action="store_true", help="run nothing, and report the results that there are")
    mode("--failures", action="store_true", help="as --report, with the failures' transcripts")
    chosen = parser.parse_args()

    def matching(names, patterns):
        for pattern in patterns:
            if not any(fnmatch(name, pattern) for name in names):
                parser.error(f"nothing matches {pattern!r}")
        return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]

    known = {case.id: case for case in cases.load(chosen.held_out) if case.swarm in chosen.swarms}
    chosen.cases = [known[id] for id in matching(known, chosen.cases)]
    chosen.contenders = matching(CONTENDERS, chosen.contenders)
    return chosen


def main():
    chosen = options()
    if not (chosen.report or chosen.failures):
        run(chosen)
    show(chosen)


if __name__ == "__main__":
    main()
