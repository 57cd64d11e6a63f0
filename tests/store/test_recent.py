"""What a process remembers of a conversation must never show, except in what it reads."""

import json
import os
import weakref
from contextlib import closing, contextmanager
from functools import partial

import pytest
from sqlalchemy import text

from swarm import Agent, Image, Middleware, Result, Swarm, tool
from swarm.history import last_exchanges, summary, token_cap
from swarm.store import Store, journal, recent
from swarm.testing import ScriptedClient, call
from tests.modes import EVERYWHERE, user
from tests.store import shop
from tests.workers.takeover import until

AGENT = Agent(name="A")


@pytest.fixture(autouse=True)
def every_conversation_is_kept(monkeypatch):
    monkeypatch.setattr(recent, "FEWEST_ENTRIES", 1)
    yield
    recent.recent.clear()


@contextmanager
def elsewhere():
    """Inside it, the store has a memory of its own, as another process has."""
    own = vars(recent.recent).copy()
    recent.recent.start_empty()
    yield
    recent.recent.clear()
    vars(recent.recent).update(own)


def say(store, *messages, name="c", agent=AGENT, **options):
    """Returns what the model was last sent of the user's."""
    sent = []
    client = Swarm(shop.model(lambda messages: sent.append(messages) or "OK"), store=store)
    for message in messages:
        client.run(agent, user(message), conversation_id=name, **options)
    return [each["content"] for each in sent[-1] if each["role"] == "user"]


def test_only_the_latest_runs_are_read_again(store, monkeypatch):
    say(store, *"abcdef")
    read, decode = [], journal.decode
    monkeypatch.setattr(journal, "decode", lambda entry: read.append(entry) or decode(entry))
    assert say(store, "g") == [*"abcdefg"] and len(read) == 4


def test_what_another_process_adds_is_seen(store):
    say(store, *"abc")
    with elsewhere():
        say(store, *"de")
        Swarm(ScriptedClient(), store=store, agents=[AGENT]).update("c", messages=user("f"))
    assert say(store, "g") == [*"abcdefg"]


@pytest.mark.parametrize("anew", ["", "x", "xbc", "xbcde"])
def test_a_conversation_that_was_deleted_and_made_anew_is_another(store, monkeypatch, anew):
    monkeypatch.setattr(journal.time, "time", lambda: 1.0)
    for number, message in enumerate("abc"):
        say(store, message, run_id=str(number))
    with elsewhere():
        store.delete("c")
        for number, message in enumerate(anew):
            say(store, message, run_id=str(number))
    assert say(store, "z") == [*anew, "z"]


def test_a_backup_that_was_restored_and_went_another_way_is_seen(store):
    say(store, *"abcd")
    with store.engine.begin() as connection:
        connection.execute(text("DELETE FROM swarm_entries WHERE position >= 2"))
    with elsewhere():
        say(store, *"xcd")
    assert say(store, "e") == [*"axcde"]


def test_namesakes_in_two_stores_stay_apart(store, tmp_path):
    with closing(Store(f"sqlite:///{tmp_path}/other.db")) as other:
        say(store, *"abc")
        assert say(other, *"xyz") == [*"xyz"] and say(store, "d") == [*"abcd"]


def spoil(messages):
    for message in messages:
        message["content"] = "spoilt"
        for each in message.get("tool_calls") or ():
            each["function"]["name"] = "spoilt"
        for inner in (message.get("images"), message.get("tool_calls")):
            if inner:
                inner.append(inner[0])


class Careless(Middleware):
    edits_requests = False

    def __init__(self):
        self.handed = []

    def model(self, turn, request, ask):
        self.handed += *turn.history, *request.history
        return ask(request)

    def event(self, turn, event):
        self.handed += [event.message] if event.message else []


@EVERYWHERE
def test_messages_that_were_handed_out_may_be_changed(mode, server, url):
    @tool(once=True)
    def photo(context_variables):
        context_variables["seen"] = ["once"]
        return Image("data:image/png;base64,AA==")

    careless = Careless()
    count = token_cap(1000, lambda message: careless.handed.append(message) or 1)
    agent = Agent(functions=[photo], middleware=[careless], history=count)
    mode.using(store=url)
    for _ in range(4):
        server.script(call("photo"), "OK")
        response = mode.run(agent, asked := user(), conversation_id="c")
        assert response.context_variables == {"seen": ["once"]}
        response.context_variables["seen"].append("spoilt")
        spoil([*asked, *response.messages, *careless.handed])
    sent = json.dumps(server.requests[-1])
    assert "spoilt" not in sent and sent.count("base64") == sent.count('"arguments"') == 4


@pytest.mark.parametrize(
    "history",
    [None, last_exchanges(2), token_cap(150), summary(150, Agent(provider=shop.model(lambda _: "Gist.")))],
)
def test_a_model_is_sent_the_same_as_by_a_new_process(store, history):
    def log_in(n: int):
        return Result(value={"password": f"hunter-{n}"}, context_variables={f"key {n % 2}": n})

    other = Agent(name="Other", functions=[log_in], history=history)
    first = other.then = Agent(name="First", handoffs=[other], history=history)

    def converse(name, between):
        seen = []
        for n in range(9):
            calls = call("transfer_to_other") | {"id": f"t{n}"}, call("log_in", n=n) | {"id": f"l{n}"}
            model = ScriptedClient(*calls, f"It was hunter-{n // 3}.")
            rule = [{"role": "system", "content": "Be brief."}] * (n == 4)
            response = Swarm(model, store=store).run(first, rule + user("Hi " * 9 * n), conversation_id=name)
            assert "hunter" not in response.record.full_history
            seen += model.requests, response.messages, response.context_variables
            between()
        return seen

    assert converse("warm", lambda: None) == converse("cold", recent.recent.clear)


def watch(histories, keep, name, earlier):
    assert earlier.state.root.history[:1] == user("Private")
    histories.append(weakref.ref(earlier.state.root.history))
    keep(name, earlier)


@pytest.mark.parametrize("ending", ["delete", "prefix", "another store", "close", "time", "next run"])
def test_a_conversations_text_leaves_the_memory(sqlite_url, ending, monkeypatch):
    monkeypatch.setattr(recent, "KEEP_SECONDS", 0.2 if ending == "time" else 60)
    store = Store(sqlite_url)
    say(store, "Private")
    say(store, "b")
    histories = []
    monkeypatch.setattr(recent.recent, "keep", partial(watch, histories, recent.recent.keep))
    say(store, "c")
    if ending == "next run":
        with elsewhere():
            store.delete("c")
    {
        "delete": lambda: store.delete("c"),
        "prefix": lambda: store.delete(prefix="c"),
        "another store": lambda: Store(sqlite_url).delete("c"),
        "close": store.close,
        "next run": lambda: say(store, "d"),
        "time": lambda: until(lambda: histories[0]() is None),
    }[ending]()
    assert histories[0]() is None


def test_the_oldest_give_way_and_a_huge_one_is_not_kept(sqlite_url, monkeypatch):
    monkeypatch.setattr(recent, "MOST_BYTES", 50_000)
    store = Store(sqlite_url)
    for name, size in {"old": 20_000, "later": 20_000, "latest": 20_000, "huge": 60_000}.items():
        say(store, "x" * size, "b", "c", name=name)
    assert [name for name in ("old", "later", "latest", "huge") if recent.recent.take(name)] == [
        "later",
        "latest",
    ]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_with_nothing_and_its_turns_are_seen(store):
    say(store, *"abc")
    if not (child := os.fork()):
        try:
            os._exit(recent.recent.take("c") is not None or say(store, *"de") != [*"abcde"])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert say(store, "f") == [*"abcdef"]
