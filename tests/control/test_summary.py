import itertools

import pytest

from swarm import Agent, Swarm, tool
from swarm.errors import UsageError
from swarm.guards import check_input
from swarm.history import summary
from swarm.testing import ScriptedClient, call
from tests.loopback import Status
from tests.modes import EVERYWHERE, user

LONG = "word " * 40


def is_summarising(request):
    return request["messages"][0]["content"].startswith("You summarise")


def answering(request):
    return f"Summary {len(request['messages'][1]['content'])}" if is_summarising(request) else "Noted."


def history(exchanges):
    return [
        each
        for n in range(exchanges)
        for each in (*user(f"{n} {LONG}"), {"role": "assistant", "content": "OK"})
    ]


def check_requests(requests):
    made = [at for at, each in enumerate(requests) if is_summarising(each)]
    assert len(made) == 2 and "came before: Summary" in requests[made[1]]["messages"][1]["content"]
    for earlier, later in itertools.pairwise(requests):
        if not (is_summarising(earlier) or is_summarising(later)):
            assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
    told = "".join(requests[at]["messages"][1]["content"] for at in made) + str(requests[-1]["messages"])
    assert [told.count(f"#{n} ") for n in range(12)] == [1] * 12


@EVERYWHERE
def test_a_stored_summary_is_made_rarely_and_the_prompts_start_stays(mode, server, restart):
    agent, server.default = Agent(history=summary(400)), answering
    restart(agent)
    for n in range(12):
        mode.run(agent, f"#{n} {LONG}", conversation_id="c")
    check_requests(server.requests)
    whole = mode.load("c")
    assert len(whole.messages) == 24 and whole.usage.total_tokens == 15 * 14


def test_without_a_store_it_travels_in_the_messages(mode, server):
    agent, server.default, messages = Agent(history=summary(400)), answering, []
    for n in range(12):
        messages += user(f"#{n} {LONG}")
        messages += (response := mode.run(agent, messages)).messages
        assert response.text == "Noted."
    check_requests(server.requests)


def test_it_is_made_once_for_a_run_with_calls_and_a_fallback(mode, server):
    agent = Agent(history=summary(100), functions=[tool("f")(lambda: "x")], fallback="other")
    server.script("Summary.", Status(500), call("f"), "Done.")
    mode.run(agent, [{"role": "system", "content": "Rules."}, *history(5), *user()])
    assert sum(map(is_summarising, server.requests)) == 1
    assert "Rules." in str(server.requests[-1]) and "Summary." in str(server.requests[-1])


def test_a_long_backlog_is_summarised_in_pieces_by_the_agent_that_is_given():
    model = ScriptedClient(*["Summary."] * 9)
    agent = Agent(history=summary(100, Agent(model="cheap")))
    Swarm(model).run(agent, [*history(200), *user()])
    assert [each["model"] == "cheap" for each in model.requests] == [True, True, True, False]
    assert max(len(str(each)) for each in model.requests) < 18_000


def test_a_failed_summary_does_not_stop_the_conversation(caplog):
    model = ScriptedClient(RuntimeError("down"), "Hello.")
    assert Swarm(model).run(Agent(history=summary(100)), [*history(5), *user()]).text == "Hello."
    assert len(model.requests[1]["messages"]) == 12 and "No summary was made" in caplog.text


def test_bad_input_is_refused():
    with pytest.raises(UsageError, match="number of tokens"):
        summary(0)
    with pytest.raises(UsageError, match="summary of messages"):
        Swarm(ScriptedClient()).run(Agent(), [{"role": "assistant", "content": "x", "summary": "y"}])


def test_one_that_was_made_without_a_guard_is_made_again_and_only_once():
    agent, messages = Agent(history=summary(100)), [*user("Card 4111"), *history(5), *user()]
    messages += Swarm(ScriptedClient("They gave 4111.", "OK")).run(agent, messages).messages
    model = ScriptedClient("They gave a card.", "OK", "OK")
    client = Swarm(model, middleware=check_input(lambda text: text.replace("4111", "x")))
    for _ in range(2):
        messages += user()
        messages += client.run(agent, messages).messages
    assert "4111" not in str(model.requests) and sum(map(is_summarising, model.requests)) == 1
