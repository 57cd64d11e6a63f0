"""A loopback server that gives scripted replies on all three APIs, and keeps the requests."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _chat(text, call, id):
    calls = call and [{"id": id, "type": "function", "function": call}]
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    return {"object": "chat.completion", "created": 1, "choices": [choice]}


def _responses(text, call, id):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "role": "assistant", "content": content}
    if call:
        item = {"type": "function_call", "call_id": id, **call}
    output = [item | {"id": f"item_{id}", "status": "completed"}]
    return {"object": "response", "created_at": 1, "status": "completed", "output": output}


def _messages(text, call, id):
    block = {"type": "text", "text": text}
    if call:
        block = {"type": "tool_use", "id": id, "name": call["name"], "input": json.loads(call["arguments"])}
    ending = {
        "stop_reason": "tool_use" if call else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    return {"type": "message", "role": "assistant", "content": [block], **ending}


_APIS = {"completions": _chat, "responses": _responses, "messages": _messages}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api, reply = self.path.partition("?")[0].rpartition("/")[2], self.server.replies.popleft()
        self.server.exchanges.append((api, body, reply))
        text, call = reply, None
        if not isinstance(reply, str):
            text, call = None, {"name": reply[0], "arguments": json.dumps(reply[1])}
        id = f"call_{len(self.server.exchanges)}"
        data = json.dumps({"id": id, "model": body["model"], **_APIS[api](text, call, id)}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies, self.exchanges = deque(), []
        self.address = f"http://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
