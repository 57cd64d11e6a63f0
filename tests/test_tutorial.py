"""The tutorial, word for word: its files are saved and its commands run, against a model that goes by keywords."""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from swarm.testing import call

TUTORIAL = (Path(__file__).parent.parent / "docs" / "tutorial.md").read_text()
STEP = re.compile(r"(?:(Save this as|Add this to)\s+`(\S+)`:\s+)?^```(\w+)\n(.*?)^```", re.S | re.M)


def model(request):
    messages, offered = request["messages"], [tool["function"]["name"] for tool in request["tools"]]
    said = [each["content"] for each in messages if each["role"] == "user" and each["content"][0] != "["]
    if messages[-1]["role"] == "tool":
        return f"Result: {messages[-1]['content']}"
    name, desk = ("refund", "refunds") if "refund" in said[-1] else ("look_up", "orders")
    order = re.findall(r"[AB]-\d+", " ".join(said))[-1]
    return call(name, order_id=order) if name in offered else call(f"transfer_to_{desk}")


def test_each_step_works(server, tmp_path):
    server.default, printed = model, []
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}

    with ExitStack() as stack:
        for verb, name, language, text in STEP.findall(TUTORIAL.replace("8000", port)):
            if verb:
                with open(tmp_path / name, "w" if verb == "Save this as" else "a") as file:
                    file.write(text)
            elif text.startswith("uvicorn"):
                serving = stack.enter_context(
                    subprocess.Popen(text.split(), stderr=subprocess.PIPE, **options)
                )
                stack.callback(serving.kill)
                assert any("running on" in line for line in serving.stderr)
            elif language != "text" and not text.startswith("pip install"):
                assert language == "sh"
                ran = subprocess.run(
                    ["sh", "-ec", text], capture_output=True, stdin=subprocess.DEVNULL, **options
                )
                assert ran.returncode == 0, f"{text}\n{ran.stdout}{ran.stderr}"
                printed.append(ran.stdout)

    first, talk, _, gate, _, store, approval, served, decided = printed
    assert "No problems" in first and "shipped" in first
    assert re.fullmatch(r"Orders: .*delivered.*\nRefunds: Result: Refunded \$240.\n", talk)
    assert "only if is_signed_in" in gate and "Refunded $35" in gate
    assert re.search(r"Orders +ada", store) and "And order A-17?" in store
    assert "pending [('refund', {'order_id': 'A-17'})]" in approval and re.search(
        r"1 +Refunds +shop/bob", approval
    )
    assert "Approved refund for bob: Result: Refunded $240." in approval
    assert "waiting for a decision" in served and '"owner":"cleo"' in served
    assert "Result: Refunded $240." in decided
