"""Random lives of a stored conversation, against a small model of what should hold."""

import json

import openai
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from swarm import Agent, tool
from swarm.errors import AlreadyDecidedError, PendingError, ResumeError, UsageError
from swarm.schemas.base_schemas import new_id
from swarm.testing import call
from tests.loopback import Status
from tests.modes import MODES, Mode

ABSENT = object()
CITIES = st.sampled_from(["CALLER-Oslo", "CALLER-Rome"])
CONTEXTS = st.fixed_dictionaries(
    {},
    optional={
        "role": st.sampled_from(["CALLER-user", "CALLER-banned"]),
        "user": st.fixed_dictionaries({}, optional={"city": CITIES, "age": st.integers(1, 2)}),
        "cart": st.sampled_from([[], ["CALLER-tea"], ["CALLER-tea", "CALLER-jam"]]),
    },
)
ACTIONS = [
    "talk",
    "to A",
    "to B",
    "to a copy",
    "role",
    "city",
    "add",
    "pay",
    "huge",
    "foul result",
    "FOUL",
    "outage",
]


class Expected:
    """The context, as the manual's rule gives it."""

    def __init__(self):
        self.writes = {"role": [], "city": [], "cart": []}
        """For each path: what the caller passed when a tool wrote, and what it wrote."""

    @staticmethod
    def passed(given, name):
        return given.get("user", {}).get("city", ABSENT) if name == "city" else given.get(name, ABSENT)

    def see(self, given):
        for name, writes in self.writes.items():
            now = self.passed(given, name)
            writes[:] = [(then, value) for then, value in writes if now is ABSENT or now == then]

    def write(self, given, name, value):
        self.writes[name] = [
            *(self.writes[name] if name == "cart" else ()),
            (self.passed(given, name), value),
        ]

    def values(self, given):
        role, city = (
            self.writes[name][-1][1] if self.writes[name] else self.passed(given, name)
            for name in ("role", "city")
        )
        return role, city, given.get("cart", []) + [item for _, item in self.writes["cart"]]


class Life(RuleBasedStateMachine):
    def __init__(self, server, url):
        super().__init__()
        self.server, self.url, self.id, self.mode = server, url, new_id(), None
        self.holder, self.waiting, self.spent, self.expected = "A", None, [], Expected()
        self.said, self.paid, self.approved, self.given = [], [], [], {}
        self.restart("sync", False)
        server.default = self.provider

    def provider(self, request):
        sent = json.dumps(request["messages"])
        if "FOUL" in sent:
            return Status(400, "Blocked by the content management policy.")
        if len(sent) > 100_000:
            return Status(400, "This model's maximum context length is 9 tokens.")
        self.speaker, self.sent = request["messages"][0]["content"], sent
        return self.script.pop() if self.script else "Done."

    def agents(self, renamed):
        def write(name: str, value: str, context_variables):
            if name == "role":
                context_variables["role"] = value
            elif name == "city":
                context_variables["user"]["city"] = value
            else:
                context_variables["cart"].append(value)

        def pay(number: str):
            self.paid.append(number)

        def go(name: str):
            return agents[name] if name in agents else agents["B"].model_copy(update={"instructions": "copy"})

        def fetch(huge: bool):
            return "x" * 150_000 if huge else "FOUL"

        functions = [write, go, fetch, tool("send" if renamed else "pay", approval=True)(pay)]
        agents = {name: Agent(name=name, instructions=name, functions=functions) for name in "AB"}
        return agents["A"]

    @rule(name=st.sampled_from(MODES), renamed=st.booleans())
    def restart(self, name, renamed):
        self.teardown()
        self.first, self.renamed = self.agents(renamed), renamed
        self.mode = Mode(name, store=self.url, agents=[self.first])

    @rule(action=st.sampled_from(ACTIONS), given=CONTEXTS)
    def send(self, action, given):
        text = f"{action} {len(self.said)}"
        if action in ("city", "add"):  # The tool writes inside what the caller passed.
            given = {"user": {}, "cart": []} | given
        self.script = {
            "to A": [call("go", name="A")],
            "to B": [call("go", name="B")],
            "to a copy": [call("go", name="copy")],
            "pay": [call("send" if self.renamed else "pay", number=text)],
            "huge": [call("fetch", huge=True)],
            "foul result": [call("fetch", huge=False)],
            "outage": [Status(500)],
            **{name: [call("write", name=name, value=text)] for name in ("role", "city", "add")},
        }.get(action, [])
        failures = {
            "to a copy": UsageError,
            "FOUL": openai.BadRequestError,
            "outage": openai.InternalServerError,
        }
        if failure := PendingError if self.waiting else failures.get(action):
            with pytest.raises(failure):
                self.mode.run(self.first, text, given, conversation_id=self.id)
        else:
            response = self.mode.run(self.first, text, given, conversation_id=self.id)
        if self.waiting:
            return
        self.said.append(text)
        self.see(given)
        if action in ("role", "city", "add"):
            self.expected.write(given, {"add": "cart"}.get(action, action), text)
        self.holder = action[-1] if action in ("to A", "to B") else self.holder
        if action == "pay":
            self.waiting = response.pending[0]
        elif not failure:
            self.check(response)
            assert all(earlier in self.sent for earlier in self.said if earlier.startswith("talk"))

    @precondition(lambda self: self.waiting)
    @rule(approve=st.booleans(), changed=CONTEXTS)
    def decide(self, approve, changed):
        given, self.script = self.given | changed, []
        decision = {"approve" if approve else "deny": [self.waiting.id]}
        if approve and self.waiting.name != ("send" if self.renamed else "pay"):
            with pytest.raises(ResumeError, match="can no longer run"):
                self.mode.resume(self.id, context_variables=given, **decision)
            return
        self.see(given)
        self.check(self.mode.resume(self.id, context_variables=given, **decision))
        self.approved += [self.waiting.arguments["number"]] * approve
        self.spent.append(self.waiting.id)
        self.waiting = None

    @precondition(lambda self: self.spent)
    @rule()
    def decide_again(self):
        with pytest.raises(AlreadyDecidedError):
            self.mode.resume(self.id, approve=self.spent[-1:], context_variables=self.given)

    def see(self, given):
        self.given = given
        self.expected.see(given)

    def check(self, response):
        assert (response.stop_reason, response.agent.name, self.speaker) == (
            "answer",
            self.holder,
            self.holder,
        )
        assert Expected().values(response.context_variables) == self.expected.values(self.given)

    @invariant()
    def the_store_has_it_all_and_nothing_of_the_callers(self):
        assert self.paid == self.approved
        if self.said:
            whole = self.mode.load(self.id)
            assert [each["content"] for each in whole.messages if each["role"] == "user"] == self.said
            assert (whole.agent.name, whole.pending) == (self.holder, [self.waiting] if self.waiting else [])
            assert Expected().values(whole.context_variables) == self.expected.values({})
            assert "CALLER" not in json.dumps(self.mode.client.store.export(self.id))

    def teardown(self):
        if self.mode:
            self.mode.close()


def test_random_lives_of_a_conversation(server, url):
    limits = settings(max_examples=12, stateful_step_count=30)
    run_state_machine_as_test(lambda: Life(server, url), settings=limits)
