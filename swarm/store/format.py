"""The stored format: two tables, and JSON text in them. Changing either means a new version."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text

from ..base.text import Json
from ..errors import StoreError
from ..schemas.steps import Step

VERSION = 3
"""Each conversation has its own, which is raised when it is next written to."""

tables = MetaData()

conversations = Table(
    "swarm_conversations",
    tables,
    Column("id", Text, primary_key=True),
    Column("format", Integer, nullable=False),
    Column("created", Double, nullable=False),
    Column("updated", Double, nullable=False, index=True),
    Column("pending", Integer, nullable=False, index=True),
    # Both are null in a row from before format 3, until they are known.
    Column("agent", Text),  # Who gets the next message.
    Column("since", Double),  # When it last changed hands or paused.
)
by_agent = Index("ix_swarm_conversations_agent", conversations.c.agent, conversations.c.updated)

entries = Table(
    "swarm_entries",
    tables,
    Column("conversation_id", ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    # Also a fence: of two runners that both believe they hold the lock, only one can write the next entry.
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("entry", Text, nullable=False),
    Column("step", Text),
)

Row = tuple[int, str, str | None]
"""As a conversation is read: its format, an entry, and that one's step."""

PENDING_CHANGE = {"start": 0, "hold": 1, "decide": -1, "update": 0}
"""The kinds of entry that touch the conversation's own row, and what each of their calls adds to it."""

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode(value: Any) -> str:
    """NUL and lone surrogates, which a database refuses, become JSON escapes and come back the same."""
    return _ENCODER.encode(value).encode(errors="backslashreplace").decode()


def decode(text: str) -> Any:
    try:
        return from_json(text, cache_strings="keys")  # Its cache of values would outlast a deletion.
    except ValueError:  # A lone surrogate, or deep nesting.
        return json.loads(text)


def agent_key(name: str) -> str:
    """A name as its column holds it."""
    return encode(name)[1:-1]


@contextmanager
def decoding(conversation_id: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise StoreError(f"Conversation {conversation_id!r} is damaged: a row cannot be read.") from error


def prompt_of(step: Step) -> Json:
    return {"instructions": step.instructions, "tools": step.tools}


def encode_step(step: Step, previous_prompt: Json | None) -> str:
    """A long prompt is not written again for each turn."""
    fields = step.model_dump(exclude_none=True)
    if step.kind == "model" and (prompt := prompt_of(step)) == previous_prompt:
        fields = {name: fields[name] for name in fields if name not in prompt} | {"same_prompt": True}
    return encode(fields)


def decode_steps(texts: Iterable[str]) -> Iterator[Step]:
    prompt: Json = {}
    for text in texts:
        fields = json.loads(text)
        step = Step(**fields | prompt if fields.pop("same_prompt", False) else fields)
        prompt = prompt_of(step) if step.kind == "model" else prompt
        yield step
