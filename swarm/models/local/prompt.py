"""What a local model reads and may write: its prompt, and the grammar that keeps its calls well-formed.

We render the model's chat template here because mistralrs's Python binding drops the tool calls of
earlier messages before it renders them.
"""

import json
import re
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...base.receiving import NOTE_START
from ...base.text import Json, content_text, is_handoff_text, well_formed
from ...tools.output import FINAL_ANSWER
from ...tools.tool import tool_schema
from ..refusals import RefusedError

to_json = partial(json.dumps, ensure_ascii=False)

# For templates that know no tools. The tags are the ones that SmolLM2 was trained on.
TOOL_GUIDE = """

You have access to the following tools:
<tools>{tools}</tools>

To use a tool, reply in this format, with no other text:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""

# Fixed spacing, or a small model pads with blanks for ever. Keywords that a grammar cannot express are
# skipped; the loop checks every call against the whole schema afterwards.
JSON_STYLE = {"lenient": True, "whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class ChatTemplate:
    """The chat template in a model's folder."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        self.source = _template_source(folder, config)
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = to_json  # Jinja's own escapes for HTML.
        jinja.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
        for name in ("bos_token", "eos_token"):
            token = config.get(name) or ""
            jinja.globals[name] = token["content"] if isinstance(token, dict) else token
        self.knows_tools = "tools" in meta.find_undeclared_variables(jinja.parse(self.source))
        self.is_smollm2 = "SmolLM" in self.source and not self.knows_tools
        self._template = jinja.from_string(self.source)
        self.shows_calls = self.knows_tools and _shows_tool_traffic(self._template)
        added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
        self.token_ids: dict[str, int] = {token["content"]: token["id"] for token in added}
        control = (re.escape(token["content"]) for token in added if token["special"])
        self._control_token = re.compile("|".join(control) or "(?!)")

    def render(self, messages: list[Json], tools: list[Json], **options: Any) -> tuple[str, list[Json]]:
        """The prompt, and the tools that it offers."""
        messages = [_for_template(message) for message in messages]
        if self.is_smollm2:
            messages, tools = _without_handoffs(messages, tools)
            messages = _tools_as_text(messages, tools, _reminder(messages, tools))
        elif not self.knows_tools:
            messages = _tools_as_text(messages, tools)
        elif not self.shows_calls:  # The model would not know what it has done, and would do it again.
            messages = _in_turns([_traffic_in_tags(message) for message in messages])
        options.setdefault("enable_thinking", options.get("reasoning_effort", "none") != "none")
        prompt = self._template.render(
            messages=self._defused(messages),
            tools=self._defused(tools) or None,
            add_generation_prompt=True,
            **options,
        )
        return well_formed(prompt), tools

    def _defused(self, value: Any) -> Any:
        """Split control tokens with a zero-width space, so that no text can end its turn and forge one."""
        if isinstance(value, str):
            return self._control_token.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", value)
        if isinstance(value, dict):
            return {self._defused(key): self._defused(item) for key, item in value.items()}
        return [self._defused(item) for item in value] if isinstance(value, list) else value


def _template_source(folder: Path, config: Json) -> str:
    file = folder / "chat_template.jinja"
    source = file.read_text("utf-8") if file.exists() else config.get("chat_template")
    if isinstance(source, list):
        named = {entry["name"]: entry["template"] for entry in source}
        source = named.get("tool_use") or named.get("default")
    if not source:
        raise ValueError("it has no chat template; use an instruction-tuned model")
    # These tags matter only in training. A comment swallows the same white space.
    return re.sub(r"{%(-?)\s*(?:end)?generation\s*(-?)%}", r"{#\1 \2#}", source)


def _shows_tool_traffic(template: Template) -> bool:
    """Whether a call and its result are in the prompt, both at once and after the user's next message."""
    parameters = {"type": "object", "properties": {"text": {"type": "string", "description": "A text."}}}
    tool = tool_schema("probe", "A probe.", parameters | {"required": ["text"]})
    function = {"name": "probe", "arguments": {"text": "PROBED_CALL"}}
    call = {"id": "probe1234", "type": "function", "function": function}
    user = {"role": "user", "content": "Go on."}
    turn = [
        user,
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "PROBED_RESULT"},
    ]
    try:
        prompts = [
            template.render(messages=messages, tools=[tool], add_generation_prompt=True)
            for messages in (turn, [*turn, {"role": "assistant", "content": "Done."}, user])
        ]
    except Exception:  # A template is a program, and may fail in any way at what it does not know.
        return False
    return all("PROBED_CALL" in prompt and "PROBED_RESULT" in prompt for prompt in prompts)


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)


def _for_template(message: Json) -> Json:
    """Templates expect content as one string and arguments as objects."""
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    if others := {part["type"] for part in parts} - {"text"}:
        raise RefusedError(f"it reads only text, and a message holds a part of type {min(others)!r}", "media")
    role = "system" if message["role"] == "developer" else message["role"]
    result = {**message, "role": role, "content": content_text(content)}
    if calls := message.get("tool_calls"):
        result["tool_calls"] = [_with_parsed_arguments(call) for call in calls]
    return result


def _with_parsed_arguments(call: Json) -> Json:
    function = call["function"]
    return {**call, "function": {**function, "arguments": json.loads(function["arguments"])}}


def _without_handoffs(messages: list[Json], tools: list[Json]) -> tuple[list[Json], list[Json]]:
    """For SmolLM2, which picks the wrong tool when it sees the handoff that brought it here.

    It then cannot tell that it is going in circles, so each handoff is offered once for a user's message.
    """
    kept: list[Json] = []
    taken = set()
    for message in messages:
        calls = kept[-1].get("tool_calls") if kept else None
        if calls and len(calls) == 1 and is_handoff_text(message["content"]):
            taken.add(calls[0]["function"]["name"])
            kept.pop()
            continue
        if message["role"] == "user" and not message["content"].startswith(NOTE_START):
            taken.clear()
        kept.append(message)
    return kept, [tool for tool in tools if tool["function"]["name"] not in taken]


def _reminder(messages: list[Json], tools: list[Json]) -> str:
    """For SmolLM2, which follows every result with another call, even a purchase that nobody asked for."""
    if messages[-1]["role"] != "tool":
        return ""
    if wants_typed_output(tools):
        return f"\nNow call {FINAL_ANSWER}, using this result."
    return "\nNow answer me in a sentence, using this result."


def wants_typed_output(tools: list[Json]) -> bool:
    return any(tool["function"]["name"] == FINAL_ANSWER for tool in tools)


def _tools_as_text(messages: list[Json], tools: list[Json], reminder: str = "") -> list[Json]:
    """Write tools, calls and results into ordinary messages."""
    written = []
    for message in messages:
        role, text = message["role"], message["content"]
        if role == "tool":
            role, text = "user", f"<tool_response>{text}</tool_response>"
        elif calls := message.get("tool_calls"):
            text += f"<tool_call>{to_json([call['function'] for call in calls])}</tool_call>"
        written.append((role, text))
    turns = _in_turns(written)
    turns[-1]["content"] += reminder
    if tools:
        if turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": ""})
        turns[0]["content"] += TOOL_GUIDE.format(tools=to_json(tools))
    return turns


def _traffic_in_tags(message: Json) -> tuple[str, str]:
    """A message's role and text, with calls and results as most models that know tools are trained on them."""
    if message["role"] == "tool":
        return "user", f"<tool_response>\n{message['content']}\n</tool_response>"
    calls = [
        f"<tool_call>\n{to_json(call['function'])}\n</tool_call>" for call in message.get("tool_calls") or ()
    ]
    return message["role"], "\n".join(filter(None, [message["content"], *calls]))


def _in_turns(written: list[tuple[str, str]]) -> list[Json]:
    """Many templates insist that roles alternate, so the results of one reply share a message."""
    return [
        {"role": role, "content": "\n".join(text for _, text in run)}
        for role, run in groupby(written, key=lambda pair: pair[0])
    ]


def json_rule(schema: Json) -> str:
    return f"%json {json.dumps({**schema, 'x-guidance': JSON_STYLE})}"


def call_grammar(tools: list[Json], token_ids: dict[str, int], *, required: bool, parallel: bool) -> str:
    """A Lark grammar for calls to these tools, or else for plain text unless a call is required."""
    more = '(", " call)*' if parallel else ""
    # A tag that the tokenizer has added is one token, which matches no text.
    start, end = (
        f"<[{token_ids[tag]}]>" if tag in token_ids else f'"{tag}"' for tag in ("<tool_call>", "</tool_call>")
    )
    rules = [
        f"start: {start} calls" if required else "start: TEXT | opening calls",
        f"opening: TEXT {start}" if "<tool_call>" in token_ids else f"opening[lazy]: TEXT {start}",
        "TEXT: /(?s:.*)/",
        f'calls: "[" call {more} "]" {end}',
        "call: " + " | ".join(f"call_{number}" for number in range(len(tools))),
    ]
    for number, tool in enumerate(tools):
        function = tool["function"]
        head = json.dumps(f'{{"name": "{function["name"]}", "arguments": ')
        schema = function.get("parameters") or {"properties": {}}
        schema = {"type": "object", "additionalProperties": "properties" not in schema, **schema}
        rules += [
            f'call_{number}: {head} arguments_{number} "}}"',
            f"arguments_{number}: {json_rule(schema)}",
        ]
    return "\n".join(rules)
