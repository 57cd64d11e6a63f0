"""A shop whose orders are lines in a file, behind `swarm serve` in a process of its own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from swarm import Agent
from tests.server.serving import until


def place_order(item: str):
    """Takes for as long as the file named `closed` is there."""
    folder = Path(os.environ["SHOP"])
    with (folder / "orders").open("a") as file:
        file.write(f"{item}\n")
    while (folder / "closed").exists():
        time.sleep(0.1)
    return f"Ordered {item}."


sales = Agent(name="Sales", instructions="You sell.", functions=[place_order])
triage = Agent(name="Triage", instructions="You route.", handoffs=[sales])


def orders(folder):
    path = Path(folder, "orders")
    return path.read_text().splitlines() if path.exists() else []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def servers(count, agent, folder, model, *options):
    """Each process has its `url`, and writes to `log` in the folder."""
    command = [
        sys.executable,
        "-m",
        "swarm",
        "serve",
        f"{__name__}:{agent}",
        "--base-url",
        model.url,
        *options,
    ]
    variables = {"SHOP": str(folder), "OPENAI_API_KEY": "unused"}
    processes = []
    with Path(folder, "log").open("a") as log:
        try:
            for port in [free_port() for _ in range(count)]:
                process = subprocess.Popen(
                    [*command, "--port", str(port)],
                    cwd=Path(__file__).parents[2],
                    env=variables,
                    stdout=log,
                    stderr=log,
                )
                process.port, process.url = port, f"http://127.0.0.1:{port}/v1"
                processes.append(process)
            until(lambda: all(is_listening(each.port) for each in processes))
            yield processes
        finally:
            for process in processes:
                process.kill()
                process.wait()
