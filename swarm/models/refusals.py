"""Whether a provider refused a request for what its messages hold, so that less of them might pass."""

import re
from typing import Literal

from ..errors import ModelError

Refusal = Literal["content", "media", "size", "unknown"]
"""`unknown`: the request was called invalid, for a reason that may or may not lie in the messages."""

_SIGNS: dict[Refusal, re.Pattern[str]] = {
    "size": re.compile(r"context.(length|window|size)|too (long|large)|string_above_max_length", re.I),
    "content": re.compile(r"content.(filter|policy|management)|invalid_prompt", re.I),
    "media": re.compile(r"image|audio|\bpdf\b", re.I),
}


class RefusedError(ModelError):
    """Stands for a provider's refusal, as when one is replayed."""

    def __init__(self, message: str, refusal: Refusal = "unknown") -> None:
        super().__init__(message)
        self.refusal = refusal


def refusal_of(error: BaseException) -> Refusal | None:
    if isinstance(error, RefusedError):
        return error.refusal
    status = getattr(error, "status_code", None)
    if status == 413:
        return "size"
    if status not in (400, 422) and not isinstance(error, ModelError):
        return None
    said = f"{getattr(error, 'code', '')} {error}"
    return next((kind for kind, sign in _SIGNS.items() if sign.search(said)), "unknown" if status else None)
