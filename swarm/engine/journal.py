"""A state's entries as a store holds them: plain JSON, with agents and types by name."""

import sys
from collections.abc import Callable, Iterable
from math import inf
from typing import Any, Protocol

from ..agent import Agent
from ..base.text import Json
from ..schemas.steps import Step
from .state import State, name_of


class Journal(Protocol):
    """One runner's hold on one stored conversation. Making it does no I/O, and every method may block."""

    def open(self) -> list[Json]:
        """Take the conversation's lock, or raise BusyError. Returns its entries, none if it is new."""

    def append(self, entry: Json, step: Step | None) -> None:
        """Write both durably or neither, raising StoreError."""

    def close(self) -> None:
        """Release the lock. Safe after a failed or omitted `open`."""


def stored_form(entry: Json) -> Json:
    if entry.get("agent") is not None:
        entry = entry | {"agent": name_of(entry["agent"])}
    if "options" in entry:
        options = {name: value for name, value in entry["options"].items() if value != inf}  # No limit.
        if "output_type" in options:
            options["output_type"] = TypeName.of(options["output_type"])
        entry = entry | {"options": options}
    return entry


def restore(entries: Iterable[Json], find: Callable[[str], Agent]) -> State:
    """Only the agents that are still active are looked up, so the others may be renamed or removed."""
    state = State()
    for entry in entries:
        state.apply(entry)
    for thread in state.threads.values():
        if thread is state.thread or thread.key in state.calls:
            thread.agent = find(thread.agent)
            thread.next_agent = thread.next_agent and find(thread.next_agent)
    if state.options.output_type:
        state.options.output_type = TypeName(state.options.output_type).resolve()
    return state


class TypeName(str):
    """An output type that is known only by name."""

    @staticmethod
    def of(output_type: Any) -> str:
        if isinstance(output_type, type):
            return f"{output_type.__module__}:{output_type.__qualname__}"
        return str(output_type)

    def resolve(self) -> Any:
        """Looks only in modules that are loaded: stored text never causes an import."""
        if self == "final":
            return "final"
        module, _, name = self.partition(":")
        found = getattr(sys.modules.get(module), name, None)
        return found if isinstance(found, type) else self
