"""The real Open WebUI, in Chromium, in front of `swarm serve`. Everything stays on loopback.

    python -m tests.server.open_webui PATH_OF_THE_OPEN_WEBUI_COMMAND

The model is as gullible as can be: given a tool and "buy" anywhere in a message, it uses the tool.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from swarm.testing import call
from tests.loopback import Loopback
from tests.server import shop
from tests.server.serving import until

TITLE, FOLLOW_UP, RECEIPT = "Kettle Purchase", "When will it come?", "Receipt number 8841"
OFFLINE = {
    "OFFLINE_MODE": "true",
    "HF_HUB_OFFLINE": "1",
    "ANONYMIZED_TELEMETRY": "false",
    "DO_NOT_TRACK": "true",
    "SCARF_NO_ANALYTICS": "true",
    "ENABLE_VERSION_UPDATE_CHECK": "false",
    "ENABLE_OLLAMA_API": "false",
    "RAG_EMBEDDING_ENGINE": "openai",  # Or it would load a model, which the next line makes needless.
    "BYPASS_EMBEDDING_AND_RETRIEVAL": "true",
    "WEBUI_AUTH": "false",
}


def gullible(request):
    last, tools = request["messages"][-1], [each["function"]["name"] for each in request.get("tools", ())]
    if not tools:
        return json.dumps(
            {"title": TITLE, "tags": ["Shopping"], "follow_ups": [FOLLOW_UP], "queries": ["receipt"]}
        )
    if last["role"] == "user" and "buy" in last["content"]:
        return call("place_order", item="kettle") if "place_order" in tools else call(tools[0])
    turn = sum(each["role"] == "user" for each in request["messages"])
    return f"Reply {turn} from {'Sales' if 'place_order' in tools else 'Triage'}."


@contextmanager
def open_webui(command, folder, server_url):
    port = shop.free_port()
    variables = {"DATA_DIR": folder, "HOME": folder, "PATH": os.environ["PATH"]} | OFFLINE
    variables |= {
        "OPENAI_API_BASE_URL": server_url,
        "RAG_OPENAI_API_BASE_URL": server_url,
        "OPENAI_API_KEY": "none",
    }
    arguments = [Path(command).absolute(), "serve", "--host", "127.0.0.1", "--port", str(port)]
    log = Path(folder, "open-webui.log")
    with (
        log.open("w") as file,
        subprocess.Popen(arguments, cwd=folder, env=variables, stdout=file, stderr=file) as process,
    ):
        try:
            while not shop.is_listening(port):
                assert process.poll() is None, log.read_text()[-2000:]
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@contextmanager
def browsing(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        try:
            page.goto(f"{url}/?model=Triage")
            page.get_by_role("button", name=re.compile("Let's Go", re.I)).click()  # Its release notes.
            yield page
        except Exception:
            page.screenshot(path=(picture := Path(tempfile.gettempdir(), "open-webui-failure.png")))
            print(f"The page is in {picture}.")
            raise
        finally:
            browser.close()


def say(page, text, reply):
    page.locator("#chat-input").fill(text)
    page.locator("#send-message-button").click()
    expect(page.get_by_text(reply)).to_be_visible()
    expect(page.get_by_text(FOLLOW_UP).last).to_be_visible()


def attach(page, folder):
    Path(folder, "receipt.txt").write_text(RECEIPT)
    with page.expect_response(re.compile("/process/status")) as processing:
        page.locator("input[type=file][multiple]").first.set_input_files(Path(folder, "receipt.txt"))
    processing.value.finished()


def prompts(model, has_tools):
    return [each["messages"][-1]["content"] for each in model.requests if ("tools" in each) == has_tools]


def main(command):
    with (
        tempfile.TemporaryDirectory() as folder,
        Loopback(gullible) as model,
        shop.servers(1, "triage", folder, model) as [server],
        open_webui(command, folder, server.url) as url,
        browsing(url) as page,
    ):
        say(page, "buy a kettle", "Reply 1 from Sales.")
        expect(page).to_have_title(re.compile(TITLE))
        until(lambda: len(prompts(model, has_tools=False)) >= 3)
        assert shop.orders(folder) == ["kettle"]
        print(
            f"One message: 1 order, {len(prompts(model, False))} background prompts, and the title {page.title()!r}."
        )

        attach(page, folder)
        say(page, "here is my receipt", "Reply 2 from Sales.")
        assert RECEIPT in prompts(model, has_tools=True)[-1], "the file did not reach the agent"
        say(page, "thanks", "Reply 3 from Sales.")
        say(page, "goodbye", "Reply 4 from Sales.")
        assert shop.orders(folder) == ["kettle"]
        print(
            f"Sales kept the chat across an attachment. Still 1 order, after {len(prompts(model, False))} background prompts."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
