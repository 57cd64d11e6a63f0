"""A recording hides secrets by name and by value, and still replays."""

import json
from unittest import mock

import pytest

from swarm import Agent, Swarm
from swarm.testing import ReplayError, ScriptedClient, call, record, replay
from swarm.testing.placeholders import align_all
from tests.modes import user


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.jsonl"


def linking(then=""):
    return Agent(instructions=lambda context: f"Link to /pay?t={context['shop_token']}{then}")


@pytest.mark.parametrize("later", ["tok-1234567890", "another-token-in-ci", ""])
def test_a_replay_may_have_another_token_or_none(mode, server, tape, later):
    server.script("Go to /pay?t=tok-1234567890 now.")
    with record(tape):
        Swarm().run(linking(), user(), {"shop_token": "tok-1234567890"})
    assert "tok-" not in tape.read_text() and "t=<key>" in tape.read_text()
    with replay(tape):
        response = mode.run(linking(), user(), context_variables={"shop_token": later})
    assert response.messages[-1]["content"] == f"Go to /pay?t={later} now."


def test_of_many_requests_with_secrets_only_the_likely_one_is_tried(tape, monkeypatch):
    questions = [
        user(text.format(n)) for n in range(6) for text in ("{} password=hunter22", "pin=4321 for {}")
    ]
    with record(tape):
        for number, question in enumerate(questions):
            Swarm(ScriptedClient(f"Reply {number}")).run(Agent(), question)
    monkeypatch.setattr("swarm.testing.replaying.align_all", tried := mock.Mock(wraps=align_all))
    with replay(tape):
        replies = [Swarm(ScriptedClient()).run(Agent(), question).text for question in questions]
    assert replies == [f"Reply {number}" for number in range(12)] and tried.call_count == 12
    assert "hunter22" not in tape.read_text()


def test_a_change_next_to_a_secret_is_noticed_and_the_diff_hides_it(tape):
    context = {"shop_token": "tok-1234567890"}
    with record(tape):
        Swarm(ScriptedClient("Hi")).run(linking(), user(), context)
    with replay(tape), pytest.raises(ReplayError, match="t=<key> at once") as failure:
        Swarm().run(linking(" at once"), user(), context)
    assert "tok-" not in str(failure.value)


@pytest.mark.parametrize("password", ["hunter2222", "correct horse battery staple"])
def test_a_password_is_hidden_before_it_is_named_and_the_tool_still_gets_it(tape, password):
    got = []

    def log_in(password: str, pin: int):
        got.append((password, pin))
        return {"session_token": "sess-0987654321"}

    agent, asked = Agent(functions=[log_in]), user(f"It is {password}, and 4321.")
    with record(tape):
        live = Swarm(ScriptedClient(call("log_in", password=password, pin=4321), "sess-0987654321")).run(
            agent, asked
        )
    assert password not in tape.read_text() and "sess-" not in tape.read_text()
    with replay(tape):
        assert Swarm().run(agent, asked).messages == live.messages
    assert got == [(password, 4321)] * 2


def test_settings_are_hidden_by_the_same_names_as_all_else(tape):
    agent = Agent(model_settings={"extra_body": {"cookie": "a=1; b=2", "credential": "me", "pin": 4321}})
    with record(tape):
        Swarm(ScriptedClient("Hi")).run(agent, user())
    assert '{"cookie":"<key>","credential":"<key>","pin":"<key>"}' in tape.read_text()
    with replay(tape):
        assert Swarm().run(agent, user()).messages[0]["content"] == "Hi"


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_secrets_deep_in_a_result_are_hidden_and_it_replays(tape, ensure_ascii):
    def fetch():
        body = json.dumps({"é": 1, "pin": 4321, "password": "hunter22"}, ensure_ascii=False)
        return json.dumps({"body": body, "secrets": [{"eu": ["abc", 8765]}]}, ensure_ascii=ensure_ascii)

    with record(tape):
        Swarm(ScriptedClient(call("fetch"), "Done.")).run(Agent(functions=[fetch]), user())
    assert not any(each in tape.read_text("utf-8") for each in ("4321", "hunter22", "abc", "8765"))
    with replay(tape):
        assert Swarm(ScriptedClient()).run(Agent(functions=[fetch]), user()).text == "Done."
