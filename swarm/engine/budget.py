"""What a model call counts towards a run's budgets. They must hold even where a server reports no usage."""

from math import inf

from ..base.messages import estimate_tokens
from ..base.text import Json
from ..errors import UsageError
from ..models.merging import Reply
from ..models.request import Request
from ..prices import cost_of
from ..schemas.steps import Step, reported_usage
from ..types import StopReason
from .entries import Options, Spent
from .state import State

_NOTHING = {"prompt_tokens": 0, "completion_tokens": 0}


def check_priced(options: Options, requests: list[Request]) -> None:
    for request in requests if "cost_budget" in options else ():
        if cost_of(request.endpoint.provider.name, request.model, _NOTHING) is None:
            raise _unpriced(request)


def used_up(state: State, tokens: int = 0, cost: float = 0) -> StopReason | None:
    """The budget that is, once so much more is counted."""
    if state.tokens + tokens >= state.options.get("token_budget", inf):
        return "token_budget"
    return "cost_budget" if state.cost + cost >= state.options.get("cost_budget", inf) else None


def affords_more(state: State, request: Request, usage: Json | None) -> bool:
    """After the part of a turn that has this usage."""
    counts = reported_usage(usage) or {}
    cost = (
        cost_of(request.endpoint.provider.name, request.model, counts)
        if "cost_budget" in state.options
        else 0
    )
    return not used_up(state, counts.get("total_tokens", 0), cost or 0)


def spent(options: Options, step: Step, sent: Request, reply: Reply | None) -> Spent:
    """Without a reply, the call failed, and counts only as far as it was billed."""
    tokens = step.usage.total_tokens if step.usage else None
    if tokens is None and reply and "token_budget" in options:
        tokens = sum(_estimate(sent, reply).values())
    counted: Spent = {"tokens": tokens or 0}
    if "cost_budget" in options:
        cost = step.cost
        if cost is None and reply:
            cost = cost_of(step.provider, step.model, _estimate(sent, reply))
        if cost is None and reply:  # Middleware has changed the model.
            raise _unpriced(sent)
        counted["cost"] = cost or 0
    return counted


def _estimate(sent: Request, reply: Reply) -> dict[str, int]:
    front = {"content": f"{sent.instructions}{[tool.schema for tool in sent.tools]}"}
    prompt, output = sum(map(estimate_tokens, [front, *sent.history])), estimate_tokens(reply.message)
    return {"prompt_tokens": prompt, "completion_tokens": output}


def _unpriced(request: Request) -> UsageError:
    return UsageError(
        f"cost_budget needs the price of {request.model!r} at {request.endpoint.provider.name!r}, which is not "
        f"known. Give it with swarm.prices.set_price({request.model!r}, input=..., output=...)."
    )
