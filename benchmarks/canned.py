"""A loopback server in a process of its own, which gives the replies that it was last sent."""

import json
import multiprocessing
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from swarm.testing import ScriptedClient

DONE = {"status": "completed", "output": [{"type": "message", "content": [{"text": "Done"}]}]}
EVENTS = [
    {"type": "response.output_text.delta", "delta": "Done"},
    {"type": "response.completed", "response": DONE},
]
MESSAGE = {"content": [{"type": "text", "text": "Done"}], "stop_reason": "end_turn"}
MESSAGE_EVENTS = [
    {"type": "content_block_start", "index": 0, "content_block": MESSAGE["content"][0]},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/script":
            self.server.model, answer = ScriptedClient(*body), {}
        elif self.path == "/responses":
            answer = EVENTS if body.get("stream") else DONE
        elif self.path == "/v1/messages":
            answer = MESSAGE_EVENTS if body.get("stream") else MESSAGE
        else:
            answer = self.server.model.create(**body)
        whole = isinstance(answer, dict)
        text = json.dumps(answer) if whole else "".join(f"data: {json.dumps(each)}\n\n" for each in answer)
        self.send_response(200)
        self.send_header("content-type", "application/json" if whole else "text/event-stream")
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


def serve(ports):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    ports.put(server.server_port)
    server.serve_forever()


@contextmanager
def canned_server():
    ports = multiprocessing.Queue()
    process = multiprocessing.Process(target=serve, args=(ports,), daemon=True)
    process.start()
    url = f"http://127.0.0.1:{ports.get(timeout=30)}"

    def script(replies):
        urllib.request.urlopen(f"{url}/script", json.dumps(replies).encode()).close()

    try:
        yield SimpleNamespace(url=url, script=script)
    finally:
        process.kill()
