"""`turn.ask`: a model call beside the conversation. It is counted, and what was said is not kept."""

from typing import Any

from ..agent import Agent, check_agent
from ..base.effects import Flow
from ..base.messages import read_messages, text_of
from ..base.retreat import Retreat
from ..errors import ModelError
from ..guards.guard import Guard
from ..middleware import checked
from ..models import exchange
from .budget import check_priced
from .dialogue import Dialogue
from .model_turn import Attempt
from .request import plain_request, with_fallbacks
from .run import Run
from .seam import Seam


def ask_aside(run: Run, dialogue: Dialogue, agent: Agent, question: Any) -> Flow[str]:
    check_agent(agent)
    services, override = run.services, run.options.get("model_override")
    first = yield from plain_request(agent, {}, run.context.live, override, services.endpoints)
    first.history = read_messages(
        [{"role": "user", "content": question}] if isinstance(question, str) else question
    )
    # Middleware may keep data from the provider, so it stands around this call too.
    layers = [*run.given.middleware, *services.outer, *checked(agent.middleware), *services.inner]
    layers = [each for each in layers if not isinstance(each, Guard)]
    outage: Exception | None = None
    check_priced(run.options, requests := with_fallbacks(first, agent, services.endpoints))
    for request in requests:
        seam = Seam(run, dialogue, agent, layers, is_aside=True)
        attempt = Attempt(run, seam, request, Retreat([], request.model))
        try:
            reply = yield from attempt.ask()
        except Exception as error:
            attempt.count_usage_of(error)
            step = attempt.step(None, type(error).__name__)
            yield from run.commit_aside(step, attempt.spent(step, None))
            if not exchange.may_fall_back(outage := error, seam.sent, False):
                raise
            continue
        step = attempt.step(reply)
        yield from run.commit_aside(step, attempt.spent(step, reply))
        if (
            reply.message.get("refusal")
            or reply.finish_reason == "content_filter"
            or not text_of(reply.message)
        ):
            raise ModelError(f"{agent.name} was asked a question, and gave no answer.")
        return text_of(reply.message)
    assert outage
    raise outage
