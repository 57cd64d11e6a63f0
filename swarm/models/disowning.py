"""A provider's own messages, sent as another's would be once it has refused what it put in them.

Messages name their maker by provider, but reasoning, signatures and ids may be bound to one account, region or
model behind that name. Only a refusal tells.
"""

import re

from ..base.text import Json
from .complaints import complaint_in
from .request import Request

_MOST_REMEMBERED = 100_000
_CODES = frozenset({"invalid_encrypted_content", "thinking_signature_invalid"})
_PHRASES = re.compile(
    r"encrypted[ _]content\b.*(not be (verified|decrypted)|invalid|mismatch)|not decrypt"  # OpenAI, Azure, xAI
    r"|Item with id .* not found|provided without its required"  # OpenAI
    r"|invalid .?(signature|data).? in .?(redacted_)?thinking|thinking.* cannot be modified"  # Anthropic
    r"|(corrupted|invalid) thought[ _]signature|thought[ _]signature is (not valid|invalid)"  # Gemini
    r"|Tool call id was|tool_use\.id\b|tool_use.? ids must be unique|duplicate tool.call.id"  # Ids
    r"|(tool_calls\[\d+\]\.id|call_id)\W+(string too long|expected)",
    re.I,
)


def refuses_its_own(error: Exception, request: Request) -> bool:
    """If so, the messages are noted, and later requests go without what they hold."""
    complaint = complaint_in(error)
    if not complaint or not (complaint.codes & _CODES or any(map(_PHRASES.search, complaint.texts))):
        return False
    refused = {_mark(message, request) for message in request.history if _is_own(message, request)}
    learnt = request.endpoint.learnt
    if len(learnt.unreadable) > _MOST_REMEMBERED:
        learnt.unreadable = set()
    learnt.unreadable |= refused
    return bool(refused)


def without_unreadable(request: Request) -> Request:
    unreadable = request.endpoint.learnt.unreadable
    return request.with_history(
        [
            message | {"provider": None}
            if _is_own(message, request) and _mark(message, request) in unreadable
            else message
            for message in request.history
        ]
    )


def _is_own(message: Json, request: Request) -> bool:
    return message.get("provider") == request.endpoint.provider.name


def _mark(message: Json, request: Request) -> int:
    return hash((request.model, repr(message)))
