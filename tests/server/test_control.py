"""Gates, guards, people and renames, over HTTP."""

import pytest

from swarm import Agent, AsyncSwarm, Human, tool
from swarm.guards import check_input
from swarm.server import Server
from swarm.testing import call
from tests.control.test_guards import CARD, no_card
from tests.server.serving import (
    CHAT,
    assistant,
    bearer,
    chat,
    instructions,
    key_is_owner,
    refused,
    until,
    user,
)

ALICES = {"owner": "alice", "conversation_id": "c"}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def start(serve, store, paid):
    @tool(approval=True)
    def pay(amount: int):
        paid.append(amount)

    def start(context=None, **fields):
        billing = Agent(name="Billing", instructions="billing", enabled=lambda context: not context["out"])
        fields = {"name": "Triage", "instructions": "triage"} | fields
        triage = Agent(functions=[pay], handoffs=[Human("Desk"), billing], **fields)
        client = AsyncSwarm(store=store, middleware=check_input(no_card))
        return serve(Server(triage, client, owner=key_is_owner, approver_token="staff", context=context))

    return start


def test_a_person_lists_reads_replies_and_hands_back(start, server, stream):
    web = start()
    server.script(call("transfer_to_desk"), instructions)
    assert (
        web.ask("Help", key="alice", conversation_id="c", stream=stream) == "A person will answer you here."
    )
    [waiting] = web.get("/v1/desk?agent=Desk", "staff").json()["data"]
    assert waiting.items() >= (ALICES | {"agent": "Desk"}).items()
    assert web.get("/v1/desk/conversation", "staff", params=ALICES).json()["messages"] == [user("Help")]
    assert web.post("/v1/desk/reply", ALICES | {"content": "Here.", "by": "Dana"}, "staff").status_code == 200
    reply = assistant("Here.") | {"from_person": True}
    assert web.get("/v1/conversations/c", "alice").json()["messages"] == [user("Help"), reply]
    for path, body in [
        ("hand_back", {"agent": "Nobody"}),
        ("reply", {"content": " "}),
        ("hand_back", {"by": ""}),
    ]:
        assert web.post(f"/v1/desk/{path}", ALICES | body, "staff").status_code == 400
    assert web.post("/v1/desk/hand_back", ALICES, "staff").json()["agent"] == "Triage"
    assert web.get("/v1/desk", "staff").json()["data"] == []
    assert refused(web.get("/v1/desk/conversation", "staff", params=ALICES)) == (409, "not_with_a_person")
    assert web.ask("Thanks", key="alice", conversation_id="c") == "triage"


def test_the_desk_is_closed_to_users(start):
    web = start()
    tries = [web.get(path, "alice") for path in ("/v1/desk", "/v1/desk/conversation")]
    tries += [web.post(f"/v1/desk/{path}", ALICES, "alice") for path in ("reply", "hand_back")]
    assert {refused(each) for each in tries} == {(403, "approver_only")}


def test_a_chat_with_no_id_is_not_left_with_a_person_or_a_disabled_agent(start, server):
    context = {}
    web = start(lambda owner, request: context)
    for target in ("desk", "billing"):
        server.script(call(f"transfer_to_{target}"), *[instructions] * (1 + (target == "billing")))
        first = web.ask(target, key="alice")
        context["out"] = target == "billing"
        assert web.ask([user(target), assistant(first), user("So?")], key="alice") == "triage"


def test_an_owner_deletes_only_their_own_conversation(start, server):
    web, server.default = start(), "Hi."
    web.ask("Hi", key="alice", conversation_id="c")
    assert web.http.delete("/v1/conversations/c", headers=bearer("bob")).status_code == 404
    assert web.http.delete("/v1/conversations/c", headers=bearer("alice")).json()["deleted"]
    assert web.get("/v1/conversations/c", "alice").status_code == 404


def test_a_guard_and_a_gate_answer_in_openais_terms(start):
    [choice] = start().post(CHAT, chat(CARD), "alice").json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("No cards.", "content_filter")
    assert refused(start(enabled=False).post(CHAT, chat(), "alice")) == (403, "not_enabled")


def test_an_edit_is_decided_after_the_first_agent_was_renamed(start, server, paid):
    server.script(call("pay", amount=500), "Done.")
    start().ask("Pay", key="alice", conversation_id="c")
    web = start(name="Front", former_names=["Triage"])
    key = web.get("/v1/pending", "staff").json()["data"][0]["pending"][0]["id"]
    bad = web.post("/v1/decisions", ALICES | {"edit": {key: {"amount": "x"}}}, "staff")
    assert refused(bad) == (400, "invalid_decision")
    web.post("/v1/decisions", ALICES | {"edit": {key: {"amount": 5}}, "by": "Dana"}, "staff")
    assert paid == [5] and web.get("/v1/conversations/c", "alice").json()["messages"][-1] == assistant(
        "Done."
    )


@pytest.mark.parametrize("is_async", [False, True])
def test_a_generator_closes_what_it_opened_however_the_run_ends(start, server, stream, is_async):
    log = []

    def context(owner, request):
        log.append("open")
        try:
            yield {}
            log.append("commit")
        finally:
            log.append("close")

    async def async_context(owner, request):
        log.append("open")
        try:
            yield {}
            log.append("commit")
        finally:
            log.append("close")

    web = start(async_context if is_async else context)
    server.script(lambda request: log.append("ask") or call("pay", amount=1), "Done.")
    for _ in range(2):  # The second is refused, as the call waits.
        web.post(CHAT, chat(conversation_id="c", stream=stream), "alice")
    key = web.get("/v1/pending", "staff").json()["data"][0]["pending"][0]["id"]
    web.post("/v1/decisions", ALICES | {"approve": [key]}, "staff")
    until(lambda: log.count("close") == 3)
    assert log == ["open", "ask", "commit", "close", "open", "close", "open", "commit", "close"]
