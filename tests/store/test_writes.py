"""How long a tool's write to the context holds, and what of the caller's is stored: nothing."""

import json
from collections import deque
from enum import Enum

import pytest

from swarm import Agent, Middleware, Result, tool
from swarm.testing import call
from tests.modes import EVERYWHERE

pytestmark = EVERYWHERE
Role = Enum("Role", "USER SUSPENDED")


@pytest.fixture
def talk(restart, server):
    """One message to a stored conversation, in which `write` runs as a tool. Returns the context after it."""

    def talk(given, write=None, conversation_id="c"):
        def change(context_variables):
            returned = write(context_variables)
            return returned if isinstance(returned, Result) else None

        server.script(*[call("change")] * bool(write), "OK")
        return (
            restart()
            .run(Agent(functions=[change]), "Hi", given, conversation_id=conversation_id)
            .context_variables
        )

    return talk


def test_a_write_holds_until_the_caller_passes_another_value_and_then_is_gone(talk):
    talk({"role": "user", "other": 1}, lambda context: context.update(role="admin"))
    later = [{"role": "user", "other": 2}, {}, {"role": "user"}, {"role": "suspended"}, {"role": "user"}, {}]
    assert [talk(given).get("role") for given in later] == [
        "admin",
        "admin",
        "admin",
        "suspended",
        "user",
        None,
    ]


def test_siblings_undo_nothing_and_a_parent_that_is_no_dict_does(talk):
    talk(
        {"user": {"role": "a", "otp": 1}},
        lambda context: (context["user"].update(city="Oslo"), context["user"].pop("otp")),
    )
    assert talk({"user": {"role": "b", "otp": 1}}) == {"user": {"role": "b", "city": "Oslo"}}
    assert talk({"user": {"otp": 2}}) == {"user": {"otp": 2, "city": "Oslo"}}
    assert talk({"user": None}) == {"user": None} and talk({}) == {}


def test_writes_inside_a_tools_own_value_go_with_it(talk):
    talk({}, lambda context: context.update(user={"name": "Ada"}))
    talk({}, lambda context: context["user"].update(role="admin"))
    assert talk({}) == {"user": {"name": "Ada", "role": "admin"}}
    assert talk({"user": {"name": "Bob"}}) == {"user": {"name": "Bob"}}


def test_an_enum_counts_by_its_value_and_a_new_object_always_wins(talk):
    talk({"role": Role.USER, "row": object()}, lambda context: context.update(role="admin", row="mine"))
    assert talk({"role": Role.USER, "row": (row := object())}) == {"role": "admin", "row": row}
    assert talk({"role": Role.SUSPENDED})["role"] is Role.SUSPENDED


def orgs():
    return [{"id": n, "code": f"PRIVATE-{n}", "tags": [f"PRIVATE-TAG-{n}"]} for n in (1, 2, 3)]


EDITS = [
    lambda rows: rows[1].update(selected=True),
    lambda rows: rows.append({"id": 9}),
    lambda rows: (rows.insert(0, "new"), rows.pop()),
    lambda rows: (rows.reverse(), rows[0]["tags"].insert(0, "x"), rows[2].pop("code")),
    lambda rows: rows.__setitem__(slice(None), [row | {"seen": row["id"]} for row in rows[1:]]),
]


def test_edits_of_the_callers_list_hold_and_store_none_of_its_items(talk, store):
    for number, edit in enumerate(EDITS):
        edit(expected := orgs())
        talk({"orgs": orgs()}, lambda context, edit=edit: edit(context["orgs"]), f"c{number}")
        assert talk({"orgs": orgs()}, None, f"c{number}") == {"orgs": expected}
        assert "PRIVATE" not in json.dumps(store.export(f"c{number}"))


def test_a_result_that_echoes_the_callers_list_stores_only_what_it_adds(talk, store):
    talk(
        {"cart": ["PRIVATE"]},
        lambda context: Result(context_variables=context | {"cart": [*context["cart"], "tea"]}),
    )
    assert talk({"cart": ["PRIVATE"]}, lambda context: context["cart"].append("jam")) == {
        "cart": ["PRIVATE", "tea", "jam"]
    }
    assert talk({}) == {"cart": ["tea", "jam"]} and "PRIVATE" not in json.dumps(store.export("c"))
    assert talk({"cart": ["changed"]}) == {"cart": ["changed"]}


def test_feeding_the_context_back_adds_nothing_twice(talk):
    context = {"cart": []}
    for item in "abc":
        context = talk(context, lambda context, item=item: context["cart"].append(item))
    assert context == {"cart": ["a", "b", "c"]}


def test_the_callers_sets_tuples_and_deques_keep_their_edits(talk, store):
    def given():
        return {
            "set": {"PRIVATE", "b"},
            "tuple": ({"k": "PRIVATE"}, 1),
            "deque": deque(["PRIVATE", "b"], 2),
            7: {},
        }

    def edit(context):
        context["set"] ^= {"b", "c"}
        context["tuple"][0]["n"] = 1
        context["deque"].appendleft("a")
        context[7]["x"] = 1

    edit(expected := given())
    talk(given(), edit)
    assert talk(given()) == expected and "PRIVATE" not in json.dumps(store.export("c"))


def test_one_list_at_two_paths_gets_an_item_once(talk):
    def given():
        return {"a": (shared := [0]), "b": shared}

    talk(given(), lambda context: context["a"].append(1))
    assert talk(given()) == talk({"a": [0], "b": [0]}) == {"a": [0, 1], "b": [0, 1]}


def test_a_growing_list_is_stored_item_by_item(talk, store):
    talk({}, lambda context: context.update(log=["FIRST"]))
    for _ in range(3):
        talk({}, lambda context: context["log"].append("more"))
    assert json.dumps(store.export("c")["entries"]).count("FIRST") == 1 and len(talk({})["log"]) == 4


def test_digests_are_salted(talk, store):
    for name in "ab":
        talk({"pin": "1234"}, lambda context: context.update(pin=None), name)
    first, second = (
        [e["writes"][0]["over"] for e in store.export(name)["entries"] if "writes" in e] for name in "ab"
    )
    assert first != second


def test_resume_by_id_and_load_follow_the_same_rule(restart, server):
    agent = Agent(
        functions=[
            tool("up")(lambda: Result(context_variables={"role": "admin"})),
            tool("pay", approval=True)(lambda: 1),
        ]
    )
    server.script(call("up"), call("pay"), "Done")
    paused = restart().run(agent, "Hi", {"role": "user"}, conversation_id="c")
    mode = restart(agent)
    assert mode.wait(mode.client.load("c", {"role": "banned"})).context_variables == {"role": "banned"}
    assert mode.load("c").context_variables == {"role": "admin"}
    final = mode.resume("c", approve=[paused.pending[0].id], context_variables={"role": "banned"})
    assert final.context_variables == {"role": "banned"} and mode.load("c").context_variables == {}


def test_what_middleware_writes_is_kept(restart, server):
    class Counting(Middleware):
        def model(self, turn, request, ask):
            turn.context["calls"] = turn.context.get("calls", 0) + 1
            return ask(request)

    server.default = "OK"
    counts = [
        restart().run(Agent(middleware=Counting()), conversation_id="c").context_variables for _ in range(2)
    ]
    assert counts == [{"calls": 1}, {"calls": 2}]


def test_passing_back_what_a_tool_wrote_does_not_undo_it(talk):
    talk({"role": "user"}, lambda context: context.update(role="admin"))
    later = [{"role": "admin"}, {}, {"role": "user"}, {}]
    assert [talk(given).get("role") for given in later] == ["admin", "admin", "user", None]
