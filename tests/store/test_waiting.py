"""A slow database, hung tools and dropped streams hold up nobody else."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from swarm import Agent, AsyncSwarm, Swarm
from swarm.base import threads
from swarm.base.effects import called
from swarm.errors import BusyError, StoreError
from swarm.store import Store, advisory
from swarm.testing import ScriptedClient, call
from tests import postgres
from tests.modes import user
from tests.store import shop
from tests.test_effects import eventually

AGENT = Agent(name="A")
WAIT = 20


@pytest.fixture
def relay(postgres_url):
    with postgres.relay(postgres_url) as url_and_flowing:
        yield url_and_flowing


@pytest.mark.parametrize("ending", ["answer", "cancel", "drop", "aclose"])
def test_the_event_loop_goes_on_while_postgres_hangs(relay, ending):
    url, flowing = relay

    async def stall():
        flowing.clear()
        if ending == "cancel":
            await asyncio.Event().wait()

    async def converse():
        async with AsyncSwarm(ScriptedClient(call("stall"), "OK"), store=url) as client:
            stream = await client.run(Agent(functions=[stall]), user(), stream=True, conversation_id="c")
            await anext(stream)
            if ending == "drop":
                flowing.clear()
                del stream
            elif ending == "aclose":
                flowing.clear()
                await stream.aclose()
            else:
                async for _ in stream:
                    pass

    async def main():
        task = asyncio.create_task(converse())
        while flowing.is_set():
            await asyncio.sleep(0.001)
        if ending == "cancel":
            task.cancel()
        await asyncio.sleep(0.05)
        assert not flowing.is_set() and not task.done()
        flowing.set()
        await asyncio.wait([task])
        assert task.cancelled() or not task.exception()

    rescue = threading.Timer(WAIT, flowing.set)
    rescue.start()
    asyncio.run(main())
    rescue.cancel()
    assert eventually(lambda: postgres.advisory_locks(url) == 0)


def test_a_release_does_not_wait_and_the_next_runner_waits_for_it(relay, postgres_url):
    url, flowing = relay
    journal = Store(url).journal("c")
    journal.open()
    flowing.clear()
    freed = journal.close()
    assert journal.close() is freed and not freed.cancel()
    with ThreadPoolExecutor(1) as aside:
        opening = aside.submit(Store(postgres_url).journal("c").open)
        with pytest.raises(TimeoutError):
            opening.result(0.1)
        flowing.set()
        assert opening.result(WAIT) == []
    assert freed.result() is None and journal.close() is None


def test_a_release_does_not_fail_in_an_outage(postgres_url):
    journal = Store(postgres_url).journal("c")
    journal.open()
    with postgres.outage(postgres_url):
        assert journal.close().result(WAIT) is None


def test_a_lock_that_came_too_late_is_given_back(relay, monkeypatch):
    url, flowing = relay
    store = Store(url)
    store.journal("other").open()
    flowing.clear()
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="did not answer"):
        patch.setattr(advisory, "WAIT_SECONDS", 0.05)
        store.journal("c").lock()
    flowing.set()
    assert store.journal("c").open() == []


def test_a_late_close_does_not_free_the_next_runners_lock(store, url):
    first, second = store.journal("c"), store.journal("c")
    first.open()
    first.close()
    second.open()
    first.close()
    for other in (store, Store(url)):
        with pytest.raises(BusyError):
            other.journal("c").open()


def test_a_store_that_is_collected_leaves_no_lock_or_thread(url):
    before = set(threading.enumerate())
    journal = Store(url).journal("c")
    journal.open()
    journal.cycle = journal
    del journal
    gc.collect()
    assert eventually(lambda: set(threading.enumerate()) <= before)
    assert Store(url).journal("c").open() == []


def test_a_dropped_stream_frees_its_conversation_for_the_next_message(mode, server, url):
    server.default = "A long answer."
    other, client = mode.using(store=url).client, mode.using(store=url).client

    async def drop_and_go_on(dropper):
        await anext(await dropper.run(AGENT, user(), stream=True, conversation_id="c"))
        return await client.run(AGENT, user(), conversation_id="c")

    for dropper in (client, other, client, other):
        if mode.is_async:
            response = mode.wait(drop_and_go_on(dropper))
        else:
            next(dropper.run(AGENT, user(), stream=True, conversation_id="c"))
            response = mode.run(AGENT, conversation_id="c")
        assert response.stop_reason == "answer"
    mode.wait(other.close())


def test_hung_tools_starve_neither_the_store_nor_others_once_their_callers_have_gone(url, monkeypatch):
    monkeypatch.setattr(threads, "MAX_THREADS", 2)
    gate, inside = threading.Event(), []

    def hang():
        inside.append(1)
        gate.wait(2 * WAIT)

    model = shop.model(lambda messages: call("hang") if messages[-1]["content"] == "hang" else "OK")
    agent = Agent(name="A", instructions=lambda: "From a function.", functions=[hang])

    async def main():
        async with AsyncSwarm(model, store=url, agents=[agent]) as client, asyncio.timeout(WAIT):
            await client.run(agent, user(), conversation_id="other")
            for hung in (2, 4):
                runs = [asyncio.create_task(client.run(agent, user("hang"))) for _ in range(2)]
                while len(inside) < hung:
                    await asyncio.sleep(0.001)
                assert len((await client.load("other")).messages) == hung
                assert len(await called(client.store.list, for_store=True)) == 1
                never = asyncio.create_task(called(hang))
                waiting = asyncio.create_task(client.run(agent, user(), conversation_id="other"))
                assert not (await asyncio.wait([waiting], timeout=0.05))[0]
                for task in (never, *runs):
                    task.cancel()
                assert (await waiting).stop_reason == "answer" and len(inside) == hung

    try:
        asyncio.run(main())
    finally:
        gate.set()


def test_a_locked_table_is_not_waited_for_without_end(postgres_url, monkeypatch):
    monkeypatch.setattr("swarm.store.postgres.WAIT_SECONDS", 0.05)
    with Swarm(ScriptedClient("Hi"), store=postgres_url) as client:
        client.store.prepare()
        with psycopg.connect(postgres_url) as other:
            other.execute("LOCK swarm_entries IN EXCLUSIVE MODE")
            with pytest.raises(StoreError, match="lock timeout"):
                client.run(AGENT, user(), conversation_id="c")
        assert client.run(AGENT, user(), conversation_id="c").text == "Hi"
