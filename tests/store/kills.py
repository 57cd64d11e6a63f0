"""`python -m tests.store.kills N [URL]`: N SIGKILLs of stored runs, on each database.

Conversations follow `shop` and `desks` in turn. Half of the kills come at a seeded
function call or return. The others come from outside after a seeded delay, so they also land inside
commits. A conversation is killed up to three times, so recovery is killed too.
"""

import itertools
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial

from swarm import Swarm
from swarm.engine.dialogue import UNKNOWN
from swarm.errors import BusyError
from tests import postgres
from tests.store import desks, shop


def converse(story, client, name, folder):
    """All that an app does, whether or not it has crashed before."""
    context = {"ledger": f"{folder}/{name}.effects"}
    client.on_step = lambda step: shop.note(f"{folder}/{name}.steps", step.step_id)
    while True:
        with suppress(BusyError):  # PostgreSQL takes a moment to see that a process has died.
            story.converse(client, name, context)
            return


def count_events(action, kill_at=None):
    counter = itertools.count()
    sys.setprofile(lambda *_: next(counter) == kill_at and os.kill(os.getpid(), signal.SIGKILL))
    action()
    sys.setprofile(None)
    return next(counter)


def run_child(action, kill_after=None):
    """Whether it was killed before it had finished."""
    if not (pid := os.fork()):
        try:
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), f"the run failed with {code}"
    return code != 0


def check(story, client, name, folder):
    """Returns how many calls had an unknown outcome, by whether they had really taken effect."""
    done, effects = client.load(name), shop.lines(f"{folder}/{name}.effects")
    steps = done.record.steps
    story.check(done)
    assert len(effects) == len(set(effects)), f"{name}: a side effect happened twice: {effects}"
    assert set(shop.lines(f"{folder}/{name}.steps")) <= {step.step_id for step in steps}, (
        f"{name} lost a step"
    )
    assert all(step.error is None for step in steps if step.tool not in ("charge", "refund")), name
    unknown = Counter()
    for item in story.EFFECTS:
        (step,) = (step for step in steps if step.arguments == f'{{"item": "{item}"}}')
        if step.error:
            assert (step.error, step.result) == ("outcome unknown", UNKNOWN), name
            unknown["happened" if item in effects else "did not happen"] += 1
        else:
            assert item in effects and done.context_variables[f"did {item}"], name
    return unknown


def _prepared(story, reply, url, folder):
    """With how many calls and returns it takes, and how long."""
    client = Swarm(shop.model(reply), store=url, agents=[story.triage])
    converse(story, client, f"warm-up {story.__name__}", folder)
    client.store.close()
    events = count_events(lambda: converse(story, client, f"counted {story.__name__}", folder))
    began = time.monotonic()
    run_child(lambda: converse(story, client, f"timed {story.__name__}", folder))
    return story, client, events, time.monotonic() - began


def kill_many(url, wanted, folder):
    stories = [_prepared(shop, shop.by_plan, url, folder), _prepared(desks, desks.reply, url, folder)]
    kills, unknown = 0, Counter()
    for seed in itertools.count():
        chance, name = random.Random(seed), f"seed-{seed}"
        story, client, events, seconds = stories[seed // 2 % 2]
        action = partial(converse, story, client, name, folder)
        for attempt in range(min(chance.randint(1, 3), wanted - kills)):
            share = chance.random() / (attempt + 1)
            if seed % 2:
                kills += run_child(action, kill_after=share * seconds)
            else:
                kills += run_child(lambda at=int(share * events), action=action: count_events(action, at))
        action()
        unknown += check(story, client, name, folder)
        if kills == wanted:
            break
    return f"{kills} kills in {seed + 1} conversations, all resumed. Unknown outcomes: {dict(unknown)}"


def main(wanted, url=None):
    with tempfile.TemporaryDirectory() as folder:
        print(
            url.partition(":")[0] if url else "sqlite",
            kill_many(url or f"sqlite:///{folder}/kills.db", int(wanted), folder),
        )
    if not url and postgres.available():
        with postgres.database() as url:
            main(wanted, url)
    elif not url:
        print("postgresql skipped: install it, or set SWARM_TEST_POSTGRES_URL")


if __name__ == "__main__":
    main(*sys.argv[1:])
