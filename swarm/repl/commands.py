"""The REPL's slash commands. Each one's docstring is its line in /help."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ..agent import Agent, as_list
from ..base.effects import finish
from ..base.gates import Gate, all_open, condition
from ..base.showing import for_record
from ..base.text import clip
from ..errors import UsageError
from ..graph import reachable
from ..tools.toolbox import toolbox
from .keyboard import ask
from .printer import json_text
from .screen import named
from .session import Round, Session
from .why import explain, last_handoff

_CASES = "cases.yaml"


class Commands:
    def __init__(self, session: Session, spec: str) -> None:
        self._session, self._spec, self._say = session, spec, session.screen.line

    def help(self, _: str) -> None:
        """| List these commands."""
        usages = ((name, *(getattr(self, name[1:]).__doc__ or "|").split("|")) for name in NAMES)
        self._session.screen.table(
            [(f"{name} {arguments}".strip(), [about.strip()]) for name, arguments, about in usages]
        )
        self._say(("Ctrl-C cancels a turn. Ctrl-D leaves.", "dim"))

    def agent(self, name: str) -> None:
        """[NAME] | Show who has the conversation, or hand it to another agent."""
        session = self._session
        if name:
            session.hand_to(self._find(name))
        others = [
            self._gated(each.name, [each.enabled]) for each in self._agents() if each is not session.agent
        ]
        tools = [self._gated(name, tool.gates) for name, tool in toolbox(session.agent).items()]
        servers = []
        for each in as_list(session.agent.mcp_connections):
            gates = each.enabled if isinstance(each.enabled, dict) else {"all": each.enabled}
            gated = ", ".join(self._gated(name, [gate]) for name, gate in gates.items() if gate is not True)
            servers.append(f"those of MCP server {each.server_name}" + (f": {gated}" if gated else ""))
        self._session.screen.table(
            [
                ("agent", [named(session.agent.name), self._gated("", [session.agent.enabled])]),
                ("tools", [", ".join([*tools, *servers]) or "none"]),
                ("others", [", ".join(others) or "none"]),
            ]
        )

    def context(self, _: str) -> None:
        """| Show the context variables, with secrets hidden."""
        session = self._session
        shown = for_record((((key,), value) for key, value in session.context.items()), session.masker)
        if not shown:
            return self._say("There are no context variables.")
        return session.screen.table([(key, [json_text(value)]) for key, value in shown.items()])

    def why(self, _: str) -> None:
        """| Explain the last handoff, and why the last message had none."""
        explain(self._session.turns, self._agents(), self._session.screen)

    def case(self, arguments: str) -> None:
        """AGENT [FILE.yaml] | Save an eval case: the last handoff should have gone to AGENT."""
        from ..evals import save_case

        name, _, path = arguments.rpartition(" ")
        if not path.lower().endswith((".yaml", ".yml")):
            name, path = arguments, _CASES
        expected, turn = self._find(name.strip()), self._turn_in_question()
        conversation = self._session.messages[: turn.position + len(turn.messages)]
        if conversation[turn.position - 1]["role"] != "user":  # Only the end of its turn was seen here.
            raise UsageError("That message was sent before this chat began, so it cannot be saved from here.")
        file = Path(path).expanduser()
        save_case(
            file,
            conversation,
            start_agent=turn.agent,
            expected_agent=expected,
            context=turn.context,
            masker=self._session.masker,
        )
        self._say(f"Added to {path}: {_quoted(turn)} should reach ", named(expected.name), ".")
        self._say(("Run it with: ", "dim"), shlex.join(["swarm", "eval", str(file), "--agent", self._spec]))

    def save(self, path: str) -> None:
        """FILE | Write the last turn's record as JSON, for `swarm show`."""
        if not path:
            raise UsageError("Name a file, as in /save run.json.")
        file = Path(path).expanduser()
        self._answered()[-1].save(file)
        self._say(("Saved. See it with: ", "dim"), shlex.join(["swarm", "show", str(file)]))

    def reset(self, _: str) -> None:
        """| Start again, with the first agent and context."""
        self._session.reset()
        stored = self._session.conversation_id
        self._say(
            "Starting again with ", named(self._session.agent.name), f" in {stored}." if stored else "."
        )

    def exit(self, _: str) -> None:
        """| Leave."""
        raise EOFError

    def _agents(self) -> list[Agent]:
        session = self._session
        return reachable([session.first_agent, session.agent, *session.client.agents])

    def _find(self, name: str) -> Agent:
        agents, name = self._agents(), name.strip("\"'")
        found = [each for each in agents if each.name == name] or [
            each for each in agents if each.name.casefold() == name.casefold()
        ]
        if not found:
            problem = f"There is no agent named {name!r}" if name else "Name an agent"
            raise UsageError(f"{problem}. The agents are: {', '.join(each.name for each in agents)}.")
        return found[0]

    def _answered(self) -> list[Round]:
        if turns := [turn for turn in self._session.turns if turn.messages]:
            return turns
        raise UsageError("No message has been answered yet.")

    def _turn_in_question(self) -> Round:
        """If messages have followed the last handoff, the fault may as well be one that did not happen."""
        latest = self._answered()[-1]
        handoff = last_handoff(self._session.turns) or latest
        if handoff is latest:
            return latest
        self._session.screen.table(
            [("1", [_quoted(handoff), " (the last handoff)"]), ("2", [_quoted(latest)])]
        )
        answer = ask(self._session.screen, "Which message? 1 or 2 › ")
        if answer not in ("1", "2"):
            raise UsageError("That is neither 1 nor 2, so no case was saved.")
        return handoff if answer == "1" else latest

    def _gated(self, name: str, gates: Sequence[Gate]) -> str:
        if not (text := condition(gates)):
            return name
        is_open = finish(all_open(gates, self._session.context))
        return f"{name} ({text}: {'open' if is_open else 'closed'} now)"


def _quoted(turn: Round) -> str:
    return json_text(clip(turn.record.task or "", 60))


NAMES = [f"/{name}" for name in vars(Commands) if not name.startswith("_")]
