"""An HTTP server on a thread of the test's own process, so that a test can change what it lists and sends."""

import gzip
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def entry(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


class ThreadedServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.tools = [entry("ping")]
        self.result = {"content": [{"type": "text", "text": "done"}]}
        self.is_old = self.announces = False
        self.ttl = 60_000
        self.framing = "json"
        self.failing = set()
        self.methods = []
        self.streaming = threading.Event()
        self.drop = threading.Event()
        """Ends the subscription that is open, as a proxy's idle timeout would."""
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *failure):
        self.drop.set()
        self.shutdown()
        self.server_close()

    def answer(self, method):
        about = {
            "capabilities": {"tools": {"listChanged": self.announces}},
            "serverInfo": {"name": "threaded", "version": "1"},
        }
        cache = {} if self.is_old else {"ttlMs": self.ttl, "cacheScope": "private"}
        answers = {"tools/list": {"tools": self.tools, **cache}, "tools/call": self.result}
        if self.is_old:
            answers["initialize"] = {"protocolVersion": "2025-06-18", **about}
        else:
            answers["server/discover"] = {"supportedVersions": ["2026-07-28"], **about, **cache}
        if method in self.failing or method not in answers:
            return {"error": {"code": -32601, "message": "Not here"}}
        return {"result": {"resultType": "complete", **answers[method]}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        server.methods.append(method := request["method"])
        if "id" not in request:
            self.send_response(202)
            self.end_headers()
        elif method == "subscriptions/listen":
            drop = server.drop = threading.Event()
            meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
            params = {"notifications": {"toolsListChanged": True}, "_meta": meta}
            self.send({"method": "notifications/subscriptions/acknowledged", "params": params}, "events")
            drop.wait(60)
        else:
            self.send({"id": request["id"], **server.answer(method)}, server.framing)

    def do_GET(self):
        """An older server's stream of announcements."""
        drop = self.server.drop = threading.Event()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"retry: 10\n\n")
        self.server.streaming.set()
        drop.wait(60)

    def do_DELETE(self):
        self.send_response(200)
        self.end_headers()

    def send(self, message, framing):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if framing == "events" else "application/json")
        if self.server.is_old and self.server.announces:
            self.send_header("mcp-session-id", "s1")
        if framing == "gzip":
            self.send_header("content-encoding", "gzip")
            body = gzip.compress(body)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"data: %s\n\n" % body if framing == "events" else body)

    def log_message(self, *arguments):
        pass
