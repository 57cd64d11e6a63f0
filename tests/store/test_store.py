import asyncio
import json
import logging
import runpy
import socket
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest
from sqlalchemy import text

from swarm import Agent, AsyncSwarm, Swarm
from swarm.errors import BusyError, StoreError, UnknownConversationError, UsageError
from swarm.store import Store
from swarm.testing import ScriptedClient, call
from tests.modes import user
from tests.postgres import outage
from tests.store import shop

AGENT = Agent(name="A")


def say(store, conversation_id, message="Hi"):
    return Swarm(ScriptedClient("OK"), store=store).run(AGENT, user(message), conversation_id=conversation_id)


def sql(store, statement, **values):
    with store.engine.begin() as connection:
        result = connection.execute(text(statement), values)
        return result.all() if result.returns_rows else None


def test_list_export_and_delete(store):
    odd = "x'; DROP TABLE swarm_entries; -- %s ../é"
    for name in ("old", odd, "old"):
        say(store, name)
    assert [each.id for each in store.list()] == ["old", odd]
    (latest,) = store.list(limit=1)
    assert latest.created < latest.updated
    exported = json.loads(json.dumps(store.export(odd)))
    assert (exported["format"], exported["entries"][0]["messages"], len(exported["steps"])) == (3, user(), 1)
    store.delete("old")
    assert sql(store, "SELECT DISTINCT conversation_id FROM swarm_entries") == [(odd,)]
    with pytest.raises(UnknownConversationError):
        store.read("old")


def test_a_running_conversation_is_not_deleted_and_keeps_its_lock_through_close(store, url):
    say(store, "c")
    journal = store.journal("c")
    journal.open()
    store.close()
    with pytest.raises(BusyError):
        Store(url).delete("c")
    journal.close()
    journal.close()
    store.close()
    store.delete("c")


@pytest.mark.parametrize("bad", ["", "x" * 257, "a\0", "a\nb", "\ud800", 7])
def test_a_bad_id_is_refused_without_touching_the_disk(bad, sqlite_url, tmp_path):
    with pytest.raises(UsageError, match="conversation id is a str"):
        say(Store(sqlite_url), bad)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "bad",
    [
        "swarm.db",
        "sqlite://",
        "sqlite:///:memory:",
        "mysql://u:hunter2@127.0.0.1/d",
        "postgresql://u:p@hunter2@127.0.0.1/d",
    ],
)
def test_a_bad_url_is_refused(bad):
    with pytest.raises(UsageError) as refusal:
        Store(bad)
    assert "hunter2" not in str(refusal.value)


def test_an_unreachable_database_is_named_without_its_password(caplog):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        place, secret = f"127.0.0.1:{unheard.getsockname()[1]}/d", "hunter2"
        for url in (f"postgresql://u:{secret}@{place}", f"postgres://u@{place}?password={secret}"):
            with pytest.raises(StoreError, match=f"Could not open the store in .*{place}") as failure:
                say(Store(url), "c")
            assert (
                secret
                not in "".join(traceback.format_exception(failure.value)) + repr(Store(url)) + caplog.text
            )


def test_a_wrong_path_or_file_is_reported_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("Not a database. " * 20)
    for name, problem in (("missing/swarm.db", "unable to open"), ("notes", "not a database")):
        with pytest.raises(StoreError, match=problem):
            say(Store(f"sqlite:///{tmp_path}/{name}"), "c")
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_reading_a_mistyped_url_creates_nothing(store, tmp_path):
    for read in (store.export, store.delete, Swarm(store=store).load):
        with pytest.raises(UnknownConversationError, match="nothing has been stored in"):
            read("c")
    assert store.list() == [] and not store.exists() and not list(tmp_path.iterdir())
    say(Store(store.database.url.render_as_string(hide_password=False)), "c")
    assert store.export("c")["id"] == "c"


def test_every_spelling_of_a_path_shares_its_locks_and_leaves_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    journal = Store("sqlite:///swarm.db").journal("c")
    journal.open()
    Path("link.db").symlink_to("swarm.db")
    with pytest.raises(BusyError):
        say(Store(f"sqlite:///{tmp_path}/link.db"), "c")
    journal.close()
    assert list(Path("swarm.db-locks").iterdir()) == []


def test_a_newer_format_is_refused_and_left_alone(store):
    say(store, "c")
    sql(store, "UPDATE swarm_conversations SET format = 4")
    for attempt in (lambda: say(store, "c"), lambda: store.export("c")):
        with pytest.raises(StoreError, match=r"stored in format 4.*Upgrade"):
            attempt()
    assert sql(store, "SELECT count(*) FROM swarm_entries") == [(2,)]


def test_a_damaged_row_is_reported(store):
    say(store, "c")
    sql(store, "UPDATE swarm_entries SET entry = '{' WHERE position = 1")
    with pytest.raises(StoreError, match="'c' is damaged"):
        say(store, "c")


def test_a_message_that_is_not_json_is_refused(store):
    with pytest.raises(StoreError, match=r"only plain JSON.*date"):
        say(store, "c", [{"type": "text", "text": "Hi", "sent": date.today()}])
    assert store.list() == []


def test_a_write_that_fails_on_its_second_statement_changes_nothing_and_holds_no_lock(store, url, tmp_path):
    client = Swarm(ScriptedClient(call("refund", item="c"), "Done."), store=store)
    paused = client.run(shop.billing, user(), {"ledger": tmp_path / "ledger"}, conversation_id="c")
    before = store.export("c"), store.list()

    write, spoilt = store.database.write, (text("INSERT INTO nowhere VALUES (1)"), {})
    store.database.write = lambda statements: write([*statements[:-1], spoilt])
    with pytest.raises(StoreError, match="Could not write to conversation 'c'"):
        client.resume(paused, approve=[paused.pending[0].id])
    with pytest.raises(StoreError, match="Could not write to conversation 'new'"):
        say(store, "new")
    assert (store.export("c"), store.list()) == before and shop.lines(tmp_path / "ledger") == []
    Swarm(client.client, store=url).resume(paused, approve=[paused.pending[0].id])
    assert shop.lines(tmp_path / "ledger") == ["c"]


def test_eight_stores_open_one_new_database_at_once(url):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: say(url, str(number)), range(8)))
    assert len(Store(url).list()) == 8


def test_hundreds_of_conversations_are_held_at_once(url):
    async def main():
        everyone = asyncio.Barrier(300)

        async def meet():
            await everyone.wait()

        agent = Agent(functions=[meet])
        model = shop.model(lambda messages: "Met." if messages[-1]["role"] == "tool" else call("meet"))
        async with AsyncSwarm(model, store=url) as client:
            return await asyncio.gather(
                *(client.run(agent, user(), conversation_id=str(n)) for n in range(300))
            )

    assert {response.messages[-1]["content"] for response in asyncio.run(main())} == {"Met."}


def test_a_cancelled_run_lets_go_wherever_it_was(url):
    async def main():
        async with AsyncSwarm(shop.model(lambda messages: "OK"), store=url) as client:
            for delay in range(20):
                task = asyncio.create_task(client.run(AGENT, user(), conversation_id="c"))
                await asyncio.sleep(delay / 4000)
                task.cancel()
                await asyncio.wait([task])
                assert (await client.run(AGENT, user(), conversation_id="c")).stop_reason == "answer"

    asyncio.run(main())


def test_a_store_outlives_a_restart_of_postgres(postgres_url):
    store = Store(postgres_url)
    say(store, "c")
    with outage(postgres_url), pytest.raises(StoreError, match="not currently accepting"):
        say(store, "c")
    assert say(store, "c").stop_reason == "answer"


def test_a_runner_that_lost_its_lock_cannot_write_over_another(postgres_url, tmp_path):
    def overtaken(request):
        with outage(postgres_url):
            pass
        Swarm(ScriptedClient("Mine."), store=postgres_url).run(shop.clerk, user(), conversation_id="c")
        return call("charge", item="a")

    client = Swarm(ScriptedClient(overtaken), store=postgres_url, agents=[shop.clerk])
    with pytest.raises(BusyError, match="lost its lock"):
        client.run(shop.clerk, user(), {"ledger": tmp_path / "ledger"}, conversation_id="c")
    assert client.load("c").messages[-1]["content"] == "Mine." and shop.lines(tmp_path / "ledger") == []


def test_a_prompt_is_stored_once_for_a_series_of_turns(store):
    agent = Agent(instructions="A long prompt.", functions=[shop.look_up])
    model = ScriptedClient(*[call("look_up", item="x")] * 3, "Done.")
    response = Swarm(model, store=store).run(agent, user(), conversation_id="c")
    assert sql(store, "SELECT count(*) FROM swarm_entries WHERE step LIKE '%A long prompt.%'") == [(1,)]
    assert store.read("c")[1] == response.record.steps


def test_a_version_1_conversation_opens_whole_and_goes_on(store, tmp_path):
    for line in Path(__file__).with_name("version_1.jsonl").read_text().splitlines():
        ((table, row),) = json.loads(line).items()
        row = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in row.items()}
        sql(store, f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})", **row)
    kinds = {entry["kind"] for entry in store.export("v1")["entries"]}
    assert kinds == {"start", "reply", "failure", "hold", "decide", "claim", "delegate", "result", "stop"}
    client = Swarm(ScriptedClient("Done."), store=store, agents=[shop.triage])
    whole = client.load("v1")
    assert [message["role"][0] for message in whole.messages] == list("uatatuatata")
    assert (whole.agent, whole.context_variables) == (shop.billing, {"did a": True})
    assert [step.instructions for step in whole.record.steps if step.kind == "model"][:2] == ["Triage"] * 2
    assert (len(whole.record.steps), whole.pending[0].arguments) == (11, {"item": "c"})
    assert [each.id for each in store.list(pending=True)] == ["v1"]
    final = client.resume("v1", approve=[whole.pending[0].id], context_variables={"ledger": tmp_path / "l"})
    assert [message["content"] for message in final.messages] == ["done c", "Done."]


def test_the_example_waits_for_a_manager_across_restarts(server, tmp_path, monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["approval", *arguments])
        runpy.run_path(str(Path(__file__).parents[2] / "examples/approval.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    server.script(call("refund", order_id="A-17", amount=250), "It is on its way.")
    waiting = command("ask", "Refund A-17")
    assert command("inbox") == waiting
    assert command("approve", *waiting.split()[:2]) == "Paid $250.00 for 'A-17'.\nIt is on its way.\n"
    with pytest.raises(SystemExit, match="already been decided"):
        command("approve", *waiting.split()[:2])
    assert command("inbox") == ""


def test_a_dropped_stream_lets_go(store):
    next(
        Swarm(ScriptedClient("A long answer."), store=store).run(
            AGENT, user(), stream=True, conversation_id="c"
        )
    )
    assert say(store, "c").stop_reason == "answer"
