"""Conversations in SQLite or PostgreSQL. The format is in docs/storage.md."""

from ..errors import require

require("sqlalchemy", "store")

from .conversations import Store  # noqa: E402
from .listing import Conversation, WaitingCall  # noqa: E402

__all__ = ["Conversation", "Store", "WaitingCall"]
