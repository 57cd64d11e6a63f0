"""The `swarm serve` command under stock clients, and the deployment example."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from filelock import FileLock

from examples import deploy, support
from swarm.cli import main
from swarm.testing import call
from tests.loopback import Loopback
from tests.server.serving import assistant, instructions, user

NODE_OPENAI = "6.30.1"  # Version 7 needs Node 22, and Debian has 20.
REPLIES = ["Which order?", support.refunds.instructions]


@pytest.fixture(scope="module")
def command():
    """Its URL, and its model."""
    with Loopback() as model:
        arguments = [
            "serve",
            f"{support.__file__}:triage",
            "--port",
            "0",
            "--base-url",
            model.url,
            "--model",
            "small",
        ]
        process = subprocess.Popen(
            [sys.executable, "-c", "from swarm.cli import main; main()", *arguments],
            env={"SWARM_TOKEN": "key", "OPENAI_API_KEY": "unused"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        with process:
            try:
                url = next(
                    found[0] for line in process.stderr if (found := re.search(r"http://127.0.0.1:\d+", line))
                )
                yield f"{url}/v1", model
            finally:
                process.terminate()


@pytest.fixture
def url(command):
    command[1].script(call("transfer_to_refunds"), REPLIES[0], instructions)
    yield command[0]
    command[1].model.replies.clear()


@pytest.fixture
def node_modules():
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("node and npm are not installed")
    cache = Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swarm-tests", f"openai-{NODE_OPENAI}"
    )
    with FileLock(cache / "lock"):
        if not (cache / "installed").exists():
            options = ["--prefix", cache, "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "install", *options, f"openai@{NODE_OPENAI}"], check=True, timeout=100)
            (cache / "installed").touch()
    return cache / "node_modules"


def test_the_python_client_streams_two_messages_across_a_handoff(url, command):
    with openai.OpenAI(base_url=url, api_key="key") as client:
        model, _ = client.models.list()
        messages = []
        for text in ("I want a refund", "Order A-17"):
            messages.append(user(text))
            with client.chat.completions.stream(model=model.id, messages=messages) as stream:
                messages.append(assistant(stream.get_final_completion().choices[0].message.content))
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
    assert [message["content"] for message in messages[1::2]] == REPLIES
    assert command[1].requests[-1]["model"] == "small"


def test_the_node_client_streams_two_messages_across_a_handoff(node_modules, url):
    script, env = Path(__file__).with_name("chat.cjs"), os.environ | {"NODE_PATH": str(node_modules)}
    printed = subprocess.check_output(["node", script, url, "key"], env=env, timeout=60)
    assert json.loads(printed) == {"models": ["Triage", "Triage-no-tools"], "replies": REPLIES}


@pytest.mark.parametrize(
    "options, why",
    [
        (["--host", "0.0.0.0"], "Set SWARM_TOKEN"),
        ([], "No model is configured"),
        (["--provider", "ollama", "--store", "sqlite:///no/such/folder.db"], "Could not open the store"),
    ],
)
def test_the_command_does_not_start_open_to_all_or_unable_to_answer(monkeypatch, capsys, options, why):
    monkeypatch.delenv("SWARM_TOKEN", raising=False)
    monkeypatch.setattr("uvicorn.run", lambda *arguments, **options: pytest.fail("it would have listened"))
    with pytest.raises(SystemExit, match=r"[12]"):
        main(["serve", "examples.support:triage", *options])
    assert why in capsys.readouterr().err


def test_the_example_is_mounted_and_a_manager_approves_a_large_refund(serve, server, store, monkeypatch):
    for name, value in {"ALICE_KEY": "a", "BOB_KEY": "b", "MANAGER_KEY": "m", "STORE_URL": store}.items():
        monkeypatch.setenv(name, value)
    web = serve(deploy.build(), "/support")
    server.script(call("transfer_to_refunds"), call("refund", order_id="A-18"))
    assert "waiting" in web.ask("Refund A-18", key="a", conversation_id="c1", stream=True)
    [waiting] = web.get("/v1/pending", "m").json()["data"][0]["pending"]
    server.script(lambda request: request["messages"][-1]["content"])
    web.post("/v1/decisions", {"owner": "alice", "conversation_id": "c1", "approve": [waiting["id"]]}, "m")
    assert web.get("/v1/conversations/c1", "a").json()["messages"][-1] == assistant("Refunded $700 to alice.")
    assert web.get("/v1/conversations/c1", "b").status_code == 404


def test_the_command_may_open_enough_files_for_all_its_runs(server, monkeypatch):
    resource, seen = pytest.importorskip("resource"), []
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    monkeypatch.setattr(
        "uvicorn.run", lambda *_, **__: seen.extend(resource.getrlimit(resource.RLIMIT_NOFILE))
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        with pytest.raises(SystemExit):
            main(["serve", "examples.support:triage"])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert seen[0] > 4 * 512 or seen[0] == limits[1]
