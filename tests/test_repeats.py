"""Calls that are not run because they have been."""

import pytest

from swarm import Agent, Middleware, ToolError, tool
from swarm.testing import call
from tests.modes import user


@pytest.fixture
def ran():
    return []


def paying(ran, **settings):
    def pay(amount: int, currency: str = "EUR"):
        ran.append(amount)
        if amount < 0:
            raise ToolError("Negative.")
        return f"Paid {amount}."

    return Agent(functions=[tool(**settings)(pay)])


def results(response):
    return [each["content"] for each in response.messages if each["role"] == "tool"]


@pytest.mark.parametrize("options", [{}, {"max_turns": 100}])
def test_a_fourth_call_with_one_result_is_not_run(mode, server, ran, options):
    server.script(*[call("pay", amount=5)] * 5, "Done.")
    response = mode.run(paying(ran), **options)
    assert ran == [5] * 3 and all("Go on without it" in text for text in results(response)[3:])
    assert response.record.steps[-2].error == "repeated"


def test_the_order_and_spacing_of_arguments_do_not_matter_nor_whether_the_calls_share_a_reply(
    mode, server, ran
):
    spellings = ['{"amount":5,"currency":"USD"}', '{"currency": "USD", "amount": 5}'] * 2
    server.script([call("pay", each) for each in spellings], "Done.")
    mode.run(paying(ran))
    assert ran == [5] * 3


@pytest.mark.parametrize("settings", [{"read_only": True}, {"repeatable": True}])
def test_a_marked_tool_may_be_polled(mode, server, ran, settings):
    server.script(*[call("pay", amount=5)] * 6, "Done.")
    mode.run(paying(ran, **settings))
    assert len(ran) == 6


def test_new_work_in_between_a_new_result_or_a_new_message_starts_the_count_again(mode, server, ran):
    server.script(*(call("pay", amount=amount) for amount in (5, 5, 5, 6, 5)), "Done.")
    agent = paying(ran)
    response = mode.run(agent)
    server.script(*[call("pay", amount=5)] * 3, "Done.")
    mode.run(agent, user() + response.messages + user("Again"))
    assert ran == [5, 5, 5, 6, 5, 5, 5, 5]
    numbers = iter(range(9))
    server.script(*[call("take")] * 5, "Done.")
    assert results(mode.run(Agent(functions=[tool("take")(lambda: next(numbers))]))) == list("01234")


def test_once_gives_equal_arguments_the_first_result_again(mode, server, ran):
    agent = paying(ran, once=True)
    server.script(
        [call("pay", amount=5), call("pay", amount="5", currency="EUR"), call("pay", amount=6)], "OK"
    )
    first = mode.run(agent)
    server.script(call("pay", amount=5), "OK")
    second = mode.run(agent, user() + first.messages + user("Again"))
    assert ran == [5, 6] and results(first) + results(second) == ["Paid 5.", "Paid 5.", "Paid 6.", "Paid 5."]


def test_once_lets_a_call_that_failed_or_was_denied_run_again(mode, server, ran):
    server.script(*[call("pay", amount=-1)] * 2, "OK")
    mode.run(paying(ran, once=True))
    server.script(*[call("pay", amount=5)] * 3, "OK")
    paused = mode.run(paying(ran, once=True, approval=True))
    paused = mode.resume(paused, deny=[paused.pending[0].id])
    response = mode.resume(paused, approve=[paused.pending[0].id])
    assert ran == [-1, -1, 5] and response.stop_reason == "answer"


def test_once_tells_apart_two_agents_tools_of_one_name_and_holds_for_one_that_they_share(mode, server, ran):
    def cancel_order(number: int):
        ran.append("order")

    def cancel_invoice(number: int):
        ran.append("invoice")

    history = user()
    for name, function in [("A", cancel_order), ("B", cancel_invoice), ("C", cancel_order)]:
        server.script(call("cancel", number=5), "OK")
        agent = Agent(name=name, functions=[tool("cancel", once=True)(function)])
        history += mode.run(agent, history).messages + user()
    assert ran == ["order", "invoice"]


def test_once_holds_when_the_tool_has_run_though_its_result_reads_as_a_failure(mode, server, ran):
    class Audit(Middleware):
        def call(self, turn, call, run):
            yield from run(call)
            raise ToolError("The audit log is down.")

    agent = paying(ran, once=True)
    server.script(*[call("pay", amount=5)] * 2, "OK", call("pay", amount=5), "OK")
    first = mode.run(agent, middleware=[Audit()])
    mode.run(agent, user() + first.messages + user("Again"))
    assert ran == [5]


def test_a_model_that_goes_on_repeating_is_left_only_to_answer(mode, server):
    server.script(*[call("look")] * 5, "I cannot find it.")
    mode.run(Agent(functions=[tool("look")(lambda: "Nothing.")]))
    assert [request.get("tool_choice") for request in server.requests] == [None] * 5 + ["none"]
