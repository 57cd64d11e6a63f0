"""`swarm serve` and `swarm worker`."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import sleep
from typing import Annotated

from typer import Option

from ..errors import UsageError, require
from .options import AgentArgument, BaseUrlOption, ContextOption, ModelOption, ProviderOption, StoreOption

OPEN_FILES = 4096
"""A run holds up to four, so the usual limit of 1,024 or 256 would be spent before the limit on runs."""
EXIT_SECONDS = 2.0


def serve(
    agent: AgentArgument,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    store: StoreOption = None,
    grace: Annotated[int, Option(min=0, metavar="N", help="Seconds for running requests, on stopping.")] = 25,
    provider: ProviderOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
) -> None:
    """Serve a swarm to any OpenAI client or chat UI.

    SWARM_TOKEN sets the API key that callers must send, and SWARM_APPROVER_TOKEN the one that decides
    pending calls.
    """
    uvicorn = require("uvicorn", "server")
    from ..core import AsyncSwarm, Swarm
    from ..loading import load_agent
    from ..server import Server
    from ..server.access import is_loopback
    from ..server.protocol import PunctualHttp

    first = load_agent(agent)  # It may load a .env file.
    token, approver_token = os.environ.get("SWARM_TOKEN"), os.environ.get("SWARM_APPROVER_TOKEN")
    if not token and not is_loopback(host):
        raise UsageError(f"Other machines can reach {host}. Set SWARM_TOKEN to the key that they must send.")
    client = AsyncSwarm(provider=provider, base_url=base_url, store=store)
    app = Server(first, client, token=token, approver_token=approver_token, model_override=model)
    # A missing key or an unreachable store should stop the command, and not fail each request.
    if first.provider is None:
        Swarm(provider=provider, base_url=base_url).client  # noqa: B018
    if client.store:
        client.store.prepare()
    _allow_open_files()
    _shorten_collections()
    logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
    with _ending_soon_after_a_signal():
        uvicorn.run(
            app, host=host, port=port, server_header=False, timeout_graceful_shutdown=grace, http=PunctualHttp
        )


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """uvicorn says how many requests it cancels, and would then add a traceback for each."""
    from asyncio import CancelledError

    return not (record.exc_info and isinstance(record.exc_info[1], CancelledError))


@contextmanager
def _ending_soon_after_a_signal() -> Iterator[None]:
    """uvicorn passes the signal on once it has shut down. Python would then wait for a hung tool's thread."""

    def set_deadline(*_: object) -> None:
        deadline = threading.Timer(EXIT_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()

    before = {number: signal.signal(number, set_deadline) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _shorten_collections() -> None:
    """Each full garbage collection stalls every stream while it walks all that the process has imported."""
    gc.freeze()
    gc.set_threshold(10_000)


def _allow_open_files() -> None:
    if sys.platform != "win32":
        from resource import RLIM_INFINITY, RLIMIT_NOFILE, getrlimit, setrlimit

        soft, hard = getrlimit(RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:
            setrlimit(RLIMIT_NOFILE, (OPEN_FILES if hard == RLIM_INFINITY else min(hard, OPEN_FILES), hard))


def worker(
    agent: AgentArgument,
    store: StoreOption = None,
    queue: Annotated[str, Option(metavar="NAME", help="One for each swarm in a database.")] = "default",
    concurrency: Annotated[int, Option(min=1, metavar="N", help="Jobs at once on each worker.")] = 32,
    per_minute: Annotated[
        int | None, Option(min=1, metavar="N", help="Jobs that all workers together start in a minute.")
    ] = None,
    context: ContextOption = None,
    grace: Annotated[int, Option(min=0, metavar="SECONDS", help="For running jobs, on stopping.")] = 25,
    provider: ProviderOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
) -> None:
    """Run the messages that programs submit to a queue, until Ctrl-C or SIGTERM."""
    if not store:
        raise UsageError("A worker needs --store, such as sqlite:///swarm.db.")
    from ..core import AsyncSwarm, Swarm
    from ..loading import load_agent, load_context
    from ..workers import Worker

    first = load_agent(agent)  # It may load a .env file.
    context_of = load_context(context) if context else None
    if first.provider is None:  # With no key it would take the other workers' jobs, and fail each.
        Swarm(provider=provider, base_url=base_url).client  # noqa: B018
    client = AsyncSwarm(provider=provider, base_url=base_url, store=store)
    limits = {"concurrency": concurrency, "grace": grace}
    running = Worker(
        first, client, queue=queue, per_minute=per_minute, context=context_of, model_override=model, **limits
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with running, suppress(KeyboardInterrupt):
        print(f"Worker {running.id} takes jobs from queue {queue!r} in {client.store!r}.", flush=True)
        while True:
            sleep(0.5)  # A signal that comes just before it, or to another thread, is handled only after it.
