"""Apps under a real uvicorn on loopback, and the stock clients that talk to them."""

import socket
import threading
import time

import httpx2
import openai
import uvicorn

from swarm import Agent

CHAT = "/v1/chat/completions"


class Served:
    def __init__(self, app, path="", **settings):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.app, self.port = app, listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}{path}"
        self.uvicorn = uvicorn.Server(
            uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=5, **settings)
        )
        self.thread = threading.Thread(target=self.uvicorn.run, args=([listener],), daemon=True)
        self.thread.start()
        self.http = httpx2.Client(base_url=self.url, timeout=60, verify=False, trust_env=False)

    def sdk(self, key="none"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, http_client=self.http)

    def ask(self, messages, *, stream=False, key="none", **body):
        """The reply's text, through the stock client."""
        messages = [user(messages)] if isinstance(messages, str) else messages
        create = self.sdk(key).chat.completions.create
        answer = create(model="Triage", messages=messages, stream=stream, extra_body=body)
        if not stream:
            return answer.choices[0].message.content
        return "".join(chunk.choices[0].delta.content or "" for chunk in answer)

    def get(self, path, key="none", **options):
        return self.http.get(path, headers=bearer(key), **options)

    def post(self, path, body, key="none"):
        return self.http.post(path, json=body, headers=bearer(key))

    def stop(self):
        self.http.close()
        self.uvicorn.should_exit = True
        self.thread.join()


def desk(*functions):
    refunds = Agent(name="Refunds", instructions="You do refunds.", functions=list(functions))
    return Agent(name="Triage", instructions="You route.", handoffs=[refunds])


def instructions(request):
    """A scripted reply that shows which agent was asked."""
    return request["messages"][0]["content"]


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def chat(text="Hi", **fields):
    return {"model": "Triage", "messages": [user(text)], **fields}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def key_is_owner(request):
    return {"Bearer alice": "alice", "Bearer bob": "bob"}.get(request.headers.get("authorization"))


def refused(response):
    """The status and code of an error in OpenAI's shape."""
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return response.status_code, error["code"]


def until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
