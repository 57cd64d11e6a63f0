"""The id under which an owner's conversation is stored."""

import re
from functools import partial
from typing import Any

from ..agent import Agent
from ..base.effects import called
from ..base.text import Json, legal_name
from ..core import AsyncSwarm
from ..errors import UnknownConversationError
from .bodies import NAME
from .refusals import Refusal

MAX_OWNER_LENGTH = 120


class Ids:
    """Each begins with the first agent's name, so that swarms which share a store stay apart."""

    def __init__(self, client: AsyncSwarm, first: Agent) -> None:
        self._client = client
        self.prefixes = [f"{legal_name(name)}/" for name in dict.fromkeys([first.name, *first.former_names])]

    async def of(self, owner: str, name: str) -> str:
        """The owner is part of the id, and a name has no slash. So no name leads to another's conversation."""
        if not self._client.store:
            raise Refusal(400, "no_store", "This server keeps no conversations.", "conversation_id")
        if len(owner) > MAX_OWNER_LENGTH or not owner.isprintable():
            raise Refusal(400, "invalid_owner", f"An owner is up to {MAX_OWNER_LENGTH} printable characters.")
        if not re.fullmatch(NAME, name):
            raise UnknownConversationError(name)
        ids = [f"{prefix}{owner}/{name}" for prefix in self.prefixes]
        for each in ids if len(ids) > 1 else ():  # It may have begun under a former name.
            if await called(self._client.store.has, each, for_store=True):
                return each
        return ids[0]

    async def listed(self, count: int, **filters: Any) -> list[Any]:
        """The oldest of this swarm's conversations that fit."""
        found = []
        for prefix in self.prefixes:
            listing = partial(
                self._client.store.list, prefix=prefix, limit=count, oldest_first=True, **filters
            )
            found += await called(listing, for_store=True)
        return sorted(found, key=lambda each: each.since)[:count]


def parts_of(stored_id: str) -> Json:
    owner, _, name = stored_id.partition("/")[2].rpartition("/")
    return {"owner": owner, "conversation_id": name}
