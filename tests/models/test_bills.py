"""All that a provider has reported is paid for, at its own price, whatever became of the reply."""

import openai
import pytest

from swarm import Middleware
from swarm.errors import ModelError
from swarm.guards import check_input
from tests.models.fake_provider import DROP, Raw
from tests.models.scenes import on_responses
from tests.models.test_messages import OVERLOADED, agent, begun, sent, text

STREAMED = pytest.mark.parametrize(
    "mode", ["sync-stream", "async-stream", "overridden-async-stream"], indirect=True
)
BILLED = Raw(failed := {"error": {"message": "upstream"}, "usage": {"total_tokens": 11}}, [failed])


def test_a_cache_write_for_an_hour_has_its_own_price(serve, mode):
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 1000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 600, "ephemeral_5m_input_tokens": 400}
    serve("anthropic", sent(text("OK"), usage=usage))
    used = mode.using(provider="anthropic").run(agent()).usage
    assert (used.cache_write_tokens, used.cache_write_1h_tokens) == (1000, 600)
    assert used.cost == pytest.approx((600 * 4 + 400 * 2.5) / 1e6)


@STREAMED
@pytest.mark.parametrize("end", [[DROP], [OVERLOADED], []], ids=["dropped", "failed", "just ends"])
def test_a_stream_that_fails_after_text_is_paid_for(end, serve, mode):
    serve("anthropic", begun(text("Hal"), then=end))
    with pytest.raises((ModelError, openai.APIConnectionError)) as caught:
        mode.using(provider="anthropic").run(agent())
    used = caught.value.response_so_far.usage
    assert used.total_tokens == 11 and used.cost == pytest.approx((10 * 2 + 10) / 1e6)


def test_a_failed_response_counts_towards_the_budget(serve, mode):
    response = {"status": "failed", "usage": {"input_tokens": 900, "output_tokens": 100}}
    failure = Raw(response, [{"type": "response.failed", "response": response}])
    server = serve("openai", failure, ("add", {"a": 1, "b": 2}), "Never asked")
    ended = mode.using(provider=on_responses(server)).run(agent(fallback="small"), token_budget=1000)
    assert ended.stop_reason == "token_budget" and ended.record.steps[0].usage.total_tokens == 1000


def test_a_failure_that_middleware_gets_over_is_paid_for(serve, mode):
    class Again(Middleware):
        def model(self, turn, request, ask):
            try:
                return (yield from ask(request))
            except ModelError:
                return (yield from ask(request))

    serve("groq", BILLED, BILLED)
    with pytest.raises(ModelError) as caught:
        mode.using(provider="groq", middleware=[Again()]).run(agent())
    assert caught.value.response_so_far.usage.total_tokens == 22


def test_a_guards_question_that_fails_is_paid_for(serve, mode):
    def screen(text, turn):
        yield from turn.ask(agent(), text)

    serve("groq", BILLED)
    assert mode.using(provider="groq", middleware=[check_input(screen)]).run(agent()).usage.total_tokens == 11
