import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm import Agent, Swarm, tool
from swarm.base.shared_history import SharedHistory
from swarm.history import estimate_tokens, last_exchanges, no_tool_traffic, token_cap, visible
from swarm.testing import ScriptedClient, call
from tests.modes import user


def exchange(text, calls=1):
    messages = user(text)
    for n in range(calls):
        messages.append(
            {
                "role": "assistant",
                "content": None,
                "sender": "Agent",
                "tool_calls": [call("f") | {"id": f"{text}{n}"}],
            }
        )
        messages.append({"role": "tool", "tool_call_id": f"{text}{n}", "content": "ok"})
    return [*messages, {"role": "assistant", "content": "Done", "sender": "Agent"}]


RULE = {"role": "system", "content": "Be brief."}
HISTORY = [RULE, *exchange("a"), *exchange("b"), *exchange("c")]


@pytest.mark.parametrize(
    "keep",
    [
        last_exchanges(2),
        token_cap(sum(map(estimate_tokens, HISTORY)) - 1),
        token_cap(9, lambda _: 1),
        token_cap(9, lambda _: 1, keep=1),
    ],
)
def test_whole_exchanges_and_system_messages_are_kept(keep):
    assert keep(HISTORY) == [RULE, *exchange("b"), *exchange("c")]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.integers(1, 200))
def test_no_filter_splits_a_call_from_its_result(sizes, limit):
    history = [message for n, size in enumerate(sizes) for message in exchange(f"q{n}", size)]
    for kept in (
        last_exchanges(limit % 5 + 1)(history),
        token_cap(limit)(history),
        no_tool_traffic(history, Agent()),
    ):
        calls = [each["id"] for message in kept for each in message.get("tool_calls") or ()]
        assert calls == [message["tool_call_id"] for message in kept if message["role"] == "tool"]
        assert user(f"q{len(sizes) - 1}")[0] in kept


def capped_from_scratch(messages, tokens, keep):
    """The rule, exchange by exchange."""
    room = tokens - sum(each["size"] for each in messages if each["role"] == "system")
    starts = [0, *(at for at, each in enumerate(messages) if at and each["role"] == "user")]
    spans = zip(starts, [*starts[1:], None], strict=True)
    sizes = [sum(each["size"] for each in messages[a:b] if each["role"] != "system") for a, b in spans]
    first = 0
    for current, own in enumerate(sizes):
        if sum(sizes[first:current]) + own > room:
            while first < current and sum(sizes[first:current]) > min(room * keep, room - own):
                first += 1
    return [each for at, each in enumerate(messages) if at >= starts[first] or each["role"] == "system"]


ROLES = st.sampled_from(["user", "assistant", "tool"] * 3 + ["system"])


@given(
    st.lists(st.tuples(ROLES, st.integers(0, 9), st.booleans()), min_size=10, max_size=50),
    st.integers(1, 60),
    st.sampled_from([0, 0.3, 0.5, 1]),
)
def test_a_cap_that_remembers_cuts_where_one_from_scratch_would(messages, tokens, keep):
    cap, history = token_cap(tokens, lambda message: message["size"], keep=keep), SharedHistory()
    for at, (role, size, begins_a_run) in enumerate(messages):
        history = SharedHistory(history) if begins_a_run else history
        history.append({"role": role, "size": size, "at": at})
        assert cap(history) == cap(list(history)) == capped_from_scratch(history, tokens, keep)


def test_an_agent_without_tool_traffic_still_sees_its_own_results(mode, server):
    billing = Agent(name="Billing", functions=[tool("look")(lambda: "seen")], history=no_tool_traffic)
    server.script(call("transfer_to_billing"), call("look"), "Done")
    response = mode.run(Agent(handoffs=[billing]), [*exchange("old"), *user()])
    assert [each["content"] for each in server.requests[1]["messages"][1:]] == ["old", "Done", "Hi"]
    assert [each["content"] for each in server.requests[2]["messages"][4:]] == [None, "seen"]
    assert len(response.messages) == 5


def test_a_careless_filter_harms_neither_the_request_nor_the_history(mode, server):
    def careless(messages):
        messages[-1]["content"] = "changed"
        messages[1]["tool_calls"].clear()
        return messages[-3:]

    history = [*exchange("a"), *user()]
    server.script("OK")
    mode.run(Agent(history=careless), history)
    assert [each["content"] for each in server.requests[0]["messages"][1:]] == ["Done", "changed"]
    assert history == [*exchange("a"), *user()]


def test_a_persons_reply_can_be_told_from_an_agents():
    agents, persons = {"role": "assistant", "content": "Wait."}, {"role": "assistant", "content": "Hi."}
    shown = visible([agents | {"sender": "Desk"}, persons | {"sender": "Desk", "by": "Dana"}])
    assert shown == [agents, persons | {"from_person": True}]


def test_a_cap_counts_each_message_once_in_a_run():
    counted, model = [], ScriptedClient(call("f"), "Done.")
    agent = Agent(
        functions=[tool("f")(lambda: "x")], history=token_cap(99, lambda each: counted.append(each) or 1)
    )
    Swarm(model).run(agent, [{"role": "user", "content": "Hi"}])
    assert [each["role"] for each in counted] == ["user", "assistant", "tool"]
