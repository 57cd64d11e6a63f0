"""The calls of one reply, merged from deltas of every reported shape."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..base.text import Json, parse_json, well_formed
from ..tools.tool import Tool
from .endings import ending_of
from .repairs import is_sent_again, may_need_mending, mended_arguments, tool_meant

SIGNATURES = ("extra_content", "thought_signature", "provider_specific_fields")
"""Where servers and gateways sign a call."""
_SIGNATURE_KEYS = frozenset(SIGNATURES)


@dataclass(slots=True)
class _Call:
    position: int
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)
    shown_id: str = ""
    shown_name: str = ""
    shown_size: int = 0

    def is_complete(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            parse_json("".join(self.arguments))
        except ValueError:
            return False
        return True


class Calls:
    """A consumer can only append. So from the first delta that may need mending, all wait for the end."""

    def __init__(self, tools: Sequence[Tool], mends: bool) -> None:
        self._tools, self._mends = tools, mends
        self._offered: set[str] = set()
        self._calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._by_id: dict[tuple[Any, str], _Call] = {}
        self._withholds = False

    def add(self, entries: list[Json]) -> list[Json] | None:
        """Returns those that can be shown now, in one regular shape."""
        return [shown for entry in entries if (shown := self._add(entry))] or None

    def start(self, index: Any, name: str = "") -> _Call:
        call = self._by_index[index] = _Call(len(self._calls), name=name)
        self._calls.append(call)
        return call

    def append(self, name: str, arguments: str) -> _Call:
        """A whole call that came by another way than deltas."""
        self._withholds = True
        self._calls.append(_Call(len(self._calls), name=name, arguments=[arguments]))
        return self._calls[-1]

    def take_from(self, other: "Calls", finish_reason: str | None) -> None:
        """Those of another choice, unless it only repeats them."""
        known = [(call.name, "".join(call.arguments) or "{}") for call in self._calls]
        for made in other.finished(finish_reason):
            name, arguments = made["function"].values()
            if not any(name == each and is_sent_again(given, arguments) for each, given in known):
                call = self.append(name, arguments)
                call.id, call.extras = made["id"], {key: made[key] for key in SIGNATURES if key in made}

    def finished(self, finish_reason: str | None) -> list[Json]:
        if not self._calls:
            return []
        was_cut_off = ending_of(finish_reason) not in ("stop", "calls")
        if was_cut_off and not self._calls[-1].arguments:
            self._calls.pop()  # Cut off before its arguments, it would pass for a call with none.
        self._calls = [call for call in self._calls if call.name or call.arguments]
        if self._withholds:
            for call in self._calls:
                call.name = tool_meant(call.name, self._names()) or call.name
                # In what was cut off, a piece that seems to begin anew may have been a nested object.
                is_open = was_cut_off and call is self._calls[-1]
                call.arguments = [mended_arguments(["".join(call.arguments)] if is_open else call.arguments)]
        used: set[str] = set()
        return [_finished(call, used) for call in self._calls]

    def withheld(self) -> list[Json]:
        """Once they are `finished`, the deltas that complete what was shown."""
        entries = []
        for call in self._calls if self._withholds else ():
            name = call.name.removeprefix(call.shown_name)
            arguments = "".join(call.arguments)[call.shown_size :]
            if name or arguments or not call.shown_id:
                entries.append(_entry(call, name, arguments))
        return entries

    def _add(self, entry: Json) -> Json | None:
        function = entry.get("function") or {}
        call_id, name = str(entry.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        call = self._call_for(entry.get("index"), call_id, name, arguments)
        if call_id and not call.id:
            call.id = call_id
            self._by_id[entry.get("index"), call_id] = call
        name = "" if name == call.name else name  # Some servers repeat the whole name in every chunk.
        call.name += name
        if self._mends and not self._withholds:
            is_unknown = bool(name and self._tools) and call.name not in self._names()
            self._withholds = is_unknown or may_need_mending(call.arguments, call.shown_size, arguments)
        if arguments:
            call.arguments.append(arguments)
        if not _SIGNATURE_KEYS.isdisjoint(entry):
            call.extras |= {key: entry[key] for key in SIGNATURES if entry.get(key)}
        return None if self._withholds else _entry(call, call.name[len(call.shown_name) :], arguments)

    def _call_for(self, index: Any, call_id: str, name: str, arguments: str) -> _Call:
        """By id, else by index, else the latest call. Indexes may be absent, constant or offset."""
        call = self._by_id.get((index, call_id)) or self._by_index.get(index)
        may_continue = index is None or not (call_id or name)
        if self._calls and not call and may_continue:
            call = self._calls[-1]
        if call is None or (call_id and call.id and call_id != call.id):
            return self.start(index)
        # With no new id to go by, a call ends where its JSON does.
        opens = arguments.startswith("{") and not call_id and (name or not call.id)
        if (opens or name not in ("", call.name)) and call.is_complete():
            # A server that gives ids would have given one to a second call.
            is_repeat = call.id and name == call.name and is_sent_again("".join(call.arguments), arguments)
            return call if is_repeat else self.start(index, "" if name else call.name)
        return call

    def _names(self) -> set[str]:
        self._offered = self._offered or {tool.name for tool in self._tools}
        return self._offered


def _entry(call: _Call, name: str, arguments: str) -> Json:
    """A delta for the consumer, noted as shown."""
    new_id = None if call.shown_id else call.id or None
    call.shown_id, call.shown_name = call.id, call.name
    call.shown_size += len(arguments)
    function = {"name": name, "arguments": arguments}
    return {"index": call.position, "id": new_id, "type": "function", "function": function}


def _finished(call: _Call, used: set[str]) -> Json:
    call.id = well_formed(call.id)
    if not call.id or call.id in used:
        call.id = os.urandom(5).hex()[:9]
    used.add(call.id)
    arguments = well_formed("".join(call.arguments))
    function = {
        "name": well_formed(call.name),
        "arguments": "{}" if arguments.strip() in ("", "null") else arguments,
    }
    return {"id": call.id, "type": "function", "function": function, **call.extras}
