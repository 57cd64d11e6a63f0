"""Stored runs in every mode on SQLite, and in two on PostgreSQL. `restart` stands for a new process."""

import json
import sqlite3
from datetime import date

import pytest
from pydantic import BaseModel

from swarm import Agent, CallId, Result, tool
from swarm.engine.dialogue import NOT_RUN, UNKNOWN
from swarm.errors import (
    AlreadyDecidedError,
    BusyError,
    PendingError,
    ResumeError,
    StoreError,
    UnknownConversationError,
    UsageError,
)
from swarm.testing import call
from tests.loopback import Status
from tests.modes import EVERYWHERE, user

C = {"conversation_id": "c"}
pytestmark = EVERYWHERE


class Crash(BaseException):
    """Passes through a run as a kill would: nothing more is written."""


class Booking(BaseModel):
    day: date


@pytest.fixture
def done():
    return []


@pytest.fixture
def refunds(done):
    @tool(approval=True)
    def refund(n: int):
        done.append(f"refund {n}")
        return "refunded"

    def email():
        done.append("email")
        return "sent"

    def charge(key: CallId):
        done.append(key)
        raise Crash

    return Agent(name="Refunds", functions=[refund, email, charge])


def ids(response):
    return [pending.id for pending in response.pending]


def said(messages):
    return [message["content"] for message in messages]


def test_history_agent_context_and_steps_come_back(restart, server):
    rentals = Agent(name="Rentals", instructions=lambda context_variables: f"Rent {context_variables['car']}")

    def to_rentals():
        return Result(agent=rentals, context_variables={"car": "a van"})

    triage = Agent(name="Triage", functions=[to_rentals])
    server.script(call("to_rentals"), "Which city?", "Booked.")
    first = restart().run(triage, "A car", **C)
    second = restart().run(triage, "Oslo", **C)
    assert (second.agent, said(second.messages)) == (rentals, ["Booked."])
    assert said(server.requests[-1]["messages"])[:2] == ["Rent a van", "A car"]
    whole = restart(triage).load("c")
    assert whole.messages == [*user("A car"), *first.messages, *user("Oslo"), *second.messages]
    assert whole.record.steps == first.record.steps + second.record.steps
    assert (whole.context_variables, whole.usage.total_tokens) == ({"car": "a van"}, 45)


def test_a_model_failure_after_approved_calls_repeats_nothing(restart, server, refunds, done):
    server.script([call("refund", n=5), call("email")], Status(500), "Done.")
    paused = restart().run(refunds, **C)
    assert done == [] and restart(refunds).load("c").pending == paused.pending
    with pytest.raises(Exception, match="scripted failure"):
        restart(refunds).resume("c", approve=ids(paused))
    with pytest.raises(AlreadyDecidedError):
        restart(refunds).resume(paused, approve=ids(paused))
    assert said(restart(refunds).resume("c").messages) == ["Done."]
    assert done == ["refund 5", "email"]


def test_decisions_add_up_across_restarts_and_a_denial_is_a_reply(restart, server, refunds, done, store):
    server.script([call("refund", n=1), call("refund", n=2)], "One of two.")
    one, two = ids(restart().run(refunds, **C))
    assert [each.pending for each in store.list(pending=True)] == [2]
    assert ids(restart(refunds).resume("c", approve=[one])) == [two] and done == []
    assert [each.pending for each in store.list(pending=True)] == [1]
    final = restart(refunds).resume("c", deny={two: "Too late."})
    assert said(final.messages)[:2] == ["refunded", "The call was denied and did not run. Too late."]
    assert done == ["refund 1"] and store.list(pending=True) == []


def test_a_new_message_while_pending_is_refused_and_decides_nothing(restart, server, refunds, store):
    server.script(call("refund", n=1))
    paused = restart().run(refunds, **C)
    before = store.export("c")
    with pytest.raises(PendingError, match=ids(paused)[0]):
        restart().run(refunds, "Yes, approved!", **C)
    assert store.export("c") == before


def test_a_tool_message_settles_its_call_once(restart, server, refunds, done, store):
    server.script(call("refund", n=1), "Fine.")
    (pending,) = restart().run(refunds, **C).pending
    answer = [{"role": "tool", "tool_call_id": pending.tool_call_id, "content": "Paid in cash."}]
    assert said(restart().run(refunds, answer, **C).messages) == ["Paid in cash.", "Fine."]
    before = store.export("c")
    with pytest.raises(ResumeError, match="answers no pending call"):
        restart().run(refunds, answer, **C)
    assert done == [] and store.export("c") == before


def test_an_approval_inside_a_delegate_lasts(restart, server, refunds, done, store):
    boss = Agent(name="Boss", functions=[refunds.as_tool("ask")])
    server.script(call("ask", task="Refund 3"), call("refund", n=3), "Refunded 3.", "All set.")
    (pending,) = restart().run(boss, **C).pending
    assert pending.agent == "Refunds" and len(store.list(pending=True)) == 1
    final = restart(boss).resume("c", approve=[pending.id])
    assert (said(final.messages), final.agent, done) == (["Refunded 3.", "All set."], boss, ["refund 3"])
    assert said(server.requests[2]["messages"])[1:] == ["Refund 3", None, "refunded"]


def test_a_claimed_call_has_an_unknown_outcome_and_a_stable_id(restart, server, refunds, done):
    server.script([call("charge"), call("email")], "Let me check.")
    with pytest.raises(Crash):
        restart().run(refunds, **C)
    final = restart(refunds).resume("c")
    step = final.record.steps[0]
    assert said(server.requests[-1]["messages"])[-2:] == [UNKNOWN, "sent"]
    assert step.error == "outcome unknown" and done == [step.step_id, "email"]


def test_a_new_message_after_a_crash_runs_nothing_that_was_left(restart, server, refunds, done):
    server.script([call("charge"), call("email")], "Hello again.")
    with pytest.raises(Crash):
        restart().run(refunds, **C)
    restart().run(refunds, "Hello?", **C)
    assert said(server.requests[-1]["messages"])[-3:] == [UNKNOWN, NOT_RUN, "Hello?"] and len(done) == 1


def test_a_read_only_call_runs_again_after_a_crash(restart, server, done):
    @tool(read_only=True)
    def look(key: CallId):
        done.append(key)
        if len(done) == 1:
            raise Crash
        return "seen"

    agent = Agent(functions=[look])
    server.script(call("look"), "Done.")
    with pytest.raises(Crash):
        restart().run(agent, **C)
    assert said(restart(agent).resume("c").messages) == ["seen", "Done."] and done[0] == done[1]


def test_a_run_id_adds_its_messages_once(restart, server, refunds, done):
    server.script(call("email"), Status(500), "Sent.", "Bye.")
    with pytest.raises(Exception, match="scripted failure"):
        restart().run(refunds, run_id="r1", **C)
    again, after_the_end = (restart().run(refunds, run_id="r1", **C) for _ in range(2))
    assert said(again.messages) == said(after_the_end.messages) == [None, "sent", "Sent."]
    restart().run(refunds, "Thanks", run_id="r2", **C)
    with pytest.raises(ResumeError, match="has gone on since"):
        restart().run(refunds, run_id="r1", **C)
    with pytest.raises(UsageError, match="run_id must be a str"):
        restart().run(refunds, run_id=3, **C)
    assert said(restart(refunds).load("c").messages) == ["Hi", None, "sent", "Sent.", "Thanks", "Bye."]
    assert done == ["email"]


def test_only_changes_are_stored_and_they_lie_over_the_callers_values(restart, server, store):
    def edit(context_variables):
        context_variables["user"]["city"] = "Oslo"
        del context_variables["draft"]

    agent, handle = Agent(functions=[edit]), sqlite3.connect(":memory:")
    server.script(call("edit"), "Saved.", "Hi.")
    restart().run(agent, "Hi", {"user": {"role": "admin"}, "token": "t0p", "draft": 1, "db": handle}, **C)
    later = restart().run(agent, "Hi", {"user": {"role": "guest"}, "token": "new", "draft": 1}, **C)
    assert later.context_variables == {"user": {"role": "guest", "city": "Oslo"}, "token": "new"}
    assert not any(secret in json.dumps(store.export("c")) for secret in ("admin", "t0p"))
    handle.close()


def test_a_missing_context_key_is_refused_before_the_approval_is_spent(restart, server, refunds, done):
    server.script(call("refund", n=1), "Done.")
    paused = restart().run(refunds, "Hi", {"tenant": "a"}, **C)
    with pytest.raises(ResumeError, match="missing now: tenant"):
        restart(refunds).resume("c", approve=ids(paused))
    restart(refunds).resume("c", approve=ids(paused), context_variables={"tenant": "a"})
    assert done == ["refund 1"]


def test_a_value_that_would_change_is_refused_and_the_result_is_kept(restart, server):
    values = [(1, 2), {1: "a"}, date(2027, 1, 1), float("nan"), {"deep": [b""]}]

    def write(at: int):
        return Result(value="written", context_variables={"bad": values[at], "good": at})

    agent = Agent(functions=[write])
    restart(agent)
    for at in range(len(values)):
        server.script(call("write", at=at))
        with pytest.raises(StoreError, match="write wrote context variable 'bad'"):
            restart().run(agent, **C)
    whole = restart(agent).load("c")
    assert (whole.context_variables, whole.messages[-1]["content"]) == ({"good": 4}, "written")


def test_resume_keeps_the_options(restart, server, refunds):
    server.script(call("refund", n=1), call("email"))
    paused = restart().run(refunds, max_turns=2, model_override="small", token_budget=float("inf"), **C)
    final = restart(refunds).resume("c", approve=ids(paused))
    assert (final.stop_reason, server.requests[-1]["model"]) == ("max_turns", "small")


def test_typed_output_survives_a_pause_and_a_load(restart, server, refunds):
    server.script(call("refund", n=1), call("final_answer", day="2027-03-01"))
    paused = restart().run(refunds, output_type=Booking, **C)
    final = restart(refunds).resume("c", approve=ids(paused))
    assert final.output == restart(refunds).load("c").output == Booking(day=date(2027, 3, 1))


def test_an_output_type_without_a_name_must_be_passed_again(restart, server, refunds, done):
    class Local(BaseModel):
        n: int

    server.script(call("refund", n=1), call("final_answer", n=1))
    paused = restart().run(refunds, output_type=Local, **C)
    with pytest.raises(ResumeError, match="Pass output_type= again"):
        restart(refunds).resume("c", approve=ids(paused))
    assert done == []
    assert restart(refunds).resume("c", approve=ids(paused), output_type=Local).output == Local(n=1)


def test_a_held_conversation_is_busy_and_can_still_be_read(restart, server, refunds, store):
    server.script("One.", "Two.")
    mode = restart(refunds)
    mode.run(refunds, **C)
    for holder in (store.journal("c"), mode.client.store.journal("c")):
        holder.open()
        with pytest.raises(BusyError, match="'c' is busy"):
            mode.run(refunds, **C)
        assert len(mode.load("c").messages) == 2
        holder.close()
    assert said(mode.run(refunds, **C).messages) == ["Two."]


def test_nul_and_lone_surrogates_come_back(restart, server):
    odd = "a\0b \ud83d \\ud83d é 😀"

    def keep():
        return Result(value=odd, context_variables={"nul\0": "\0"})

    agent = Agent(name="N\0", instructions=odd, functions=[keep])
    server.script([call("keep"), call("keep", text=odd)], odd)
    response = restart().run(agent, odd, **C)
    whole = restart(agent).load("c")
    assert whole.messages == user(odd) + response.messages and whole.context_variables == {"nul\0": "\0"}
    assert whole.record.steps == response.record.steps


def test_unknown_ids_and_agent_names_change_nothing(restart, server, refunds, store):
    server.script(call("refund", n=1))
    paused = restart().run(refunds, **C)
    before, mode = store.export("c"), restart(Agent(name="Other"))
    for attempt in (mode.load, mode.resume, store.export, store.delete):
        with pytest.raises(UnknownConversationError, match="no conversation 'nope'"):
            attempt("nope")
    with pytest.raises(UsageError, match=r"agent 'Refunds'.*it knows: Other"):
        mode.resume("c", approve=ids(paused))
    assert store.export("c") == before
