"""Every Python block of the manual runs, and every link in it leads somewhere. The tutorial has its own test."""

import ast
import io
import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest
from starlette.testclient import TestClient

from swarm.check import check
from swarm.testing import call

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"(?:<!-- tested in (\S+) -->\s*)?^```python\n(.*?)^```", re.S | re.M)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text() and page.stem != "tutorial"],
    ids=lambda page: page.name,
)
def test_snippets_run(page, server, tmp_path, monkeypatch):
    run_snippets(page, server, tmp_path, monkeypatch)


def test_the_readmes_example_is_a_program_and_an_app(server, tmp_path):
    (app := tmp_path / "app.py").write_text(BLOCK.search((ROOT / "README.md").read_text())[2])
    assert check(runpy.run_path(str(app))["triage"]) == [] and not server.requests
    server.script(call("transfer_to_refunds"), call("refund", order_id="A-17"), "Done.")
    assert runpy.run_path(str(app), run_name="__main__")["response"].text == "Done."


def test_the_cookbooks_endpoint_streams_and_keeps_the_conversation(server, tmp_path, monkeypatch):
    recipes = run_snippets(ROOT / "docs" / "cookbook.md", server, tmp_path, monkeypatch)
    with TestClient(recipes.app) as web:
        assert [web.post("/chat", json={"text": text}).text for text in ("Hi", "Bye")] == ["OK", "OK"]
    assert [each["content"] for each in server.requests[-1]["messages"][1:]] == ["Hi", "OK", "Bye"]


def test_each_troubleshooting_heading_is_an_errors_text():
    """Of the strings in the source, with … for what they fill in."""
    trees = (ast.parse(file.read_text()) for file in (ROOT / "swarm").rglob("*.py"))
    texts = "\n".join(as_text(node) for tree in trees for node in ast.walk(tree))
    headings = re.findall(r"^### (.*)", (ROOT / "docs" / "troubleshooting.md").read_text(), re.M)
    assert headings and [heading for heading in headings if heading not in texts] == []


def as_text(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def run_snippets(page, server, tmp_path, monkeypatch):
    server.default = "OK"
    module = ModuleType("snippets")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    for block in BLOCK.finditer(text):
        if elsewhere := block[1]:
            assert (ROOT / elsewhere.partition("::")[0]).is_file()
        else:
            padding = "\n" * text.count("\n", 0, block.start(2))  # So that a traceback gives the page's line.
            exec(compile(padding + block[2], page, "exec"), vars(module))
    return module


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
