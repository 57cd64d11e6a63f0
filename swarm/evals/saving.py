"""A conversation that went wrong, appended to a YAML file as a case."""

import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..agent import Agent
from ..base.containers import survives_json
from ..base.messages import is_from_user, read_messages
from ..base.text import Json, content_text, is_handoff_text
from ..errors import UsageError

SECRET_NAME = re.compile(
    r"passw|secret|credential|authorization|cookie|(token|(api|access|private).?key)$", re.I
)
SECRET_TEXT = r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|\bsk-[\w-]{16,}"
HIDDEN = "<hidden>"
_MESSAGE_KEYS = ("role", "content", "name", "sender", "tool_calls", "tool_call_id")
_NOT_RUN = re.compile(r"Error: .*(was not run\.|has no tool named)")
_SHORTEST_SECRET = 6  # Shorter values turn up in ordinary text by chance.


def save_case(
    path: str | Path,
    conversation: Sequence[Any],
    *,
    start_agent: Agent | str,
    expected_agent: Agent | str,
    context: Mapping[Any, Any] | None = None,
) -> None:
    """Append a case: given this conversation, `start_agent` should end at `expected_agent`.

    The eval asks anew for what follows the user's last message, so of that only the tools' results are
    kept. `start_agent` and `context` are as they were when that message was sent. Secrets and live
    objects are not saved.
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
    secrets: list[str] = []
    shown = _without_secrets(dict(context or {}), secrets)
    pattern = re.compile("|".join([*map(re.escape, sorted(secrets, key=len, reverse=True)), SECRET_TEXT]))
    given = {"conversation": messages, "context": shown, "tool_results": _tool_results(read[asked:])}
    case = _scrubbed({key: value for key, value in given.items() if value}, pattern)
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
            results = latest | results if message.get("sender") == speaker else results
            speaker, latest = message.get("sender"), {}
        elif tool := message.get("tool_name"):
            text = content_text(message["content"])
            if not (is_handoff_text(text) or _NOT_RUN.match(text)):
                latest[tool] = message["content"]
    return results


def _without_secrets(value: Any, secrets: list[str], secret: bool = False, depth: int = 0) -> Any:
    """Plain data only. A secret's key stays, as instructions and tools may look it up."""
    if isinstance(value, dict) and depth < 20:
        return {
            key: _without_secrets(item, secrets, secret or bool(SECRET_NAME.search(key)), depth + 1)
            for key, item in value.items()
            if type(key) is str and (isinstance(item, dict | list | tuple) or survives_json(item))
        }
    if isinstance(value, list | tuple) and depth < 20:
        return [_without_secrets(item, secrets, secret, depth + 1) for item in value]
    if secret and isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
        secrets.append(value)
    return HIDDEN if secret or not survives_json(value) else value


def _scrubbed(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item, pattern) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, pattern) for item in value]
    return pattern.sub(HIDDEN, value) if isinstance(value, str) else value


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
