"""A strict Chat Completions server on loopback: it refuses unknown keys, nulls and unpaired calls.

It plays the same scripts on the Messages API, for `pytest --messages`.
"""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from swarm.testing import ScriptedClient
from tests import claude

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
KEYS = {
    "system": {"role", "content", "name"},
    "developer": {"role", "content", "name"},
    "user": {"role", "content", "name"},
    "assistant": {"role", "content", "name", "tool_calls"},
    "tool": {"role", "content", "tool_call_id"},
}
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass
class Status(Exception):
    """A scripted HTTP error."""

    code: int
    message: str = "scripted failure"


def check_request(body):
    assert all(value not in (None, [], {}) for value in body.values()), "null or empty field"
    assert "tools" in body or not body.keys() & {"tool_choice", "parallel_tool_calls"}, (
        "tool setting without tools"
    )
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    assert all(map(NAME.fullmatch, names)) and len(set(names)) == len(names), f"bad tool names {names}"
    owed = []
    for message in body["messages"]:
        assert message.keys() <= KEYS[message["role"]], f"unknown keys in {message}"
        assert all(value for key, value in message.items() if key != "content"), f"null or empty in {message}"
        assert message["content"] is not None or "tool_calls" in message, f"no content in {message}"
        if message["role"] == "tool":
            assert message["tool_call_id"] in owed, f"result without a call: {message}"
            owed.remove(message["tool_call_id"])
            continue
        assert not owed, f"calls without a result: {owed}"
        for call in message.get("tool_calls", ()):
            assert call.keys() == {"id", "type", "function"} and NAME.fullmatch(call["function"]["name"]), (
                call
            )
            assert isinstance(json.loads(call["function"]["arguments"]), dict), call
            owed.append(call["id"])
    assert not owed, f"calls without a result: {owed}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.endswith("/responses"):
            return self.send(404, "{}")
        self.server.headers.append(self.headers)
        try:
            if self.path.endswith("/messages"):
                return self.answer_as_claude(body)
            check_request(body)
            answer = self.server.model.create(**body)
        except (AssertionError, ValueError) as refusal:
            return self.send(400, json.dumps({"error": {"message": f"refused: {refusal}"}}))
        except Status as status:
            return self.send(status.code, json.dumps({"error": {"message": status.message}}))
        if not body.get("stream"):
            return self.send(200, json.dumps(answer | {"usage": answer["usage"] or self.server.usage}))
        chunks = list(answer)
        if usage := chunks[-1].pop("usage") or self.server.usage:
            chunks.append({"choices": [], "usage": usage})
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        return self.send(200, events + "data: [DONE]\n\n", "text/event-stream")

    def answer_as_claude(self, body):
        claude.check(body, self.headers)
        request = claude.as_chat(body)
        answer = self.server.model.create(**{key: request[key] for key in request.keys() - {"stream"}})
        [choice], usage = answer["choices"], answer["usage"] or self.server.usage or {}
        whole = claude.from_chat(body, choice["message"], choice["finish_reason"])
        whole["usage"] = {
            "input_tokens": usage.get("prompt_tokens"),
            "output_tokens": usage.get("completion_tokens"),
        }
        if cached := usage.get("prompt_tokens_details", {}).get("cached_tokens"):
            whole["usage"] |= {
                "cache_read_input_tokens": cached,
                "input_tokens": usage["prompt_tokens"] - cached,
            }
        if thought := usage.get("completion_tokens_details", {}).get("reasoning_tokens"):
            whole["usage"]["output_tokens_details"] = {"thinking_tokens": thought}
        if body.get("stream"):
            return self.send(200, b"".join(claude.events(whole)).decode(), "text/event-stream")
        return self.send(200, json.dumps(whole))

    def send(self, code, text, kind="application/json"):
        self.send_response(code)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


class Replies(deque):
    """Never empty while it has a default."""

    default = None

    def __bool__(self):
        return len(self) > 0 or self.default is not None

    def popleft(self):
        return super().popleft() if len(self) else self.default


class Loopback(ThreadingHTTPServer):
    """`script(...)` takes ScriptedClient's replies, and `Status`. `default` answers once they run out."""

    request_queue_size = 1024

    def __init__(self, default=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.model, self.usage = ScriptedClient(), USAGE
        self.model.replies, self.default = Replies(), default
        self.requests, self.headers, self.connections = self.model.requests, [], set()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def default(self):
        return self.model.replies.default

    @default.setter
    def default(self, reply):
        self.model.replies.default = reply

    def script(self, *replies):
        self.model.replies.extend(replies)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
