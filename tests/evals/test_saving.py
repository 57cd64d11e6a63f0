import threading

import pytest

from examples.support import refunds, triage
from swarm import Swarm
from swarm.errors import UsageError
from swarm.evals import evaluate, load_cases, save_case
from swarm.testing import ScriptedClient, call

ASKED = [{"role": "user", "content": "no"}]


def test_a_bad_handoff_becomes_a_failing_case(tmp_path):
    replies = call("transfer_to_sales"), call("list_products"), "We sell kettles."
    response = Swarm(ScriptedClient(*replies)).run(triage, ASKED)
    save_case(tmp_path / "a.yaml", ASKED + response.messages, start_agent=triage, expected_agent=refunds)
    [case] = load_cases(tmp_path / "a.yaml")
    assert (case.conversation, list(case.tool_results)) == (ASKED, ["list_products"])
    report = evaluate(tmp_path / "a.yaml", triage, client=ScriptedClient(*replies))
    assert report.cases[0].problems == ["It ended with Sales, not Refunds."]


@pytest.mark.parametrize(
    "text",
    [
        "# Mine\n- input: é  # Too\n  agent: A",
        "\ufeff# Mine\r\n- input: é\r\n  agent: A\r\n",
        "cases:\n  - input: é\n    agent: A\n  # Mine\ncontext: {a: 1}\n",
        "cases:\n- input: é\n  agent: A\ncontext: {a: 1}\n",
        "---\n- input: é\n  agent: A\n...\n",
    ],
)
def test_what_the_file_held_stays(tmp_path, text):
    path = tmp_path / "a.yaml"
    path.write_bytes(text.encode())
    for said in ("one\n\n  two\u2028three\n", "007"):
        save_case(path, [{"role": "user", "content": said}], start_agent="A", expected_agent="B")
    assert [case.last_input for case in load_cases(path)] == ["é", "one\n\n  two\u2028three\n", "007"]
    assert set(text.splitlines()) <= set(path.read_bytes().decode().splitlines())


@pytest.mark.parametrize("text", ["a: [", "name: my-config\n", "[{input: a, agent: A}]"])
def test_a_file_that_cannot_be_added_to_is_left_alone(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UsageError, match=r"a\.yaml"):
        save_case(tmp_path / "a.yaml", ASKED, start_agent="A", expected_agent="B")
    assert (tmp_path / "a.yaml").read_text() == text


def test_secrets_and_live_objects_are_not_saved(tmp_path):
    context = {
        "user": {"name": "Ann", "api_key": "hunter22"},
        "db": "postgresql://ann:pw@db/x",
        "lock": threading.Lock(),
    }
    said = [{"role": "user", "content": "My key is hunter22"}]
    save_case(tmp_path / "a.yaml", said, start_agent="A", expected_agent="B", context=context)
    [case] = load_cases(tmp_path / "a.yaml")
    assert case.context == {
        "user": {"name": "Ann", "api_key": "<hidden>"},
        "db": "postgresql://<hidden>@db/x",
    }
    assert case.last_input == "My key is <hidden>"


def test_a_secret_is_hidden_wherever_it_was_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")
    context = {"stripe_key": "rk_live_1234", "connection_string": "Server=db;Pwd=x", "page_token": "second"}
    conversation = [
        {"role": "user", "content": "rk_live_1234 from-the-environment named-later"},
        {"role": "assistant", "sender": "A", "tool_calls": [call("reset_password") | {"id": "1"}]},
        {
            "role": "tool",
            "tool_call_id": "1",
            "tool_name": "reset_password",
            "content": '{"password": "named-later"}',
        },
        {"role": "assistant", "sender": "A", "content": "Done"},
    ]
    save_case(tmp_path / "a.yaml", conversation, start_agent="A", expected_agent="B", context=context)
    [case] = load_cases(tmp_path / "a.yaml")
    assert case.last_input == "<hidden> <hidden> <hidden>"
    assert case.context == {"stripe_key": "<hidden>", "connection_string": "<hidden>", "page_token": "second"}
    assert case.tool_results == {"reset_password": '{"password": "<hidden>"}'}
