"""A scripted Chat Completions server on loopback. It refuses a request that leaves out part of the workload.

HTTP is written by hand so that every client gets the same bytes in the same way: one HTTP chunk for each
streamed event, all in one write. Otherwise a slow client would be rewarded with fewer, fuller reads.
"""

import asyncio
import json
import re
from contextlib import suppress
from itertools import count

from . import scenario

HISTORIES = {name: scenario.history(workload) for name, workload in scenario.WORKLOADS.items()}
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
ids = count()


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def next_move(name, request):
    """The pieces of the answer, or else a tool call."""
    workload = scenario.WORKLOADS[name]
    said = [text_of(message) for message in request["messages"] if message["role"] in ("user", "assistant")]
    if said[: workload.messages] != [message["content"] for message in HISTORIES[name]]:
        raise ValueError("the history did not arrive whole")
    asked = [text_of(message) for message in request["messages"] if message["role"] == "user"]
    order = re.search(r"order (A-\d+)", asked[-1] if workload.is_stored else said[workload.messages])[1]
    offered = [tool["function"]["name"] for tool in request["tools"]]
    if offered == ["transfer_to_support"]:
        return [], {"name": "transfer_to_support", "arguments": "{}"}
    if len(offered) != workload.tools or "look_up_order" not in offered:
        raise ValueError(f"support offered {offered}")
    last = request["messages"][-1]
    if last["role"] == "tool" and text_of(last) == scenario.status(order):
        return scenario.answer_pieces(workload, order), None
    arguments = {"order_id": order, "include_items": False, "limit": 10}
    return [], {"name": "look_up_order", "arguments": json.dumps(arguments)}


def respond(name, request):
    pieces, function = next_move(name, request)
    call = {"id": f"call_{next(ids)}", "type": "function", "function": function}
    head = {"id": f"chatcmpl-{next(ids)}", "created": 1800000000, "model": scenario.MODEL}
    finish = "tool_calls" if function else "stop"
    if not request.get("stream"):
        said = {"content": None, "tool_calls": [call]} if function else {"content": "".join(pieces)}
        choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": finish}
        return whole("200 OK", {**head, "object": "chat.completion", "choices": [choice], "usage": USAGE})
    deltas = [{"tool_calls": [{"index": 0, **call}]}] if function else [{"content": p} for p in pieces]
    deltas[0]["role"] = "assistant"
    events = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        events.append({"choices": [], "usage": USAGE})
    return streamed([json.dumps({**head, "object": "chat.completion.chunk", **event}) for event in events])


def whole(status, body):
    text = json.dumps(body)
    return f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(text)}\r\n\r\n{text}"


def streamed(events):
    chunks = [*(f"data: {event}\n\n" for event in [*events, "[DONE]"]), ""]
    head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    return head + "".join(f"{len(chunk):x}\r\n{chunk}\r\n" for chunk in chunks)


async def serve(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            name = head.split("/")[1]  # POST /<workload>/chat/completions
            body = await reader.readexactly(int(re.search(r"(?i)content-length: (\d+)", head)[1]))
            await asyncio.sleep(scenario.WORKLOADS[name].delay)
            try:
                reply = respond(name, json.loads(body))
            except (ValueError, LookupError, TypeError) as error:
                reply = whole("400 Bad Request", {"error": {"message": repr(error)}})
            writer.write(reply.encode())
            await writer.drain()
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
