"""A context function that is a generator learns how its run ended, whoever opens it."""

import asyncio
from contextlib import nullcontext

import pytest

from swarm.base.opening import opened, opened_now


def plain(log):
    try:
        yield "session"
        log.append("commit")
    except KeyError:
        log.append("rollback")
        raise


async def awaited(log):
    try:
        yield "session"
        log.append("commit")
    except KeyError:
        log.append("rollback")
        raise


def blocking(function, log, work):
    with opened_now(function, log) as value:
        work(value)


def on_a_loop(function, log, work):
    async def use():
        async with opened(function, log) as value:
            work(value)

    asyncio.run(use())


@pytest.mark.parametrize("function", [plain, awaited])
@pytest.mark.parametrize("use", [blocking, on_a_loop])
@pytest.mark.parametrize(("known", "ending"), [({"session": 1}, "commit"), ({}, "rollback")])
def test_a_failure_is_raised_at_its_yield(function, use, known, ending):
    log = []
    with nullcontext() if known else pytest.raises(KeyError):
        use(function, log, known.__getitem__)
    assert log == [ending]
