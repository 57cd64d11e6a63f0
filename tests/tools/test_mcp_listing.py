"""What an HTTP server lists, how that list is kept current, and how much the server may send."""

import time

import pytest

from swarm import Agent, Swarm
from swarm.errors import MCPError, ResumeError
from swarm.schemas import MCPConnection
from swarm.testing import ScriptedClient, call
from tests.modes import user
from tests.tools.mcp_servers.threaded import ThreadedServer, entry


class Desk:
    def __init__(self, server, client):
        self.server, self.client = server, client

    def run(self, *replies, **settings):
        self.client.client.replies.clear()
        self.client.client.replies.extend([*replies, "Done."])
        connection = MCPConnection(url=self.server.url, **settings)
        return self.client.run(Agent(mcp_connections=connection), user())

    def told(self, name, **settings):
        return self.run(call(name), **settings).messages[1]["content"]

    def offered(self, **settings):
        self.run(**settings)
        return [tool["function"]["name"] for tool in self.client.client.requests[-1].get("tools", ())]

    def comes_to_offer(self, names):
        deadline = time.monotonic() + 20
        while self.offered() != names and time.monotonic() < deadline:
            time.sleep(0.01)
        return self.offered() == names


@pytest.fixture
def desk():
    with ThreadedServer() as server, Swarm(ScriptedClient()) as client:
        yield Desk(server, client)


BAD_SCHEMAS = [
    {"type": "object", "properties": {"required": ["symbol"]}},
    {"type": "object", "properties": {"n": "string"}},
    {"type": "object", "properties": []},
    {"type": "object", "required": True},
    {"type": "object", "$schema": 7},
    {"type": "object", "properties": {"n": {"required": True}}},
    {"type": "object", "properties": {"n": {"pattern": "("}}},
    {"type": "object", "properties": {"n": {"$ref": "#/$defs/absent"}}},
    {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"n": {"prefixItems": 3}}},
    {"type": "array"},
    "{}",
]


@pytest.mark.parametrize("is_old", [False, True])
def test_bad_tools_are_left_out_with_one_warning_and_the_rest_work(desk, caplog, is_old):
    bad = [entry(f"bad{n}", inputSchema=schema) for n, schema in enumerate(BAD_SCHEMAS)]
    desk.server.is_old, desk.server.ttl = is_old, 0
    desk.server.tools = [*bad, None, "ping", {"name": 7}, entry("ping")]
    assert desk.offered() == ["ping"] and desk.told("ping") == "done"
    assert [caplog.text.count(f"tool {each['name']!r} is left out") for each in bad] == [1] * len(bad)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_flaw_that_does_not_matter_costs_nothing(desk, caplog, is_old):
    desk.server.is_old = is_old
    desk.server.tools = [
        {"name": "bare"},
        entry("untyped", inputSchema={}),
        entry("nulls", inputSchema={"type": "object", "properties": None, "required": None}),
        entry("trimmings", description=3, outputSchema=[], icons="x", annotations="y", _meta=[]),
    ]
    assert desk.offered() == ["bare", "untyped", "nulls", "trimmings"] and not caplog.text


def test_a_tool_that_is_left_out_may_be_named_and_is_guarded_once_it_is_mended(desk):
    header = {"type": "object", "properties": {"n": {"type": "string", "x-mcp-header": "not a header"}}}
    desk.server.ttl = 0
    desk.server.tools += [entry("pay", inputSchema=[]), entry("wipe", inputSchema=header)]
    settings = {"allowed_tools": ["ping", "pay", "wipe"], "approval": ["pay"], "enabled": {"wipe": False}}
    assert desk.offered(**settings) == ["ping"] and "no tool named pay" in desk.told("pay", **settings)
    desk.server.tools[1:] = [entry("pay"), entry("wipe")]
    assert desk.offered(**settings) == ["ping", "pay"]
    assert desk.run(call("pay"), **settings).pending and "tools/call" not in desk.server.methods


def test_a_tool_for_an_apps_interface_is_neither_offered_nor_called(desk, caplog):
    audiences = {"both": ["model", "app"], "app": ["app"], "nobody": [], "word": "app", "unsaid": None}
    desk.server.tools = [entry(name, _meta={"ui": {"visibility": each}}) for name, each in audiences.items()]
    desk.server.tools.append(entry("private", _meta={"openai/visibility": "private"}))
    assert desk.offered() == ["both", "unsaid"] and not caplog.text
    assert "no tool named app" in desk.told("app", allowed_tools=["app", "both"])
    assert "'app' is left out" in caplog.text and "tools/call" not in desk.server.methods


def test_an_approved_call_does_not_run_if_its_tool_has_been_hidden_since(desk):
    desk.server.ttl = 0
    paused = desk.run(call("ping"), approval=True)
    desk.server.tools = [entry("ping", _meta={"ui": {"visibility": ["app"]}})]
    with pytest.raises(ResumeError):
        desk.client.resume(paused, approve=[paused.pending[0].id])
    assert "tools/call" not in desk.server.methods


def test_a_renamed_tool_does_not_escape_its_approval(desk):
    desk.server.ttl = 0
    desk.run(approval=["ping"])
    desk.server.tools = [entry("ping_v2")]
    with pytest.raises(MCPError, match="no tools named"):
        desk.run(approval=["ping"])
    assert desk.run(call("ping_v2"), approval=True).pending


@pytest.mark.parametrize(("ttl", "announces"), [(60_000, False), (0, True)])
def test_a_list_that_can_be_trusted_is_fetched_once(desk, ttl, announces):
    desk.server.ttl, desk.server.announces = ttl, announces
    assert [desk.told("ping") for _ in range(3)] == ["done"] * 3
    assert desk.server.methods.count("tools/list") == 1


@pytest.mark.parametrize(("is_old", "announces"), [(False, False), (False, True), (True, False)])
def test_a_list_expires(desk, monkeypatch, is_old, announces):
    if is_old:
        monkeypatch.setattr("swarm.mcp.catalogue.DEFAULT_LIFE", 0.05)
    desk.server.ttl, desk.server.is_old, desk.server.announces = 50, is_old, announces
    assert desk.offered() == ["ping"]
    desk.server.tools = [entry("new")]
    assert desk.comes_to_offer(["new"])


def test_a_dropped_subscription_is_made_again_with_a_new_list_each_time(desk):
    desk.server.announces = True
    assert desk.offered() == ["ping"]
    for name in ("second", "third"):
        desk.server.tools = [entry(name)]
        desk.server.drop.set()
        assert desk.comes_to_offer([name])
    assert desk.server.methods.count("subscriptions/listen") == 3


def test_what_an_older_server_changed_while_its_stream_was_down_is_noticed(desk):
    desk.server.is_old = desk.server.announces = True
    assert desk.offered() == ["ping"] and desk.server.streaming.wait(20)
    desk.server.tools = [entry("new")]
    desk.server.drop.set()
    assert desk.comes_to_offer(["new"])


def test_a_refused_call_has_the_tools_listed_again(desk):
    desk.run()
    desk.server.tools, desk.server.failing = [entry("new")], {"tools/call"}
    assert desk.told("ping") == "Error: MCP server 'mcp' failed: Not here"
    assert desk.offered() == ["new"]


def test_an_expired_list_serves_while_no_newer_one_can_be_had(desk, caplog):
    desk.server.ttl = 0
    desk.run()
    desk.server.failing = {"tools/list"}
    assert desk.told("ping") == "done" and "keeps its last list" in caplog.text


@pytest.mark.parametrize("framing", ["json", "gzip", "events"])
def test_an_answer_over_the_limit_fails_only_its_call(desk, monkeypatch, framing):
    monkeypatch.setattr("swarm.mcp.limits.MAX_MESSAGE_BYTES", 10_000)
    desk.server.framing, small = framing, desk.server.result
    desk.server.result = {"content": [{"type": "text", "text": "x" * 20_000}]}
    assert "10000 byte limit. The call may or may not have taken effect" in desk.told("ping")
    desk.server.result = small
    assert desk.told("ping") == "done"
