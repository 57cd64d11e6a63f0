import json

import pytest

from swarm.base.secrets import Masker, is_secret_name


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "DB_PASSWORD",
        "apiKey",
        "X-Api-Key",
        "stripe_key",
        "connection_string",
        "cookie",
        "credentials",
        "access_token",
        "AWS_SECRET_ACCESS_KEY",
        "clientSecret",
        "Authorization",
        "otp",
        "card_pin",
        "dsn",
    ],
)
def test_names_of_secrets(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        "key",
        "max_tokens",
        "tokens_left",
        "sort_key",
        "idempotency_key",
        "next_page_token",
        "passenger",
        "PWD",
        "secretary",
        "shipping",
    ],
)
def test_names_of_other_things(name):
    assert not is_secret_name(name)


def test_a_value_is_hidden_in_every_spelling_once_it_is_known():
    masker, secret = Masker(), 'a "quoted" pässword'
    assert masker.text(json.dumps({"user": "ada", "password": secret, "pin": 1234})) == (
        '{"user": "ada", "password": "<hidden>", "pin": "<hidden>"}'
    )
    assert masker.text(f"{secret} {json.dumps(secret)}") == '<hidden> "<hidden>"'


def test_short_values_and_the_words_of_a_schema_are_not_hunted_in_text():
    masker = Masker()
    masker.learn({"pin": "12", "password": {"type": "string"}})
    assert masker.text("12 in a string") == "12 in a string"


def test_shapes_that_need_no_name():
    text = "See https://ada:pw@host/x, sk-0123456789abcdefgh and task-0123456789abcdefgh."
    assert Masker().text(text) == "See https://<hidden>@host/x, <hidden> and task-0123456789abcdefgh."


def test_a_change_to_the_environment_is_seen(monkeypatch):
    assert Masker().text("0123456789x") == "0123456789x"
    monkeypatch.setenv("MY_API_KEY", "0123456789x")
    assert Masker().text("0123456789x") == "<hidden>"
