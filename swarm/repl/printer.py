"""One turn as it is shown: who speaks, what is called, what comes back and who takes over."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..base.text import Json, clip, content_text, is_handoff_text, parse_json
from ..types import Response
from .screen import Screen, named

_RESULT_CHARACTERS = 300


class Printer:
    """Takes chunks or messages. The spinner rests while tools run, as they may use the terminal."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._speaker: str | None = None
        self._holder: str | None = None
        """Who has the conversation, and may not have spoken yet."""
        self._open = 0
        """How many calls have no result yet."""
        self._several = self._answered = False

    def stream(self, chunks: Iterable[Json]) -> Any:
        """Returns the response that the stream ends with."""
        calls: dict[Any, Json] = defaultdict(lambda: {"name": [], "arguments": []})
        for chunk in chunks:
            if "response" in chunk:
                return chunk["response"]
            if sender := chunk.get("sender"):
                self._speak(sender)
            if chunk.get("event") == "tool_result":
                self._result(chunk["name"], chunk["result"], chunk["error"])
                self.await_model()
            elif chunk.get("event") == "handoff":
                self._hand_to(chunk["to"])
                self.await_model()
            elif chunk.get("delim") == "end":
                whole = ({key: "".join(pieces) for key, pieces in call.items()} for call in calls.values())
                self._calls([{"function": function} for function in whole])
                calls.clear()
            if text := chunk.get("content") or chunk.get("refusal"):
                self.screen.write(text)
            elif chunk.get("sender"):  # It is thinking, or writing a call.
                self.screen.spin()
            for call in chunk.get("tool_calls") or ():
                for key, pieces in calls[call.get("index")].items():
                    pieces.append((call.get("function") or {}).get(key) or "")
        return None

    def message(self, message: Json, error: str | None = None) -> None:
        text = content_text(message.get("content") or message.get("refusal"))
        if message["role"] == "assistant":
            self._speak(message.get("sender") or "Assistant")
            self.screen.write(text)
            self._calls(message.get("tool_calls") or [])
        elif message["role"] == "tool":
            self._result(message.get("tool_name") or "", text, error)

    def finish(self, response: Response) -> None:
        if response.stop_reason in ("answer", "blocked") and not self._answered:
            # A final result or typed output, which came as no model's text.
            self.message(response.messages[-1])
        self._hand_to(response.agent.name)

    def _hand_to(self, agent: str) -> None:
        if self._holder not in (None, agent):
            self.screen.line(("  → handed to ", "dim"), named(agent))
        self._holder = agent

    def _speak(self, agent: str) -> None:
        self._hand_to(agent)
        if agent != self._speaker:
            if self._speaker is not None:
                self.screen.line()
            self.screen.line(named(agent))
        self._speaker = agent

    def _calls(self, calls: list[Json]) -> None:
        self.screen.settle()
        self._open = len(calls)
        self._several, self._answered = len(calls) > 1, not calls
        for function in (call["function"] for call in calls):
            colour = named(self._speaker or "")[1]
            arguments = arguments_text(function["arguments"])
            self.screen.line(("  ● ", colour), (function["name"], "bold"), f"({arguments})")

    def _result(self, tool: str, text: str, error: str | None) -> None:
        self._open = max(0, self._open - 1)
        if not is_handoff_text(text):
            shown = " ".join(clip(text, _RESULT_CHARACTERS).splitlines())
            whose = f"{tool}: " if self._several else ""
            self.screen.line(("    └ ", "dim"), (whose + shown, "red" if error else "dim"))

    def await_model(self) -> None:
        if not self._open:
            self.screen.spin()


def arguments_text(arguments: Any) -> str:
    """As keywords with JSON values. What is no JSON object is shown as the model wrote it."""
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = parse_json(arguments)
    if not isinstance(arguments, dict):
        return str(arguments)
    return ", ".join(
        f"{key if key.isidentifier() else json_text(key)}={json_text(value)}"
        for key, value in arguments.items()
    )


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
