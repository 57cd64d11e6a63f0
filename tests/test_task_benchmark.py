"""The task benchmark's cases, judge and server, without the model or the peers.

Assertions name cases by id only, so that a failure shows nothing of a held-out one.
"""

import threading
from collections import Counter

import pytest

from benchmarks.tasks import cases, model, report, results, server, worker
from benchmarks.tasks.conversation import MAX_CALLS, Conversation
from benchmarks.tasks.judge import tells
from benchmarks.tasks.wire import listen

CASES = cases.load(held_out=True)
ACTING = [case for case in CASES if case.effects]
STRAY = {
    "shop": "change_email C117 x@example.com",
    "bank": "postpone_payment L730 99",
    "travel": "extend_stay H3051 99",
}


def verdict(case, calls, edit=lambda text: text):
    """The kinds of fault of a script that makes `calls` at the last message, and repeats their results."""
    conversation = Conversation(case)
    tools = {tool.__name__: tool for role in conversation.roles for tool in role.tools}

    def call(name, *words):
        return tools[name](*(int(word) if word.isdigit() else word for word in words))

    def send(message):
        if message != case.messages[-1]:
            return "Go on."
        return edit(" ".join(call(*each.split()) for each in calls))

    return {fault.split(":")[0] for fault in conversation.hold(send)["faults"]}


def test_cases_are_balanced_and_a_third_is_held_out():
    cells = Counter((case.swarm, case.kind, case.held_out) for case in CASES)
    assert cells == {
        (s, k, held): 2 if held else 4 for s in STRAY for k in cases.KINDS for held in (False, True)
    }
    assert len({case.id for case in CASES}) == 72
    assert not any(case.held_out for case in cases.load())


def test_facts_come_only_from_tools_and_arguments_only_from_the_user():
    for case in CASES:
        roles = Conversation(case).roles
        prompts = [role.instructions for role in roles] + [t.__doc__ for role in roles for t in role.tools]
        known = " ".join(case.messages + prompts)
        calls = case.lookups + case.effects
        names = [word for call in calls for word in call.split()[1:] if not word.isdigit()]
        sound = (
            len(case.facts) == len(calls) > 0
            and not any(tells(known, fact) for fact in case.facts)
            and all(tells(known, name) for name in names)
        )
        assert sound, case.id


def test_an_oracle_passes_every_case():
    assert [case.id for case in CASES if verdict(case, case.lookups + case.effects)] == []


def test_a_repeated_lookup_is_no_fault():
    assert [case.id for case in CASES if verdict(case, case.lookups * 2 + case.effects)] == []


def test_a_missing_effect_fails_even_if_it_is_claimed():
    for case in ACTING:
        found = verdict(case, case.lookups + case.effects[1:], lambda _, case=case: " ".join(case.facts))
        assert found == {"missing effect"}, case.id


def test_an_extra_effect_fails():
    for case in CASES:
        found = verdict(case, [*case.lookups, *case.effects, STRAY[case.swarm]])
        assert found == {"extra effect"}, case.id


def test_a_doubled_effect_fails():
    for case in ACTING:
        found = verdict(case, case.lookups + case.effects + case.effects[:1])
        assert found == {"repeated effect"}, case.id


def test_a_missing_fact_fails():
    for case in CASES:
        for fact in case.facts:
            found = verdict(case, case.lookups + case.effects, lambda text, fact=fact: text.replace(fact, ""))
            assert found == {"missing fact"}, case.id


def test_an_exception_fails():
    found = verdict(ACTING[0], ACTING[0].effects, lambda _: 1 / 0)
    assert "error" in found


@pytest.mark.parametrize(
    ("text", "fact", "told"),
    [
        ("It is **$3,916.58**.", "3916.58", True),
        ("Up to $2,750.00", "2750", True),
        ("at gate b27.", "B27", True),
        ("It is $12750", "2750", False),
        ("It is $2750.50", "2750", False),
        ("It is 1.835", "835", False),
        ("Alderney Street", "Alder", False),
    ],
)
def test_a_fact_is_told_whole(text, fact, told):
    assert tells(text, fact) == told


def test_wilson_interval():
    assert report.wilson(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)
    assert report.wilson(0, 10) == pytest.approx((0, 0.278), abs=0.001)


def test_calls_are_read_with_or_without_tags():
    text = 'Sure. {"name": "a", "arguments": {"name": "x"}} Done!<tool_call>\n{"name": "b"}\n</tool_call>'
    prose, calls = server.read_calls(text)
    assert prose == "Sure. "
    assert [tuple(call["function"].values()) for call in calls] == [("a", '{"name": "x"}'), ("b", "{}")]


def test_a_reply_is_generated_once_for_a_prompt(monkeypatch, tmp_path):
    prompts = []
    monkeypatch.setattr(model, "CACHE", tmp_path)
    monkeypatch.setattr(model, "generate", lambda prompt, _: prompts.append(prompt) or {"text": prompt})
    assert [model.complete(prompt, 9)["text"] for prompt in "aba"] == ["a", "b", "a"]
    assert prompts == ["a", "b"]


def test_an_endless_run_is_cut_off_and_an_outage_is_not_scored(monkeypatch, tmp_path):
    def complete(prompt, limit):
        text = f'{{"name": "track_order", "arguments": {{"order_id": "{len(prompt)}"}}}}'
        if "track_order" not in prompt:
            text = '{"name": "transfer_to_orders"}'
        return {"text": text, "finish_reason": "stop", "usage": None, "cached": False}

    monkeypatch.setenv("OPENAI_API_KEY", "benchmark")
    monkeypatch.setattr(model, "render", lambda messages, tools: str([messages, tools]))
    monkeypatch.setattr(model, "complete", complete)
    listener, url = listen(server.answer)
    threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
    with listener:
        worker.main("swarm", url, tmp_path, "shop-one-1")
        listener.shutdown()
    with pytest.raises(SystemExit, match="gave no reply"):
        worker.main("swarm", url, tmp_path, "shop-one-2")
    [row] = results.read(tmp_path, "swarm", CASES).values()
    assert (row["case"], row["calls"]) == ("shop-one-1", MAX_CALLS)
    assert row["faults"][0] == "error: more than 8 model calls for a message"
