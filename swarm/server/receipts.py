"""What is kept of a request so that its resend is known, and where it is kept when there is no store."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

NAMESAKES = 32
"""Of requests that are alike to the byte, how many of the latest a resend is compared with."""
MAX_IN_MEMORY = 50_000
MAX_CHARACTERS_IN_MEMORY = 32_000_000


@dataclass(frozen=True)
class Receipt:
    id: str
    """The run's."""
    request: str
    meaning: str
    thread: str | None
    """A digest of its stored conversation's id."""
    first_try: int
    latest_try: int
    expires: float
    runner: str | None = None
    """While it runs. See runners.py."""
    has_acted: bool = False
    """Whether it began something that a second run would repeat."""
    answer: str | None = None
    is_owed: bool = False
    """Whether its caller left without the outcome, or got an error that clients retry."""
    is_past: bool = False
    """Whether its conversation has answered another request since."""
    created: float = field(default_factory=time.time)
    wanted: float = field(default_factory=time.time)
    """When a caller last waited for it."""


class Lock(Protocol):
    def release(self) -> object: ...


class Receipts(Protocol):
    def claim(self, request: str, choose: Callable[[list[Receipt]], Receipt | None]) -> Receipt | None:
        """`choose` gets the request's receipts, the newest first, while no other can. Its choice is saved."""

    def get(self, id: str) -> Receipt | None: ...

    def change(self, receipt: Receipt, **fields: Any) -> bool:
        """Only if it still has the runner that it had."""

    def answer(self, receipt: Receipt, conversation: str | None, **fields: Any) -> object:
        """A last change, which ties it to the conversation whose words it now holds."""

    def try_lock(self, name: str) -> Lock | None: ...


class ReceiptsInMemory:
    """For the event loop's thread alone."""

    def __init__(self) -> None:
        self._all: OrderedDict[str, Receipt] = OrderedDict()
        self._ids: dict[str, list[str]] = {}
        self._locks: set[str] = set()
        self._characters = 0

    def claim(self, request: str, choose: Callable[[list[Receipt]], Receipt | None]) -> Receipt | None:
        chosen = choose([self._all[each] for each in reversed(self._ids.get(request, [])[-NAMESAKES:])])
        if chosen:
            self._save(chosen)
        return chosen

    def get(self, id: str) -> Receipt | None:
        return self._all.get(id)

    def change(self, receipt: Receipt, **fields: Any) -> bool:
        kept = self._all.get(receipt.id)
        if kept is None or kept.runner != receipt.runner:
            return False
        self._save(replace(kept, **fields))
        return True

    def answer(self, receipt: Receipt, conversation: str | None, **fields: Any) -> object:
        return self.change(receipt, **fields)

    def try_lock(self, name: str) -> Lock | None:
        return None if name in self._locks else _Member(self._locks, name)

    def _save(self, receipt: Receipt) -> None:
        if before := self._all.pop(receipt.id, None):
            self._characters -= len(before.answer or "")
        else:
            self._ids.setdefault(receipt.request, []).append(receipt.id)
        self._all[receipt.id] = receipt
        self._characters += len(receipt.answer or "")
        while oldest := next((each for each in self._all.values() if each.runner is None), None):
            is_full = len(self._all) > MAX_IN_MEMORY or self._characters > MAX_CHARACTERS_IN_MEMORY
            if not is_full and oldest.expires > time.time():
                break
            self._forget(oldest)

    def _forget(self, receipt: Receipt) -> None:
        del self._all[receipt.id]
        self._characters -= len(receipt.answer or "")
        self._ids[receipt.request].remove(receipt.id)
        if not self._ids[receipt.request]:
            del self._ids[receipt.request]


class _Member:
    def __init__(self, names: set[str], name: str) -> None:
        self._names, self._name = names, name
        names.add(name)

    def release(self) -> None:
        self._names.discard(self._name)
