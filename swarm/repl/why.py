"""`/why`: what an agent was told, was offered and chose, when it handed on or when it did not."""

from collections.abc import Sequence

from ..agent import Agent
from ..base.gates import condition
from ..graph import reachable
from ..schemas.steps import Step
from ..tools.tool import Tool
from ..tools.toolbox import toolbox
from .printer import arguments_text
from .screen import Part, Screen, named
from .session import Round

Rows = dict[str, list[Part]]


def last_handoff(turns: Sequence[Round]) -> Round | None:
    return next((turn for turn in reversed(turns) if any(step.handoff for step in _own_steps(turn))), None)


def explain(turns: Sequence[Round], agents: list[Agent], screen: Screen) -> None:
    """The last handoff, and then the last message if it had none."""
    handed_on = last_handoff(turns)
    latest = next((turn for turn in reversed(turns) if _model_steps(_own_steps(turn))), None)
    if not (handed_on or latest):
        return screen.line("No agent has answered yet.")
    if handed_on:
        _explain_handoff(handed_on, agents, screen)
    if latest and latest is not handed_on:
        _explain_staying(latest, agents, screen)
    return screen.line(("If that was wrong, /case AGENT saves it as an eval case.", "dim"))


def _explain_handoff(turn: Round, agents: list[Agent], screen: Screen) -> None:
    steps = _own_steps(turn)
    at, handoff = [(at, step) for at, step in enumerate(steps) if step.handoff][-1]
    asked = [Step(), *_model_steps(steps[:at])][-1]
    screen.line(named(handoff.agent or ""), " handed to ", named(handoff.handoff or ""))
    rows = _situation(turn, asked, _named(asked.agent, agents))
    rows |= {"chose": _calls([handoff]), "context": [arguments_text(handoff.context_change or {})]}
    screen.table([(label, parts) for label, parts in rows.items() if any(parts)])


def _explain_staying(turn: Round, agents: list[Agent], screen: Screen) -> None:
    steps = _own_steps(turn)
    asked = _model_steps(steps)[-1]
    agent = _named(asked.agent, agents)
    screen.line(named(asked.agent or ""), " kept the last message")
    rows = _situation(turn, asked, agent)
    rows |= {"called": _calls([step for step in steps if step.tool]), "hint": [_hint(turn, agent)]}
    screen.table([(label, parts) for label, parts in rows.items() if any(parts)])


def _situation(turn: Round, asked: Step, agent: Agent | None) -> Rows:
    tools = toolbox(agent) if agent else {}
    offered = asked.tools or []
    closed = [tool for tool in tools.values() if tool.gates and tool.name not in offered]
    return {
        "message": [turn.record.task or ""],
        "model": [asked.model or ""],
        "instructions": [asked.instructions or ""],
        "offered": _offered(offered, tools),
        "not enabled": ["\n".join(f"{tool.name} ({condition(tool.gates)})" for tool in closed)],
        "said": [asked.text],
    }


def _offered(names: list[str], tools: dict[str, Tool]) -> list[Part]:
    """With their descriptions, since those are what the model chose by."""
    parts: list[Part] = []
    for name in names:
        description = tools[name].schema["function"].get("description") if name in tools else None
        parts += "\n", name, (f"  {' '.join((description or '').split())}", "dim")
    return parts[1:]


def _calls(steps: list[Step]) -> list[Part]:
    parts: list[Part] = []
    for step in steps:
        failure = f"  {step.result or step.error}" if step.error else ""
        parts += "\n", (step.tool or "", "bold"), f"({arguments_text(step.arguments)})", (failure, "dim")
    return parts[1:]


def _hint(turn: Round, agent: Agent | None) -> str:
    from ..evals.handoffs import promised_transfers

    if agent and len(reachable([agent])) == 1:
        return "It has nobody to hand to. Add agents to its handoffs=, or give it then=."
    if promised_transfers(turn.responses[-1]):
        return "It promised a transfer, and called none. With routes_only=True it would be asked again."
    if agent and (vague := [each.name for each in agent.handoffs if not each.description]):
        return f"It knows only the name of {', '.join(vague)}. Give each a description=."
    return ""


def _own_steps(turn: Round) -> list[Step]:
    return [step for step in turn.steps if not step.parent_id]


def _model_steps(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.kind == "model" and not step.aside]


def _named(name: str | None, agents: list[Agent]) -> Agent | None:
    return next((agent for agent in agents if agent.name == name), None)
