import json
import time
from urllib.parse import quote, quote_plus

import pytest
from pydantic import SecretStr

from swarm import Agent, Swarm
from swarm.base.secrets import Masker, is_secret_name, naming_secrets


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
        "pin_code",
        "password2",
        "passwords",
        "dsn",
        "jwt",
        "db_pwd",
        "token_value",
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
        "password_status",
        "cookie_consent",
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


def test_an_address_in_a_query_is_no_password_and_spaces_do_not_shield_one():
    assert Masker().text("http://host:80?to=a@b.c") == "http://host:80?to=a@b.c"
    assert Masker().text("password = 'x'") == "password = '<hidden>'"


def test_a_change_to_the_environment_is_seen(monkeypatch):
    assert Masker().text("0123456789x") == "0123456789x"
    monkeypatch.setenv("MY_API_KEY", "0123456789x")
    assert Masker().text("0123456789x") == "<hidden>"


KEY = "Zq81xPw0LmN4"


@pytest.mark.parametrize(
    "data",
    [
        {"tokens": [KEY]},
        {"api_keys": {"type": "live", "eu": KEY}},
        {"pwd": KEY},
        {"jwt": KEY},
        {"card_pin": KEY},
        {"stripe_key": KEY},
        {"Authorization": f"Bearer {KEY}"},
        {"headers": [("Accept", "text/html"), ("X-Api-Key", KEY)]},
        {"url": f"https://shop.example/?page=2&access_token={KEY}&q=1"},
        {"command": f'login --password="{KEY}"'},
        {"odbc": f"UID=ada;PWD={KEY};"},
        {"log": f"Login(user='ada', password='{KEY}')"},
        {"log": f"It was sent with token={KEY}."},
        {"credentials": {"aws": {"eu": [KEY], "type": "live"}, "more": None}, "next": "page"},
        {"secrets": [{"value": KEY}]},
        {"log": f"Login(credentials={{'value': '{KEY}'}}, user='ada')"},
        {"log": f"Login(password=b'{KEY}')"},
        {"body": json.dumps({"é": "x", "password": KEY, "pin": 1234})},
        {"body": json.dumps({"secrets": [KEY]})},
    ],
)
@pytest.mark.parametrize("write", [dict, str, json.dumps])
def test_a_named_secret_is_hidden_and_learnt_however_it_is_written(data, write):
    masker = Masker()
    masked = masker.data(write(data))
    assert KEY not in str(masked) and masker.known(KEY) == "<hidden>"
    assert masker.data(masked) == masked
    if write is json.dumps:
        assert json.loads(masked) == Masker().data(data)


@pytest.mark.parametrize(
    "data",
    [
        {"max_tokens": 100000, "usage": {"prompt_tokens": 1234567}, "tokens": [101, 2023], "n_tokens": "12"},
        {"pwd": "/home/ada/shop", "PWD": "C:\\Users\\ada", "OLDPWD": "/home/ada"},
        {"tokens": {"input": 1234567}, "password": {"type": "string"}},
        {"required": ["password", "username"], "password_status": "expired"},
        {"url": "https://shop.example/?max_tokens=100000&token=", "next": "page"},
        {"code": "login(password=password, token=None) if token==other else 0"},
    ],
)
@pytest.mark.parametrize("write", [dict, str, json.dumps])
def test_what_only_looks_like_a_secret_stays(data, write):
    assert Masker().data(write(data)) == write(data)


def test_the_working_directory_is_no_secret(monkeypatch):
    monkeypatch.setenv("PWD", "/home/ada/shop")
    assert Masker().text("/home/ada/shop") == "/home/ada/shop"


@pytest.mark.parametrize("write", [dict, json.dumps])
def test_a_plain_word_is_learnt_only_under_a_sure_name(write):
    masker = Masker()
    data = {"authorization": "approved", "account_key": "Savings", "password": "sunshine"}
    assert masker.data(write(data)) == write(dict.fromkeys(data, "<hidden>"))
    assert masker.text("Savings approved, sunshine") == "Savings approved, <hidden>"


@pytest.mark.parametrize("password", [48151623, "Zq81/x+P w@0L", 'it\'s "ä" \\ b'])
def test_a_password_is_known_as_a_number_in_a_url_and_in_a_repr(password):
    masker, text = Masker(), str(password)
    masker.learn({"password": password, "secret": 10**5000, "token": "broken\ud800"})
    for spelling in (text, quote(text), quote(text, safe=""), quote_plus(text), repr(text)[1:-1]):
        assert masker.known(spelling) == "<hidden>"


@pytest.mark.parametrize("others", [0, 500])
def test_values_are_hidden_whole_among_few_or_many(others):
    masker = Masker()
    for value in (KEY, 4711, "", None):
        masker.hide(value)
    masker.learn({"tokens": [f"other-{number:05}" for number in range(others)]})
    masker.hide(f"{KEY}-more")
    assert masker.known(f"{KEY}-more, {KEY}{KEY} 4711 None {KEY}") == (
        "<hidden>, <hidden><hidden> <hidden> None <hidden>"
    )
    assert Masker().known(KEY) == KEY


def test_time_grows_in_step_with_the_text_and_its_secrets():
    tokens = [f"tok_{number:08}x" for number in range(10000)]
    masker, started = Masker(), time.process_time()
    assert "tok_" not in masker.text(json.dumps([{"card_token": each, "note": each} for each in tokens]))
    assert "tok_" not in "".join(Masker().data([f"token={each}" for each in tokens]))
    for unit in (
        "pwd=/",
        "token=.",
        '"token": [',
        "'token': \"",
        "[('token', ",
        "token=[1,",
        '\\"token\\": ',
        "'token': {\\\"",
    ):
        Masker().text(unit * 10000)
    assert time.process_time() - started < 5  # A tenth of that. Value by value, many times as long.


def test_a_known_value_is_hidden_whole_after_an_equals_sign():
    masker = Masker()
    masker.learn({"password": "correct horse&battery", "token": KEY})
    text = f"password=correct horse&battery token={KEY}-2 pin=12"
    assert masker.text(text) == "password=<hidden> token=<hidden> pin=<hidden>"


def test_a_key_that_a_function_gives_is_hidden_in_the_record(server):
    server.script("Your key is fetched-0123456789.")
    response = Swarm(base_url=server.url, api_key=lambda: "fetched-0123456789").run(Agent(), [])
    assert "fetched-0123456789" not in response.record.model_dump_json()


def test_secrets_in_a_cut_off_text_a_url_bytes_and_a_secret_str():
    masker = Masker()
    assert (
        masker.text('{"secrets": [{"a": "b"}, {"a": "c"')
        == '{"secrets": [{"a": "<hidden>"}, {"a": "<hidden>"'
    )
    assert masker.text("postgres://ada:p@ss@host/db") == "postgres://<hidden>@host/db"
    masker.learn({"bank": SecretStr("first-one"), "api_key": b"second-one", "file": b"third-one"})
    assert masker.known("first-one second-one third-one") == "<hidden> <hidden> third-one"


def test_a_later_run_learns_from_json_inside_a_result():
    assert naming_secrets([json.dumps({"body": json.dumps({"password": KEY})})])
