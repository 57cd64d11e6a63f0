"""Which calls wait for a decision, and what the one who decides is shown."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from ..base.effects import Do, Flow
from ..base.text import Json
from ..errors import logger
from ..tools.tool import CONTEXT, parse_arguments
from . import entries
from .run import Run
from .state import Dialogue, OpenCall
from .tool_call import Checked, Outcome

Plan = dict[OpenCall, Checked | Outcome]
"""For each open call: what would run, or else its answer."""


def hold(run: Run, dialogue: Dialogue, plan: Plan) -> Flow[bool]:
    """Mark the calls that need a decision. Returns whether any is waiting."""
    entry: entries.Hold = {"kind": "hold", "calls": {}, "arguments": {}}
    for call, planned in plan.items():
        checked = planned if isinstance(planned, Checked) else None
        if call.needs or call.claimed or call.delegate:
            continue
        if checked and checked.tool.schema_only:
            entry["calls"][call.id] = "result"
        elif run.leaves_unjudged(dialogue):
            entry["calls"][call.id] = "approval"
        elif checked and checked.tool.approval and (yield from _needs_approval(run, checked)):
            entry["calls"][call.id], entry["arguments"][call.id] = "approval", _shown(call, checked)
    if entry["calls"]:
        yield from run.commit(entry)
    return any(call.waits for call in plan)


def _needs_approval(run: Run, checked: Checked) -> Flow[bool]:
    rule = checked.tool.approval
    if not callable(rule):
        return True
    try:
        return bool((yield Do(_bind(rule, checked, run.context.live))))
    except Exception:
        logger.exception("The approval predicate of %s failed, so the call waits.", checked.tool.name)
        return True


def _bind(rule: Callable[..., Any], checked: Checked, context: Json) -> Callable[[], Any]:
    """By name only. A name that fits nothing stays unbound, so the predicate fails and the call waits."""
    declared = inspect.signature(checked.tool.function or rule).parameters
    values = {key: each.default for key, each in declared.items() if each.default is not each.empty}
    values |= checked.arguments
    offered = {"args": values, "arguments": values, **values, CONTEXT: context}
    wanted = inspect.signature(rule).parameters
    names = {key for key, each in wanted.items() if each.kind is not each.VAR_KEYWORD}
    if len(names) < len(wanted):
        names |= values.keys()
    names -= getattr(rule, "keywords", {}).keys()  # The model must not replace a partial's limit.
    return partial(rule, **{key: offered[key] for key in names if key in offered})


def _shown(call: OpenCall, checked: Checked) -> Any:
    """All that the model sent and the tool will get, as coerced."""
    sent = {key: value for key, value in parse_arguments(call.arguments).items() if key in checked.arguments}
    return _coerced(sent, to_jsonable_python(checked.arguments, fallback=str))


def _coerced(sent: Any, built: Any) -> Any:
    """Follows what was sent: a dump leaves out excluded fields, and adds defaults that may be random."""
    if isinstance(sent, dict) and isinstance(built, dict):
        return {key: _coerced(value, built.get(key, value)) for key, value in sent.items()}
    if isinstance(sent, list) and isinstance(built, list) and len(sent) == len(built):
        return [_coerced(*pair) for pair in zip(sent, built, strict=True)]
    return built
