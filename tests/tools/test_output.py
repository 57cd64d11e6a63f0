"""Typed output."""

import datetime
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from swarm import Agent, Result, tool
from swarm.errors import OutputError, UsageError
from swarm.testing import call
from tests.tools.test_schemas import Node, Place, Row


class Score(BaseModel):
    points: int = Field(le=10)


@pytest.mark.parametrize(
    ("kind", "reply", "value", "content"),
    [
        (Score, call("final_answer", points="3"), Score(points=3), '{"points":3}'),
        (Score, '```json\n{"points": 3}\n```', Score(points=3), '{"points":3}'),
        (list[int], call("final_answer", value=[1]), [1], "[1]"),
        (list[int], '{"value": [1]}', [1], "[1]"),
        (bool, "false", False, "false"),
        (Literal["yes", "no"], "yes", "yes", '"yes"'),
        (datetime.date, call("final_answer", value="2027-01-02"), datetime.date(2027, 1, 2), '"2027-01-02"'),
        (Place, call("final_answer", city="Oslo"), Place("Oslo"), '{"city":"Oslo"}'),
        (Row, call("final_answer", city="Oslo"), {"city": "Oslo"}, '{"city":"Oslo"}'),
        (
            Node,
            call("final_answer", kids=[{"kids": []}]),
            Node(kids=[Node(kids=[])]),
            '{"kids":[{"kids":[]}]}',
        ),
    ],
)
def test_the_output_is_built_and_the_last_message_is_its_json(mode, server, kind, reply, value, content):
    server.script(reply)
    response = mode.run(Agent(output_type=kind))
    assert (response.output, response.stop_reason) == (value, "answer")
    [message] = response.messages
    assert (message["content"], message["tool_calls"], message["sender"]) == (content, None, "Agent")


def test_the_runs_type_holds_beside_tools_and_after_a_handoff(mode, server):
    judge = Agent(name="Judge", functions=[tool("look")(lambda: "seen")], output_type=int)
    server.script(
        call("transfer_to_judge"),
        [call("look"), call("final_answer", points=1)],
        call("final_answer", points=2),
    )
    response = mode.run(Agent(handoffs=[judge]), output_type=Score)
    assert (response.output, response.agent) == (Score(points=2), judge)
    assert "alone" in response.messages[-2]["content"]
    assert not any("response_format" in request or "tool_choice" in request for request in server.requests)


def test_an_invalid_output_is_retried_with_the_error(mode, server):
    server.script(call("final_answer", points=11), "Eleven!", call("final_answer", points=10))
    assert mode.run(Agent(output_type=Score)).output == Score(points=10)
    assert "less than or equal to 10" in server.requests[1]["messages"][-1]["content"]
    assert server.requests[2]["tool_choice"]["function"]["name"] == "final_answer"


@pytest.mark.parametrize("reply", ["No JSON.", call("final_answer", points=11)])
def test_retries_are_bounded(mode, server, reply):
    server.default = reply
    with pytest.raises(OutputError, match="4 tries") as raised:
        mode.run(Agent(output_type=Score))
    assert (len(server.requests), raised.value.response.output) == (4, None)


def test_a_final_result_must_fit_the_type(mode, server):
    def done(points: int):
        return Result(value={"points": points}, final=True)

    agent = Agent(functions=[done], output_type=Score)
    server.script(call("done", points=1), call("done", points=11))
    assert mode.run(agent).output == Score(points=1)
    with pytest.raises(OutputError, match="done does not fit"):
        mode.run(agent)


def test_a_cut_off_output_is_no_output(mode, server):
    server.script({"content": '{"poi', "finish_reason": "length"})
    response = mode.run(Agent(output_type=Score))
    assert (response.output, response.stop_reason) == (None, "length")


def test_an_unknown_type_is_refused_before_any_request(mode, server):
    with pytest.raises(UsageError, match="output_type"):
        mode.run(Agent(output_type="yaml"))
    assert server.requests == []
