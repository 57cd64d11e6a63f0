"""From the model's arguments to the function's, and from its result to the model."""

import datetime
import functools
import sqlite3

import pytest
from pydantic import BaseModel, Field

from swarm import Agent, Result, Swarm, tool
from swarm.testing import ScriptedClient, call
from tests.modes import user
from tests.tools.test_schemas import Place, Size, Stop


def answer(function, arguments=None):
    agent = Agent(functions=[tool("it")(function)])
    return Swarm(ScriptedClient(call("it", arguments), "Done")).run(agent, user()).messages[1]["content"]


def raw_call(name, arguments):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def add(a: int, b: int = 1):
    return a + b


@pytest.mark.parametrize("nothing", ["", "null", None, " "])
def test_every_spelling_of_no_arguments(mode, server, nothing):
    server.script(raw_call("ping", nothing), "Done")
    response = mode.run(Agent(functions=[tool("ping")(lambda: "pong")]))
    assert response.messages[0]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert response.messages[1]["content"] == "pong"


@pytest.mark.chat_only
def test_arguments_as_an_object_are_stored_as_text(mode, server):
    server.script(raw_call("add", {"a": 1}), "Done")
    response = mode.run(Agent(functions=[add]))
    assert response.messages[0]["tool_calls"][0]["function"]["arguments"] == '{"a": 1}'
    assert response.messages[1]["content"] == "2"


@pytest.mark.parametrize(
    "broken", ['{"a":1,"b":', '{"a":1}{"a":2}', "[1]", '{"a":NaN}', '{"a":' + "[" * 5000]
)
@pytest.mark.chat_only
def test_broken_json_is_never_run_and_never_replayed(mode, server, broken):
    server.script(call("add", broken), "Sorry")
    response = mode.run(Agent(functions=[add]))
    assert response.messages[1]["content"].startswith("Error: add was not run.")
    assert broken[:50] in response.messages[1]["content"]
    assert server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_an_illegal_name_is_answered_and_does_not_poison_the_history(mode, server):
    server.script(call("multi_tool_use.parallel"), "Sorry")
    assert "no tool named multi_tool_use.parallel" in mode.run(Agent(functions=[add])).messages[1]["content"]


def test_values_are_coerced_by_their_declared_type():
    got = {}

    def pick(
        ids: list[int], note: str, n: int, stops: list[Stop], size: Size, day: datetime.date, code: str, free
    ):
        got.update(locals())
        del got["got"]

    sent = {"ids": "[1,2]", "note": "[1,2]", "n": "2", "stops": ['{"city": "Oslo"}'], "size": "l"}
    answer(pick, sent | {"day": "2027-01-02", "code": 17, "free": [1]})
    assert got == {
        "ids": [1, 2], "note": "[1,2]", "n": 2, "stops": [Stop(city="Oslo")], "size": Size.LARGE,
        "day": datetime.date(2027, 1, 2), "code": "17", "free": [1],
    }  # fmt: skip


def test_defaults_nulls_and_unusual_parameters():
    def it(first: int, /, text: str = None, limit: int = 10, size: int = Field(3, gt=0), **extra):  # noqa: RUF013
        return [first, text, limit, size, extra]

    assert answer(it, {"first": 1, "text": None, "limit": None, "x": 2}) == '[1, null, 10, 3, {"x": 2}]'
    assert "size: Input should be greater than 0" in answer(it, {"first": 1, "size": 0})


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"a": 1, "zz": 1}, "zz: unknown argument"),
        ({}, "a: missing"),
        ({"a": "x"}, "a: Input should be a valid integer"),
        ({"a": None}, "a: Input"),
    ],
)
def test_a_bad_call_is_told_what_is_wrong_and_what_is_accepted(arguments, problem):
    said = answer(add, arguments)
    assert problem in said and said.endswith("Accepted arguments: a, b (optional).")


@pytest.mark.parametrize("amount", ['"NaN"', '"inf"', "1e999"])
def test_a_number_that_would_pass_every_limit_check_is_refused(amount):
    def pay(amount: float):
        return "paid"

    class Payment(BaseModel):
        amount: float

    def pay_all(payments: list[Payment]):
        return "paid"

    assert "was not run" in answer(pay, f'{{"amount": {amount}}}')
    assert "was not run" in answer(pay_all, f'{{"payments": [{{"amount": {amount}}}]}}')


def test_text_that_would_be_misread_is_not():
    def it(when: datetime.datetime | None = None, confirm=False):
        return [confirm, when]

    assert answer(it, {"confirm": "false"}) == "[false, null]"
    assert "ISO 8601" in answer(it, {"when": "20240101"})


def test_a_generator_is_run_to_its_end(mode, server):
    async def later():
        yield 2

    server.script([call("now"), call("later")], "Done")
    response = mode.run(Agent(functions=[tool("now")(lambda: (n for n in [1])), later]))
    assert [message["content"] for message in response.messages[1:3]] == ["[1]", "[2]"]


def test_the_model_cannot_replace_a_bound_value():
    def fetch(token, **extra):
        return token

    assert "token: unknown argument" in answer(functools.partial(fetch, token="t"), {"token": "mine"})


def test_oversized_arguments_are_refused():
    assert "over the limit" in answer(lambda text: text, {"text": "x" * 10_000_001})


class Odd(BaseModel):
    when: datetime.date


def row():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute("select 1 as n").fetchall()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"ok": True, "city": "Zürich", "x": None}, '{"ok": true, "city": "Zürich", "x": null}'),
        ([Odd(when="2027-01-02"), Place("Oslo")], '[{"when": "2027-01-02"}, {"city": "Oslo"}]'),
        ({datetime.date(2027, 1, 2): 1}, '{"2027-01-02": 1}'),
        (row(), '[{"n": 1}]'),
        (Result(value={"a": 1}), '{"a": 1}'),
        (row()[0], '{"n": 1}'),
        (None, "None"),
        (1.5, "1.5"),
        ("a\ud800\x00b", "a\ufffd\x00b"),
    ],
    ids=range(9),
)
def test_structured_results_are_json_and_the_rest_is_str(value, text):
    assert answer(lambda: value) == text
