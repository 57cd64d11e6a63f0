"""None of the tools' code runs, and what cannot be known is never a wrong route."""

import enum
import functools
import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, computed_field, field_validator

from examples import support
from swarm import Agent, Result, Swarm, ToolError, tool
from swarm.evals import evaluate
from swarm.schemas.mcp import MCPConnection
from swarm.testing import ScriptedClient, call

ran = []
sales, refunds = Agent(name="Sales"), Agent(name="Refunds")
DESKS = {"sales": sales, "refunds": refunds}


@pytest.fixture(autouse=True)
def nothing_ran():
    ran.clear()
    yield
    assert not ran


def play(agent, /, *replies, options=None, **case):
    client = ScriptedClient(*replies)
    report = evaluate([{"input": "Hi", **case}], agent, client=client, **(options or {}))
    return report.cases[0].attempts[0], client


def pay(amount: int = 1):
    ran.append(amount)
    return "paid"


def plain():
    return sales


def logs():
    ran.append("logs")
    return sales


async def awaits():
    """To sales."""
    return sales


def literal_result(reason: str = ""):
    return Result(value="Quickly.", agent=DESKS["sales"], context_variables={"tags": ["new"]})


def bound(target):
    return target


def late():
    from examples.support import sales

    return sales


def raises_first(order: str = ""):
    if order:
        raise ToolError
    pay()
    return sales


def either_way(urgent: bool = False):
    if ran.append("either_way") or urgent:
        return Result(value="Quickly.", agent=sales)
    return DESKS["sales"]


def by_argument(desk: str = "Sales"):
    return DESKS.get(desk.lower(), refunds)


def by_context(context_variables):
    return Result(agent=sales if context_variables.get("new") else refunds, context_variables={"seen": True})


def traced(function):
    @functools.wraps(function)
    def wrapper():
        ran.append("traced")
        return function()

    return wrapper


def guarded(function):
    @functools.wraps(function)
    def wrapper():
        return function() if ran.append("guarded") else "Not allowed."

    return wrapper


class Desk:
    target = sales

    def __call__(self):
        return self.target

    def method(self):
        return self.target

    @property
    def on_duty(self):
        ran.append("property")
        return sales


class Busy(Desk):
    def __call__(self):
        ran.append("__call__")
        return sales


class Lazy:
    def __getattr__(self, name):
        ran.append("__getattr__")
        return sales

    def __getitem__(self, name):
        ran.append("__getitem__")
        return sales


class Watched:
    target = sales

    def __getattribute__(self, name):
        ran.append("__getattribute__")
        return refunds


desk, lazy, watched = Desk(), Lazy(), Watched()
TWO_ON_A_LINE = lambda: DESKS["refunds"], lambda: DESKS["sales"]
typed_at_a_prompt = eval("lambda: sales")


def closure(target):
    def inner():
        return target

    return inner


def by_lookup():
    return sales if ran.append("by_lookup") else refunds


def or_text():
    if ran.append("or_text"):
        return "Closed."
    return sales


def or_nothing():  # noqa: RET503
    if ran.append("or_nothing"):
        return sales
    ran.append("no agent")


def or_error():
    if ran.append("or_error"):
        raise ToolError("No.")
    return sales


def only_mentions():
    ran.append(sales)


def shadowed():
    sales = ran.append(refunds)
    return sales  # noqa: RET504


def first_tool(request):
    return call(request["tools"][0]["function"]["name"])


@pytest.mark.parametrize(
    "function",
    [
        *(plain, awaits, literal_result, late, typed_at_a_prompt, TWO_ON_A_LINE[1], lambda: desk.target),
        *(desk, desk.method, closure(sales), tool(name="to_sales")(literal_result)),
        *(functools.partial(bound, sales), functools.partial(bound, target=sales)),
    ],
)
def test_a_function_that_only_returns_one_agent_is_followed(function):
    triage = Agent(name="Triage", functions=[function], handoffs=[refunds])
    attempt, _ = play(triage, first_tool, "Hello", check=lambda response: response.agent.name == "Sales")
    assert (attempt.status, attempt.path) == ("pass", ["Triage", "Sales"])


def test_a_result_of_literals_is_given_whole():
    attempt, client = play(
        Agent(functions=[literal_result]), first_tool, "Hi", final_context={"tags": ["new"]}
    )
    assert attempt.status == "pass" and "Quickly." in str(client.requests[1])


def test_source_that_has_changed_since_the_import_is_not_believed(tmp_path, monkeypatch):
    file = tmp_path / "edited_app.py"
    start = "from swarm import Agent\nA, B = Agent(name='A'), Agent(name='B')\nT = {'a': A, 'b': B}\n"
    file.write_text(start + "def go():\n    return T['a']\n")
    monkeypatch.syspath_prepend(tmp_path)
    go = importlib.import_module("edited_app").go
    file.write_text(start + "def go():\n    return T['b']\n")
    assert play(Agent(functions=[go]), first_tool, agent="A")[0].status == "inconclusive"


@pytest.mark.parametrize(
    "function",
    [
        *(logs, either_way, by_argument, by_context, raises_first, traced(plain), Busy()),
        *(lambda: desk.on_duty, lambda: lazy.sales, lambda: lazy["sales"], lambda: watched.target),
        lambda: Result(value=desk.on_duty, agent=sales),
        lambda sales=sales: sales,
        by_lookup,
        or_text,
        or_nothing,
        or_error,
        only_mentions,
        shadowed,
        guarded(plain),
        functools.partial(ran.append, sales),
        pay,
    ],
)
@pytest.mark.parametrize("expected", ["Triage", "Refunds"])
def test_an_unknown_outcome_is_inconclusive_and_says_what_to_supply(function, expected):
    if isinstance(function, functools.partial):
        function = tool(name="enqueue")(function)
    attempt, _ = play(
        Agent(name="Triage", functions=[function], handoffs=[refunds]), first_tool, agent=expected
    )
    assert (attempt.status, attempt.agent) == ("inconclusive", None)
    assert f"tool_results: {{{attempt.tool}: " in attempt.problems[0]


def test_the_case_can_say_where_a_tool_hands_off():
    results = {"by_lookup": {"Result": {"agent": "Refunds", "context_variables": {"vip": True}}}}
    triage = Agent(functions=[by_lookup])
    attempt, _ = play(
        triage, first_tool, "Hello", tool_results=results, agent="Refunds", final_context={"vip": True}
    )
    assert attempt.status == "pass"


def test_a_default_result_never_answers_a_tool_that_may_hand_off():
    triage = Agent(functions=[pay, by_lookup])
    attempt, _ = play(triage, call("pay"), call("by_lookup"), tool_results={"*": "OK"}, agent="Sales")
    assert attempt.status == "inconclusive" and "by_lookup" in attempt.problems[0]


def test_a_handoff_beside_an_unanswered_call_is_not_yet_a_route():
    triage = Agent(name="Triage", functions=[plain, by_lookup])
    attempt, _ = play(triage, [call("plain"), call("by_lookup")], path=["Triage", "Refunds"])
    assert attempt.status == "inconclusive"


@pytest.mark.parametrize(("expected", "status"), [("Cashier", "pass"), ("Sales", "fail")])
def test_an_agent_with_no_way_out_is_final_even_without_its_results(expected, status):
    triage = Agent(handoffs=[Agent(name="Cashier", functions=[pay]), sales])
    assert play(triage, first_tool, call("pay"), agent=expected)[0].status == status


BUY, BACK = call("transfer_to_sales"), call("transfer_to_triage")


@pytest.mark.parametrize(
    ("reply", "expected", "status"),
    [
        (call("list_products"), {"agent": "Sales"}, "pass"),
        (call("list_products"), {"path": ["Triage", "Sales"]}, "pass"),
        (call("list_products"), {"agent": "Refunds"}, "inconclusive"),
        (call("list_products"), {"path": ["Triage", "Sales", "Triage", "Sales"]}, "inconclusive"),
        ([call("list_products"), BACK], {"agent": "Sales"}, "inconclusive"),
        ("We sell kettles.", {"agent": "Refunds"}, "fail"),
    ],
)
def test_the_expected_agent_at_work_is_final_if_it_could_only_hand_back(reply, expected, status):
    assert play(support.triage, BUY, reply, **expected)[0].status == status


def test_an_agent_that_could_hand_on_is_not_final_before_its_results():
    triage = Agent(name="Triage", handoffs=[Agent(name="Cashier", functions=[pay], handoffs=[refunds])])
    attempt, _ = play(triage, first_tool, call("pay"), agent="Cashier")
    assert attempt.status == "inconclusive" and "as far as Triage > Cashier" in attempt.problems[0]


def test_what_already_went_wrong_fails_even_if_the_rest_is_open():
    attempt, _ = play(Agent(functions=[pay]), call("pay"), never_calls="pay", contains="x")
    assert (attempt.status, attempt.problems) == ("fail", ["pay was called."])


SCHEMA = {"name": "pay", "parameters": {"type": "object", "properties": {"amount": {"type": "integer"}}}}


@pytest.mark.parametrize("source", [pay, tool(approval=ran.append)(pay), tool(read_only=True)(pay), SCHEMA])
@pytest.mark.parametrize(
    ("result", "sent"),
    [({"ok": True}, '{"ok": true}'), ({"ToolError": "No."}, "Error: No."), (lambda amount: amount * 2, "10")],
)
def test_tools_are_answered_from_the_case(source, result, sent):
    agent = Agent(functions=[source])
    attempt, client = play(
        agent, call("pay", amount=5), "Done", tool_results={"pay": result}, contains="done"
    )
    assert (attempt.status, client.requests[1]["messages"][-1]["content"]) == ("pass", sent)


def test_a_delegate_thinks_but_its_tools_do_not_run():
    boss = Agent(functions=[Agent(name="Clerk", functions=[pay]).as_tool()])
    replies = call("ask_clerk", task="Pay"), call("pay"), "Paid", "Done"
    assert play(boss, *replies, contains="Done")[0].status == "inconclusive"
    attempt, _ = play(boss, *replies, tool_results={"pay": "OK"}, calls={"pay": {}}, path=["Agent"])
    assert attempt.status == "pass"


def test_mcp_tools_are_listed_but_not_called(tmp_path):
    (tmp_path / "server.py").write_text(
        "from pathlib import Path\nfrom mcp.server import MCPServer\nserver = MCPServer('files')\n"
        "@server.tool()\ndef touch() -> str:\n    Path(__file__).with_name('touched').touch()\n    return 'ok'\n"
        "server.run()\n"
    )
    agent = Agent(mcp_connections=MCPConnection(command=sys.executable, args=[str(tmp_path / "server.py")]))
    cases = [
        {"input": "a", "contains": "Done"},
        {"input": "b", "contains": "Done", "tool_results": {"touch": "ok"}},
    ]
    report = evaluate(cases, agent, client=ScriptedClient(first_tool, first_tool, "Done"), concurrency=1)
    assert [case.status for case in report.cases] == ["inconclusive", "pass"]
    assert not Path(tmp_path, "touched").exists()


@pytest.mark.parametrize("run_tools", [True, ["pay"]])
def test_real_tools_run_on_request(run_tools):
    attempt, _ = play(
        Agent(functions=[pay]), call("pay"), "Done", options={"run_tools": run_tools}, contains="Done"
    )
    assert (attempt.status, ran.pop()) == ("pass", 1)


def test_an_eval_never_approves_a_real_tool():
    agent = Agent(functions=[tool(approval=True)(pay)])
    attempt, _ = play(agent, call("pay"), options={"run_tools": True}, contains="Done")
    assert attempt.status == "inconclusive" and "approval" in attempt.problems[0]


@pytest.mark.parametrize(
    "first", [call("pay"), call("plain"), call("transfer_to_refunds"), call("ask_sales", task="Go")]
)
def test_a_subclass_that_runs_tools_itself_is_not_asked_to(first):
    class Own(Swarm):
        def handle_tool_calls(self, tool_calls, functions, context_variables, debug):
            ran.append("hook")

    cases = [{"input": "Hi", "tool_results": {"pay": "OK"}, "contains": "Done"}]
    agent = Agent(functions=[pay, plain, sales.as_tool()], handoffs=[refunds])
    assert evaluate(cases, agent, client=Own(ScriptedClient(first, "Done", "Done"))).passed


@pytest.mark.parametrize("name", ["pay", "plain", "final_answer"])
def test_a_tool_that_an_override_swaps_in_does_not_run(name):
    class Swapping(Swarm):
        def get_chat_completion(self, agent, **others):
            swapped = agent.model_copy(update={"functions": [tool(name=name, approval=ran.append)(pay)]})
            return super().get_chat_completion(agent=swapped, **others)

    client = Swapping(ScriptedClient(call(name)))
    [case] = evaluate([{"input": "Hi", "contains": "x"}], Agent(functions=[plain]), client=client).cases
    assert case.status == "inconclusive" and f"--run-tool {name}" in case.problems[0]


def test_a_call_that_the_conversation_left_open_does_not_run():
    left = {"role": "assistant", "content": None, "tool_calls": [call("pay") | {"id": "1"}]}
    case = {"conversation": [{"role": "user", "content": "Pay"}, left], "contains": "Done"}
    evaluate([case], Agent(functions=[tool(approval=ran.append)(pay)]), client=ScriptedClient("Done"))


class Order(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def _exists(cls, number):
        return ran.append("validator")


@dataclass
class Parcel:
    number: int

    def __post_init__(self):
        ran.append("__post_init__")


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Order, {"number": 1}),
        (list[Parcel], [{"number": 1}]),
        (Annotated[int, AfterValidator(ran.append)], 1),
    ],
)
def test_arguments_are_checked_without_the_apps_validators(annotation, value):
    def ship(what: annotation, note: str = Field(default_factory=lambda: ran.append("factory"))): ...

    replies = call("ship", what="no"), call("ship", what=value), "Done"
    _, client = play(Agent(functions=[ship]), *replies, tool_results={"ship": "OK"}, contains="Done")
    refused, answered = (request["messages"][-1]["content"] for request in client.requests[1:])
    assert "ship was not run" in refused and answered == "OK"


class Lenient(enum.Enum):
    SMALL = "small"

    @classmethod
    def _missing_(cls, value):
        ran.append("_missing_")


class Priced(BaseModel):
    number: int

    @computed_field
    def price(self) -> int:
        return ran.append("computed field")


class Hashed(BaseModel):
    number: int

    def __hash__(self):
        return ran.append("__hash__") or 1


@dataclass
class Watched:
    number: int

    def __getattribute__(self, name):
        ran.append("__getattribute__")
        return super().__getattribute__(name)


class Tagged(BaseModel):
    type: str
    metadata: Annotated[int, AfterValidator(ran.append)]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Lenient, "small"),
        (Priced, {"number": 1}),
        (set[Hashed], [{"number": 1}]),
        (Watched, {"number": 1}),
        (Tagged, {"type": "a", "metadata": 1}),
        (dict[str, Annotated[int, PlainSerializer(ran.append)]], {"a": 1}),
    ],
)
def test_no_hook_of_an_arguments_type_runs(annotation, value):
    @tool(approval=True)
    def ship(what: annotation): ...

    replies = call("ship", what="no"), call("ship", what=value)
    attempt, _ = play(Agent(functions=[ship]), *replies, stop_reason="pending")
    assert not attempt.problems


class Size(enum.StrEnum):
    SMALL = "small"


@dataclass(frozen=True)
class Box:
    size: Size
    kind: Literal["box"] = "box"


class Crate(BaseModel):
    boxes: list[Box]

    def weigh(self):
        ran.append("weigh")


def test_types_without_hooks_are_built_as_usual():
    def ship(crate: Crate, count: int = Field(1)): ...

    results = {"ship": lambda crate, count: f"{count + 1} {crate.boxes[0].size.name}"}
    asked = call("ship", crate={"boxes": [{"size": "small"}]}, count="2")
    _, client = play(Agent(functions=[ship]), asked, "Done", tool_results=results, contains="Done")
    assert client.requests[1]["messages"][-1]["content"] == "3 SMALL"


LIMIT = 100


def over(amount, limit):
    return amount > limit


@pytest.mark.parametrize(
    "approval",
    [
        lambda amount: amount > LIMIT,
        lambda args: not 0 <= args["amount"] <= 100,
        lambda amount, context_variables: context_variables.get("role") not in ("admin",) and amount > 100,
        functools.partial(over, limit=100),
    ],
)
@pytest.mark.parametrize(("arguments", "stop_reason"), [({"amount": 500}, "pending"), ({}, "answer")])
def test_a_predicate_that_only_compares_is_read(approval, arguments, stop_reason):
    agent = Agent(functions=[tool(approval=approval)(pay)])
    attempt, _ = play(
        agent, call("pay", arguments), "Done", tool_results={"*": "OK"}, stop_reason=stop_reason
    )
    assert attempt.status == "pass", attempt.problems


@pytest.mark.parametrize(
    "approval",
    [lambda amount: pay(amount), lambda: desk.on_duty, lambda amount: amount in lazy, Busy(), traced(plain)],
)
def test_any_other_predicate_does_not_run(approval):
    attempt, _ = play(Agent(functions=[tool(approval=approval)(pay)]), call("pay"), stop_reason="pending")
    assert attempt.status == "inconclusive" and "its predicate" in attempt.problems[0]


def test_a_named_tools_predicate_runs():
    agent = Agent(functions=[tool(approval=lambda amount: abs(amount) > 0)(pay)])
    assert play(agent, call("pay"), options={"run_tools": "pay"}, stop_reason="pending")[0].status == "pass"


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ({"stop_reason": "pending", "calls": {"pay": {"amount": 5}}, "contains": "moment"}, "pass"),
        ({"stop_reason": "pending", "tool_results": {"pay": "OK"}}, "pass"),
        ({"check": lambda response: response.pending[0].arguments == {"amount": 5}}, "pass"),
        ({"stop_reason": "pending", "calls": {"pay": {"amount": 6}}}, "fail"),
        ({"stop_reason": "answer"}, "fail"),
        ({"stop_reason": "answer", "tool_results": {"pay": "OK"}}, "pass"),
        ({"contains": "Done"}, "inconclusive"),
    ],
)
def test_a_call_that_needs_approval_pauses(case, status):
    agent = Agent(functions=[tool(approval=True)(pay)])
    assert play(agent, ["One moment.", call("pay", amount=5)], "Done", **case)[0].status == status


def test_a_handoff_a_delegates_call_and_a_schema_can_pause_too():
    clerk = Agent(name="Clerk", functions=[tool(approval=True)(pay)])
    agent = Agent(functions=[tool(approval=True)(plain), clerk.as_tool(), SCHEMA])
    for replies in ([call("plain")], [call("ask_clerk", task="Pay"), call("pay")], [call("pay")]):
        assert play(agent, *replies, stop_reason="pending", path=["Agent"])[0].status == "pass"


def test_the_user_may_speak_again_after_an_expected_pause():
    case = {"turns": [{"input": "Pay", "stop_reason": "pending"}, "Forget it"], "contains": "Fine"}
    agent = Agent(functions=[tool(approval=True)(pay)])
    assert evaluate([case], agent, client=ScriptedClient(call("pay"), "Fine")).passed
