"""The loop. Every run goes through here: sync or async, plain or streamed, fresh, resumed or delegated.

It is a flow (see base/effects.py), and all that it knows is in the state (see state.py). So it starts from
wherever a dialogue stands, and pausing is only returning.
"""

from math import inf

from ..agent import Agent, Human
from ..base.effects import Flow
from ..base.gates import all_open
from ..base.text import clip
from ..errors import LoopError, OutputError
from ..middleware import Event
from ..models.exchange import whole_message_chunks
from ..types import StopReason
from .budget import used_up
from .control import agent_instead_of, gates_over
from .dialogue import Dialogue
from .model_turn import ask_model
from .run import Run
from .tool_turn import answer_calls

MAX_MODEL_CALLS = 500
MAX_REPEATS = 10
OUTPUT_RETRIES = 3


def converse(run: Run, dialogue: Dialogue) -> Flow[None]:
    """Go on until the dialogue has a stop reason, or a call waits for a decision."""
    offered = None
    while dialogue.stop is None:
        speaker = dialogue.agent
        if dialogue.calls:
            if offered is None:  # The reply came in an earlier run.
                offered = yield from run.tools_of(dialogue)
            yield from answer_calls(run, dialogue, offered, converse)
            if dialogue.calls:
                return
            if dialogue.final is not None and run.streams(dialogue):
                yield from whole_message_chunks(dialogue.final, speaker.name)
        elif (gates := gates_over(dialogue)) and not (yield from all_open(gates, run.context.live)):
            yield from _leave_disabled(run, dialogue)
        elif limit := _limit_reached(run, dialogue):
            yield from run.commit({"kind": "stop", "thread": dialogue.id, "reason": limit})
        else:
            _guard(run, dialogue)
            offered = yield from ask_model(run, dialogue, (yield from run.tools_of(dialogue)))
        if dialogue.agent is not speaker:
            yield from _announce_handoff(run, dialogue, speaker)


def _leave_disabled(run: Run, dialogue: Dialogue) -> Flow[None]:
    if dialogue.is_root:
        first = yield from agent_instead_of(run, dialogue.agent)
        yield from run.commit({"kind": "reroute", "to": run.naming(first)}, agent=first)
    else:
        yield from run.commit({"kind": "stop", "thread": dialogue.id, "reason": "stopped"})


def _announce_handoff(run: Run, dialogue: Dialogue, speaker: Agent) -> Flow[None]:
    if run.layers(speaker):
        yield from run.seam(dialogue, speaker).tell(Event("handoff", target=dialogue.agent))
    if run.streams(dialogue):
        yield {"event": "handoff", "from": speaker.name, "to": dialogue.agent.name}


def _limit_reached(run: Run, dialogue: Dialogue) -> StopReason | None:
    state = run.state
    own_limit = inf if dialogue.is_root else dialogue.agent.max_loops or inf
    if type(dialogue.agent) is not Agent and isinstance(dialogue.agent, Human):  # The first is quicker.
        return "human"
    if run.stop_asked:
        return "stopped"
    if state.turns >= state.options.get("max_turns", inf) or dialogue.turns >= own_limit:
        return "max_turns"
    return used_up(state)


def _guard(run: Run, dialogue: Dialogue) -> None:
    speaker, trail = dialogue.agent.name, dialogue.trail
    if dialogue.bad_outputs > OUTPUT_RETRIES:
        raise OutputError(
            f"{speaker} gave no valid output in {dialogue.bad_outputs} tries. "
            f"It was last told: {clip(dialogue.history[-1]['content'], 500)}"
        )
    if "max_turns" in run.state.options or run.state.turns < MAX_REPEATS:
        return
    advice = "Change the instructions or tools, or pass a finite max_turns to allow it."
    if run.state.turns >= MAX_MODEL_CALLS:
        raise LoopError(f"The run made {MAX_MODEL_CALLS} model calls, the last by {speaker}. {advice}")
    for length in range(1, len(trail) // MAX_REPEATS + 1):
        cycle = trail[-length:]
        if trail[-length * MAX_REPEATS :] == cycle * MAX_REPEATS:
            turns = ", then ".join(f"{agent} calls {', '.join(names)}" for agent, *names in cycle)
            raise LoopError(
                f"The same handoffs or failing calls came {MAX_REPEATS} times running: {turns}. {advice}"
            )
