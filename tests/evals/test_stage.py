"""Nothing with a side effect runs, and what cannot be known is never a wrong route."""

import functools
import sys
from pathlib import Path

import pytest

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
    ran.append("awaits")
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

    def method(self):
        ran.append("method")
        return self.target


def closure(target):
    def inner():
        ran.append("closure")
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
        *(plain, logs, awaits, either_way, by_argument, by_context, lambda: sales),
        *(traced(plain), Desk().method, closure(sales), tool(approval=True)(logs), functools.partial(logs)),
    ],
)
def test_a_known_handoff_is_followed_without_side_effects(function):
    triage = Agent(name="Triage", functions=[function])
    attempt, _ = play(triage, first_tool, "Hello", context={"new": True}, agent="Sales")
    assert (attempt.status, attempt.path) == ("pass", ["Triage", "Sales"])


def test_a_late_import_is_followed():
    def late():
        from examples.support import sales

        ran.append("late")
        return sales

    assert play(Agent(functions=[late]), first_tool, "Hello", agent="Sales")[0].status == "pass"


@pytest.mark.parametrize(
    "function",
    [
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


def test_context_that_a_skipped_body_would_set_is_not_held_against_the_model():
    greeter = Agent(
        name="Greeter", instructions=lambda context_variables: f"Greet {context_variables['user']}"
    )

    def log_in(context_variables):
        context_variables["user"] = ran.append("log_in")
        return greeter

    for expected in ({"final_context": {"user": "Ann"}}, {"contains": "Ann"}):
        attempt, _ = play(Agent(functions=[log_in]), first_tool, "Hello", **expected)
        assert attempt.status == "inconclusive" and "log_in was followed" in attempt.problems[0]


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


def test_a_subclass_that_runs_tools_itself_is_not_asked_to():
    class Own(Swarm):
        def handle_tool_calls(self, tool_calls, functions, context_variables, debug):
            ran.append("hook")

    cases = [{"input": "Hi", "tool_results": {"pay": "OK"}, "contains": "Done"}]
    client, agent = Own(ScriptedClient(call("pay"), "Done")), Agent(functions=[pay])
    assert evaluate(cases, agent, client=client).passed
