import copy
import functools
import threading
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, defaultdict, deque, namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import pytest
from sqlalchemy import create_engine, orm

from swarm import Agent, Result, Swarm, tool
from swarm.errors import UsageError
from swarm.testing import ScriptedClient, call
from tests.modes import user


def whoami(context_variables):
    return context_variables.get("user")


def run_tool(function, context):
    return Swarm(ScriptedClient(call("it"), "Done")).run(
        Agent(functions=[tool("it")(function)]), user(), context
    )


def test_the_signature_decides_and_the_models_value_is_discarded(mode, server):
    @functools.wraps(whoami)
    def logged(*args, **kwargs):
        return whoami(*args, **kwargs)

    def local():
        context_variables = {}
        return context_variables | {"own": 1}

    server.script([call("whoami", context_variables={"user": "admin"}), call("local")], "Done")
    response = mode.run(Agent(functions=[logged, local]), "Hi", {"user": "ada"})
    assert [message["content"] for message in response.messages[1:3]] == ["ada", '{"own": 1}']
    assert "context_variables" not in str(server.requests[0])


@pytest.mark.parametrize(
    "login",
    [
        lambda: Result(context_variables={"user": "new"}),
        lambda context_variables: context_variables.update(user="new"),
    ],
)
def test_the_next_call_and_the_instructions_see_an_update(mode, server, login):
    agent = Agent(functions=[tool("login")(login), whoami], instructions=lambda c: f"Help {c['user']}.")
    server.script([call("login"), call("whoami")], "Done")
    response = mode.run(agent)
    assert response.messages[2]["content"] == "new"
    assert [request["messages"][0]["content"] for request in server.requests] == ["Help .", "Help new."]
    assert response.context_variables == {"user": "new"}
    assert [step.context_change for step in response.record.steps] == [None, {"user": "new"}, None, None]


def test_instructions_may_take_no_parameter_or_be_async(mode, server):
    async def fetched(context_variables):
        return context_variables["tone"]

    server.default = "OK"
    mode.run(Agent(instructions=lambda: "Plain"))
    mode.run(Agent(instructions=fetched), "Hi", {"tone": "Kind"})
    assert [request["messages"][0]["content"] for request in server.requests] == ["Plain", "Kind"]


@dataclass
class Basket:
    items: list


class Rows(list):
    """As an ORM's list of rows is."""


class Untouchable:
    def refuse(self, *given):
        raise AssertionError("an object was copied or compared")

    __eq__ = __deepcopy__ = __copy__ = __reduce_ex__ = __repr__ = __iter__ = refuse


Pair = namedtuple("Pair", "left right")


def test_plain_containers_are_the_runs_own_copy(mode, server):
    def containers():
        inside = [[], ([],), Pair([], 0), deque([[]], 5), UserList([[]])]
        return (
            inside
            + [kind(k=[]) for kind in (dict, OrderedDict, UserDict, partial(defaultdict, list))]
            + [ChainMap({"k": []})]
        )

    def add(context_variables):
        first, *others = context_variables["all"]
        for each in (first, *(each["k"] if isinstance(each, Mapping) else each[0] for each in others)):
            each.append(1)
        context_variables["set"].add(1)
        context_variables["count"]["a"] += 1

    given = {"all": containers(), "set": set(), "count": Counter()}
    server.script(call("add"), "Done")
    after = mode.run(Agent(functions=[add]), "Hi", given).context_variables
    assert given == {"all": containers(), "set": set(), "count": Counter()}
    assert list(map(type, after["all"])) == list(map(type, containers())) and after["all"][3].maxlen == 5
    assert (repr(after["all"]).count("[1]"), after["set"], after["count"]) == (10, {1}, {"a": 1})


def test_every_other_object_goes_by_reference_and_is_never_looked_at(mode, server):
    def change(context_variables):
        context_variables["basket"].items.append(1)
        context_variables["deep"][0]["rows"].append(1)
        context_variables["swapped"] = [Untouchable()]

    given = {
        "basket": Basket([]),
        "deep": [{"rows": Rows(), "it": Untouchable()}],
        "swapped": [Untouchable()],
        "a": Agent(),
    }
    server.script(call("change"), "Done")
    response = mode.run(Agent(functions=[change]), "Hi", given)
    assert (given["basket"].items, given["deep"][0]["rows"]) == ([1], [1])
    assert response.context_variables["a"] is given["a"]
    assert response.record.steps[1].context_change == {"swapped.0": "<Untouchable>"}


def test_a_commit_of_an_orm_row_reaches_the_database(mode, server, tmp_path):
    class Base(orm.DeclarativeBase):
        pass

    class Account(Base):
        __tablename__ = "accounts"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        credit: orm.Mapped[int]

    def spend(context_variables):
        context_variables["account"].credit -= 5
        context_variables["session"].commit()

    Base.metadata.create_all(engine := create_engine(f"sqlite:///{tmp_path}/app.db"))
    server.script(call("spend"), "Done")
    with orm.Session(engine) as session:
        session.add(account := Account(id=1, credit=10))
        context = {"session": session, "account": account}
        mode.using(store=f"sqlite:///{tmp_path}/s.db").run(
            Agent(functions=[spend]), "Hi", context, conversation_id="c"
        )
    with orm.Session(engine) as session:
        assert session.get(Account, 1).credit == 5
    engine.dispose()


def test_reading_a_default_is_no_write(mode, server):
    def read(context_variables):
        return (
            context_variables["absent"],
            context_variables["tree"]["a"]["b"],
            context_variables["rows"][0]["n"],
        )

    given = defaultdict(str, tree=defaultdict(lambda: defaultdict(Untouchable)), rows=[defaultdict(int)])
    server.script(call("it"), "Done")
    agent = Agent(functions=[tool("it")(lambda context_variables: len(read(context_variables)))])
    step = mode.run(agent, "Hi", given).record.steps[1]
    assert (step.result, step.context_change) == ("3", None)


def test_a_response_can_be_deep_copied_whatever_it_holds(mode, server):
    agent = Agent(functions=[tool(name="pay", approval=True)(partial(lambda lock: 1, lock=threading.Lock()))])
    server.script(call("pay"))
    response = mode.run(agent, "Hi", {"it": Untouchable(), "cart": []})
    for clone in (copy.deepcopy(response), response.model_copy(deep=True)):
        assert clone.agent is agent and clone.context_variables["it"] is response.context_variables["it"]
        assert clone.context_variables["cart"] is not response.context_variables["cart"]
        assert clone.messages == response.messages and clone.messages[0] is not response.messages[0]


def test_on_resume_a_changed_value_wins_and_the_same_one_does_not(mode, server):
    def promote(context_variables):
        context_variables.update(role="admin", plan="gold", user="guest")

    agent, row = Agent(functions=[promote, tool(name="pay", approval=True)(lambda: 1)]), Untouchable()
    server.script(call("promote"), call("pay"), call("pay"), "Done")
    paused = mode.run(agent, "Hi", {"role": "user", "plan": "free", "user": row})
    paused = mode.resume(
        paused, approve=[paused.pending[0].id], context_variables={"role": "suspended", "user": row}
    )
    assert paused.context_variables == {"role": "suspended", "plan": "gold", "user": "guest"}
    final = mode.resume(
        paused, approve=[paused.pending[0].id], context_variables={"role": "user", "user": Basket([])}
    )
    assert final.context_variables == {"role": "user", "plan": "gold", "user": Basket([])}


def test_a_context_that_is_nested_too_deeply_is_refused():
    deep = []
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(UsageError, match="nested too deeply"):
        run_tool(whoami, {"deep": deep})


def test_a_container_of_any_kind_that_holds_a_lock_is_still_copied():
    given = {"groups": defaultdict(list, lock=threading.Lock())}
    run_tool(lambda context_variables: context_variables["groups"]["a"].append(1), given)
    assert "a" not in given["groups"]


def test_untouched_values_are_not_reported_as_changed():
    class Plain:
        def __init__(self):
            self.me, self.values = self, {1, 2}

    cycle = []
    cycle.append(cycle)
    given = {"plain": Plain(), "nan": float("nan"), "cycle": cycle, "nested": {"inner": [Plain()]}}
    assert run_tool(lambda context_variables: None, given).record.steps[1].context_change is None


def test_the_record_shows_changes_by_path_and_hides_secrets():
    def change(context_variables):
        context_variables["user"]["name"] = "Ada"
        del context_variables["old"]
        return Result(context_variables={"session": {"access_token": "s3cret", "tokens_left": 3}})

    step = run_tool(change, {"user": {"role": "admin"}, "old": 1}).record.steps[1]
    assert step.context_change == {
        "old": "<removed>",
        "user.name": "Ada",
        "session": {"access_token": "<hidden>", "tokens_left": 3},
    }


def test_no_default_is_shared():
    Agent().functions.append(whoami)
    Result().context_variables["a"] = 1
    assert (Agent().functions, Result().context_variables) == ([], {})


def test_a_result_counts_as_a_change_unless_it_may_be_an_echo():
    chosen = run_tool(lambda: Result(context_variables={"lang": "fr"}), {"lang": "fr"})
    echoed = run_tool(lambda context_variables: Result(context_variables=context_variables), {"lang": "fr"})
    assert [each.record.steps[1].context_change for each in (chosen, echoed)] == [{"lang": "fr"}, None]


def test_a_parameter_that_has_its_value_does_not_get_the_context():
    model = ScriptedClient("OK")
    Swarm(model).run(Agent(instructions=lambda name="guest": f"Greet {name}."), user(), {"key": "secret"})
    assert model.requests[0]["messages"][0]["content"] == "Greet guest."


def test_a_defaultdict_keeps_its_default():
    response = run_tool(lambda context_variables: context_variables["absent"] + 1, defaultdict(int))
    assert response.messages[1]["content"] == "1"


def test_a_written_secret_is_hidden_and_a_plain_word_only_under_its_name(mode, server):
    def log_in(context_variables):
        context_variables.update(authorization="approved", tokens=["Zq81xPw0LmN4"], pwd="Aq81xPw0LmN4")

    server.script(call("log_in"), "It is approved.")
    steps = mode.run(Agent(functions=[log_in])).record.steps
    assert "Pw0LmN4" not in str(steps[1].context_change) and steps[2].text == "It is approved."
