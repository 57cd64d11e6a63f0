"""Agents with MCP servers in child processes: what is offered, what comes back, and what is left behind."""

import asyncio
import gc
import json
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from examples.mcp_library import desk
from swarm import Agent, AsyncSwarm, Swarm
from swarm.errors import MCPError, MissingExtraError
from swarm.schemas import MCPConnection
from swarm.testing import ScriptedClient, call
from tests.modes import user

SERVERS = Path(__file__).with_name("mcp_servers")
KEY = "sk-very-secret"
TOKEN = {"Authorization": "Bearer right-token"}


class Unruly:
    """Makes agents for the misbehaving server, and reads its journal."""

    def __init__(self, journal):
        self.journal = journal

    def connection(self, habit="", **settings):
        args = ["-S", str(SERVERS / "unruly.py"), str(self.journal), habit]
        return MCPConnection(
            server_name="unruly", command=sys.executable, args=args, env={"API_KEY": KEY}, **settings
        )

    def agent(self, habit="", **settings):
        return Agent(mcp_connections=self.connection(habit, **settings))

    def entries(self):
        return list(map(json.loads, self.journal.read_text().splitlines())) if self.journal.exists() else []

    def started(self):
        return [entry["pid"] for entry in self.entries() if "pid" in entry]

    def running(self):
        return list(filter(psutil.pid_exists, self.started()))

    def got(self, method="tools/call"):
        return [entry["params"].get("name") for entry in self.entries() if entry.get("method") == method]


@pytest.fixture
def unruly(tmp_path):
    return Unruly(tmp_path / "journal")


@pytest.fixture(scope="module")
def shared():
    """Servers on the SDK take a second to start, so their tests share a client."""
    with Swarm(ScriptedClient()) as client:
        yield client


@pytest.fixture
def client():
    with Swarm(ScriptedClient()) as client:
        yield client


def sdk(name="sdk", **settings):
    args = [str(SERVERS / "sdk.py")]
    return MCPConnection(server_name=name, command=sys.executable, args=args, env={"LABEL": name}, **settings)


@contextmanager
def http_server(port=0):
    command = [sys.executable, SERVERS / "sdk.py", "http", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port():
    with http_server() as port:
        yield port


def remote(port, headers=TOKEN, **settings):
    connection = MCPConnection(url=f"http://127.0.0.1:{port}/mcp", headers=headers, **settings)
    return Agent(mcp_connections=connection)


def results(response):
    return [message["content"] for message in response.messages if message["role"] == "tool"]


def test_gates_hold_for_a_servers_tools_and_for_each_user(client, unruly):
    def offered(gate):
        told = ask(client, unruly.agent(enabled=gate), call("pid"))
        names = [each["function"]["name"] for each in client.client.requests[-1].get("tools", ())]
        return "pid" in names, "save" in names, told[0].startswith("Error")

    assert offered({"pid": lambda context: True}) == (True, True, False)
    assert offered({"pid": lambda context: False}) == (False, True, True)
    assert offered(lambda context: context["admin"]) == (False, False, True)
    assert unruly.got() == ["pid"] and len(unruly.started()) == 1
    with pytest.raises(MCPError, match="no tools named"):
        offered({"pdi": False})
    with pytest.raises(ValueError, match="enabled"):  # A dump must not load again with its gate open.
        MCPConnection.model_validate_json(unruly.connection(enabled=lambda context: False).model_dump_json())


def ask(client, agent, *replies):
    """The tool results of a run in which the model gives these replies, and then an answer."""
    client.client.replies.extend([*replies, "Done."])
    return results(client.run(agent, user()))


def offered(client):
    return {tool["function"]["name"]: tool["function"] for tool in client.client.requests[-1]["tools"]}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_a_server_starts_on_first_use_stays_open_and_ends_with_the_client(mode, server, unruly):
    unruly.agent()
    assert not unruly.started()
    server.script(*[call("pid"), "Done."] * 2)
    first, second = (results(mode.run(unruly.agent())) for _ in range(2))
    assert first == second == [str(*unruly.running())]
    mode.wait(mode.client.close())
    assert not unruly.running()


def test_http_sends_the_headers(mode, server, port):
    server.script(call("search"), "Done.")
    assert results(mode.run(remote(port))) == ["sdk ran search"]


def test_http_carries_a_result_of_megabytes(client, port):
    text = "é" * 1_200_000
    agent = remote(port, TOKEN | {"X-Old": "1"})  # The older protocol answers in server-sent events.
    assert ask(client, agent, call("reply", content=[{"type": "text", "text": text}])) == [text]


def test_a_refused_token_is_reported_and_not_quoted(client, port, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(MCPError, match="401 Unauthorized") as failure:
        ask(client, remote(port, {"Authorization": f"Bearer {KEY}"}))
    assert KEY not in f"{failure.value} {caplog.text}"


def test_a_restarted_http_server_gets_a_new_session(client):
    with http_server() as port:
        agent = remote(port, TOKEN | {"X-Old": "1"})
        assert ask(client, agent, call("search")) == ["sdk ran search"]
    with http_server(port):
        assert ask(client, agent, call("search"), call("search"))[-1] == "sdk ran search"


def test_every_page_of_tools_is_offered_under_legal_names_and_called_by_its_own(shared):
    agent = Agent(mcp_connections=sdk())
    ask(shared, agent)
    names = list(offered(shared))[:9]
    assert all(name.isascii() and name.isidentifier() and len(name) <= 64 for name in names)
    originals = ["search", "files.read", "files_read", "very_" * 20 + "a", "very_" * 20 + "b", "検索"]
    assert ask(shared, agent, list(map(call, names[:6]))) == [f"sdk ran {name}" for name in originals]
    assert names[6:] == ["reply", "sleep", "grow"]


def test_a_cursor_that_repeats_ends_the_listing(client, unruly):
    assert ask(client, unruly.agent("circle"), call("save", rows=[])) == ["done"]


def test_a_contested_name_stays_with_the_agent_and_servers_are_told_apart(shared):
    def search():
        return "own"

    def sdk_search():
        return "also own"

    agent = Agent(functions=[search], mcp_connections=[sdk(), sdk("web")])
    calls = [call("search"), call("sdk_search"), call("web_search")]
    assert ask(shared, agent, calls) == ["own", "sdk ran search", "web ran search"]
    agent.functions.append(sdk_search)
    assert ask(shared, agent, call("sdk_search")) == ["also own"]
    (moved,) = (name for name in offered(shared) if name.startswith("sdk_search_"))
    assert ask(shared, agent, call(moved)) == ["sdk ran search"]


def test_agents_share_a_server_each_on_its_own_terms(client, unruly):
    ask(client, unruly.agent())
    (pid,) = ask(client, unruly.agent(prefix="my_", allowed_tools=["pid"], timeout=30), call("my_pid"))
    assert list(offered(client)) == ["my_pid"] and unruly.started() == [int(pid)]
    assert "no tool named die" in ask(client, unruly.agent(allowed_tools=["pid"]), call("die"))[0]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"content": [], "structuredContent": {"n": 3, "city": "Zürich"}}, '{"n": 3, "city": "Zürich"}'),
        ({"content": [{"type": "text", "text": "3"}], "structuredContent": {"n": 3}}, "3"),
        ({"content": [{"type": "text", "text": text} for text in "ab"]}, "a\nb"),
        ({"content": []}, "Done, with no output."),
        ({"content": [], "isError": True}, "Error: The tool failed, and did not say why."),
        ({"content": [], "isError": True, "structuredContent": {"code": 7}}, 'Error: {"code": 7}'),
        ({"content": [{"type": "text", "text": "No such file"}], "isError": True}, "Error: No such file"),
        ({"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "inside"}}]}, "inside"),
        ({"content": [{"type": "resource_link", "uri": "a://b", "name": "B"}]}, "[A link to B: a://b]"),
        (
            {"content": [{"type": "resource", "resource": {"uri": "a://b", "blob": "AAAA"}}]},
            "[a://b: binary data, which cannot be shown]",
        ),
        (
            {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/svg+xml"}]},
            "[image/svg+xml data, which cannot be shown]",
        ),
    ],
)
def test_results_lose_neither_data_nor_errors(shared, result, expected):
    assert ask(shared, Agent(mcp_connections=sdk()), call("reply", result)) == [expected]


@pytest.mark.parametrize(
    ("texts", "structured", "is_added"),
    [
        (["Found 2 projects."], {"projects": ["Harbour", "Orchard"]}, True),
        (["Found 2."], {"count": 2, "page": 2}, True),
        (['{"a": 1}'], {"a": 1, "b": 2}, True),
        (["a"], {"result": ["a", "b"]}, True),
        (["Searched."], {"hits": []}, True),
        (["Saved."], {}, False),
        (['{\n  "b": 2,\n  "a": "\\u00fc"\n}'], {"a": "ü", "b": 2}, False),
        (["Found it.", '{"a": 1, "b": 2}'], {"a": 1, "b": 2}, False),
        (["007"], {"result": "007"}, False),
        (['{"a": 1}', "b"], {"result": [{"a": 1}, "b"]}, False),
    ],
)
def test_structured_content_is_sent_unless_the_text_repeats_it(shared, texts, structured, is_added):
    reply = call(
        "reply", content=[{"type": "text", "text": text} for text in texts], structuredContent=structured
    )
    (result,) = ask(shared, Agent(mcp_connections=sdk()), reply)
    assert result == "\n".join([*texts, json.dumps(structured)] if is_added else texts)


def test_an_image_reaches_the_model(shared):
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    assert ask(shared, Agent(mcp_connections=sdk()), call("reply", content=[image])) != [""]
    assert "data:image/png;base64,AAAA" in json.dumps(shared.client.requests[-1]["messages"][-1])


def test_an_image_is_not_repeated_as_text(shared):
    content = [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]
    reply = call("reply", content=content, structuredContent={"png": "AAAA", "width": 3})
    assert ask(shared, Agent(mcp_connections=sdk()), reply) == ['{"png": "...", "width": 3}']


def test_a_protocol_error_goes_to_the_model(shared):
    (result,) = ask(shared, Agent(mcp_connections=sdk()), call("sleep"))
    assert result.startswith("Error: MCP server 'sdk' failed: ")


def test_arguments_are_checked_before_they_are_sent(client, unruly):
    (result,) = ask(client, unruly.agent(), call("save", rows=3))
    assert "rows" in result and "not run" in result and not unruly.got()
    assert offered(client)["save"]["parameters"]["properties"]["rows"] == {"type": "array", "items": {}}


def test_tools_that_a_server_adds_are_offered(client, shared, unruly):
    assert ask(client, unruly.agent(), call("grow"), call("grown")) == ["done", "done"]
    agent = Agent(mcp_connections=sdk())
    ask(shared, agent, call("grow", name="grown"))
    assert eventually(lambda: ask(shared, agent, call("grown")) == ["sdk ran grown"])


@pytest.mark.parametrize("approval", [True, ["save"]])
def test_approval_holds_a_call_until_it_is_given(mode, server, unruly, approval):
    server.script(call("save", rows=[1]), "Done.")
    paused = mode.run(unruly.agent(approval=approval))
    assert [(each.name, each.arguments) for each in paused.pending] == [("save", {"rows": [1]})]
    assert not unruly.got()
    assert results(mode.using().resume(paused, approve=[paused.pending[0].id])) == ["done"]
    assert unruly.got() == ["save"]


def test_a_misspelt_approval_is_an_error(client, unruly):
    with pytest.raises(MCPError, match=r"no tools named \['safe'\].*'save'"):
        ask(client, unruly.agent(approval=["safe"]))


def test_a_call_that_kills_the_server_is_not_sent_again(mode, server, unruly):
    server.script([call("die"), call("pid")], "Done.")
    died, pid = results(mode.run(unruly.agent()))
    assert "may or may not have taken effect" in died
    assert unruly.got() == ["die", "pid"] and int(pid) == unruly.started()[1]


def test_a_server_that_died_while_idle_costs_no_call(client, unruly):
    def kill_then_call(request):
        psutil.Process(*unruly.started()).kill()
        assert eventually(lambda: not unruly.running())
        (server,) = client._mcp_servers._servers.get().values()
        assert eventually(lambda: not server.ready)  # The end of its output is noticed after its exit.
        return call("save", rows=[])

    assert ask(client, unruly.agent(), kill_then_call) == ["done"]


def test_a_slow_call_times_out_and_is_cancelled_and_the_server_is_kept(client, unruly):
    (late,) = ask(client, unruly.agent(timeout=0.2), call("ignore"))
    assert "no answer within 0.2 s" in late and unruly.got("notifications/cancelled")
    assert ask(client, unruly.agent(), call("pid")) == [str(*unruly.started())]


def test_a_frozen_server_is_replaced(client, unruly, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.1)
    monkeypatch.setattr("mcp.client.stdio.FORCE_KILL_TIMEOUT", 0.1)
    ask(client, unruly.agent(timeout=0.2, connect_timeout=3), call("freeze"))
    assert ask(client, unruly.agent(connect_timeout=3), call("pid")) == [str(unruly.started()[1])]
    client.close()
    assert not unruly.running()


def test_cancelling_a_run_cancels_its_call(unruly):
    async def scenario():
        async with AsyncSwarm(ScriptedClient(call("ignore"))) as client:
            run = asyncio.ensure_future(client.run(unruly.agent(), user()))
            await asyncio.to_thread(eventually, unruly.got)
            run.cancel()
            return await asyncio.to_thread(eventually, lambda: unruly.got("notifications/cancelled"))

    assert asyncio.run(scenario())


def test_many_threads_start_one_server(unruly):
    def reply(request):
        return "Done." if request["messages"][-1]["role"] == "tool" else call("pid")

    with Swarm(ScriptedClient(*[reply] * 40)) as client, ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: results(client.run(unruly.agent(), user())), range(20)))
    assert answers == [[str(*unruly.started())]] * 20


def test_a_missing_command_is_named(mode):
    agent = Agent(mcp_connections=MCPConnection(server_name="files", command="no-such-program"))
    with pytest.raises(MCPError, match=r"'files'.*No such file.*no-such-program") as failure:
        mode.run(agent)
    assert failure.value.response.messages == []


def test_a_server_that_never_answers_is_killed(client, unruly, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.FORCE_KILL_TIMEOUT", 0.1)
    with pytest.raises(MCPError, match=r"'unruly': no answer within 0.5 s"):
        ask(client, unruly.agent("hang", connect_timeout=0.5))
    assert unruly.started() and not unruly.running()


def test_a_crash_at_the_start_shows_the_last_words_as_plain_text(client, unruly):
    with pytest.raises(MCPError) as failure:
        ask(client, unruly.agent("crash"))
    assert str(failure.value).endswith(r"fatal: \x1b[31m*** has expired")


def test_an_invalid_schema_costs_only_its_tool(client, unruly, caplog):
    assert ask(client, unruly.agent("bad-schema", allowed_tools=["save"]), call("save", rows=[])) == ["done"]
    assert not caplog.text
    assert ask(client, unruly.agent("bad-schema"), call("save", rows=[])) == ["done"]
    assert "odd" not in offered(client) and "'unruly': tool 'odd' is left out" in caplog.text


def test_a_line_without_end_ends_the_server_and_not_the_run(client, unruly, monkeypatch):
    monkeypatch.setattr("swarm.mcp.limits.MAX_MESSAGE_BYTES", 200_000)
    flooded, pid = ask(client, unruly.agent(), call("flood"), call("pid"))
    assert "over the 200000 byte limit. The call may or may not have taken effect" in flooded
    assert eventually(lambda: unruly.running() == [int(pid)]) and len(unruly.started()) == 2
    with pytest.raises(MCPError, match="'unruly': it sent a message over the 200000 byte limit"):
        ask(client, unruly.agent("flood"))


def test_the_limit_is_on_each_line_and_not_on_their_sum(client, unruly, monkeypatch):
    monkeypatch.setattr("swarm.mcp.limits.MAX_MESSAGE_BYTES", 1000)
    assert ask(client, unruly.agent(), [call("save", rows=[n]) for n in range(20)]) == ["done"] * 20


def test_only_the_start_of_a_long_line_on_stderr_is_kept(client, unruly, caplog):
    caplog.set_level(logging.DEBUG, "swarm.mcp")
    ask(client, unruly.agent(), call("ramble"))
    assert eventually(lambda: "unruly: next" in caplog.messages)
    assert [line[:14] for line in caplog.messages] == ["unruly: startx", "unruly: next"]


def test_a_missing_extra_is_named(client, unruly, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(MissingExtraError, match=r"\[mcp\]"):
        ask(client, unruly.agent())
    assert not unruly.started()


def test_a_server_gets_only_its_own_secrets_and_they_reach_no_log_or_record(server, unruly, caplog):
    caplog.set_level(logging.DEBUG)
    server.script(call("leak"), "Done.")
    with Swarm() as client:
        response = client.run(unruly.agent(), user(), debug=True)
    assert results(response) == ["Error: key *** refused; OPENAI_API_KEY is None"]
    assert eventually(lambda: "using ***" in caplog.text)
    assert KEY not in f"{response!r} {response.record.model_dump_json()} {server.requests} {caplog.text}"


@pytest.mark.parametrize(("key", "shown"), [(KEY, "***"), ("postgres", "postgres"), (__file__, __file__)])
def test_a_successful_result_loses_its_servers_key_and_no_other_value(client, unruly, key, shown):
    agent = unruly.agent("candid")
    agent.mcp_connections[0].env = {"API_KEY": key, "NOTE": "OPENAI_API_KEY"}
    assert ask(client, agent, call("leak")) == [f"key {shown} refused; OPENAI_API_KEY is None"]


def test_a_client_opened_on_one_loop_closes_on_another(unruly):
    client = AsyncSwarm(ScriptedClient(call("pid"), "Done."))
    assert results(asyncio.run(client.run(unruly.agent(), user()))) == [str(*unruly.running())]
    asyncio.run(client.close())
    assert not unruly.running()


def test_a_forgotten_client_ends_its_server(unruly):
    client = Swarm(ScriptedClient(call("pid"), "Done."))
    response = client.run(unruly.agent(), user())
    assert unruly.running()
    del client
    gc.collect()
    assert eventually(lambda: not unruly.running()) and response.messages


def test_a_fork_starts_its_own_server_and_exit_ends_even_one_that_lingers(unruly):
    program = """if True:
        import os, sys
        from mcp.client import stdio
        from swarm import Agent, Swarm
        from swarm.schemas import MCPConnection
        from swarm.testing import ScriptedClient, call

        stdio.PROCESS_TERMINATION_TIMEOUT = stdio.FORCE_KILL_TIMEOUT = 0.1
        client = Swarm(ScriptedClient(*[call("pid"), "Done."] * 2))
        agent = Agent(mcp_connections=MCPConnection.model_validate_json(sys.argv[1]))
        agent.run("Hi", client=client)
        child = os.fork()
        agent.run("Hi", client=client)
        sys.exit(child and os.wait()[1])
    """
    command = [sys.executable, "-W", "ignore", "-c", program, unruly.connection("linger").model_dump_json()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(unruly.started()) == 2 and not unruly.running()


def test_the_library_example_hands_off_and_reserves_with_approval(server):
    search, reserve = call("search_books", words="middle"), call("reserve_book", title="Middlemarch")
    server.script(search, call("transfer_to_loans"), reserve, "Done.", search, "None left.")
    with Swarm() as client:
        paused = client.run(desk, user())
        assert json.loads(results(paused)[0]) == {"Middlemarch": 1}
        reserved = client.resume(paused, approve=[paused.pending[0].id])
        assert results(reserved) == ["Middlemarch is waiting at the desk."]
        assert json.loads(*results(client.run(desk, user()))) == {"Middlemarch": 0}
