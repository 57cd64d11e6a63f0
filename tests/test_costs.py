"""Usage misses no tokens, and has a price."""

import copy
import itertools
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from unittest import mock

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from swarm import Agent, Swarm, prices, tool
from swarm.errors import UsageError
from swarm.evals import describe, evaluate
from swarm.guards import check_input
from swarm.reports import Timeline
from swarm.schemas import ManySteps, Step, UsageInfo
from swarm.testing import ScriptedClient, call
from tests.modes import user

LOOK = tool("look", read_only=True)(lambda: "Nothing.")


@pytest.fixture(autouse=True)
def own_prices(monkeypatch):
    monkeypatch.setattr(prices, "_own", dict(prices._own))
    prices.set_price("ours", input=1000, output=2000, cached=100, cache_write=1250)


@pytest.mark.parametrize(("given", "rate"), [({}, 6), ({"cache_write_1h": 5}, 5)])
def test_own_prices_of_writes_for_an_hour(given, rate):
    prices.set_price("long", input=3, output=15, cache_write=3.75, **given)
    counts = {
        "prompt_tokens": 100,
        "completion_tokens": 0,
        "cache_write_tokens": 100,
        "cache_write_1h_tokens": 60,
    }
    assert prices.cost_of(None, "long", counts) == pytest.approx((40 * 3.75 + 60 * rate) / 1e6)


def used(model="ours", provider=None, **usage):
    client = Swarm(ScriptedClient({"content": "Hi", "usage": usage}), provider=provider)
    return client.run(Agent(model=model), user())


@pytest.mark.parametrize(
    ("reported", "counts"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 7}}, (5, 2, 7, None)),
        ({"cache_read_input_tokens": 2, "cache_creation_input_tokens": 7}, (5, 2, 7, None)),
        ({"total_tokens": 915}, (905, None, None, 900)),
        (
            {"total_tokens": 915, "completion_tokens_details": {"reasoning_tokens": 900}},
            (905, None, None, 900),
        ),
        ({"total_tokens": 15, "completion_tokens_details": {"reasoning_tokens": 3}}, (5, None, None, 3)),
    ],
)
def test_cache_writes_and_thinking_that_only_the_total_holds_are_counted(reported, counts):
    usage = used(prompt_tokens=10, completion_tokens=5, **reported).usage
    assert (
        usage.completion_tokens,
        usage.cached_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
    ) == counts


def test_each_kind_of_token_has_its_price_and_a_record_keeps_your_own():
    details = {"cached_tokens": 500, "cache_write_tokens": 400}
    response = used(prompt_tokens=1000, completion_tokens=100, prompt_tokens_details=details)
    [step] = response.record.steps
    assert response.usage.cost == step.cost == step.usage.cost == copy.deepcopy(response).usage.cost == 0.85
    prices.set_price("ours", input=0, output=0)
    saved = ManySteps.model_validate_json(response.record.model_dump_json())
    assert Timeline.of_record(saved).totals["cost"] == "$0.8500"


def test_list_prices_are_known_and_an_unknown_one_is_none():
    counts = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    assert used("gpt-4o", **counts).usage.cost == 2.5
    assert used("gpt-oss-20b", "vllm", **counts).usage.cost is None
    assert used("nobody-has-this", **counts).usage.cost is None
    assert used("gpt-4o").usage.cost is None and UsageInfo().cost is None
    assert used("x", "openrouter", cost=0.25, **counts).usage.cost == 0.25
    assert used(**counts).usage == UsageInfo(**counts, total_tokens=1_000_000)


def test_every_list_price_is_what_genai_prices_works_out_in_each_tier_and_at_each_time():
    times = [datetime(2025, 1, 1, 2, tzinfo=UTC), datetime(2027, 1, 1, 18, tzinfo=UTC)]
    shapes = {}  # One model for each set of priced things, with tiers or dates or neither.
    for seller in get_snapshot().providers:
        for model in (each for each in seller.models if each.is_match(each.id)):
            kinds = {(name, type(price)) for name, price in vars(model.get_prices(times[1])).items()}
            shapes[frozenset(kinds), isinstance(model.prices, list) and seller.id] = seller.id, model.id
    for (seller, model), when, prompt in itertools.product(
        shapes.values(), times, (200_000, 200_001, 900_000)
    ):
        ours = {"cached_tokens": 700, "cache_write_tokens": 50, "cache_write_1h_tokens": 20}
        theirs = {"cache_read_tokens": 700, "cache_write_tokens": 50, "cache_write_1h_tokens": 20}
        usage = Usage(input_tokens=prompt, output_tokens=9, **theirs)
        expected = calc_price(usage, model, provider_id=seller, genai_request_timestamp=when).total_price
        counts = {"prompt_tokens": prompt, "completion_tokens": 9, **ours}
        assert prices.listed_cost(seller, model, counts, when.timestamp()) == float(expected), (seller, model)


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-4-nobody-has-this"])
def test_a_model_is_looked_up_once_however_many_steps_are_priced(model):
    with mock.patch("genai_prices.calc_price", wraps=calc_price) as looking:
        for tokens in range(50):
            prices.listed_cost(
                "gateway", model, {"prompt_tokens": tokens, "completion_tokens": 1}, 1e9 + tokens
            )
    assert looking.call_count <= 2  # At the gateway, and at the maker.


def test_the_list_is_not_loaded_until_a_cost_is_asked_for():
    program = (
        "import sys, swarm, swarm.testing as t;"
        "m = t.ScriptedClient({'content': 'Hi', 'usage': {'prompt_tokens': 1, 'completion_tokens': 1}});"
        "r = swarm.Swarm(m).run(swarm.Agent(), []); r.model_dump_json(); repr(r);"
        "print('genai_prices' in sys.modules, r.usage.cost > 0)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False True\n"


def test_a_cost_budget_holds_over_a_pause_and_counts_a_guards_call(mode, server, tmp_path):
    def screen(text, turn):
        yield from turn.ask(Agent(), text)

    agent = Agent(functions=[LOOK, tool("pay", approval=True)(lambda: "Paid.")])
    mode.using(store=f"sqlite:///{tmp_path}/s.db", agents=[agent], middleware=check_input(screen))
    server.script("Fine.", call("pay"), call("look"))  # Each costs two cents.
    paused = mode.run(agent, cost_budget=0.05, conversation_id="c", model_override="ours")
    assert mode.resume("c", approve=[paused.pending[0].id]).stop_reason == "cost_budget"
    assert mode.load("c").usage.cost == pytest.approx(0.06)


def test_a_cost_budget_holds_where_no_usage_is_reported():
    model = ScriptedClient(*[call("look")] * 9)
    response = Swarm(model).run(Agent(model="ours", functions=[LOOK]), user(), cost_budget=0.01)
    assert response.stop_reason == "cost_budget" and len(model.requests) == 1


@pytest.mark.parametrize("fields", [{"model": "unknown"}, {"model": "ours", "fallback": "unknown"}])
def test_a_cost_budget_refuses_a_model_with_no_price_before_asking_it(fields):
    with pytest.raises(UsageError, match=r"set_price\('unknown'"):
        Swarm(ScriptedClient()).run(Agent(**fields), user(), cost_budget=1)


@pytest.mark.parametrize("bad", ["1", float("nan")])
def test_what_is_no_amount_is_refused(bad):
    with pytest.raises(UsageError, match="must be a number"):
        Swarm(ScriptedClient()).run(Agent(), user(), cost_budget=bad)
    with pytest.raises(UsageError, match="must be numbers"):
        prices.set_price("ours", input=bad, output=1)


def test_an_eval_reports_its_cost(server):
    server.default = "Hi."
    cases = [{"input": text, "contains": "Hi"} for text in "ab"]
    report = evaluate(cases, Agent(model="ours"))
    assert report.summary.cost == pytest.approx(0.04) and "30 tokens ($0.0400)" in describe(report)
    assert evaluate(cases, Agent(model="unknown")).summary.cost is None


def test_a_copied_or_pickled_usage_keeps_its_cost():
    usage = Step(usage={"total_tokens": 3}, known_cost=0.5).usage
    copies = usage.model_copy(), copy.deepcopy(usage), pickle.loads(pickle.dumps(usage))
    assert [each.cost for each in copies] == [0.5] * 3
