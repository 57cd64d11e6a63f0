"""`python -m tests.store.kills N [URL]`: N SIGKILLs of stored runs, on each database.

The run has handoffs, read-only tools, an approval and a delegate. Half of the kills come at a seeded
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

from swarm import Swarm
from swarm.engine.state import UNKNOWN
from swarm.errors import BusyError
from tests import postgres
from tests.store import shop


def converse(client, name, folder):
    """All that an app does, whether or not it has crashed before."""
    context = {"ledger": f"{folder}/{name}.effects"}
    client.on_step = lambda step: shop.note(f"{folder}/{name}.steps", step.step_id)
    while True:
        with suppress(BusyError):  # PostgreSQL takes a moment to see that a process has died.
            messages = [{"role": "user", "content": "Go."}]
            response = client.run(shop.triage, messages, context, conversation_id=name, run_id="only")
            if response.pending:
                client.resume(response, approve=[call.id for call in response.pending])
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


def check(client, name, folder):
    """Returns how many calls had an unknown outcome, by whether they had really taken effect."""
    done, effects = client.load(name), shop.lines(f"{folder}/{name}.effects")
    steps = done.record.steps
    assert (done.messages[-1]["content"], done.agent.name) == ("All done.", "Billing"), name
    assert sum(message["role"] == "user" for message in done.messages) == 1, name
    assert len(effects) == len(set(effects)), f"{name}: a side effect happened twice: {effects}"
    assert set(shop.lines(f"{folder}/{name}.steps")) <= {step.step_id for step in steps}, (
        f"{name} lost a step"
    )
    assert Counter(step.kind for step in steps) == {"model": 8, "tool": 9}, name
    assert all(step.error is None for step in steps if step.tool not in ("charge", "refund")), name
    unknown = Counter()
    for item in shop.EFFECTS:
        (step,) = (step for step in steps if step.arguments == f'{{"item": "{item}"}}')
        if step.error:
            assert (step.error, step.result) == ("outcome unknown", UNKNOWN), name
            unknown["happened" if item in effects else "did not happen"] += 1
        else:
            assert item in effects and done.context_variables[f"did {item}"], name
    return unknown


def kill_many(url, wanted, folder):
    client = Swarm(shop.model(shop.by_plan), store=url, agents=[shop.triage])
    converse(client, "warm-up", folder)
    client.store.close()
    events = count_events(lambda: converse(client, "counted", folder))
    began = time.monotonic()
    run_child(lambda: converse(client, "timed", folder))
    seconds, kills, unknown = time.monotonic() - began, 0, Counter()
    for seed in itertools.count():
        chance, name = random.Random(seed), f"seed-{seed}"

        def action(name=name):
            converse(client, name, folder)

        for attempt in range(min(chance.randint(1, 3), wanted - kills)):
            share = chance.random() / (attempt + 1)
            if seed % 2:
                kills += run_child(action, kill_after=share * seconds)
            else:
                kills += run_child(lambda at=int(share * events), action=action: count_events(action, at))
        action()
        unknown += check(client, name, folder)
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
