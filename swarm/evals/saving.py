"""A conversation that went wrong, appended to a YAML file as a case."""

import math
import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..agent import Agent
from ..base.messages import is_from_user, read_messages
from ..base.secrets import Masker
from ..base.text import Json, content_text, is_handoff_text
from ..errors import UsageError

_MESSAGE_KEYS = ("role", "content", "name", "sender", "tool_calls", "tool_call_id")
_NOT_RUN = re.compile(r"Error: .*(was not run\.|has no tool named)")
_MAX_DEPTH = 20


def save_case(
    path: str | Path,
    conversation: Sequence[Any],
    *,
    start_agent: Agent | str,
    expected_agent: Agent | str,
    context: Mapping[Any, Any] | None = None,
    masker: Masker | None = None,
) -> None:
    """Append a case: given this conversation, `start_agent` should end at `expected_agent`.

    The eval asks anew for what follows the user's last message, so of that only the tools' results are
    kept. `start_agent` and `context` are as they were when that message was sent. Secrets and live
    objects are not saved. A run's `masker` also knows its client's keys, and what middleware has named.
    """
    path = Path(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"Cases are saved as YAML, so {path} must end in .yaml.")
    read = read_messages(conversation)
    asked = max((at for at, each in enumerate(read, 1) if is_from_user(each)), default=0)
    if not asked:
        raise UsageError("The conversation has no user message to make a case from.")
    messages = [
        {key: each[key] for key in _MESSAGE_KEYS if each.get(key) or key == "content"}
        for each in read[:asked]
        if each.get("content") or each.get("tool_calls") or each["role"] == "tool"
    ]
    masker = masker or Masker()
    masker.learn(dict(context or {}))
    masker.data(read)  # A later message may be the one that names a value as a secret.
    case = {"conversation": masker.data(messages)}
    if plain := _plain_data(dict(context or {})):
        case["context"] = masker.data(plain)
    if results := _tool_results(read[asked:]):
        # One by one, as a tool's name, such as reset_password, does not mark a secret.
        case["tool_results"] = {tool: masker.data(result) for tool, result in results.items()}
    case["start_agent"] = getattr(start_agent, "name", start_agent)
    case["agent"] = getattr(expected_agent, "name", expected_agent)
    _append(path.resolve(), case)


def _tool_results(replies: list[Json]) -> Json:
    """Not those after which the agent changed, as one of them is the handoff under test."""
    results: Json = {}
    latest: Json = {}
    speaker = None
    for message in replies:
        if message["role"] == "assistant":
            if message.get("sender") == speaker:
                results = latest | results
            speaker, latest = message.get("sender"), {}
        elif tool := message.get("tool_name"):
            text = content_text(message["content"])
            if not (is_handoff_text(text) or _NOT_RUN.match(text)):
                latest[tool] = message["content"]
    return results


def _plain_data(value: Any, depth: int = 0) -> Any:
    """What a file of cases can hold. Anything else is None, and is left out of a mapping."""
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        plain = {key: _plain_data(item, depth + 1) for key, item in value.items() if type(key) is str}
        return {key: item for key, item in plain.items() if item is not None or value[key] is None}
    if isinstance(value, list | tuple) and depth < _MAX_DEPTH:
        return [_plain_data(item, depth + 1) for item in value]
    if type(value) is float:
        return value if math.isfinite(value) else None
    return value if type(value) in (str, int, bool) else None


def _append(path: Path, case: Json) -> None:
    """As text, so that the file's comments and layout stay."""
    try:
        text = path.read_bytes().decode() if path.exists() else ""
        cases = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, UnicodeError) as error:
        raise UsageError(f"{path} is not valid YAML in UTF-8, so no case was added: {error}") from None
    end, indent = len(text), 0
    if cases is not None:
        if isinstance(cases, yaml.MappingNode):
            cases = next((value for key, value in cases.value if key.value == "cases"), None)
        if not isinstance(cases, yaml.SequenceNode) or cases.flow_style:
            raise UsageError(f"{path} has no list of cases, each starting with '- ', to add to.")
        end, indent = cases.end_mark.index, cases.start_mark.column
    addition = textwrap.indent(yaml.safe_dump([case], allow_unicode=True, sort_keys=False), " " * indent)
    if end and text[end - 1] != "\n":
        addition = "\n" + addition
    if "\r\n" in text:
        addition = addition.replace("\n", "\r\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")  # A full disk must not cost the old cases.
    draft.write_bytes((text[:end] + addition + text[end:]).encode())
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)
