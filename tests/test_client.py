"""Bad input is refused by name, before any request."""

import subprocess
import sys
from contextlib import closing

import openai
import pytest

from swarm import Agent, Middleware, Swarm, tool
from swarm.check import check
from swarm.errors import StoreError, UnknownConversationError, UsageError
from swarm.testing import ScriptedClient
from tests.loopback import Status
from tests.modes import user


def test_no_key_lists_the_ways_to_give_a_model():
    with pytest.raises(UsageError) as raised:
        Swarm().run(Agent(), user())
    assert all(way in str(raised.value) for way in ("OPENAI_API_KEY", "SWARM_PROVIDER", '"local"', "client="))


CLASH = Agent(name="Clash", functions=[tool("same")(lambda: 1), tool("same")(lambda: 2)])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"messages": "Hi"}, "messages must be a list"),
        ({"messages": ["Hi"]}, r"messages\[0\] must be a dict"),
        ({"messages": [{"content": "Hi"}]}, "role"),
        ({"messages": [{"role": "assistant", "tool_calls": ["f"]}]}, "tool_calls"),
        ({"messages": [{"role": "assistant", "tool_calls": 1.5}]}, "tool_calls"),
        ({"messages": [{"role": "user", "content": [{"text": {}}]}]}, "content of messages"),
        ({"messages": [{"role": "tool", "tool_call_id": [], "content": ""}]}, "tool_call_id"),
        ({"max_turns": "5"}, "must be a number"),
        ({"agent": "triage"}, "Expected an Agent"),
        ({"agent": CLASH}, "two different tools named 'same'"),
        ({"agent": Agent(handoffs=[Agent(), Agent()])}, "two agents named"),
        ({"agent": Agent(tool_choice="absent")}, "not one of its tools"),
        ({"agent": Agent(instructions=lambda: 1)}, "must give a str"),
        ({"agent": Agent(model_settings={"stream": True})}, "cannot set 'stream'"),
        ({"agent": Agent(fallback=[{"name": "x"}])}, "fallback"),
        ({"context_variables": ["a"]}, "context_variables must be a dict"),
        ({"temperature": 1}, "model_settings"),
        ({"token_budget": "9"}, "must be a number"),
        ({"conversation_id": "c1"}, "needs a store"),
    ],
)
def test_bad_input_names_its_cause(changes, cause, stream):
    model = ScriptedClient()
    with pytest.raises(UsageError, match=cause):
        list(Swarm(model).run(**{"agent": Agent(), "messages": user()} | changes, stream=stream))
    assert model.requests == []


def test_a_non_callable_is_refused_at_construction_and_when_appended():
    with pytest.raises(ValueError, match="'refund', which is not callable"):
        Agent(functions=["refund"])
    agent = Agent()
    agent.functions.append(Agent())
    with pytest.raises(UsageError, match="handoffs="):
        Swarm(ScriptedClient()).run(agent, user())


def test_importing_loads_neither_openai_nor_rich():
    program = (
        "from swarm import *; import sys; Swarm(), Agent(); print({'openai', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_an_async_on_end_is_refused_as_it_would_never_run():
    async def on_end(response, error): ...

    with pytest.raises(UsageError, match="on_end cannot be async"):
        Swarm(on_end=on_end)


def test_a_path_is_no_store(tmp_path):
    with pytest.raises(UsageError, match="sqlite:///"):
        Swarm(store=tmp_path / "swarm.db")


def test_resuming_at_a_mistyped_url_creates_nothing(tmp_path):
    with pytest.raises(UnknownConversationError, match=r"typo\.db"):
        Swarm(store=f"sqlite:///{tmp_path}/typo.db").resume("c1")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("field", ["handoffs", "fallback", "middleware"])
def test_a_field_that_takes_one_item_does_so_when_assigned(field):
    agent, one = (
        Agent(),
        {"handoffs": Agent(name="B"), "fallback": "small", "middleware": Middleware()}[field],
    )
    setattr(agent, field, one)
    assert getattr(agent, field) == [one]
    assert Swarm(ScriptedClient("OK")).run(agent, user()).stop_reason == "answer"


def test_a_misspelt_fallback_provider_is_found_before_an_outage():
    agent = Agent(fallback={"provider": "olama", "model": "m"})
    assert "Unknown provider 'olama'" in check(agent)[0].problem
    with pytest.raises(UsageError, match="Unknown provider 'olama'"):
        Swarm(ScriptedClient("OK")).run(agent, user())


def test_a_fallback_that_cannot_be_asked_gives_way_to_the_next(mode, server):
    keyless = {"provider": "groq", "model": "m"}
    server.script(Status(500), "From the last", Status(500))
    assert mode.run(Agent(fallback=[keyless, "last"])).messages[-1]["content"] == "From the last"
    with pytest.raises(openai.InternalServerError, match="GROQ_API_KEY"):
        mode.run(Agent(fallback=keyless))


def test_an_entry_of_an_unknown_kind_is_a_store_error(tmp_path):
    client = Swarm(ScriptedClient("OK"), store=f"sqlite:///{tmp_path}/a.db", agents=[agent := Agent()])
    client.run(agent, user(), conversation_id="c")
    with closing(client.store.journal("c")) as journal:
        journal.open()
        journal.append({"kind": "teleport"}, None)
    for attempt in (client.load, client.peek, client.resume):
        with pytest.raises(StoreError, match="kind 'teleport'"):
            attempt("c")
