"""Stored conversations: whose they are, and who decides their calls."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm import Agent, AsyncSwarm, Result, Swarm, tool
from swarm.server import Server, office
from swarm.testing import call
from tests.loopback import Status
from tests.server.serving import CHAT, assistant, chat, desk, instructions, key_is_owner, refused, user

PAUSE = [call("transfer_to_refunds"), call("refund", order="private-17")]


@pytest.fixture
def refunded():
    return []


@pytest.fixture
def start(serve, store, refunded):
    @tool(approval=True)
    def refund(order: str, context_variables):
        refunded.append((order, context_variables["user"]))

    async def context(owner, request):
        return {"user": owner}

    def start(url=store, agent=None, **options):
        options = {"owner": key_is_owner, "context": context, "approver_token": "manager"} | options
        return serve(Server(agent or desk(refund), AsyncSwarm(store=url), **options))

    return start


def pause(web, server, name="c1", **options):
    server.script(*PAUSE)
    assert (
        web.ask("Refund", key="alice", conversation_id=name, **options)
        == "This request is waiting for a decision."
    )
    return web.get("/v1/pending", "manager").json()["data"][-1]["pending"][0]["id"]


def decide(web, key="manager", **decisions):
    return web.post("/v1/decisions", {"owner": "alice", "conversation_id": "c1", **decisions}, key)


def test_a_conversation_keeps_its_agent_tool_results_and_context(start, server, stream):
    def log_in():
        return Result(value="private result", context_variables={"level": 2}, agent=member)

    member = Agent(name="Member", instructions=lambda context: f"{context['user']} {context['level']}")
    agent = Agent(name="Triage", functions=[log_in])
    server.script(call("log_in"), "Welcome.", instructions)
    start(agent=agent).ask("Hi", key="alice", conversation_id="c1", stream=stream)
    web = start(agent=agent)
    assert web.ask("Who?", key="alice", conversation_id="c1", stream=stream) == "alice 2"
    assert "private result" in str(server.requests[-1])
    assert web.get("/v1/conversations/c1", "alice").json() == {
        "conversation_id": "c1",
        "agent": "Member",
        "stop_reason": "answer",
        "messages": [user("Hi"), assistant("Welcome."), user("Who?"), assistant("alice 2")],
    }


def test_an_approval_on_another_server_runs_with_the_owners_context(start, server, refunded, any_store):
    call_id = pause(start(any_store), server, stream=True)
    web = start(any_store)
    shown = {
        "id": call_id,
        "name": "refund",
        "arguments": {"order": "private-17"},
        "needs": "approval",
        "agent": "Refunds",
    }
    which = {"owner": "alice", "conversation_id": "c1"}
    assert web.get("/v1/pending", "manager").json()["data"] == [
        which | {"stop_reason": "pending", "pending": [shown]}
    ]
    server.script("Refunded.")
    assert decide(web, approve=[call_id]).json() == which | {"stop_reason": "answer", "pending": []}
    assert refunded == [("private-17", "alice")]
    assert web.get("/v1/conversations/c1", "alice").json()["messages"][-1] == assistant("Refunded.")
    assert web.get("/v1/pending", "manager").json()["data"] == []


def test_an_owner_sees_that_it_waits_but_not_the_call_and_can_add_nothing(start, server, stream):
    call_id = pause(web := start(), server)
    assert refused(again := web.post(CHAT, chat(conversation_id="c1", stream=stream), "alice")) == (
        409,
        "conversation_pending",
    )
    read = web.get("/v1/conversations/c1", "alice")
    assert (read.json()["stop_reason"], read.json()["messages"]) == ("pending", [user("Refund")])
    assert not any(word in again.text + read.text for word in ("private", "refund", call_id))


def test_only_the_approver_decides_and_the_approver_cannot_chat_or_read(start, server, refunded):
    call_id = pause(web := start(), server)
    answer = {"role": "tool", "tool_call_id": call_id, "content": "Approved"}
    assert refused(decide(web, "alice", approve=[call_id])) == (403, "approver_only")
    assert refused(web.get("/v1/pending", "alice")) == (403, "approver_only")
    assert (
        web.post(CHAT, chat(conversation_id="c1", messages=[answer, user("?")]), "alice").status_code == 400
    )
    assert refused(decide(start(approver_token=None), approve=[call_id])) == (403, "approver_only")
    assert (
        web.get("/v1/conversations/c1", "manager").status_code
        == web.post(CHAT, chat(), "manager").status_code
        == 401
    )
    assert not refunded


def test_another_owner_cannot_reach_a_conversation_by_any_name(start, server):
    pause(web := start(), server)
    for name in ("c1", "..%2Falice%2Fc1", "Triage%2Falice%2Fc1", "%00"):
        assert refused(web.get(f"/v1/conversations/{name}", "bob"))[0] == 404
    for name in ("Triage/alice/c1", "../alice/c1", "c1\n", ""):
        assert refused(web.post(CHAT, chat(conversation_id=name), "bob")) == (400, "invalid_request")
    server.script("Hello, Bob.")
    assert web.ask("Mine", key="bob", conversation_id="c1") == "Hello, Bob."
    assert server.requests[-1]["messages"][1:] == [user("Mine")]
    assert web.get("/v1/conversations/c1", "alice").json()["messages"] == [user("Refund")]


def test_other_users_of_the_store_stay_out_of_sight(start, server, store):
    pause(start(), server)
    server.script("Hi")
    Swarm(store=store).run(Agent(), [user("Hi")], conversation_id="c1")
    other = start(agent=Agent(name="Other"))
    assert other.get("/v1/pending", "manager").json()["data"] == []
    assert other.get("/v1/conversations/c1", "alice").status_code == 404


def test_a_double_click_refunds_once(start, server, refunded):
    call_id = pause(web := start(), server)
    server.script("Refunded.")
    with ThreadPoolExecutor(4) as pool:
        statuses = sorted(pool.map(lambda _: decide(web, approve=[call_id]).status_code, range(4)))
    assert statuses == [200, 409, 409, 409] and len(refunded) == 1
    assert refused(decide(web, approve=[call_id])) == (409, "already_decided")


@pytest.mark.parametrize("way", ["deny", "results"])
def test_a_denial_or_a_result_goes_to_the_model(start, server, refunded, way):
    call_id = pause(web := start(), server)
    server.script("I see.")
    assert decide(web, **{way: {call_id: "Too late"}}).json()["stop_reason"] == "answer"
    assert "Too late" in server.requests[-1]["messages"][-1]["content"] and not refunded


def test_a_bad_decision_decides_nothing(start, server, refunded):
    call_id = pause(web := start(), server)
    assert refused(decide(web, approve=[call_id, "nothing"])) == (400, "invalid_decision")
    assert refused(decide(web, approve=[call_id], deny={call_id: "No"})) == (400, "invalid_decision")
    assert refused(decide(web, approved=[call_id])) == (400, "invalid_request")
    assert refused(decide(web, approve=[call_id], owner="bob")) == (404, "conversation_not_found")
    assert refused(decide(web, approve=[call_id], owner="x" * 500)) == (400, "invalid_owner")
    assert refused(decide(start(context=None), approve=[call_id])) == (400, "invalid_decision")
    assert not refunded and web.get("/v1/pending", "manager").json()["data"]


def test_a_run_that_failed_after_its_approval_goes_on_with_no_decisions(start, server, refunded):
    call_id = pause(web := start(), server)
    server.script(Status(500), "Refunded.")
    assert refused(decide(web, approve=[call_id])) == (502, "model_error")
    assert decide(web).json()["stop_reason"] == "answer" and len(refunded) == 1


def test_the_pending_list_comes_in_pages_oldest_first(start, server, monkeypatch):
    web = start()
    for name in "abc":
        pause(web, server, name)
    monkeypatch.setattr(office, "PAGE", 2)
    pages = [web.get(f"/v1/pending?offset={offset}", "manager").json() for offset in (0, 2)]
    assert [([each["conversation_id"] for each in page["data"]], page["has_more"]) for page in pages] == [
        (["a", "b"], True),
        (["c"], False),
    ]
    assert refused(web.get("/v1/pending?offset=-1", "manager")) == (400, "invalid_request")


def test_a_waiting_call_is_listed_even_if_its_agent_was_removed(start, server):
    pause(start(), server)
    web = start(agent=Agent(name="Triage"))
    [listed] = web.get("/v1/pending", "manager").json()["data"]
    assert (listed["conversation_id"], listed["pending"][0]["agent"]) == ("c1", "Refunds")
    assert web.get("/v1/conversations/c1", "alice").json()["stop_reason"] == "pending"


def test_a_conversation_whose_agent_was_removed_is_refused_and_stays_whole(start, server, refunded):
    call_id = pause(start(), server)
    web = start(agent=Agent(name="Triage"))
    for decision in ({"approve": [call_id]}, {"deny": {call_id: "No"}}, {}):
        response = decide(web, **decision)
        assert refused(response) == (409, "agent_removed") and "former_names=['Refunds']" in response.text
    response = web.post(CHAT, chat(conversation_id="c1"), "alice")
    assert refused(response) == (409, "agent_removed") and "Refunds" not in response.text
    server.script("Refunded.")
    assert decide(start(), approve=[call_id]).status_code == 200 and len(refunded) == 1


def test_an_id_needs_a_store_and_only_new_messages(start, serve):
    assert refused(serve(Server(desk())).post(CHAT, chat(conversation_id="c1"))) == (400, "no_store")
    resent = chat(conversation_id="c1", messages=[user("Hi"), assistant("Hello"), user("Again")])
    assert "only the new" in start().post(CHAT, resent, "alice").json()["error"]["message"]


def test_a_store_failure_does_not_show_where_the_store_is(start, tmp_path):
    response = start(f"sqlite:///{tmp_path}/missing/private.db").post(
        CHAT, chat(conversation_id="c1"), "alice"
    )
    assert refused(response) == (503, "store_error") and "private" not in response.text
