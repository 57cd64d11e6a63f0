"""`python -m tests.store.racers SCENARIO URL LEDGER` forks, which a test process with threads must not."""

import json
import multiprocessing
import os
import signal
import sys
import threading
import time
from uuid import uuid4

from swarm import Swarm, SwarmError
from swarm.errors import BusyError
from swarm.store import sqlite_connections
from swarm.testing import call
from tests.store import shop

MODEL = shop.model(lambda messages: "Done." if messages[-1]["role"] == "tool" else call("refund", item="c"))
forking = multiprocessing.get_context("fork")


def at_once(action):
    """What each of eight processes returned or raised."""
    start, outcomes = forking.Barrier(8), forking.SimpleQueue()

    def racer(number):
        start.wait()
        try:
            outcomes.put(action(number).stop_reason)
        except Exception as error:
            outcomes.put(type(error).__name__ if isinstance(error, SwarmError) else repr(error))

    for number in range(8):
        forking.Process(target=racer, args=[number]).start()
    return [outcomes.get() for _ in range(8)]


def approve(client, ledger):
    def ask(number):
        return client.run(shop.billing, [{"role": "user", "content": "Hi"}], conversation_id=str(number))

    opened = at_once(ask)
    (pending,) = client.load("0").pending
    return opened, at_once(
        lambda _: client.resume("0", approve=[pending.id], context_variables={"ledger": ledger})
    )


def orphan(client, ledger):
    """A holder forks a child and is killed. Returns whether it was busy before, and free after."""
    children = forking.SimpleQueue()

    def hold():
        journal = client.store.journal("c")
        journal.open()
        if not os.fork():
            children.put(os.getpid())
        time.sleep(60)
        os._exit(0)

    def is_free():
        try:
            return client.store.journal("c").open() == []
        except BusyError:
            time.sleep(0.05)
            return False

    holder = forking.Process(target=hold)
    holder.start()
    child, was_busy = children.get(), not is_free()
    holder.kill()
    freed = any(is_free() for _ in range(200))
    os.kill(child, signal.SIGKILL)
    return was_busy, freed


def outlive(client, ledger):
    """A child goes on writing after its parent, which had used the store, has closed it."""
    turn = forking.Barrier(2)

    def write(name):
        client.run(shop.billing, [{"role": "user", "content": "Hi"}], conversation_id=name)

    def child():
        write("child")
        turn.wait()
        turn.wait()
        write("later")

    write("parent")
    process = forking.Process(target=child)
    process.start()
    turn.wait()
    client.store.close()
    turn.wait()
    process.join()
    return [conversation.id for conversation in client.store.list()]


def busy(client, ledger):
    """Children write while their parent's threads do. Returns how many conversations each side stored."""
    stop, written = threading.Event(), []

    def write(name):
        client.run(shop.billing, [{"role": "user", "content": "Hi"}], conversation_id=name)

    def keep_writing():
        while not stop.is_set():
            write(name := f"parent/{uuid4()}")
            written.append(name)

    write("first")
    threads = [threading.Thread(target=keep_writing) for _ in range(3)]
    for thread in threads:
        thread.start()
    for number in range(10):
        (child := forking.Process(target=write, args=[f"child/{number}"])).start()
        child.join()
    stop.set()
    for thread in threads:
        thread.join()
    return len(client.store.list(prefix="child/")), len(client.store.list(prefix="parent/")) - len(written)


def inside(client, ledger):
    """A child that was forked inside a transaction is refused."""
    sqlite_connections.FORK_WAIT_SECONDS = 0.01
    with client.store.transaction("fork"):
        return at_once(lambda number: client.run(shop.billing, [], conversation_id=str(number)))


if __name__ == "__main__":
    scenario, url, ledger = sys.argv[1:]
    print(json.dumps(globals()[scenario](Swarm(MODEL, store=url, agents=[shop.billing]), ledger)))
