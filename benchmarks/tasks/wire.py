"""JSON over HTTP on loopback, for the model's server and the meter."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer


def listen(answer, port=0):
    """A server, not yet serving, and its base URL. `answer` maps a request's body to a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            known = self.path.endswith("/chat/completions")
            status, reply = answer(body) if known else refusal("Only Chat Completions is served.")
            data = json.dumps(reply).encode()
            with suppress(ConnectionError):  # a run was interrupted while the model wrote
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", port), Handler)
    return server, f"http://127.0.0.1:{server.server_port}/v1"


def refusal(message):
    """A status that no client retries."""
    return 400, {"error": {"message": message}}
