import pytest

from swarm import Agent, Swarm, tool
from swarm.guards import check_output
from swarm.history import visible
from swarm.testing import ScriptedClient, call
from tests.modes import Mode, user


@pytest.mark.parametrize("name", ["sync-stream", "async-stream"])
def test_chunks_have_swarms_shapes(server, name):
    mode = Mode(name)
    server.script(call("transfer_to_b"), "Hello")
    response = mode.run(Agent(name="A", handoffs=[Agent(name="B")]))
    mode.close()
    sent = call("transfer_to_b") | {"index": 0, "id": "call_1_0"}
    result = {
        "agent": "A",
        "name": "transfer_to_b",
        "tool_call_id": "call_1_0",
        "result": '{"assistant": "B"}',
    }
    assert mode.chunks == [
        {"delim": "start"},
        {"role": "assistant", "content": None, "tool_calls": [sent], "sender": "A"},
        {"delim": "end"},
        {"event": "tool_result", **result, "error": None},
        {"event": "handoff", "from": "A", "to": "B"},
        {"delim": "start"},
        {"role": "assistant", "content": "Hell", "tool_calls": None, "sender": "B"},
        {"role": "assistant", "content": "o", "tool_calls": None},
        {"delim": "end"},
        {"response": response},
    ]


def test_half_an_emoji_at_the_end_is_in_both_texts():
    stream = Swarm(ScriptedClient("Hi \ud83d")).run(Agent(), user(), stream=True)
    assert "".join(stream.texts()) == stream.response.text == "Hi \ufffd"


def test_a_message_of_only_whitespace_is_not_said():
    model = ScriptedClient(
        ["\n\n", call("f", x=1)], ["Wait.", call("f", x=2)], [" ", call("f", x=3)], "Done."
    )
    stream = Swarm(model).run(Agent(functions=[tool("f")(lambda x: x)]), user(), stream=True)
    assert "".join(stream.texts()) == stream.response.text == "Wait.\n\nDone."
    assert [each["content"] for each in visible(stream.response.messages)] == ["Wait.", "Done."]


@pytest.mark.parametrize("by", [None, "message", "sentence"])
@pytest.mark.parametrize("name", ["sync-stream", "overridden-async-stream"])
def test_a_refusal_is_in_the_chunks_once(server, name, by):
    mode = Mode(name, middleware=check_output(lambda text: None, by=by) if by else ())
    server.script({"refusal": "No."})
    assert mode.run(Agent()).stop_reason == "refusal"
    mode.close()
    assert "".join(chunk.get("refusal") or "" for chunk in mode.chunks) == "No."
