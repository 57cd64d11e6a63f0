"""A history whose older messages outlast the run, so that what was found in them need not be found again."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_FINDINGS = 16


class SharedHistory(list[Any]):
    """Later runs get the very same first `shared` messages, so the app's code is only ever given copies.

    A slice or a copy of it is a plain list, of which nothing is remembered.
    """

    def __init__(self, messages: Iterable[Any] = ()) -> None:
        super().__init__(messages)
        self.shared = len(self)
        # By who looked: how many messages it has seen, and what it made of them.
        self.findings: dict[Any, tuple[int, Any]] = (
            messages.findings if type(messages) is SharedHistory else {}
        )


def fold(history: Sequence[Any], scan: Callable[..., T], found: T, *settings: Any) -> T:
    """`scan(found, messages, position, *settings)` over the history, in one piece or in several.

    It must depend on its arguments alone. What it returns may be kept, so nobody may change that.
    """
    if type(history) is not SharedHistory:
        return scan(found, history, 0, *settings)
    key, shared, findings = (scan, *settings), history.shared, history.findings
    seen, known = findings.get(key, (0, found))
    if seen > shared:  # A later run has begun.
        return scan(found, history, 0, *settings)
    if seen < shared:
        known = scan(known, history[seen:shared], seen, *settings)
        if len(findings) >= _MOST_FINDINGS:
            findings.clear()
        findings[key] = shared, known
    return scan(known, history[shared:], shared, *settings)
