"""A request that is sent again gets its first run's answer, and a user who repeats a message is heard again."""

import asyncio
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from swarm import Agent, AsyncSwarm, Human, tool
from swarm.server import Server, matching, receipts, resends, tables
from swarm.server.receipt_table import ReceiptTable
from swarm.store import Store
from swarm.store.databases import UnavailableError
from swarm.testing import call
from tests.loopback import Status
from tests.server.serving import CHAT, assistant, bearer, chat, key_is_owner, refused, until, user
from tests.server.test_disconnects import read_until, send

KEY = {"idempotency-key": "k1"}
LANGCHAIN_JS = {"user-agent": "langchainjs-openai/1.0.0 (node/v20)", "x-stainless-retry-count": "0"}
AI_SDK = {"user-agent": "ai/6.0.1 ai-sdk/provider-utils/4.0.1 runtime/node.js/20"}


def sdk_try(number):
    return {"user-agent": "OpenAI/JS 6.30.1", "x-stainless-retry-count": str(number)}


class Till:
    """Its tool numbers each payment, and returns while the till is open."""

    def __init__(self):
        self.payments, self.cancelled, self.is_open, self.model_fails = 0, 0, True, False

    async def pay(self):
        self.payments += 1
        number = self.payments
        try:
            while not self.is_open:
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return f"Payment {number}"

    def reply(self, request):
        last = request["messages"][-1]
        if last["role"] == "user":
            return call("pay")
        return Status(500) if self.model_fails else last["content"]


@pytest.fixture
def till(server, monkeypatch):
    monkeypatch.setattr(resends, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(resends, "NOTICE_SECONDS", 0.05)
    till = Till()
    server.default = till.reply
    return till


@pytest.fixture
def start(serve, till):
    def start(store=None, enabled=True, **options):
        agent = Agent(name="Triage", functions=[tool(repeatable=True)(till.pay)], enabled=enabled)
        return serve(Server(agent, AsyncSwarm(store=store), **options))

    return start


def post(web, body, headers, path=CHAT):
    return web.http.post(
        path, content=json.dumps(body), headers={"content-type": "application/json"} | headers
    )


def text(response):
    return response.json()["choices"][0]["message"]["content"]


def leave(web, till, body, headers):
    """Hangs up once the tool runs."""
    till.is_open, before = False, till.payments
    with send(web, body, headers=headers):
        until(lambda: till.payments > before)


def is_waiting(web, count=1):
    return web.app._resends._waiting == count


def join(web, till, body, headers):
    with ThreadPoolExecutor() as pool:
        response = pool.submit(post, web, body, headers)
        until(lambda: is_waiting(web) or response.done())
        till.is_open = True
    return response.result()


def said_by_user(web):
    return [
        each["content"]
        for each in web.get("/v1/conversations/c").json()["messages"]
        if each["role"] == "user"
    ]


def test_openais_client_times_out_and_its_retry_gets_the_answer(start, till, stream):
    web, till.is_open = start(), False
    create = web.sdk().with_options(timeout=0.3, max_retries=8).chat.completions.with_raw_response.create
    with ThreadPoolExecutor() as pool:
        raw = pool.submit(create, **chat(stream=stream))
        until(lambda: is_waiting(web))
        till.is_open = True
    answer = raw.result().parse()
    pieces = (
        [each.choices[0].delta.content or "" for each in answer]
        if stream
        else [answer.choices[0].message.content]
    )
    assert "".join(pieces) == "Payment 1" and till.payments == 1
    assert raw.result().headers["idempotent-replayed"] == "true"


def test_each_clients_resend_joins_the_run_on_another_server(start, till, any_store):
    one, other = start(any_store), start(any_store)
    clients = [(sdk_try(0), sdk_try(1)), (LANGCHAIN_JS, LANGCHAIN_JS), (AI_SDK, AI_SDK), (KEY, KEY)]
    for number, (first, second) in enumerate(clients, 1):
        body = chat("yes", conversation_id="c")
        leave(one, till, body, first)
        if first in (LANGCHAIN_JS, AI_SDK):  # They pause for a second or more.
            until(lambda: is_owed(one))
        assert text(join(other, till, body, second)) == f"Payment {number}"
    assert said_by_user(one) == ["yes"] * 4 and till.cancelled == 0


def is_owed(web):
    with web.app._client.store.transaction("look") as connection:
        return connection.exec_driver_sql("SELECT 1 FROM swarm_requests WHERE is_owed").first()


@pytest.mark.parametrize("headers", [sdk_try(0), AI_SDK, {}])
def test_a_user_who_says_yes_twice_is_heard_twice(start, store, headers):
    web = start(store)
    for number, body in enumerate([chat("yes", conversation_id="c")] * 2 + [chat("yes")] * 2, 1):
        assert text(post(web, body, headers)) == f"Payment {number}"


def test_a_retry_gets_the_answer_to_the_latest_yes_and_none_that_the_conversation_has_passed(start, store):
    web, yes = start(store), chat("yes", conversation_id="c")
    answers = [text(post(web, yes, sdk_try(number))) for number in (0, 0, 1, 1, 2)]
    assert answers == ["Payment 1", *["Payment 2"] * 4]
    post(web, chat("and more", conversation_id="c"), sdk_try(0))
    assert text(post(web, yes, sdk_try(1))) == "Payment 4"  # Its first try never came.


def test_a_second_yes_that_was_turned_away_runs_on_its_retry(start, till):
    web = start(max_runs=1)
    post(web, chat("yes"), sdk_try(0))
    leave(web, till, chat("other"), sdk_try(0))
    assert refused(post(web, chat("yes"), sdk_try(0))) == (429, "too_many_runs")
    assert text(join(web, till, chat("other"), sdk_try(1))) == "Payment 2"  # To wait takes no run's place.
    assert text(post(web, chat("yes"), sdk_try(1))) == "Payment 3"


def test_two_chats_that_ask_alike_at_once_each_get_a_run(start, till):
    web = start()
    for _ in range(2):
        leave(web, till, chat(), sdk_try(0))
    till.is_open = True
    assert {text(post(web, chat(), sdk_try(1))) for _ in range(2)} == {"Payment 1", "Payment 2"}


def test_a_first_try_that_its_retry_overtook_starts_nothing(start, till):
    leave(web := start(), till, chat(), sdk_try(1))
    assert text(join(web, till, chat(), sdk_try(0))) == "Payment 1"


def test_many_at_once_with_one_key_share_a_run(start, till, any_store):
    webs = [start(any_store), start(any_store)]
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda web: post(web, chat(), KEY), webs * 4))
    assert {(text(each), each.json()["id"]) for each in responses} == {
        ("Payment 1", responses[0].json()["id"])
    }


def test_a_key_is_one_owners_and_one_requests(start, store):
    web = start(store, owner=key_is_owner)
    assert text(post(web, chat(), KEY | bearer("alice"))) == "Payment 1"
    assert text(post(web, chat(), KEY | bearer("bob"))) == "Payment 2"
    assert "Payment 1" in post(web, chat(stream=True), KEY | bearer("alice")).text
    assert refused(post(web, chat("Else"), KEY | bearer("alice"))) == (422, "idempotency_key_reused")
    assert refused(post(web, chat(), {"idempotency-key": "k" * 256} | bearer("bob"))) == (
        400,
        "invalid_request",
    )
    post(web, chat(), sdk_try(0) | bearer("alice"))
    assert text(post(web, chat(), sdk_try(1) | bearer("bob"))) == "Payment 4"


def test_users_whom_only_the_context_tells_apart_do_not_get_each_others_answer(start):
    web = start(context=lambda owner, request: {"user": request.headers["x-user"]})
    post(web, chat(), sdk_try(0) | {"x-user": "alice", "traceparent": "1"})
    assert refused(post(web, chat(), sdk_try(1) | {"x-user": "bob"})) == (409, "sender_differs")
    assert text(post(web, chat(), sdk_try(1) | {"x-user": "alice", "traceparent": "2"})) == "Payment 1"


def test_a_keys_answer_outlasts_later_messages_but_not_its_conversation(start, store):
    web, body = start(store), chat("private words", conversation_id="c")
    post(web, body, {"idempotency-key": "private key"})
    post(web, chat(conversation_id="c"), {})
    assert text(post(start(store), body, {"idempotency-key": "private key"})) == "Payment 1"
    assert "private" not in str(rows(store)) and "Payment 1" in str(rows(store))
    Store(store).delete("Triage/default/c")
    assert rows(store) == []


def rows(store):
    with closing(sqlite3.connect(store.removeprefix("sqlite:///"))) as database:
        return database.execute("SELECT * FROM swarm_requests").fetchall()


def test_a_gate_that_has_closed_withholds_an_earlier_answer(start):
    context = {"member": True}
    web = start(enabled=lambda context: context["member"], context=lambda owner, request: context)
    post(web, chat(), KEY)
    context.clear()
    assert refused(post(web, chat(), KEY)) == (403, "not_enabled")


def test_a_failure_after_a_tool_is_resumed_if_stored_and_otherwise_not_run_again(start, till, store, stream):
    web, till.model_fails = start(store), True
    bodies = [chat(conversation_id="c", stream=stream), chat(stream=stream)]
    assert [refused(post(web, body, AI_SDK)) for body in bodies] == [(502, "model_error")] * 2
    till.model_fails = False
    assert "Payment 1" in post(web, bodies[0], AI_SDK).text and said_by_user(web) == ["Hi"]
    assert [refused(post(web, bodies[1], AI_SDK)) for _ in range(2)] == [(409, "request_interrupted")] * 2
    assert till.payments == 2


def test_a_failure_before_anything_was_done_is_run_again(serve, server):
    sales = Agent(name="Sales", functions=[tool(name="look", read_only=True)(lambda: "seen")])
    web = serve(Server(Agent(name="Triage", handoffs=[sales])))
    server.script(call("transfer_to_sales"), call("look"), Status(500), "Hello.")
    assert post(web, chat(), KEY).status_code == 502 and text(post(web, chat(), KEY)) == "Hello."


def test_an_outage_as_a_tool_is_about_to_begin_fails_the_request_and_not_the_tool(
    start, till, store, monkeypatch
):
    change = ReceiptTable.change

    def down_once(*given, **fields):
        monkeypatch.setattr(ReceiptTable, "change", change)
        raise UnavailableError("The disk is full.")

    web = start(store)
    monkeypatch.setattr(ReceiptTable, "change", down_once)
    assert refused(post(web, chat(), KEY)) == (503, "store_error") and not till.payments
    assert text(post(web, chat(), KEY)) == "Payment 1"


def test_a_message_that_the_provider_refused_is_refused_again(start, server, store):
    web, server.default = (
        start(store),
        Status(400, "The prompt was filtered by the content management policy."),
    )
    assert [refused(post(web, chat(conversation_id="c"), KEY)) for _ in range(2)] == [
        (400, "content_filter")
    ] * 2
    assert said_by_user(web) == ["Hi"]


def test_a_resend_of_what_the_conversation_has_passed_adds_nothing(start, till, store):
    web, till.model_fails = start(store), True
    post(web, chat(conversation_id="c"), KEY)
    till.model_fails = False
    post(web, chat("Next", conversation_id="c"), {})
    assert refused(post(web, chat(conversation_id="c"), KEY)) == (409, "request_interrupted")
    assert said_by_user(web) == ["Hi", "Next"]


def test_an_unknown_client_that_leaves_cancels_and_its_resend_repeats_nothing(start, till, monkeypatch):
    web, headers = start(), {"user-agent": "curl/8"}
    leave(web, till, chat(), headers)
    until(lambda: till.cancelled)
    till.is_open = True
    assert refused(post(web, chat(), headers)) == (409, "request_interrupted")
    monkeypatch.setattr(matching, "UNMARKED_SECONDS", 0)
    assert text(post(web, chat(), headers)) == "Payment 2"


def test_trying_again_and_again_does_not_prolong_the_refusal(start, till, monkeypatch):
    web, headers = start(), {"user-agent": "curl/8"}
    monkeypatch.setattr(matching, "UNMARKED_SECONDS", 0.5)
    leave(web, till, chat(), headers)
    until(lambda: till.cancelled)
    till.is_open = True
    until(lambda: post(web, chat(), headers).status_code == 200)
    assert till.payments == 2


def test_a_run_lasts_while_a_resend_waits_and_no_longer(start, till):
    leave(web := start(linger_seconds=0.5), till, chat(), sdk_try(0))
    with send(web, chat(), headers=sdk_try(1)):
        time.sleep(0.7)
        assert (till.payments, till.cancelled) == (1, 0)
    until(lambda: till.cancelled)


def test_leaving_a_stream_that_has_begun_stops_it_at_once(start, till, server):
    web, till.is_open = start(linger_seconds=3600), False
    server.script(["Paying.", call("pay")])
    with send(web, chat(stream=True), headers=sdk_try(0)) as caller:
        read_until(caller, b"Pay")
        until(lambda: till.payments)
    assert until(lambda: till.cancelled) == 1


def test_old_receipts_are_dropped(start, store, monkeypatch):
    monkeypatch.setattr(receipts, "MAX_IN_MEMORY", 1)
    web = start()
    assert [text(post(web, chat(), {"idempotency-key": key}))[-1] for key in "aaba"] == list("1123")
    monkeypatch.setattr(resends, "KEYLESS_SECONDS", -1)
    monkeypatch.setattr(tables, "SWEEP_SECONDS", 0)
    post(start(store), chat(), {})
    assert rows(store) == []


def test_the_approvers_requests_take_a_key_too(serve, server, till, store):
    agent = Agent(name="Triage", functions=[tool(approval=True)(till.pay)], handoffs=[Human("Desk")])
    web, staff = serve(Server(agent, AsyncSwarm(store=store), approver_token="staff")), bearer("staff")
    server.script(call("pay"), call("transfer_to_desk"))
    web.ask("Pay", conversation_id="c")
    which = {"owner": "default", "conversation_id": "c"}
    decision = which | {"approve": [web.get("/v1/pending", "staff").json()["data"][0]["pending"][0]["id"]]}
    for _ in range(2):
        assert post(web, decision, staff | KEY, "/v1/decisions").json()["stop_reason"] == "human"
        post(web, which | {"content": "Here."}, staff | {"idempotency-key": "k2"}, "/v1/desk/reply")
    assert web.get("/v1/conversations/c").json()["messages"] == [
        user("Pay"),
        assistant("Here.") | {"from_person": True},
    ]
    assert till.payments == 1
