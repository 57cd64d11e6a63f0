"""One case through one contender, on a fresh world, to a judged transcript."""

import functools
from dataclasses import replace

from .judge import faults
from .swarms import SWARMS
from .world import World

MODEL = "SmolLM3-3B"
MAX_CALLS = 8


class Conversation:
    def __init__(self, case):
        self.case = case
        self.world = World()
        self.roles = [
            replace(role, tools=[self._logged(tool) for tool in role.tools])
            for role in SWARMS[case.swarm](self.world)
        ]
        self.transcript = []
        self.calls_left = MAX_CALLS
        self.error = None

    def _logged(self, tool):
        @functools.wraps(tool)
        def logged(*arguments, **named):
            result = tool(*arguments, **named)
            self.transcript.append({"type": "tool", "name": tool.__name__, "text": result})
            return result

        return logged

    def hold(self, send):
        """`send` takes a user's message and returns all that agents said to the user in response."""
        said = []
        for message in self.case.messages:
            self.transcript.append({"type": "user", "text": message})
            self.calls_left = MAX_CALLS
            try:
                said.append(send(message))
            except Exception as error:
                self.error = self.error or f"{type(error).__name__}: {error}"
            else:
                self.transcript.append({"type": "said", "text": said[-1]})
            if self.error:
                break
        found = faults(self.case, self.world.effects, said, self.error)
        return {
            "case": self.case.id,
            "right": not found,
            "faults": found,
            "calls": sum(event["type"] == "model" for event in self.transcript),
            "effects": self.world.effects,
            "transcript": self.transcript,
        }
