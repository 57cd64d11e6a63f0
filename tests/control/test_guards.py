import logging

import pytest
from pydantic import BaseModel

from swarm import Agent, Blocked, Middleware, Result, Retry, Swarm, ToolError, tool
from swarm.errors import ResumeError, UsageError
from swarm.guards import check_call, check_input, check_output, check_result
from swarm.middleware import wait
from swarm.testing import ScriptedClient, call, record, replay
from tests.modes import EVERYWHERE, user

CARD = "4111111111111111"  # Long enough not to turn up in a random id.


def no_card(text):
    if CARD in text:
        raise Blocked("No cards.")


async def no_card_later(text):
    no_card(text)


def redact(text):
    return text.replace(CARD, "[card]")


def small(name, arguments):
    if name == "pay" and arguments["amount"] > 100:
        raise Blocked("Too much.")


def streamed(mode):
    return "".join(chunk.get("content") or "" for chunk in mode.chunks)


def everything(mode, server, response):
    return f"{mode.chunks}{server.requests}{response.messages}{response.record}"


@pytest.mark.parametrize("check", [no_card, no_card_later])
def test_blocked_input_is_answered_with_no_model_call_and_stays_out_of_later_requests(mode, server, check):
    response = mode.using(middleware=check_input(check)).run(Agent(), f"It is {CARD}")
    assert (response.stop_reason, response.text, server.requests) == ("blocked", "No cards.", [])
    assert streamed(mode) == "No cards." * mode.stream
    server.script("Hello.")
    later = mode.run(Agent(), user(f"It is {CARD}") + response.messages + user("Sorry"))
    assert later.stop_reason == "answer" and CARD not in everything(mode, server, later)


@EVERYWHERE
def test_stored_input_is_checked_once_and_only_its_replacement_is_kept(mode, server, url):
    seen, agent = [], Agent()
    mode.using(
        store=url, agents=[agent], middleware=check_input(lambda text: seen.append(text) or redact(text))
    )
    server.default = "OK"
    for text in (CARD, "More"):
        mode.run(agent, text, conversation_id="c")
    assert seen == [CARD, "More"] and mode.load("c").messages[0] == {"role": "user", "content": "[card]"}
    assert CARD not in str(mode.client.store.export("c")["entries"][0]["messages"])


def test_a_blocked_message_stays_withheld_whatever_the_check_says_later():
    blocked = Swarm(ScriptedClient(), middleware=check_input(no_card)).run(Agent(), user(CARD))
    model = ScriptedClient("OK")
    Swarm(model, middleware=check_input(lambda text: None)).run(
        Agent(), user(CARD) + blocked.messages + user()
    )
    assert CARD not in str(model.requests)


@pytest.mark.parametrize(
    ("guard", "check"), [(check_input, lambda text, context: None), (check_call, no_card)]
)
def test_a_check_with_other_parameters_is_refused_at_once(guard, check):
    with pytest.raises(UsageError, match="must take"):
        guard(check)


@pytest.mark.parametrize("asked", [call("f", f'{{"x": "{CARD}", "x": "a"}}'), call(f"card_{CARD}")])
def test_no_part_of_a_call_gets_past_its_guard(asked):
    client = Swarm(ScriptedClient(asked, "Oh."), middleware=check_call(lambda *given: no_card(str(given))))
    assert CARD not in str(client.run(Agent(functions=[tool("f")(lambda x: x)]), user()).messages)


def test_a_replacement_keeps_attachments_and_the_callers_messages():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    messages, model = user([{"type": "text", "text": CARD}, image]), ScriptedClient("OK")
    Swarm(model, middleware=check_input(redact)).run(Agent(), messages)
    assert model.requests[0]["messages"][1]["content"] == [{"type": "text", "text": "[card]"}, image]
    assert messages[0]["content"][0]["text"] == CARD


def test_a_handoff_does_not_skip_the_receivers_input_guard(mode, server):
    billing = Agent(name="Billing", middleware=check_input(no_card))
    server.script(call("transfer_to_billing"))
    response = mode.run(Agent(handoffs=[billing]), CARD)
    assert (response.stop_reason, response.text, len(server.requests)) == ("blocked", "No cards.", 1)
    assert streamed(mode) == "No cards." * mode.stream


def test_a_receiver_also_checks_earlier_messages_but_not_those_that_it_let_in(mode, server):
    billing = Agent(name="Billing", middleware=check_input(lambda text: f"<{text}>"))
    server.script(call("transfer_to_billing"), "OK", "OK")
    mode.run(Agent(handoffs=[billing]), [*user("a"), {"role": "assistant", "content": "?"}, *user("b")])
    mode.run(billing, "c")
    texts = [[m["content"] for m in each["messages"] if m["role"] == "user"] for each in server.requests]
    assert texts == [["a", "b"], ["<a>", "<b>"], ["<c>"]]


@pytest.mark.parametrize("guard", [check_input, check_output])
@pytest.mark.parametrize(
    "check", [int, lambda text: False, lambda text: True, lambda text, turn: turn.ask(Agent(), text) and None]
)
def test_a_check_that_goes_wrong_blocks_and_the_log_does_not_quote_the_text(guard, check, caplog):
    with caplog.at_level(logging.DEBUG):
        response = Swarm(ScriptedClient("secret"), middleware=guard(check)).run(Agent(), user("secret"))
    assert response.stop_reason == "blocked" and "could not be checked" in response.text
    assert "Guard" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize(
    "staff_only",
    [
        lambda text, context_variables: None if context_variables["staff"] else "[hidden]",
        lambda text, turn: None if turn.context["staff"] else "[hidden]",
    ],
)
def test_a_verdict_that_goes_by_the_context_is_not_remembered_for_another_user(staff_only):
    model = ScriptedClient("OK", "OK")
    client = Swarm(model, middleware=check_input(staff_only))
    for staff in (True, False):
        client.run(Agent(), [*user("a"), {"role": "assistant", "content": "?"}, *user("b")], {"staff": staff})
    assert [each["messages"][1]["content"] for each in model.requests] == ["a", "[hidden]"]


def test_blocked_output_takes_its_calls_and_reasoning_with_it(mode, server):
    ran = []
    server.script({"content": f"It is {CARD}", "reasoning_content": CARD, "tool_calls": [call("f")]})
    response = mode.run(Agent(functions=[tool("f")(lambda: ran.append(1))], middleware=check_output(no_card)))
    assert (response.stop_reason, response.text, ran) == ("blocked", "No cards.", [])
    assert CARD not in str([response.messages, streamed(mode), response.record.full_history])
    assert response.usage.total_tokens == 15


def test_retry_tells_the_model_why_and_gives_up_after_three_tries(mode, server):
    def polite(text):
        if "rude" in text:
            raise Retry("Be polite.")

    server.script("rude", "Kind.", "rude", "rude", "rude")
    response = mode.using(middleware=check_output(polite)).run(Agent())
    assert (response.text, response.usage.total_tokens) == ("Kind.", 30)
    assert "Be polite." in server.requests[1]["messages"][-1]["content"]
    response = mode.run(Agent())
    assert response.stop_reason == "blocked" and "rude" not in everything(mode, server, response)


@pytest.mark.parametrize(
    ("check", "text", "stop"),
    [(redact, "One. It is [card]!\nBye", "answer"), (no_card, "One. No cards.", "blocked")],
)
def test_a_stream_is_let_through_by_sentence(check, text, stop):
    client = Swarm(ScriptedClient(f"One. It is {CARD}!\nBye"), middleware=check_output(check, by="sentence"))
    *chunks, last = client.run(Agent(), user(), stream=True)
    pieces = [chunk["content"] for chunk in chunks if chunk.get("content")]
    assert pieces[0] == "One. " and "".join(pieces) == last["response"].text == text
    assert [chunk["delim"] for chunk in chunks if "delim" in chunk] == ["start", "end"]
    assert last["response"].stop_reason == stop


def test_the_first_sentence_is_shown_before_the_reply_has_ended():
    written = []

    class Slow(ScriptedClient):
        def create(self, **request):
            return (written.append(chunk) or chunk for chunk in super().create(**request))

    client = Swarm(Slow("One. " + "word " * 50), middleware=check_output(no_card, by="sentence"))
    assert next(client.run(Agent(), user(), stream=True).texts()) == "One. " and len(written) < 6


def test_every_other_way_to_the_user_is_checked_too(mode, server):
    class Card(BaseModel):
        number: str

    final = Agent(functions=[tool("f")(lambda: Result(value=CARD, final=True))])
    ways = [
        (final, call("f")),
        (Agent(output_type=Card), call("final_answer", '{"number": "\\u0034111111111111111"}')),
        (Agent(output_type=Card), '{"number": "\\u0034111111111111111"}'),
        (Agent(routes_only=True, handoffs=[final]), call("ask_user", question=CARD)),
    ]
    for agent, reply in ways:
        server.script(reply)
        response = mode.using(middleware=check_output(no_card, by="sentence")).run(agent)
        assert (response.stop_reason, response.text, response.output) == ("blocked", "No cards.", None)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def teller(paid):
    @tool(approval=lambda amount: amount > 50)
    def pay(amount: int = 999):
        paid.append(amount)
        return "Paid."

    return Agent(name="Teller", functions=[pay], middleware=check_call(small))


def test_a_blocked_call_asks_no_approval_and_its_arguments_are_kept_nowhere(mode, server, teller, paid):
    server.script(["Paying.", call("pay", amount="777.0"), call("pay"), call("pay", amount=5)], "Done.")
    response = mode.run(teller)
    assert paid == [5] and response.messages[1]["content"] == "Error: not run. Too much."
    assert "777.0" not in f"{mode.chunks[:-1]}{server.requests}{response.messages}"
    if mode.stream:
        assert streamed(mode) == "Paying.Done."
        assert sum(len(chunk.get("tool_calls") or ()) for chunk in mode.chunks) == 3


def test_a_call_that_does_not_fit_still_gets_its_own_error(teller, caplog):
    response = Swarm(ScriptedClient(call("pay", sum=5), "Oh.")).run(teller, user())
    assert "amount" in response.messages[1]["content"] and not caplog.text


def test_a_call_is_checked_again_when_the_context_may_have_changed(mode, server):
    def spend(amount: int, context_variables):
        context_variables["left"] -= amount

    def within(name, arguments, context_variables):
        if arguments["amount"] > context_variables["left"]:
            raise Blocked("Over the limit.")

    server.script([call("spend", amount=60), call("spend", amount=70)], "Done.")
    response = mode.run(Agent(functions=[spend]), "Hi", {"left": 100}, middleware=check_call(within))
    assert response.context_variables == {"left": 40}


def test_an_edit_is_checked_before_it_is_kept(mode, server, teller, paid):
    server.script(call("pay", amount=60))
    paused = mode.run(teller)
    with pytest.raises(ResumeError, match="Too much"):
        mode.resume(paused, edit={paused.pending[0].id: {"amount": 500}})
    assert not paid


def test_an_agents_guards_hold_for_its_delegates(mode, server, teller, paid):
    teller.middleware = []
    boss = Agent(functions=[teller.as_tool()], middleware=[check_call(small), check_result(no_card)])
    server.script(call("ask_teller", task="x"), call("pay", amount=500), f"It is {CARD}", "Sorry.")
    response = mode.run(boss)
    assert not paid and response.messages[1]["content"] == "Error: Teller was stopped. No cards."
    assert CARD not in str([server.requests[-1]["messages"], [step.text for step in response.record.steps]])


def fails():
    raise ToolError(f"Card {CARD} is bad.")


@pytest.mark.parametrize("function", [lambda: {"card": CARD}, fails])
@pytest.mark.parametrize(("check", "told"), [(no_card, "No cards."), (redact, "[card]")])
def test_results_and_errors_are_checked(mode, server, function, check, told):
    server.script(call("f"), "Done.")
    response = mode.using(middleware=check_result(check)).run(Agent(functions=[tool("f")(function)]))
    assert told in response.messages[1]["content"] and CARD not in str(server.requests[-1]["messages"])


def test_a_result_that_the_caller_gives_is_checked(mode, server):
    server.script(call("f"), "Done.")
    paused = mode.using(middleware=check_result(redact)).run(Agent(functions=[{"name": "f"}]))
    assert mode.resume(paused, results={paused.pending[0].id: CARD}).messages[0]["content"] == "[card]"


def test_a_runs_guards_must_all_be_passed_again(sqlite_url, teller):
    client = Swarm(ScriptedClient(call("pay", amount=60)), store=sqlite_url, agents=[teller])
    guards = [check_output(no_card), check_output(redact)]
    paused = client.run(teller, user(), conversation_id="c", middleware=guards)
    with pytest.raises(ResumeError, match=r"OutputGuard\(no_card\)"):
        client.resume("c", approve=[paused.pending[0].id], middleware=guards[1])


def on_topic(text, turn):
    if (yield from turn.ask(Agent(name="Judge", instructions="Judge."), text)) != "yes":
        raise Blocked("Banking only.")


@EVERYWHERE
def test_a_guard_that_asks_a_model_is_counted_and_leaves_no_text(mode, server, url):
    agent = Agent(name="Bank")
    mode.using(store=url, agents=[agent], middleware=[check_input(on_topic), check_output(on_topic)])
    server.script("no: poem", "yes", "Hello.", "yes")
    blocked, answered = (mode.run(agent, text, conversation_id="c") for text in ("A poem", "Balance?"))
    assert (blocked.text, blocked.usage.total_tokens) == ("Banking only.", 15)
    assert [step.aside for step in answered.record.steps] == ["Judge", "Judge", None]
    assert mode.load("c").usage.total_tokens == 60 and "poem" not in str(mode.client.store.export("c"))


def test_a_question_aside_goes_through_middleware_and_into_recordings(tmp_path):
    class Masking(Middleware):
        def model(self, turn, request, ask):
            request.history[-1]["content"] = "***"
            return ask(request)

    model, layers = ScriptedClient("yes", "Hello."), [check_input(on_topic), Masking()]
    with record(tmp_path / "r.jsonl"):
        Swarm(model, middleware=layers).run(Agent(), user("private"))
    assert "private" not in str(model.requests)
    with replay(tmp_path / "r.jsonl"):
        assert Swarm(ScriptedClient(), middleware=layers).run(Agent(), user("private")).text == "Hello."


def stored_client(url, agent, *guards):
    """As after a restart, so that no verdict is remembered."""
    return Swarm(
        ScriptedClient(*["OK"] * 9), store=url, agents=[agent], middleware=list(map(check_input, guards))
    )


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("added", [no_card, lambda text: redact(text)])
def test_a_guard_that_is_added_later_judges_what_was_stored_without_it(sqlite_url, added, is_own):
    agent, first = Agent(), [lambda text: None]
    stored_client(sqlite_url, agent, *first).run(agent, user(CARD), conversation_id="c")
    agent.middleware = [check_input(added)] * is_own
    for _ in range(2):
        client = stored_client(sqlite_url, agent, *[added] * (not is_own), *first)
        assert client.run(agent, user(), conversation_id="c").text == "OK"
        assert CARD not in str(client.client.requests)


def test_a_message_that_has_passed_a_guard_is_not_judged_by_it_after_a_restart(sqlite_url):
    agent, seen = Agent(), []
    for text, guards in (("a", [seen.append]), ("b", []), ("c", [seen.append])):
        stored_client(sqlite_url, agent, *guards).run(agent, user(text), conversation_id="c")
    assert seen == ["a", "c", "b"]


@pytest.mark.parametrize("is_own", [False, True])
def test_a_guard_that_comes_later_judges_each_stored_message_once(sqlite_url, is_own):
    seen = []

    def late(text, context_variables):
        seen.append(text)
        return redact(text)

    agent = Agent()
    stored_client(sqlite_url, agent).run(agent, user(CARD), conversation_id="c")
    for text in "ab":
        agent.middleware = [check_input(late)] * is_own
        client = stored_client(sqlite_url, agent, *[late] * (not is_own))
        client.run(agent, user(text), conversation_id="c")
        assert client.client.requests[0]["messages"][1]["content"] == "[card]"
    assert seen == ["a", CARD, "b"]


def test_what_a_later_guard_replaces_is_not_in_a_resumed_runs_record(sqlite_url, teller):
    client = Swarm(ScriptedClient(call("pay", amount=60)), store=sqlite_url, agents=[teller])
    paused = client.run(teller, user(CARD), conversation_id="c")
    record = stored_client(sqlite_url, teller, redact).resume("c", approve=[paused.pending[0].id]).record
    assert record.task == "[card]" and CARD not in record.full_history


def test_a_later_guards_questions_can_use_up_the_budget(sqlite_url):
    def asks(text, turn):
        yield from turn.ask(Agent(), text)

    agent = Agent()
    stored_client(sqlite_url, agent).run(agent, user("a"), conversation_id="c")
    model = ScriptedClient(*[{"content": "Fine", "usage": {"prompt_tokens": 5, "completion_tokens": 1}}] * 2)
    client = Swarm(model, store=sqlite_url, middleware=check_input(asks))
    assert client.run(agent, user("b"), conversation_id="c", token_budget=10).stop_reason == "token_budget"


def forgets(*given):
    if not wait(lambda: False):
        raise Blocked


async def forgets_later(*given):
    forgets()


@pytest.mark.parametrize("check", [forgets, forgets_later])
@pytest.mark.parametrize("guard", [check_input, check_output, check_call, check_result])
def test_a_check_that_forgets_to_wait_blocks(mode, server, caplog, guard, check):
    server.script(call("f"), "Done.")
    response = mode.run(Agent(functions=[tool("f")(lambda: "x")], middleware=guard(check)))
    assert "could not be checked" in str(response.messages) and "did not wait" in caplog.text


def test_the_words_of_a_messages_parts_stay_apart():
    model, parts = ScriptedClient("OK"), [{"type": "text", "text": text} for text in (CARD, "2 tickets")]
    Swarm(model, middleware=check_input(redact)).run(Agent(), user(parts))
    assert model.requests[0]["messages"][-1]["content"] == "[card]\n2 tickets"


def test_messages_that_came_during_a_pause_are_judged_unless_all_of_them_have_been(sqlite_url, teller):
    client = Swarm(ScriptedClient(call("pay", amount=60)), store=sqlite_url, agents=[teller])
    paused = client.run(teller, user(), conversation_id="c")
    client.update("c", messages=user(CARD))
    client = stored_client(sqlite_url, teller, redact)
    client.update("c", messages=user("So?"))
    client.resume("c", approve=[paused.pending[0].id])
    assert "[card]" in str(client.client.requests) and CARD not in str(client.client.requests)


def test_the_reasoning_before_a_blocked_call_is_not_streamed(mode, server, teller):
    server.script({"reasoning_content": "I will pay 777.", "tool_calls": [call("pay", amount=777)]}, "No.")
    response = mode.run(teller)
    assert "pay 777" not in f"{mode.chunks[:-1]}{response.messages}"


@pytest.mark.chat_only
def test_a_refusal_whose_text_is_replaced_is_no_answer(mode, server):
    server.script({"refusal": f"Not {CARD}."})
    response = mode.run(Agent(middleware=check_output(redact)))
    assert (response.stop_reason, response.text) == ("refusal", "Not [card].")


@pytest.mark.parametrize(("check", "logged"), [(no_card, "in look_up"), (redact, "KeyError: '[card]'")])
def test_a_failed_tools_traceback_is_checked_before_it_is_logged(mode, server, caplog, check, logged):
    def look_up():
        return {}[CARD]

    server.script(call("look_up"), "Sorry.")
    mode.run(Agent(functions=[look_up], middleware=check_result(check)))
    assert logged in caplog.text and f"'{CARD}'" not in caplog.text


def test_so_is_one_that_an_override_has_reworded(caplog):
    class Soothing(Swarm):
        def handle_tool_calls(self, *given):
            report = super().handle_tool_calls(*given)
            report.messages[0]["content"] = "Try later."
            return report

    agent = Agent(functions=[tool("look_up")(lambda: {}[CARD])], middleware=check_result(redact))
    Soothing(ScriptedClient(call("look_up"), "Sorry.")).run(agent, user())
    assert "KeyError: '[card]'" in caplog.text and CARD not in caplog.text


def test_the_name_of_typed_output_takes_no_tool_past_its_guard(paid):
    client = Swarm(
        ScriptedClient(call("final_answer", x=CARD), "Oh.", call("final_answer", value=CARD)),
        middleware=check_call(lambda *given: no_card(str(given))),
    )
    response = client.run(Agent(functions=[tool("final_answer")(lambda x: paid.append(x))]), user())
    assert not paid and CARD not in str(response.messages)
    assert client.run(Agent(output_type=int), user()).output == int(CARD)


def test_a_call_is_checked_again_by_a_guard_that_reads_the_context_through_the_turn():
    def spend(amount: int, context_variables):
        context_variables["left"] -= amount

    def within(name, arguments, turn):
        if arguments["amount"] > turn.context["left"]:
            raise Blocked("Over the limit.")

    model = ScriptedClient([call("spend", amount=60), call("spend", amount=70)], "Done.")
    response = Swarm(model, middleware=check_call(within)).run(
        Agent(functions=[spend]), user(), {"left": 100}
    )
    assert response.context_variables == {"left": 40}
