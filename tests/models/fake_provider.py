"""A loopback server that plays one provider: it checks the key and the rules, and answers in the dialect."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tests import claude
from tests.models import dialects, rules

DROP, STALL = "drop", "stall"


@dataclass
class Raw:
    """Exactly this: `events` for a streamed request if there are any, and otherwise `body`.

    An event is a dict, bytes, a threading.Event to wait for, DROP, or STALL (until the client hangs up).
    """

    body: Any = None
    events: Any = None
    status: int = 200
    headers: dict = field(default_factory=dict)


def failure(status, message="injected", **details):
    return Raw({"error": {"message": message, **details}}, status=status)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        self.server.paths.append(self.path)
        raw = self.answer(body)
        if raw.body in (DROP, STALL):
            return self.emit(raw.body)
        streams = body.get("stream") and raw.events is not None
        self.send_response(raw.status)
        self.send_header("content-type", "text/event-stream" if streams else "application/json")
        for name, value in {"transfer-encoding": "chunked", **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        whole = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        for event in raw.events if streams else [whole]:
            self.emit(event)
        return self.wfile.write(b"0\r\n\r\n")

    def answer(self, body):
        server, on_responses = self.server, "/responses" in self.path
        if server.key not in (
            self.headers["api-key"],
            self.headers.get("authorization", "").removeprefix("Bearer "),
        ):
            return failure(401, "wrong key")
        on_messages = self.path.endswith("/messages")
        try:
            if on_messages:
                claude.check(body, self.headers)
            elif on_responses:
                rules.check_responses(body)
            else:
                rules.check_chat(server.name, body)
            reply = server.model(body) if server.model else server.replies.pop(0)
        except (AssertionError, LookupError, TypeError, ValueError) as broken:
            return failure(400, f"{server.name} refuses: {broken!r}")
        if callable(reply):
            reply = reply(body)
        if isinstance(reply, Raw):
            return reply
        if on_messages:
            whole = claude.from_chat(body, *dialects.message_of("anthropic", reply))
            return Raw(whole, claude.events(whole))
        if on_responses:
            whole = dialects.responses_whole(reply)
            return Raw(whole, dialects.responses_events(whole))
        events = dialects.chat_events(server.name, reply, "stream_options" in body)
        return Raw(dialects.chat_whole(server.name, reply), events)

    def emit(self, event):
        if isinstance(event, threading.Event):
            event.wait(20)
        elif event in (DROP, STALL):
            if event == STALL:
                self.connection.recv(1)
            raise ConnectionAbortedError
        else:
            data = event if isinstance(event, bytes) else f"data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *args):
        pass


class FakeProvider(ThreadingHTTPServer):
    """Answers with `script(...)`'s replies in turn, or with `model(body)`."""

    def __init__(self, name):
        super().__init__(("127.0.0.1", 0), Handler)
        self.name, self.key, self.url = name, f"key-for-{name}", f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reset(self):
        for connection in list(getattr(self, "connections", ())):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.replies, self.model, self.connections = [], None, set()
        self.requests, self.headers, self.paths = [], [], []

    def script(self, *replies):
        self.replies += replies
        return self

    def settles_at(self, most, pause=time.sleep):
        """Whether the open connections fall to `most`."""
        deadline = time.monotonic() + 10
        while len(self.connections) > most and time.monotonic() < deadline:
            pause(0.002)
        return len(self.connections) <= most
