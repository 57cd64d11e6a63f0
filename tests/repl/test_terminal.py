"""`swarm chat` on a pseudo-terminal, read through a terminal emulator."""

import os
import sys
import threading
import time
from contextlib import suppress

import pexpect
import pyte
import pytest

from swarm.testing import call

APP = """
from swarm import Agent, tool

def ask_name():
    return input("Your name? ")

def fail(text):
    raise ValueError(text)

@tool(approval=True)
def pay():
    return "PAID"

def instructions(context):
    return input("Mood? ") if context["moody"] else "Be kind."

agent = Agent(name="Desk", instructions=instructions, functions=[ask_name, fail, pay])
"""
SPINNER = set("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")


class Terminal:
    def __init__(self, folder, *arguments):
        (folder / "app.py").write_text(APP)
        environment = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "LINES", "COLUMNS")}
        environment |= {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
        self.child = pexpect.spawn(
            sys.executable, ["-m", "swarm", *arguments], cwd=folder, env=environment, dimensions=(24, 80)
        )
        self.screen = pyte.HistoryScreen(80, 24, history=1000)
        self.stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        scrolled = ["".join(line[x].data for x in range(80)) for line in self.screen.history.top]
        return "\n".join(line.rstrip() for line in scrolled + self.screen.display).rstrip()

    def until(self, happened):
        deadline = time.monotonic() + 60
        while not happened(self.text):
            assert time.monotonic() < deadline, self.text
            with suppress(pexpect.TIMEOUT):
                self.stream.feed(self.child.read_nonblocking(65536, 0.1))

    def answer(self, prompt, keys):
        self.until(lambda text: text.endswith(prompt))
        self.child.send(keys)
        self.until(lambda text: not text.endswith(prompt))


@pytest.fixture
def terminal(tmp_path, server):
    started = []
    yield lambda *arguments: started.append(Terminal(tmp_path, *arguments)) or started[-1]
    for each in started:
        each.child.close(force=True)


@pytest.mark.parametrize("mode", ["--stream", "--no-stream"])
def test_a_session_with_ctrl_c_input_approval_and_a_long_answer(terminal, server, mode):
    release, typed_ahead = threading.Event(), threading.Event()
    long = "**Bold** start\n\n```\n" + "".join(f"line {n}\n" for n in range(60)) + "```\n\nThe end."
    server.script(
        lambda _: release.wait(60) and "Too late.",
        [call("ask_name"), call("fail", text="\x1b[2J")],
        lambda _: typed_ahead.wait(60) and call("pay"),
        long,
    )
    chat = terminal("chat", "app.py:agent", mode)
    chat.answer("You ›", "slow\r")
    chat.until(lambda text: SPINNER & set(text) and server.requests)
    chat.child.sendintr()
    chat.until(lambda text: "Cancelled." in text)
    release.set()

    chat.answer("You ›", "ello\x01H\r")  # Ctrl-A goes to the start of the line.
    chat.answer("Your name?", "Ada\r")
    chat.until(lambda _: len(server.requests) == 3)
    chat.child.send("y")  # Its echo is not waited for, as the spinner may rub it out first.
    typed_ahead.set()
    chat.answer("n [reason] ›", "n\r")
    chat.until(lambda text: text.endswith("The end.\n\nYou ›"))
    chat.child.sendeof()
    chat.child.expect(pexpect.EOF)

    assert chat.child.wait() == 0 and not chat.screen.cursor.hidden and not SPINNER & set(chat.text)
    assert "Your name? Ada\n" in chat.text and r"ValueError: \x1b[2J" in chat.text and "› n\n" in chat.text
    assert "PAID" not in chat.text and "Too late." not in chat.text
    assert "\nBold start\n" in chat.text and all(chat.text.count(f"line {n}\n") == 1 for n in range(60))
    assert [each["content"] for each in server.requests[-1]["messages"] if each["role"] == "user"] == [
        "Hello"
    ]


def test_run_asks_inline_and_the_spinner_gives_way_to_any_prompt(terminal, server):
    server.script(call("pay"), "Done.")
    run = terminal("run", "app.py:agent", "Pay", "--context", '{"moody": true}')
    run.answer("Mood?", "calm\r")
    run.answer("n [reason] ›", "y\r")
    run.answer("Mood?", "glad\r")
    run.until(lambda text: "Done." in text)
    run.child.expect(pexpect.EOF)
    assert run.child.wait() == 0 and "└ PAID\nMood? glad\nDone." in run.text
