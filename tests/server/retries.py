"""OpenAI's client times out and retries, each try on the other of two servers that share a store.

    python -m tests.server.retries [REQUESTS] [STORE_URL]

The tool returns only once every request has timed out, so none escapes. Requests are plain or streamed, with or
without a conversation id, and with or without an Idempotency-Key.
"""

import asyncio
import sys
import tempfile
from collections import Counter
from pathlib import Path

import httpx2
import openai

from swarm.store import Store
from swarm.testing import call
from tests.loopback import Loopback
from tests.server import shop
from tests.server.serving import user

RETRY_HEADER = "x-stainless-retry-count"


def obey(request):
    last = request["messages"][-1]
    return last["content"] if last["role"] == "tool" else call("place_order", item=last["content"])


class Crowd:
    def __init__(self, count, folder, ports, timeout):
        self.count, self.folder, self.ports, self.timeout = count, folder, ports, timeout
        self.tries = Counter()

    async def balance(self, request):
        number, retries = int(request.headers["x-number"]), int(request.headers[RETRY_HEADER])
        request.url = request.url.copy_with(port=self.ports[(number // 8 + retries) % 2])
        self.tries[number] += 1

    async def ask(self, client, number):
        is_streamed, is_stored, has_key = (bool(number & bit) for bit in (1, 2, 4))
        answer = await client.chat.completions.create(
            model="Sales",
            messages=[user(f"item-{number}")],
            stream=is_streamed,
            extra_body={"conversation_id": f"c{number}"} if is_stored else {},
            extra_headers={"x-number": str(number)} | ({"Idempotency-Key": f"k{number}"} if has_key else {}),
        )
        if is_streamed:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in answer])
        return answer.choices[0].message.content

    async def open_once_all_have_retried(self):
        while (
            sum(tries > 1 for tries in self.tries.values()) < self.count
            or len(shop.orders(self.folder)) < self.count
        ):
            await asyncio.sleep(0.05)
        (self.folder / "closed").unlink()

    async def answers(self):
        (self.folder / "closed").touch()
        hooks, limits = {"request": [self.balance]}, httpx2.Limits(max_connections=None)
        http = httpx2.AsyncClient(event_hooks=hooks, limits=limits, trust_env=False, verify=False)
        options = {"api_key": "none", "timeout": self.timeout, "max_retries": 12, "http_client": http}
        async with openai.AsyncOpenAI(base_url="http://127.0.0.1/v1", **options) as client:
            opening = asyncio.create_task(self.open_once_all_have_retried())
            try:
                return await asyncio.gather(*(self.ask(client, number) for number in range(self.count)))
            finally:
                opening.cancel()


def check(count, folder, url, ports, timeout):
    """Returns how many tries were sent."""
    crowd, items = Crowd(count, folder, ports, timeout), [f"item-{number}" for number in range(count)]
    assert asyncio.run(crowd.answers()) == [f"Ordered {item}." for item in items]
    assert min(crowd.tries.values()) > 1
    assert sorted(shop.orders(folder)) == sorted(items)
    store = Store(url)
    entries = [entry for each in store.list() for entry in store.export(each.id)["entries"]]
    stored = [each["content"] for entry in entries if entry["kind"] == "start" for each in entry["messages"]]
    assert sorted(stored) == sorted(item for number, item in enumerate(items) if number & 2)
    store.close()
    return crowd.tries.total()


def main(count="200", url=None):
    with tempfile.TemporaryDirectory() as folder, Loopback(obey) as model:
        url = url or f"sqlite:///{folder}/swarm.db"
        with shop.servers(2, "sales", folder, model, "--store", url) as servers:
            tries = check(int(count), Path(folder), url, [each.port for each in servers], timeout=3)
        print(
            f"{count} requests in {tries} tries: {len(shop.orders(folder))} orders, {len(model.requests)} model calls."
        )
        print("Each request got its own answer, and each message with a conversation id was stored once.")


if __name__ == "__main__":
    main(*sys.argv[1:])
