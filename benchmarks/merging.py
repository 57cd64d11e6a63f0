"""CPU to read and merge a stream, at 1,000 and at 100,000 chunks. Linear cost gives a ratio near 100.

python -m benchmarks.merging
"""

import json
import time
from statistics import median

import httpx2

from swarm import Provider
from swarm.base.effects import finish
from swarm.models.endpoints import Endpoint
from swarm.models.exchange import WIRES, Reader
from swarm.models.request import Request

SMALL, LARGE, ROUNDS = 1_000, 100_000, 5


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def call(arguments, **fields):
    return delta(tool_calls=[{"index": 0, "function": {"name": "save", "arguments": arguments}, **fields}])


SHAPES = {
    "text": lambda at: delta(content="word "),
    "reasoning": lambda at: delta(reasoning_content="word "),
    "signed reasoning": lambda at: delta(reasoning_details=[{"type": "reasoning.text", "text": "word "}]),
    "one call's arguments": lambda at: call(',{"n":1}' if at else '{"rows":[{}'),
    "a call in each chunk": lambda at: call("{}", id=f"call_{at}"),
    "text, Responses API": lambda at: {"type": "response.output_text.delta", "delta": "word "},
}


def seconds(pieces, wire):
    request = Request(Endpoint(Provider("p")), "m", "", [], stream=True)
    reader = Reader(WIRES[wire], request, "Agent")
    started = time.process_time()
    finish(reader.read(httpx2.Response(200, content=iter(pieces))))
    return time.process_time() - started


def main():
    print(f"{'Chunks hold':24}{SMALL:>12,}{LARGE:>12,}{'Ratio':>8}")
    for name, chunk in SHAPES.items():
        wire = "responses" if "Responses" in name else "chat"
        end = {"type": "response.completed", "response": {}} if wire == "responses" else delta("stop")
        pieces = [f"data: {json.dumps(each)}\n\n".encode() for each in (*map(chunk, range(LARGE)), end)]
        sizes = ([*pieces[:SMALL], pieces[-1]], pieces)
        rounds = [[seconds(size, wire) for size in sizes] for _ in range(ROUNDS)]
        small, large = map(median, zip(*rounds, strict=True))
        print(f"{name:24}{small * 1000:9.1f} ms{large * 1000:9.0f} ms{large / small:8.0f}")


if __name__ == "__main__":
    main()
