"""Unfinished uploads and live streams at once, on a server whose memory is capped. Linux only, all on loopback.

    python -m benchmarks.server_flood [--uploads 500] [--streams 500] [--megabytes 512] [--store URL]

Each upload sends all but the last byte of the largest body allowed, and stalls. While they do, and the streams run,
a further caller keeps asking. Exits with 1 if that caller or any stream gets a wrong reply.
"""

import argparse
import asyncio
import re
import resource
import statistics
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp

from benchmarks.server import WORDS, Tally, ask, listening

BODY_BYTES = 4 * 2**20
PIECE = b" " * 2**16
STREAM_SECONDS = 40
# The cap counts what threads reserve for their stacks, which is 8 MB each by default.
CAPPED = """
import resource, threading
resource.setrlimit(resource.RLIMIT_DATA, ({0}, {0}))
threading.stack_size(2**19)
from swarm.cli import main
main()
"""


async def stall(port, sent, endings):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"host: localhost\r\ncontent-type: application/json\r\ncontent-length: {BODY_BYTES}"
    writer.write(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n".encode())
    try:
        with suppress(ConnectionError):
            for piece in [PIECE] * (BODY_BYTES // len(PIECE) - 1) + [PIECE[1:]]:
                writer.write(piece)
                await writer.drain()
        sent.append(True)
        status = b""
        with suppress(ConnectionError):
            status = (await reader.readline())[9:12]
        endings[status.decode() or "closed"] += 1
    finally:
        writer.close()


async def stall_all(count, *arguments):
    await asyncio.gather(*(stall(*arguments) for _ in range(count)))


async def flood(port, options):
    url, stored = f"http://127.0.0.1:{port}/v1/chat/completions", bool(options.store)
    crowd, single, sent, endings = Tally(), Tally(), [], Counter()
    limits = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout(total=180)}
    async with aiohttp.ClientSession(**limits) as session:
        await ask(session, url, 0, stored, Tally())
        pause = STREAM_SECONDS / WORDS
        streams = asyncio.gather(*(ask(session, url, pause, stored, crowd) for _ in range(options.streams)))
        await asyncio.sleep(STREAM_SECONDS / 4)
        stalling = stall_all(options.uploads, port, sent, endings)  # On this loop it would delay the caller.
        uploads = asyncio.create_task(asyncio.to_thread(asyncio.run, stalling))
        overlapped = False
        while not streams.done():
            await ask(session, url, 0, stored, single)
            overlapped |= len(sent) == options.uploads and not crowd.whole
            await asyncio.sleep(0.2)
        await streams
        assert overlapped, "a stream ended before every upload had been sent"
        await uploads
        await ask(session, url, 0, stored, single)
    return crowd, single, endings


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"--uploads": 500, "--streams": 500, "--megabytes": 512}.items():
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--store", help="a scratch database: each request then starts a stored conversation")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    with listening("-m", "benchmarks.server", "--be-the-model") as (model_port, _):
        command = ["serve", "benchmarks.server:agent", "--base-url", f"http://127.0.0.1:{model_port}/v1"]
        command += ["--store", options.store] if options.store else []
        with listening("-c", CAPPED.format(options.megabytes * 10**6), *command, "--port") as (port, server):
            crowd, single, endings = asyncio.run(flood(port, options))
            peak = (
                int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
                * 1024
                / 1e6
            )
    median, worst = statistics.median(single.whole) * 1000, max(single.whole) * 1000
    print(f"{len(crowd.whole)} streams were whole. {endings.total()} uploads ended as {dict(endings)}.")
    print(
        f"{len(single.whole)} further requests were answered: median {median:.0f} ms, slowest {worst:.0f} ms."
    )
    print(f"Peak resident memory: {peak:.0f} MB, under a cap of {options.megabytes} MB.")


if __name__ == "__main__":
    main()
