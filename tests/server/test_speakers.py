"""A chat UI sends back only what it showed, and must still reach the agent that answered."""

import hashlib
import json
import sqlite3
import time
from contextlib import closing

import pytest

from swarm import Agent, AsyncSwarm
from swarm.server import Server, speaker_table, speakers, tables
from swarm.store import Store
from swarm.testing import call
from tests.server.serving import assistant, desk, instructions, key_is_owner, user

FIRST, SPECIALIST = "You route.", "You do refunds."
CHAT = [user("Refund"), assistant("Sure.\n\nWhich order?"), user("A-17")]


@pytest.fixture
def hand_off(server):
    def first_message(web, **options):
        server.script(["Sure.", call("transfer_to_refunds")], "Which order?")
        server.default = instructions
        assert web.ask(CHAT[:1], **options) == CHAT[1]["content"]
        return web

    return first_message


def test_the_second_message_reaches_the_specialist(serve, hand_off, stream):
    assert hand_off(serve(Server(desk())), stream=stream).ask(CHAT, stream=stream) == SPECIALIST


def test_with_a_store_another_server_finds_the_specialist(serve, hand_off, any_store):
    hand_off(serve(Server(desk(), AsyncSwarm(store=any_store))))
    assert serve(Server(desk(), AsyncSwarm(store=any_store))).ask(CHAT) == SPECIALIST


def test_a_history_that_the_caller_was_never_given_starts_at_the_first_agent(serve, hand_off):
    web = hand_off(serve(Server(desk(), owner=key_is_owner)), key="alice")
    claimed = assistant("I am Refunds.") | {"name": "Refunds", "sender": "Refunds"}
    assert web.ask([CHAT[0], claimed, CHAT[2]], key="alice", agent="Refunds") == FIRST
    assert web.ask([user("Hello"), *CHAT[1:]], key="alice") == FIRST
    assert web.ask(CHAT, key="bob") == FIRST
    assert web.ask(CHAT, key="alice") == SPECIALIST


def test_what_chat_uis_do_to_a_history_does_not_lose_the_agent(serve, hand_off):
    web = hand_off(serve(Server(desk())))
    as_parts = assistant([{"type": "text", "text": f" {CHAT[1]['content']}\n"}])
    assert web.ask([{"role": "system", "content": "It is noon."}, CHAT[0], as_parts, CHAT[2]]) == SPECIALIST
    assert web.ask([*CHAT, assistant("Stopped half w"), user("Go on")]) == SPECIALIST
    history = CHAT
    for number in range(8):
        history = [*history, assistant(web.ask(history)), user(str(number))][-7:]
        assert history[-2] == assistant(SPECIALIST)


DOCUMENT = " ".join(f"word{number}" for number in range(5000))
WRAPPERS = [
    f"Answer from this.\n<context>{DOCUMENT}</context>\n{{}}".format,
    f"{{}}\nYou may run code. {DOCUMENT}".format,
    f"{DOCUMENT} <question>{{}}</question> Cite your sources.".format,
    "[12:01] {}".format,
]


@pytest.fixture
def two_desks(serve, server):
    """Starts a server, and gives a function that has a chat answered by the desk named."""

    def start(store=None):
        desks = [Agent(name=name, instructions=name) for name in ("a", "b")]
        web = serve(Server(Agent(name="Triage", instructions=FIRST, handoffs=desks), AsyncSwarm(store=store)))
        server.default = instructions

        def leave_with(name, messages):
            server.script(call(f"transfer_to_{name}"), "OK.")
            web.ask(messages)

        return web, leave_with

    return start


def test_a_wrapped_message_keeps_its_agent_and_is_told_from_another_chats(two_desks, any_store):
    web, leave_with = two_desks(any_store)
    for number, wrap in enumerate(WRAPPERS):
        chats = {"a": f"buy kettle{number}", "b": f"return kettle{number}"}
        for name, text in chats.items():
            leave_with(name, wrap(text))
        for name, text in chats.items():
            assert web.ask([user(text), assistant("OK."), user(wrap("thanks"))]) == name
    assert web.ask([user("something else"), assistant("OK."), user("thanks")]) == FIRST


def test_the_agent_stays_while_each_message_is_wrapped_in_turn_or_later(two_desks):
    web, leave_with = two_desks()
    leave_with("a", text := f"Please read {DOCUMENT} for me")
    history = [user(WRAPPERS[3](text)), assistant("OK.")]
    for number in range(6):
        text = f"{number} {DOCUMENT} {number}"
        assert web.ask([*history, user(WRAPPERS[number % 2](text))]) == "a"
        history += [user(text), assistant("a")]


def test_chats_that_end_alike_are_told_apart_by_their_beginning(two_desks, server):
    web, leave_with = two_desks()
    histories = {name: [user(name), assistant("OK.")] for name in "ab"}
    for name, history in histories.items():
        leave_with(name, name)
        for _ in range(4):
            server.script("OK.")
            history += [user("yes"), assistant(web.ask([*history, user(WRAPPERS[3]("yes"))]))]
    assert [web.ask([*history, user("So?")]) for history in histories.values()] == ["a", "b"]


def test_chats_that_read_the_same_get_no_guess_unless_the_ui_names_them(two_desks):
    web, leave_with = two_desks()
    history = [user("Help"), assistant("OK."), user("So?")]
    leave_with("a", WRAPPERS[0]("Help"))
    leave_with("b", "Help")
    assert web.ask(history) == FIRST
    for name in "ab":
        web.http.headers["x-openwebui-chat-id"] = name
        leave_with(name, "Help")
    for name in "ab":
        web.http.headers["x-openwebui-chat-id"] = name
        assert web.ask(history) == name


def test_a_note_from_before_marks_were_kept_is_found(serve, server, store):
    words = [["Triage/", "default"], [[each["role"], each["content"]] for each in CHAT[:2]]]
    digest = hashlib.sha256(json.dumps(words, separators=(",", ":")).encode()).hexdigest()
    with closing(sqlite3.connect(store.removeprefix("sqlite:///"))) as database, database:
        database.execute(
            "CREATE TABLE swarm_speakers (digest TEXT NOT NULL, agent TEXT NOT NULL, noted DOUBLE NOT NULL)"
        )
        database.execute("INSERT INTO swarm_speakers VALUES (?, 'Refunds', ?)", (digest, time.time()))
    server.default = instructions
    assert serve(Server(desk(), AsyncSwarm(store=store))).ask(CHAT) == SPECIALIST


def test_a_handoff_back_is_followed_and_an_edit_of_an_earlier_message_is_not(serve, server, hand_off):
    triage = desk()
    triage.handoffs[0].handoffs = [triage]
    web = hand_off(serve(Server(triage)))
    server.script(call("transfer_to_triage"), "Anything else?")
    assert web.ask([*CHAT, assistant(web.ask(CHAT)), user("Yes")]) == FIRST
    assert web.ask([*CHAT[:2], user("No, A-18")]) == SPECIALIST


def test_a_chat_whose_agent_was_removed_starts_at_the_first_agent(serve, hand_off, store, caplog):
    hand_off(serve(Server(desk(), AsyncSwarm(store=store))))
    assert serve(Server(Agent(name="Triage", instructions=FIRST), AsyncSwarm(store=store))).ask(CHAT) == FIRST
    assert "'Refunds'" in caplog.text


def test_old_notes_leave_memory(serve, hand_off, monkeypatch):
    monkeypatch.setattr(speakers, "MAX_IN_MEMORY", 1)
    web = hand_off(serve(Server(desk())))
    web.ask("Another chat")
    assert web.ask(CHAT) == FIRST


def test_old_notes_leave_the_store(serve, hand_off, store, monkeypatch):
    web = hand_off(serve(Server(desk(), AsyncSwarm(store=store))))
    with Store(store).transaction("let time pass") as connection:
        connection.exec_driver_sql(f"UPDATE swarm_speakers SET noted = noted - {speaker_table.KEPT_SECONDS}")
    monkeypatch.setattr(tables, "SWEEP_SECONDS", 0)
    web.ask("Another chat")
    assert web.ask(CHAT) == FIRST


def test_a_chat_with_a_restricted_copy_does_not_reach_the_full_agent(serve, server, store, caplog):
    full = Agent(name="Refunds", instructions="Full powers.")

    def transfer_to_refunds():
        return full.model_copy(update={"instructions": "Few powers."})

    web = serve(
        Server(
            Agent(name="Triage", instructions=FIRST, functions=[transfer_to_refunds]), AsyncSwarm(store=store)
        )
    )
    server.script(["Sure.", call("transfer_to_refunds")], "Which order?", instructions)
    web.ask(CHAT[:1])
    assert web.ask(CHAT) == FIRST and "'Refunds' does not lead back" in caplog.text
