"""The loop. Every run goes through here: sync or async, plain or streamed, fresh, resumed or delegated.

It is a flow (see effects.py), and all that it knows is in the state (see state.py). So it starts from
wherever a thread stands, and pausing is only returning.
"""

from ..base.effects import Flow
from ..base.text import clip
from ..errors import LoopError, OutputError
from ..models.exchange import whole_message_chunks
from ..types import StopReason
from .model_turn import take_turn
from .run import Run
from .state import Thread
from .tool_turn import answer_calls

MAX_MODEL_CALLS = 500
MAX_REPEATS = 10
OUTPUT_RETRIES = 3


def converse(run: Run, thread: Thread) -> Flow[None]:
    """Go on until the thread has a stop reason, or a call waits for a decision."""
    tools = None
    while thread.stop is None:
        if thread.calls:
            speaker = thread.agent
            yield from answer_calls(run, thread, tools or (yield from run.tools_of(thread)), converse)
            if thread.calls:
                return
            if run.stream and thread.key is None:
                if thread.final is not None:
                    yield from whole_message_chunks(thread.final, speaker.name)
                if thread.agent is not speaker:
                    yield {"event": "handoff", "from": speaker.name, "to": thread.agent.name}
        elif limit := _limit_reached(run, thread):
            yield from run.commit({"kind": "stop", "thread": thread.key, "reason": limit})
        else:
            _guard(run, thread)
            tools = yield from run.tools_of(thread)
            yield from take_turn(run, thread, tools)


def _limit_reached(run: Run, thread: Thread) -> StopReason | None:
    state, options = run.state, run.state.options
    own_limit = thread.key and thread.agent.max_loops
    if run.stop_asked or state.turns >= options.max_turns or (own_limit and thread.turns >= own_limit):
        return "max_turns"
    if options.token_budget is not None and state.tokens >= options.token_budget:
        return "token_budget"
    return None


def _guard(run: Run, thread: Thread) -> None:
    if thread.bad_outputs > OUTPUT_RETRIES:
        raise OutputError(
            f"{thread.agent.name} gave no valid output in {thread.bad_outputs} tries. "
            f"It was last told: {clip(thread.history[-1]['content'], 500)}"
        )
    if run.state.options.max_turns < float("inf"):
        return
    advice = "Change the instructions or tools, or pass a finite max_turns to allow it."
    if run.state.turns >= MAX_MODEL_CALLS:
        raise LoopError(
            f"The run made {MAX_MODEL_CALLS} model calls, the last by {thread.agent.name}. {advice}"
        )
    for length in range(1, len(thread.trail) // MAX_REPEATS + 1):
        cycle = thread.trail[-length:]
        if thread.trail[-length * MAX_REPEATS :] == cycle * MAX_REPEATS:
            turns = ", then ".join(f"{agent} calls {', '.join(names)}" for agent, *names in cycle)
            raise LoopError(
                f"The same handoffs or failing calls came {MAX_REPEATS} times running: {turns}. {advice}"
            )
