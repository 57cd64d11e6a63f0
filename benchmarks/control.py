"""What gates, guards, parallel delegates and a back office's lists cost: `python -m benchmarks.control [URL]`."""

import asyncio
import statistics
import sys
import tempfile
import time
from functools import partial
from types import SimpleNamespace

from swarm import Agent, AsyncSwarm, Human, Swarm, tool
from swarm.guards import check_call, check_input, check_output, check_result
from swarm.store.format import conversations, entries
from swarm.testing import ScriptedClient, call
from swarm.testing.scripted import completion

HI = [{"role": "user", "content": "Hi"}]
STORED, WAITING = 100_000, (100, 1000)
RUNS = 200


def model(reply):
    async def create_later(**request):
        return create(**request)

    def create(**request):
        return completion(reply(request["messages"]), False)

    def client(function):
        return SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=function)))

    return client(create), client(create_later)


def milliseconds(action, times=9):
    def once():
        began = time.perf_counter()
        action()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(times))


def passes(*given):
    return None


async def passes_later(*given):
    return None


def guards():
    """A run has one message, one call, one result and one answer, so each guard judges once."""
    agent = Agent(functions=[tool("look")(lambda: "Found.")])
    plain, later = model(lambda messages: "Done." if messages[-1]["role"] == "tool" else call("look"))

    def with_swarm(layers):
        client = Swarm(plain, middleware=layers)
        return lambda: [client.run(agent, HI) for _ in range(RUNS)]

    def with_async_swarm(layers):
        client = AsyncSwarm(later, middleware=layers)

        async def runs():
            for _ in range(RUNS):
                await client.run(agent, HI)

        return lambda: asyncio.run(runs())

    kinds = [check_input, check_output, check_call, check_result]
    print("ms that a guard adds to each of a run's three steps:", *(kind.__name__ for kind in kinds))
    ways = [
        ("Swarm", with_swarm, passes),
        ("AsyncSwarm", with_async_swarm, passes),
        ("AsyncSwarm, async check", with_async_swarm, passes_later),
    ]
    for name, prepare, check in ways:
        actions = [prepare([]), *(prepare([kind(check)]) for kind in kinds)]
        rounds = [[milliseconds(action, 1) for action in actions] for _ in range(9)]
        bare, *guarded = map(statistics.median, zip(*rounds, strict=True))
        print(f"  {name}:", *(f"{(each - bare) / RUNS / 3:.3f}" for each in guarded))


def delegates(url):
    def reply(messages):
        if messages[0]["content"] == "worker":
            time.sleep(0.5)
            return "Done."
        return "Done." if len(messages) > 2 else [call("ask_agent", task=str(n)) for n in range(4)]

    boss = Agent(name="Boss", functions=[Agent(instructions="worker").as_tool(parallel=True)])
    client, names = Swarm(model(reply)[0], store=url), (f"delegates/{n}" for n in range(9))
    plain = milliseconds(lambda: client.run(boss, HI), 3)
    stored = milliseconds(lambda: client.run(boss, HI, conversation_id=next(names)), 3)
    print(f"Four delegates of 500 ms: {plain:.0f} ms, or {stored:.0f} ms with the store")


def copy_conversation(store, original, numbers):
    with store.engine.begin() as connection:
        [row] = connection.execute(conversations.select().where(conversations.c.id == original)).mappings()
        parts = (
            connection.execute(entries.select().where(entries.c.conversation_id == original)).mappings().all()
        )
        connection.execute(
            conversations.insert(), [{**row, "id": f"{original}/{n}", "updated": n} for n in numbers]
        )
        connection.execute(
            entries.insert(),
            [{**part, "conversation_id": f"{original}/{n}"} for n in numbers for part in parts],
        )


def lists(url):
    desk = Human("Desk")
    agent = Agent(functions=[tool("pay", approval=True)(lambda amount: "Paid.")], handoffs=[desk])
    client = Swarm(ScriptedClient("Hello.", call("pay", amount=5), call("transfer_to_desk")), store=url)
    for name in ("done", "paused", "person"):
        client.run(agent, HI, conversation_id=name)
    store, made = client.store, 1
    copy_conversation(store, "done", range(STORED))
    for waiting in WAITING:
        for name in ("paused", "person"):
            copy_conversation(store, name, range(made, waiting))
        made = waiting
        assert len(store.pending()) == len(store.list(agent=desk)) == waiting
        inbox, queue = milliseconds(store.pending), milliseconds(partial(store.list, agent=desk))
        print(
            f"{waiting:,} waiting among {STORED:,}: the inbox {inbox:.1f} ms, a desk's queue {queue:.1f} ms"
        )
    customer = milliseconds(partial(store.list, prefix="done/99999"))
    print(f"One customer's conversations, by prefix: {customer:.1f} ms")


def main(url=None):
    with tempfile.TemporaryDirectory() as folder:
        if url is None:
            guards()
        url = url or f"sqlite:///{folder}/bench.db"
        delegates(url)
        lists(url)


if __name__ == "__main__":
    main(*sys.argv[1:])
