import asyncio
from contextlib import AsyncExitStack

from swarm.server import runners
from swarm.server.runners import Runners, lock_of
from swarm.store import Store


def test_runs_that_begin_together_share_a_lock_until_the_last_has_ended(tmp_path, monkeypatch):
    store = Store(f"sqlite:///{tmp_path}/swarm.db")
    store.prepare()

    async def take(name):
        return store.database.try_lock(name)

    def is_held(runner):
        if lock := store.database.try_lock(lock_of(runner)):
            lock.release()
        return lock is None

    async def scenario():
        names = Runners(take)
        async with AsyncExitStack() as longer:
            async with names.new() as first:
                second = await longer.enter_async_context(names.new())
            assert first != second and lock_of(first) == lock_of(second) and is_held(second)
        assert not is_held(second)
        monkeypatch.setattr(runners, "SHARING_SECONDS", 0)
        async with names.new() as third:
            async with names.new() as later:
                assert is_held(later)
            assert is_held(third) and not is_held(later)

    monkeypatch.setattr(runners, "SHARING_SECONDS", 60)
    asyncio.run(scenario())
