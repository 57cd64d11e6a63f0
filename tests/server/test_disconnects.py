"""Runs in progress: callers who leave, callers who wait, and too many of them."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.routing import Mount

from swarm import Agent, AsyncSwarm, tool
from swarm.server import Server, completion
from swarm.testing import call
from tests.server.serving import CHAT, assistant, chat, desk, refused, until

HALF_A_STREAM = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
    b'data: {"choices": [{"delta": {"content": "Once upon"}}]}\n\n'
)


class Gate:
    """A tool that waits until it is opened."""

    def __init__(self):
        self.reached, self.opened, self.cancelled = threading.Event(), False, False

    async def wait(self):
        self.reached.set()
        try:
            while not self.opened:
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)  # Clean-up that awaits must be able to finish.
            self.cancelled = True
            raise


def alone(app):
    return app


def behind_middleware(app):
    """The usual way of FastAPI programs, which puts the app inside of anyio's cancel scopes."""
    passing = Middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))
    return Starlette(routes=[Mount("", app)], middleware=[passing])


def send(web, body, path=CHAT, key="none", headers=None):
    text = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
    caller = socket.create_connection(("127.0.0.1", web.port), 30)
    caller.sendall(
        f"{head}content-type: application/json\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()
    )
    return caller


def read_until(connection, wanted):
    received = b""
    while wanted not in received:
        piece = connection.recv(65536)
        assert piece, received
        received += piece


@pytest.mark.parametrize("host", [alone, behind_middleware])
@pytest.mark.parametrize("stage", ["plain", "stream not begun", "stream begun"])
def test_leaving_frees_the_model_connection_the_conversation_and_the_slot(
    serve, server, store, host, stage, caplog
):
    with socket.create_server(("127.0.0.1", 0)) as provider:
        provider.settimeout(30)
        client = AsyncSwarm(
            base_url=f"http://127.0.0.1:{provider.getsockname()[1]}", api_key="k", store=store
        )
        web = serve(host(Server(agent := desk(), client, max_runs=1)))
        with send(web, chat(stream=stage != "plain", conversation_id="c1")) as caller:
            model, _ = provider.accept()
            model.settimeout(30)
            read_until(model, b'"Hi"')
            if stage == "stream begun":
                model.sendall(HALF_A_STREAM)
                read_until(caller, b"Once upon")
        with model:
            while model.recv(65536):  # Times out unless the connection is closed.
                pass
    agent.provider, server.default = "openai", "Back."
    until(lambda: web.post(CHAT, chat(conversation_id="c1")).status_code == 200)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize("host", [alone, behind_middleware])
def test_leaving_cancels_a_running_tool_and_asks_the_model_no_more(serve, server, host, stream):
    gate = Gate()
    server.script(["Wait.", call("wait")])
    with send(serve(host(Server(Agent(name="Triage", functions=[gate.wait])))), chat(stream=stream)):
        assert gate.reached.wait(30)
    until(lambda: gate.cancelled)
    assert len(server.requests) == 1


def test_an_approved_run_goes_on_when_the_approver_leaves(serve, server, store):
    gate = Gate()
    agent = Agent(name="Triage", functions=[tool(approval=True)(gate.wait)])
    web = serve(Server(agent, AsyncSwarm(store=store), approver_token="manager"))
    server.script(call("wait"), "Done.")
    web.ask("Hi", conversation_id="c1")
    [waiting] = web.get("/v1/pending", "manager").json()["data"][0]["pending"]
    with send(
        web,
        {"owner": "default", "conversation_id": "c1", "approve": [waiting["id"]]},
        "/v1/decisions",
        "manager",
    ):
        assert gate.reached.wait(30)
    assert web.get("/v1/conversations/c1").json()["stop_reason"] is None
    gate.opened = True
    until(lambda: web.get("/v1/conversations/c1").json()["messages"][-1] == assistant("Done."))


@pytest.mark.parametrize("max_runs, refusal", [(1, (429, "too_many_runs")), (2, (409, "conversation_busy"))])
def test_a_run_too_many_is_refused_and_the_first_is_unharmed(serve, server, store, stream, max_runs, refusal):
    gate = Gate()
    server.script(call("wait"), "First.", "Next.")
    web = serve(
        Server(Agent(name="Triage", functions=[gate.wait]), AsyncSwarm(store=store), max_runs=max_runs)
    )
    with ThreadPoolExecutor() as pool:
        first = pool.submit(web.ask, "Hi", conversation_id="c1")
        assert gate.reached.wait(30)
        second = web.post(CHAT, chat(conversation_id="c1", stream=stream))
        gate.opened = True
    assert refused(second) == refusal and first.result() == "First."
    assert web.ask("Hi", conversation_id="c1") == "Next."


def test_a_silent_stream_is_kept_alive(serve, server, monkeypatch):
    monkeypatch.setattr(completion, "KEEP_ALIVE_SECONDS", 0.02)
    gate = Gate()
    server.script(call("wait"), "Done.")
    web = serve(Server(Agent(name="Triage", functions=[gate.wait])))
    chunks = web.sdk().chat.completions.create(**chat(stream=True))  # Returns once the status has come.
    gate.opened = True
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Done."


def test_leaving_in_the_middle_of_a_body_is_no_error(serve, server, caplog):
    web = serve(Server(desk()))
    with socket.create_connection(("127.0.0.1", web.port), 30) as caller:
        head = (
            "host: localhost\r\ncontent-type: application/json\r\ncontent-length: 99\r\nexpect: 100-continue"
        )
        caller.sendall(f"POST {CHAT} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        read_until(caller, b"100 Continue")
    server.script("Still here.")
    assert web.ask("Hi") == "Still here." and "ERROR" not in caplog.text
