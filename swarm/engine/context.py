"""A run's context variables: its own copy, and what tools change in it."""

from collections.abc import Iterable

from ..base.containers import Change, changes, lay_over, private_copy
from ..base.text import Json


class Context:
    def __init__(self, given: Json, earlier: Iterable[Change] = ()) -> None:
        self.live: Json = private_copy(given)
        lay_over(self.live, earlier)
        self._before: Json | None = None

    def lend(self) -> Json:
        """For code that may write. Only now is a snapshot needed to find out what changes."""
        if self._before is None:
            self._before = private_copy(self.live)
        return self.live

    def take_changes(self, updates: Json, may_be_echo: bool) -> list[Change]:
        """Apply a result's updates. Returns all that has changed since the last time."""
        if updates:
            self.lend().update(updates)
        if self._before is None:
            return []
        changed = list(changes(self._before, self.live))
        lay_over(self._before, changed)
        if not may_be_echo:
            changed = [change for change in changed if change[0][0] not in updates]
            changed += [((key,), private_copy(value)) for key, value in updates.items()]
        return changed
