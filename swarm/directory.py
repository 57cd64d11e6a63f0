"""From the name that a store keeps to the agent that it stands for.

What the code mentions only supplies candidates. Each handoff is checked, when it is made, to lead back to its
very agent, and a name that two could answer to is an error.
"""

import hashlib
import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .agent import Agent
from .errors import UsageError
from .graph import reachable


class Directory:
    def __init__(self, registered: Iterable[Agent], own: Agent | None = None) -> None:
        """`own` is the caller's. It comes first, as apps that build agents per request register one set too."""
        self._roots, self._own = list(registered), [own] if own else []
        reached = reachable(self._roots)
        self._registered = [self._roots, reached]
        is_registered = not own or id(own) in map(id, reached)
        self._places = [self._own, [] if is_registered else reachable(self._own), *self._registered]

    def find(self, name: str, unregistered: bool = False) -> Agent:
        found = _first(name, self._places)
        if len(found) > 1:
            raise UsageError(f"Two agents are named {name!r}, and a store knows agents by name. Rename one.")
        if not found:
            raise UsageError(
                f"The conversation is with agent {name!r}, which this client does not know "
                f"(it knows: {self._known()}). Add it to Swarm(agents=[...]), or, if it was "
                f"renamed, give it former_names=[{name!r}]."
            )
        if unregistered and not any(agent is found[0] for agent in reachable(self._own)):
            raise UsageError(
                f"The conversation is with an agent named {name!r} that was passed to run, and that is not the "
                "one in Swarm(agents=[...]). Pass agent= as you did to run."
            )
        return found[0]

    def named(self, name: str) -> Agent:
        """For a name that the caller gives."""
        if not _first(name, self._registered):
            raise UsageError(
                f"There is no agent named {name!r} in Swarm(agents=[...]), which reach: {self._known()}."
            )
        return self.find(name)

    def check_known(self, agent: Agent) -> None:
        if not _first(agent.name, self._registered):
            raise UsageError(
                f"Agent {agent.name!r} is unknown to this client. Add it to Swarm(agents=[...])."
            )

    def _known(self) -> str:
        return ", ".join(dict.fromkeys(each.name for place in self._places for each in place)) or "none"

    def check_origin(self, agent: Agent, first_name: str, stored_likeness: str | None) -> None:
        """A namesake that only some other agent leads to was perhaps not known when the conversation ran."""
        if stored_likeness in (None, likeness(agent)):
            return
        given = [*self._own, *self._roots]
        if not any(agent is each for each in (*given, *reachable(_first(first_name, self._places)))):
            raise UsageError(
                f"The conversation went from {first_name!r} to an agent named {agent.name!r}. This client's "
                f"{agent.name!r} is not reached from there, and has other tools or instructions. Add "
                f"{first_name!r} to Swarm(agents=[...]), or {agent.name!r} if it is the same agent."
            )

    def check_handoff(self, target: Agent) -> None:
        found = _first(target.name, self._places)
        if len(found) == 1 and found[0] is target:
            return
        problem = "Two agents are named" if found else "This client knows no agent named"
        raise UsageError(
            f"{problem} {target.name!r}, so the stored conversation could not go on with the one that it was "
            "handed to, and the handoff was not made. Make the agent once, outside the tool, give it a name of "
            "its own, and add it to Swarm(agents=[...])."
        )

    def has_namesake(self, agent: Agent) -> bool:
        """Whether its name leads to a different agent for a caller that passes none."""
        with suppress(Exception):  # A subclass's fields may be of a kind that cannot be compared.
            return any(each != agent for each in _first(agent.name, self._registered))
        return True


def likeness(agent: Agent) -> str:
    """The same in every process for as long as the agent's code is. It tells namesakes apart."""
    names = [_code_name(each) for each in (agent.instructions, *agent.functions, *agent.handoffs)]
    return hashlib.sha256(ascii(names).encode()).hexdigest()[:16]


def _code_name(part: Any) -> str:
    if isinstance(part, str | Agent):
        return part if isinstance(part, str) else part.name
    return str(getattr(inspect.unwrap(part), "__qualname__", type(part).__name__))


def _first(name: str, places: list[list[Agent]]) -> list[Agent]:
    """Those that go by the name, in the first place that has any."""
    for agents in places:
        if named := {id(each): each for each in agents if each.name == name or name in each.former_names}:
            return list(named.values())
    return []
