"""What a request's headers tell of whether it was sent before, and may be sent again."""

import asyncio
import hashlib
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from starlette.requests import Request

from ..schemas.base_schemas import Schema, new_id
from .digests import digest
from .refusals import Refusal

KEY_HEADER = "idempotency-key"
RETRY_HEADER = "x-stainless-retry-count"
CHAT_HEADER = "x-openwebui-chat-id"
_OF_ONE_TRY = re.compile(
    "stainless|trace|baggage|request-id|forwarded|x-b3-|x-envoy-|x-datadog-|cf-ray|content-length|connection"
)
"""Headers that clients and proxies change from try to try."""


class Habits(NamedTuple):
    resends: bool
    counts_tries: bool
    """Whether its first try is surely one."""


_CLIENTS = {
    # OpenAI's SDKs in every language, and so LangChain in Python.
    r"^(Async)?(Azure)?OpenAI\w*/": Habits(resends=True, counts_tries=True),
    # It retries around the SDK, whose count is therefore always 0.
    r"langchainjs": Habits(resends=True, counts_tries=False),
    # Vercel's. It ignores x-should-retry.
    r"\bai-sdk/": Habits(resends=True, counts_tries=False),
}
"""By User-Agent."""


@dataclass
class Caller:
    """One try of one request."""

    request: str
    """A digest that all its tries share, and that no other owner's request has."""
    meaning: str
    """A digest of what it asks, which a key must not be reused to change."""
    has_key: bool
    retries: int
    habits: Habits
    gone: asyncio.Event = field(default_factory=asyncio.Event)
    has_status: bool = False
    run_id: str = field(default_factory=new_id)
    is_resend: bool = False

    @property
    def may_resend(self) -> bool:
        """No stock client retries a stream that has begun, so to leave one means "stop"."""
        return self.has_key or (self.habits.resends and not self.has_status)

    @property
    def told(self) -> dict[str, str]:
        """Headers for its response."""
        return {"idempotent-replayed": "true"} if self.is_resend else {}


async def caller_of(request: Request, scope: list[str], asked: Schema) -> Caller:
    """`scope` names the swarm and the owner."""
    headers = request.headers
    key, count, client = headers.get(KEY_HEADER), headers.get(RETRY_HEADER, ""), headers.get("user-agent", "")
    if key is None:  # Even a field that we ignore, such as `user`, tells two requests apart.
        body = hashlib.sha256(await request.body()).hexdigest()
        identity = meaning = digest(scope, body, client, headers.get(CHAT_HEADER))
    elif re.fullmatch("[ -~]{1,255}", key):
        identity = digest(scope, key)
        meaning = digest(
            identity, type(asked).__name__, asked.model_dump(exclude={"stream", "stream_options"})
        )
    else:
        raise Refusal(400, "invalid_request", "An Idempotency-Key is 1 to 255 printable ASCII characters.")
    is_counted = re.fullmatch("[0-9]{1,6}", count) is not None
    unknown = Habits(resends=is_counted, counts_tries=False)
    habits = next((habits for name, habits in _CLIENTS.items() if re.search(name, client)), unknown)
    return Caller(identity, meaning, key is not None, int(count) if is_counted else 0, habits)


def sender_of(request: Request) -> str:
    """A digest of all that a context function could tell two users apart by."""
    headers = sorted((name, value) for name, value in request.headers.items() if not _OF_ONE_TRY.search(name))
    return digest(headers, request.scope["query_string"].decode("latin-1"))
