"""A person takes over, `update`, edited approvals, and the lists that a back office works from."""

import io
import time

import pytest
from rich.console import Console

from swarm import Agent, Blocked, Human, Swarm, tool
from swarm.errors import BusyError, PendingError, ResumeError, UnknownConversationError, UsageError
from swarm.guards import check_input
from swarm.reports import Timeline, print_timeline, timeline_html
from swarm.testing import ScriptedClient, call
from tests.modes import EVERYWHERE, user


def reply(text):
    return [{"role": "assistant", "content": text}]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def desk():
    return Human("Help desk", "A person.")


@pytest.fixture
def triage(desk, paid):
    @tool(approval=True, once=True, enabled=lambda context: context["role"] != "guest")
    def pay(amount: int):
        paid.append(amount)
        return "Paid."

    return Agent(name="Triage", functions=[pay], handoffs=[desk])


@pytest.fixture
def client(store, triage):
    return Swarm(ScriptedClient(), store=store, agents=[triage])


def pause(client, triage, name="c", context=None):
    client.client.replies += [call("pay", amount=500)]
    return client.run(triage, user(), context, conversation_id=name).pending[0].id


@EVERYWHERE
def test_a_person_takes_over_replies_and_hands_back(mode, server, restart, triage, desk):
    server.script(call("transfer_to_help_desk"), "Back again.")
    assert restart(triage).run(triage, conversation_id="c", max_turns=1).stop_reason == "human"
    waiting = restart(triage).run(triage, "Hello?", conversation_id="c")
    assert (waiting.stop_reason, waiting.agent, waiting.messages, len(server.requests)) == (
        "human",
        desk,
        [],
        1,
    )
    assert [each.id for each in mode.client.store.list(agent=desk)] == ["c"]

    replied = mode.wait(mode.client.update("c", messages=reply("Sorted."), by="Dana"))
    assert replied.messages[-1] == reply("Sorted.")[0] | {"sender": "Help desk", "by": "Dana"}
    assert (replied.stop_reason, replied.messages) == ("human", mode.load("c").messages)
    assert mode.wait(mode.client.update("c", agent="Triage")).agent is triage
    assert mode.client.store.list(agent=desk) == []
    assert mode.run(triage, "Thanks", conversation_id="c").text == "Back again."
    assert server.requests[-1]["messages"][-2] == {"role": "assistant", "content": "Sorted."}


def test_a_person_needs_no_store_and_is_no_delegate(desk):
    assert Swarm(ScriptedClient()).run(desk, user()).stop_reason == "human"
    with pytest.raises(UsageError, match="is a person"):
        desk.as_tool()


@EVERYWHERE
def test_a_message_that_comes_while_an_approval_waits_is_kept_and_said_once(mode, server, restart, triage):
    server.script(call("pay", amount=5), "Done.")
    key = restart(triage).run(triage, conversation_id="c").pending[0].id
    updated = mode.wait(mode.client.update("c", messages=reply("We are on it."), by="Dana"))
    assert updated.messages[-1]["content"] == "We are on it." and updated.pending[0].id == key
    assert restart(triage).resume("c", approve=[key]).text == "Done."
    assert [each["content"] for each in mode.load("c").messages] == [
        "Hi",
        None,
        "Paid.",
        "We are on it.",
        "Done.",
    ]
    assert server.requests[-1]["messages"][-1]["role"] == "user"


def test_a_takeover_while_an_approval_waits_leaves_the_call_to_be_decided(client, triage, desk, paid):
    key = pause(client, triage)
    taken = client.update("c", agent=desk)
    assert (taken.agent, taken.stop_reason, client.store.list(agent=desk)[0].pending) == (desk, "pending", 1)
    assert (client.resume("c", approve=[key]).stop_reason, paid) == ("human", [500])


def test_a_log_out_holds_against_the_values_that_a_resume_passes_again(client, triage, paid):
    key = pause(client, triage, context={"role": "member"})
    assert client.update("c", context_variables={"role": "guest"}).context_variables == {"role": "guest"}
    with pytest.raises(ResumeError, match="not enabled"):
        client.resume("c", approve=[key], context_variables={"role": "member"})
    assert not paid


def test_a_log_out_holds_against_an_object(client, triage):
    client.client.replies += ["OK"] * 4
    client.run(triage, user(), {"user": object()}, conversation_id="c")
    client.update("c", context_variables={"user": None})
    later = [client.run(triage, user(), {"user": object()}, conversation_id="c") for _ in range(3)]
    assert [each.context_variables["user"] for each in later] == [None] * 3


def test_a_message_costs_nobody_their_place_in_line(client, triage, desk, store):
    for name in ("a", "b"):
        pause(client, triage, name)
        client.run(desk, user(), conversation_id=f"desk {name}")
    client.update("a", messages=reply("Checking."))
    client.run(triage, user("Anyone?"), conversation_id="desk a")
    assert [each.conversation_id for each in store.pending()] == ["a", "b"]
    assert [each.id for each in store.list(agent=desk, oldest_first=True)] == ["desk a", "desk b"]


def test_one_who_takes_over_with_a_message_is_its_sender(client, triage, desk):
    client.client.replies.append("Hi.")
    client.run(triage, user(), conversation_id="c")
    assert client.update("c", messages=reply("Dana here."), agent=desk).messages[-1]["sender"] == "Help desk"
    client.run(triage, user("4111"), conversation_id="c", middleware=check_input(no_cards))
    assert client.update("c", messages=reply("Still here.")).stop_reason == "human"


def no_cards(text):
    if "4111" in text:
        raise Blocked("No cards.")


@pytest.mark.parametrize(
    ("change", "error", "text"),
    [
        ({"agent": "Nobody"}, UsageError, "no agent named 'Nobody'.*Triage"),
        ({"agent": Agent(name="Stranger")}, UsageError, "'Stranger' is unknown"),
        ({"agent": Human("Help desk")}, UsageError, "Pass that one, or its name"),
        ({"messages": reply(5)}, UsageError, "no content"),
        ({"agent": 7}, UsageError, "Expected an Agent"),
        ({"context_variables": {"db": object()}}, UsageError, "'db' cannot be stored"),
        ({"messages": "Hi"}, UsageError, "must be a list"),
        ({"messages": reply(" ")}, UsageError, "no content"),
        ({"messages": [{"role": "tool", "content": "x"}]}, UsageError, "resume"),
        ({"messages": user("4111")}, Blocked, "No cards"),
        ({"by": "a\nb"}, UsageError, "by="),
        ({"messages": []}, UsageError, "update needs"),
    ],
)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_bad_update_changes_nothing(client, triage, change, error, text):
    pause(client, triage)
    before, client.middleware = client.store.export("c"), [check_input(no_cards)]
    with pytest.raises(error, match=text):
        client.update("c", **{"messages": reply("Hello.")} | change)
    assert client.store.export("c") == before


def test_update_needs_a_conversation_that_is_there_and_idle(client, triage):
    pause(client, triage)
    with pytest.raises(UnknownConversationError):
        client.update("other", agent=triage)
    with client.store.borrowed("c") as journal, pytest.raises(BusyError):
        journal.lock()
        client.update("c", agent=triage)


@EVERYWHERE
def test_an_edit_runs_with_its_arguments_and_says_who_decided(mode, server, restart, triage, paid):
    server.script(call("pay", amount=500), "Done.", call("pay", amount=50), "Already.")
    key = restart(triage).run(triage, conversation_id="c").pending[0].id
    response = restart(triage).resume("c", edit={key: {"amount": "50"}}, by="Dana")
    step = mode.load("c").record.steps[1]
    assert (paid, step.decision, step.decided_by, step.arguments) == (
        [50],
        "edited",
        "Dana",
        '{"amount":"50"}',
    )
    assert abs(step.decided_at - time.time()) < 60 and '{"amount":"50"}' in response.messages[0]["content"]
    assert mode.run(triage, conversation_id="c").stop_reason == "answer" and paid == [50]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"amount": "lots"}, ResumeError),
        ({}, ResumeError),
        (5, UsageError),
        ({"amount": object()}, UsageError),
    ],
)
def test_an_edit_that_does_not_fit_decides_nothing(client, triage, arguments, error):
    key = pause(client, triage)
    before = client.store.export("c")
    with pytest.raises(error, match=r"amount|JSON"):
        client.resume("c", edit={key: arguments})
    assert client.store.export("c") == before


def test_show_has_who_decided_what_and_when(client, triage, desk):
    key = pause(client, triage)
    client.update(
        "c", agent=desk, messages=reply("Hello."), context_variables={"api_key": "sk-123456789"}, by="Eve"
    )
    client.resume("c", deny={key: "No."}, by="<Dana>")
    timeline, console = (
        Timeline.of_conversation("c", *client.store.read("c")),
        Console(file=io.StringIO(), width=200),
    )
    print_timeline(timeline, console)
    shown, today = console.file.getvalue(), time.strftime("%Y-%m-%d", time.gmtime())
    assert (
        f"denied by <Dana> at {today}" in shown
        and "Updated by Eve" in shown
        and "Handed to Help desk" in shown
    )
    assert "sk-123456789" not in shown and "denied by &lt;Dana&gt;" in timeline_html(timeline)


def test_the_inbox_and_the_lists_need_no_agents(client, triage, store):
    keys = [pause(client, triage, name) for name in ("a_/1", "A_/2", "ab/3", "a_/4")]
    assert [(each.conversation_id, each.id, each.arguments) for each in store.pending(limit=1, offset=1)] == [
        ("A_/2", keys[1], {"amount": 500})
    ]
    assert [each.id for each in store.pending(prefix="a_")] == [keys[0], keys[3]]
    assert [each.id for each in store.list(prefix="a", agent="Triage", offset=1)] == ["ab/3", "a_/1"]
    with pytest.raises(UsageError, match="offset"):
        store.list(offset=-1)


def test_one_customers_data_is_deleted_by_prefix(client, triage, store):
    for name in ("ada/1", "ada/2", "ada/3", "Ada/1", "adam/1"):
        pause(client, triage, name)
    for bad in (
        {"prefix": ""},
        {"prefix": " "},
        {},
        {"conversation_id": "ada/1", "prefix": "a"},
        {"prefix": 1},
    ):
        with pytest.raises(UsageError):
            store.delete(**bad)
    assert len(store.list()) == 5
    with store.borrowed("ada/1") as journal, pytest.raises(BusyError, match="2 were deleted, and 1 not"):
        journal.lock()
        store.delete(prefix="ada/")
    assert (store.delete(prefix="ada/"), store.delete(prefix="ada/")) == (1, 0)
    assert {each.id for each in store.list()} == {"Ada/1", "adam/1"}


@EVERYWHERE
def test_a_stream_can_be_refused_before_its_first_chunk(mode, server, restart, triage):
    server.script(call("pay", amount=5), "Hello.")
    restart(triage).run(triage, conversation_id="c")
    stream = mode.wait(mode.client.run(triage, user(), stream=True, conversation_id="c"))
    with pytest.raises(PendingError):
        mode.wait(stream.start())
    stream = mode.wait(mode.wait(mode.client.run(triage, user(), stream=True, conversation_id="d")).start())
    assert len(server.requests) == 1 and mode.wait(stream.start()) is stream

    async def collect():
        return [text async for text in stream.texts()]

    assert "".join(mode.wait(collect()) if mode.is_async else stream.texts()) == "Hello."
    assert stream.response.stop_reason == "answer"
