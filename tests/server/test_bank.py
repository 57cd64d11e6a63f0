"""The bank example, started by its one command, and its page in Chromium."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from swarm.testing import call
from tests.server.serving import until
from tests.server.shop import free_port, is_listening

CHROMIUM = shutil.which("chromium")
CARD = "4111 1111 1111 1111"


@pytest.fixture
def bank(server, tmp_path):
    port = free_port()
    variables = os.environ | {"PORT": str(port), "BANK_DB": f"sqlite:///{tmp_path}/bank.db"}
    command = [sys.executable, "-m", "examples.bank"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=variables) as process:
        try:
            until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def log_in(browser, url, name):
    page = browser.new_context().new_page()
    page.goto(url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill("demo")
    page.get_by_role("button", name="Log in").click()
    return page


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def last_result(request):
    return next(each["content"] for each in reversed(request["messages"]) if each["role"] == "tool").split(
        "\n"
    )[0]


@pytest.mark.skipif(not CHROMIUM, reason="needs `chromium` on PATH")
def test_a_customer_and_the_back_office(bank, server, tmp_path):
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        ada, staff = log_in(browser, bank, "ada"), log_in(browser, bank, "staff")
        chat = ada.get_by_role("log")

        send(ada, f"My card is {CARD}")
        expect(chat).to_contain_text("This message was withheld")
        assert server.requests == []

        server.script(call("transfer_to_accounts"), call("pay", payee="Ben", dollars=500), last_result)
        send(ada, "Pay Ben $500")
        expect(ada.get_by_role("status")).to_have_text("Waiting for approval.")
        send(ada, "Hurry")
        expect(ada.get_by_role("alert")).to_contain_text("awaits approval")
        staff.get_by_label("Arguments").fill('{"payee": "Ben", "dollars": -1}')
        staff.get_by_role("button", name="Approve").click()
        expect(staff.get_by_role("alert")).to_contain_text("greater than 0")
        staff.get_by_label("Arguments").fill('{"payee": "Ben", "dollars": 300}')
        staff.get_by_role("button", name="Approve").click()
        expect(chat).to_contain_text("Sent $300.00 to Ben.")

        server.script(call("transfer_to_help_desk"))
        send(ada, "A person, <b>please</b>")
        expect(staff.locator("#desk")).to_contain_text("A person, <b>please</b>")
        staff.get_by_label("Reply").fill("Staff here.")
        staff.get_by_role("button", name="Reply").click()
        expect(chat).to_contain_text("Staff here.")
        staff.get_by_role("button", name="Hand back").click()
        expect(ada.get_by_role("status")).to_have_text("")

        server.script(call("transfer_to_accounts"), call("get_balance"), last_result)
        send(ada, "Balance?")
        expect(chat).to_contain_text("The balance is $2,200.00.")
    assert not any(CARD.encode() in path.read_bytes() for path in tmp_path.glob("bank.db*") if path.is_file())


def test_who_may_do_what(bank, server):
    with httpx2.Client(base_url=bank, trust_env=False, timeout=30) as web:
        assert web.post("/chat", json={"text": "Hi"}).status_code == 401
        assert web.post("/login", json={"name": "ben", "password": "wrong"}).status_code == 401
        web.post("/login", json={"name": "ben", "password": "demo"})
        assert {web.get("/office/ada").status_code, web.post("/office/ada/hand-back").status_code} == {403}
        calls = [
            call("pay", payee="nobody", dollars=5),
            call("freeze_account"),
            call("pay", payee="ada", dollars=5),
        ]
        server.script(call("transfer_to_accounts"), calls, call("get_balance"), last_result)
        assert web.post("/chat", json={"text": "Go"}).text == "The balance is $400.00."
