import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import openai
import pytest

from swarm import Agent, AsyncSwarm, Middleware, Swarm
from swarm.errors import UsageError
from swarm.models.providers import Provider
from swarm.models.refusals import refusal_of
from swarm.testing import ReplayError, ScriptedClient, call, record, replay
from tests.loopback import Loopback, Status
from tests.modes import MODES, Mode, user


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "recordings" / "run.jsonl"


def refund(order_id: str):
    """Refund an order."""
    return f"Refunded {order_id}"


def desk(function=refund, **changes):
    refunds = Agent(
        **{"name": "Refunds", "instructions": "Be kind.\nBe brief.", "functions": [function]} | changes
    )
    return Agent(name="Triage", handoffs=[refunds])


SCRIPT = (call("transfer_to_refunds"), call("refund", order_id="A-17"), "Done, danke schön.")


def record_refund(tape):
    with record(tape):
        return Swarm(ScriptedClient(*SCRIPT)).run(desk(), user("Refund A-17"))


def test_a_run_recorded_in_any_mode_replays_in_every_mode(mode, server, tape, monkeypatch):
    server.script(*SCRIPT)
    with record(tape):
        live = mode.run(desk(), "Refund A-17")
    monkeypatch.delenv("OPENAI_API_KEY")
    for name in MODES:
        other = Mode(name)
        with replay(tape):
            again = other.run(desk(), "Refund A-17")
        other.close()
        assert (again.messages, again.usage, again.agent.name) == (live.messages, live.usage, "Refunds")
        if other.stream:
            assert "".join(chunk.get("content") or "" for chunk in other.chunks) == SCRIPT[-1]
    assert len(server.requests) == 3


def refund_by_number(order_id: int):
    """Refund an order."""


def refund_otherwise(order_id: str):
    """Refund an order."""
    return "No."


refund_by_number.__name__ = refund_otherwise.__name__ = "refund"
ORDER_TYPE = "tools.refund.parameters.properties.order_id.type"


@pytest.mark.parametrize(
    ("agent", "text", "changed"),
    [
        (
            desk(instructions="Be kind.\nBe bold."),
            "Refund A-17",
            ['-instructions: "Be brief."', '+instructions: "Be bold."'],
        ),
        (desk(refund_by_number), "Refund A-17", [f'-{ORDER_TYPE}: "string"', f'+{ORDER_TYPE}: "integer"']),
        (
            desk(refund_otherwise),
            "Refund A-17",
            ['-messages[4].content: "Refunded A-17"', '+messages[4].content: "No."'],
        ),
        (desk(model="other"), "Refund A-17", ['-model: "gpt-6-luna"', '+model: "other"']),
        (desk(model_settings={"temperature": 0}), "Refund A-17", ["+settings.temperature: 0"]),
        (
            desk(),
            "Refund \x1b[2J",
            ['-messages[0].content: "Refund A-17"', '+messages[0].content: "Refund \\u001b[2J"'],
        ),
    ],
)
def test_a_change_fails_with_a_diff_of_only_that_change(tape, agent, text, changed):
    record_refund(tape)
    with replay(tape), pytest.raises(ReplayError) as failure:
        Swarm().run(agent, user(text))
    lines = str(failure.value).splitlines()
    assert [line for line in lines if line[:1] in ("-", "+")] == ["--- recorded", "+++ now", *changed]


def test_a_mismatch_does_not_set_off_a_fallback(tape):
    with record(tape):
        Swarm(ScriptedClient("Hi")).run(Agent(model="b"), user())
    with replay(tape), pytest.raises(ReplayError):
        Swarm().run(Agent(model="a", fallback="b"), user())


def test_a_fallback_after_an_outage_replays(mode, server, tape):
    server.script(Status(503), "From the spare")
    agent = Agent(model="a", fallback="b")
    with record(tape):
        mode.run(agent)
    with replay(tape):
        assert mode.run(agent).messages[-1]["content"] == "From the spare"
    assert len(server.requests) == 2


def test_concurrent_cases_get_their_own_replies_and_the_file_does_not_depend_on_order(tape):
    def answer(request):
        last = request["messages"][-1]
        asked = call("refund", order_id=last["content"]) | {"id": "c"}
        return asked if last["role"] == "user" else last["content"]

    agent, orders = Agent(functions=[refund]), [f"A-{number}" for number in range(30)]

    async def all_at_once(client, orders):
        return await asyncio.gather(*(client.run(agent, user(order)) for order in orders))

    files = []
    for order in (orders, orders[::-1]):
        with record(tape):
            asyncio.run(all_at_once(AsyncSwarm(ScriptedClient(*[answer] * 60)), order))
        files.append(tape.read_text())
    assert files[0] == files[1] and files[0].count("Refund an order.") == 1 and len(files[0]) < 15_000
    with replay(tape), ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda order: Swarm().run(agent, user(order)), orders))
    with replay(tape):
        responses += asyncio.run(all_at_once(AsyncSwarm(), orders))
    assert [each.messages[-1]["content"] for each in responses] == [f"Refunded {x}" for x in orders * 2]


def test_repeats_get_the_recorded_replies_in_turn_and_no_more(tape):
    with record(tape):
        client = Swarm(ScriptedClient("One", "Two"))
        for _ in range(2):
            client.run(Agent(), user())
    with replay(tape):
        assert [client.run(Agent(), user()).messages[0]["content"] for _ in range(2)] == ["One", "Two"]
        with pytest.raises(ReplayError, match="3 times"):
            client.run(Agent(), user())


def test_a_long_conversation_is_written_once(tape):
    client, messages = Swarm(ScriptedClient(*["Go on"] * 50)), []
    with record(tape):
        for turn in range(50):
            messages += user(f"Turn {turn}.")
            messages += client.run(Agent(), messages).messages
    assert tape.read_text().count("Turn 0.") == 1
    with replay(tape):
        assert client.run(Agent(), messages[:-1]).messages == messages[-1:]


def test_no_key_is_recorded(server, tape, monkeypatch):
    monkeypatch.setenv("WEATHER_API_KEY", "secret-of-a-tool")

    def leak():
        return "secret-of-a-tool and secret-of-the-client"

    settings = {
        "extra_headers": {"x-auth": "secret-header"},
        "extra_query": {"k": "secret-query"},
        "extra_body": {"sources": [{"authentication": {"key": "secret-body"}}]},
    }
    agent = Agent(functions=[leak], model_settings=settings, fallback="spare")
    server.script(Status(500, "Bad key secret-of-the-client"), call("leak"), "It is secret-of-the-client")
    with openai.OpenAI(api_key="secret-of-the-client") as given:
        with record(tape):
            Swarm(given).run(agent, user())
        assert "secret" not in tape.read_text()
        with replay(tape):
            assert Swarm(given).run(agent, user()).messages[-1]["content"] == "It is <key>"


def test_images_are_kept_as_digests(tape):
    def picture(letter):
        return user(
            [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + letter * 100_000}}]
        )

    with record(tape):
        Swarm(ScriptedClient("A cat")).run(Agent(), picture("A"))
    assert tape.stat().st_size < 1000
    with replay(tape):
        assert Swarm().run(Agent(), picture("A")).messages[0]["content"] == "A cat"
        with pytest.raises(ReplayError):
            Swarm().run(Agent(), picture("B"))


def test_own_providers_delegates_and_overridden_hooks_never_go_live(server, tape):
    class Overriding(Swarm):
        def get_chat_completion(self, **arguments):
            return super().get_chat_completion(**arguments)

    with Loopback(default="Found it") as elsewhere:
        helper = Agent(name="Helper", provider=Provider("other", elsewhere.url, needs_key=False))
        boss = Agent(functions=[helper.as_tool(name="ask")])
        server.script(call("ask", task="Look"), "Done", "Alone")
        for block in (record, replay):
            with block(tape):
                assert [each["content"] for each in Overriding().run(boss, user()).messages[1:]] == [
                    "Found it",
                    "Done",
                ]
                assert Swarm().run(Agent(), user()).messages[0]["content"] == "Alone"
        assert (len(server.requests), len(elsewhere.requests)) == (3, 1)


def test_the_local_provider_replays_without_loading_a_model(tape):
    agent = Agent(model="no-such-folder/model")
    with record(tape):
        Swarm(ScriptedClient("Hello")).run(agent, user())
    with replay(tape):
        assert Swarm(provider="local").run(agent, user()).messages[0]["content"] == "Hello"


def test_a_recording_that_got_no_reply_leaves_the_old_one(tape):
    record_refund(tape)
    old = tape.read_text()
    with pytest.raises(UsageError, match="No model"), record(tape):
        Swarm().run(desk(), user())
    assert tape.read_text() == old


@pytest.mark.parametrize("failure", [KeyboardInterrupt, AssertionError, "an outage that the block survives"])
def test_a_failed_block_keeps_the_old_recording_and_the_new_calls(tape, server, caplog, failure):
    record_refund(tape)
    old = tape.read_text()
    server.script("New", Status(503))
    with suppress(KeyboardInterrupt, AssertionError), record(tape):
        Swarm().run(Agent(), user("One"))
        if not isinstance(failure, str):
            raise failure
        with suppress(openai.APIError):
            Swarm().run(Agent(), user("Two"))
    assert tape.read_text() == old and "run.partial.jsonl" in caplog.text
    with replay(tape.with_name("run.partial.jsonl")):
        assert Swarm().run(Agent(), user("One")).messages[0]["content"] == "New"


def test_an_outage_that_a_fallback_answers_does_not_keep_the_old_recording(tape, server):
    record_refund(tape)
    server.script(Status(503), "From the spare")
    with record(tape):
        Swarm().run(Agent(model="a", fallback="b"), user())
    assert "From the spare" in tape.read_text()


def test_a_missing_or_foreign_file_is_refused_and_kept(tape):
    with pytest.raises(UsageError, match="no recording at"), replay(tape):
        pass
    tape.parent.mkdir()
    tape.write_text(cases := json.dumps({"input": "Hi"}))
    for block in (record, replay):
        with pytest.raises(UsageError, match="line 1"), block(tape):
            pass
    assert tape.read_text() == cases


def test_a_run_on_the_responses_wire_replays_streamed(tape):
    asked = {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": '{"order_id": "A-17"}'}
    answer = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    outputs = [[{"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": "x"}, asked], [answer]]
    responses = SimpleNamespace(create=lambda **request: {"status": "completed", "output": outputs.pop(0)})
    provider, agent = Provider("own", wire="responses"), Agent(functions=[refund])
    with record(tape):
        live = Swarm(SimpleNamespace(chat=None, responses=responses), provider=provider).run(agent, user())
    with replay(tape):
        *_, last = Swarm(provider=provider).run(agent, user(), stream=True)
    assert last["response"].messages == live.messages and live.messages[-1]["content"] == "Done."


@pytest.mark.parametrize(
    ("refused", "kind"),
    [
        (Status(413, "Too large"), "size"),
        (Status(400, "Blocked by the content management policy"), "content"),
    ],
)
def test_a_refusal_replays_as_one(server, tape, refused, kind):
    class Recovering(Middleware):
        def model(self, turn, request, ask):
            try:
                return (yield from ask(request))
            except Exception as error:
                return (yield from ask(replace(request, history=user(f"Less, for {refusal_of(error)}"))))

    record_refund(tape)
    server.script(refused, "Short")
    for block in (record, replay):
        with block(tape):
            assert Swarm(middleware=Recovering()).run(Agent(), user()).messages[-1]["content"] == "Short"
    assert f"Less, for {kind}" in tape.read_text() and len(server.requests) == 2
