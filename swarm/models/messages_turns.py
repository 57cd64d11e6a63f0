"""A history as the Messages API takes it: turns of blocks, with only the thinking that is still valid.

Claude's thinking is signed together with the tools, the instructions and all that came before it, and a request in
which any of that has changed is refused. A handoff changes it, and so does a history filter. So each reply notes a
checksum of the prompt that it answered, and its thinking goes back only where the same prompt stands before it.
"""

import zlib
from collections.abc import Iterator

from ..base.text import Json, content_text, json_bytes, parse_json
from .messages_output import BLOCKS, END, START
from .messages_parts import blocks_of, text_blocks

CHECKSUM = "prompt_checksum"
_GO_ON = {"type": "text", "text": "Go on."}
_EMPTY = {"type": "text", "text": "[An empty message]"}


class Turns:
    def __init__(self, head: Json, wire: list[Json]) -> None:
        """`head` has the tools and the system prompt, and `wire` the other messages, as for Chat Completions."""
        self.messages: list[Json] = []
        self.blocks: list[Json] = []
        self.known_end = self.known_blocks = 0
        """How many messages and blocks were in the latest earlier request that this one begins with."""
        self._crc = self._counted = 0
        self._count("tools", head.get("tools", []))
        self._count("system", head.get("system", []))
        for message in wire:
            if message["role"] == "assistant":
                self._add("assistant", self._reply_blocks(message))
            elif message["role"] == "tool":
                self._add("user", [_result(message)])
            else:
                self._add("user", blocks_of(message) or [_EMPTY])
        if not self.messages or self.messages[-1]["role"] == "assistant":  # It would be refused.
            self._add("user", [_GO_ON])

    def checksum(self) -> str:
        """Of the prompt so far, whose last message must be whole. Each message is counted once."""
        for message in self.messages[self._counted :]:
            self._count(message["role"], message["content"])
        self._counted = len(self.messages)
        return f"{self._crc:08x}"

    def _count(self, name: str, blocks: list[Json]) -> None:
        if blocks and "cache_control" in blocks[-1]:  # Markers move, and are no part of the prompt.
            blocks = [*blocks[:-1], {key: each for key, each in blocks[-1].items() if key != "cache_control"}]
        self._crc = zlib.crc32(json_bytes([name, blocks]), self._crc)

    def _add(self, role: str, blocks: list[Json]) -> None:
        if not blocks:
            return
        if not self.messages or self.messages[-1]["role"] != role:
            self.messages.append({"role": role, "content": []})
        self.messages[-1]["content"] += blocks
        self.blocks += blocks

    def _reply_blocks(self, message: Json) -> list[Json]:
        text, calls = content_text(message["content"]), list(map(_tool_use, message.get("tool_calls", ())))
        if not (plain := [*text_blocks(text), *calls]):  # The user's message before it may yet grow.
            return []
        follows_user = self.messages and self.messages[-1]["role"] == "user"
        if follows_user and CHECKSUM in message and message[CHECKSUM] == self.checksum():
            self.known_end, self.known_blocks = len(self.messages), len(self.blocks)
            if (layout := message.get(BLOCKS)) and _fits(layout, text, calls):
                return list(_as_they_came(layout, text, iter(calls)))
        return plain


def _fits(layout: list[Json], text: str, calls: list[Json]) -> bool:
    """Not if the text or the calls were changed afterwards."""
    text_end = max((block.get(END, 0) for block in layout), default=0)
    return text_end == len(text) and sum(block.get("type") == "tool_use" for block in layout) == len(calls)


def _as_they_came(layout: list[Json], text: str, calls: Iterator[Json]) -> Iterator[Json]:
    for block in layout:
        if block.get("type") == "tool_use":
            yield next(calls)
        elif block.get("type") == "text":
            cited = {"citations": block["citations"]} if block.get("citations") else {}
            yield from (each | cited for each in text_blocks(text[block[START] : block[END]]))
        else:
            yield block


def _tool_use(call: Json) -> Json:
    function = call["function"]
    arguments = parse_json(function["arguments"])
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": arguments}


def _result(message: Json) -> Json:
    result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
    if message["content"].strip():
        result["content"] = message["content"]
    if message["content"].startswith("Error: "):  # Messages have no other mark of a call that failed.
        result["is_error"] = True
    return result
