"""One loaded model: what mistralrs is asked, and its reply in Chat Completions form."""

import json
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...base.text import Json, parse_json
from ..call_formats import find_call, read_calls
from ..quoting import is_copied
from ..refusals import RefusedError
from ..request import chosen_tool
from .prompt import ChatTemplate, call_grammar, json_rule, to_json, wants_typed_output
from .runner import Runner
from .weights import CachedWeights

# Small models choose tools best without sampling, and one that rambles must not run for many minutes.
DEFAULTS = {"temperature": 0.0, "max_tokens": 1024}
PENALTIES = {"presence_penalty", "frequency_penalty", "repetition_penalty"}
SAMPLING = {*DEFAULTS, *PENALTIES, "top_p", "top_k", "min_p"}
TEMPLATE_OPTIONS = {"reasoning_effort", "enable_thinking"}
TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
CALL_OPENING = re.compile(r"<\W?(tool|function|python_tag)|\[TOOL_CALLS|[<\[][|｜\w]*\Z")


class Model:
    """Loaded weights and their chat template."""

    def __init__(self, engine: Any, folder: Path, weights: CachedWeights) -> None:
        if not any(folder.glob("*.safetensors")):
            raise ValueError("it has no safetensors weights")
        self.template = ChatTemplate(folder)
        self._engine = engine
        self._runner = Runner(engine, folder, self.template.source, weights)

    def generate(self, messages: list[Json], settings: Json) -> Iterator[Json]:
        """Start a reply. Dropping the iterator stops the generation."""
        options = {key: settings[key] for key in TEMPLATE_OPTIONS & settings.keys()}
        prompt, tools = self.template.render(messages, _chosen_tools(settings), **options)
        sampling = DEFAULTS | {key: settings[key] for key in SAMPLING & settings.keys()}
        limit = settings.get("max_completion_tokens", sampling["max_tokens"])
        length = self._length_of(prompt)
        sampling["max_tokens"] = min(limit, self._runner.context_length - length)
        grammar = self._grammar(tools, settings)
        # mistralrs reads calls in a model's own format; we read ours.
        native = tools if self.template.shows_calls and not grammar else []
        stop = settings.get("stop") or []
        stop = [stop] if isinstance(stop, str) else list(stop)
        if tools and not (native or grammar):
            stop.append("<tool_response>")  # It would go on to invent the result.
        request = self._engine.ChatCompletionRequest(
            model="default",
            messages=prompt,
            stream=True,
            stop_seqs=stop or None,
            tool_schemas=[json.dumps(tool) for tool in native] or None,
            tool_choice=self._engine.ToolChoice.Auto if native else None,
            grammar=grammar,
            grammar_type="lark" if grammar else None,
            **sampling,
        )
        # mistralrs leaves added tokens out of the text, so a forced call would come without its tag.
        is_forced = bool(grammar and tools) and settings.get("tool_choice", "auto") != "auto"
        opening = "<tool_call>" if is_forced and "<tool_call>" in self.template.token_ids else ""
        return _read(self._runner.send(request, length), messages, tools, opening)

    def _grammar(self, tools: list[Json], settings: Json) -> str | None:
        form = settings.get("response_format", {"type": "text"})
        if form["type"] != "text":
            schema = form.get("json_schema", {}).get("schema", {"type": "object"})
            return "start: " + json_rule(schema)
        forced = settings.get("tool_choice", "auto") != "auto"
        # Given the chance, SmolLM2 hands off to every agent at once.
        parallel = settings.get("parallel_tool_calls", True) and not self.template.is_smollm2
        if tools and (forced or not self.template.knows_tools):
            required = forced or wants_typed_output(tools)
            return call_grammar(tools, self.template.token_ids, required=required, parallel=parallel)
        return None

    def _length_of(self, prompt: str) -> int:
        limit = self._runner.context_length
        # The start of a huge prompt is enough to refuse it, and is counted quickly.
        length = self._runner.count_tokens(prompt[: 32 * limit])
        if length >= limit:
            raise RefusedError(
                f"the prompt is too long: {length} tokens or more, and the model holds {limit}. "
                "Shorten the messages, or trim them with Agent(history=...)",
                "size",
            )
        return length


def _chosen_tools(settings: Json) -> list[Json]:
    """The tools that `tool_choice` leaves."""
    tools: list[Json] = settings.get("tools", [])
    choice = settings.get("tool_choice")
    if not (name := chosen_tool(choice)):
        return [] if choice == "none" else tools
    if named := [tool for tool in tools if tool["function"]["name"] == name]:
        return named
    raise ValueError(f"tool_choice names {name!r}, which is not one of the tools")


def _read(stream: Iterable[Any], messages: list[Json], tools: list[Json], held: str) -> Iterator[Json]:
    """mistralrs's chunks in Chat Completions form, with the markup of calls kept out of the text."""
    for chunk in stream:
        [choice] = chunk.choices
        text, reason = choice.delta.content or "", choice.finish_reason
        calls = [(call.function.name, call.function.arguments) for call in choice.delta.tool_calls or []]
        if tools:
            text, held = _split_markup(held + text)
            if reason == "stop" and not calls:
                rest, calls, reason = _read_markup(held, tools)
                text += rest
            if any(_is_quotation(*call, messages) for call in calls):
                calls, reason = [], "tool_calls"  # As a lost call, it is asked for again.
        delta = {
            "role": "assistant",
            "content": text,
            "reasoning_content": choice.delta.reasoning_content,
            "tool_calls": [_call(index, *call) for index, call in enumerate(calls)] or None,
        }
        finish_reason = "tool_calls" if calls else reason
        usage = {key: getattr(chunk.usage, key) for key in TOKEN_COUNTS} if chunk.usage else None
        yield {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}], "usage": usage}


def _read_markup(markup: str, tools: list[Json]) -> tuple[str, list[tuple[str, str]], str]:
    """Its text, its calls, and the finish reason. What is not plainly a call is judged like any server's text."""
    schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in tools}
    if calls := read_calls(markup, schemas):
        return "", [(call.name, to_json(call.arguments)) for call in calls], "tool_calls"
    if markup.startswith("<tool_call>") and not find_call(markup, schemas, ended=True):
        return "", [], "tool_calls"  # It is to a tool that was not offered, and counts as lost.
    return markup, [], "stop"


def _is_quotation(name: str, arguments: str, messages: list[Json]) -> bool:
    """A model writes its calls as text, so nothing else tells them from a copy."""
    try:
        return is_copied(name, parse_json(arguments), messages)
    except ValueError:
        return False


def _split_markup(text: str) -> tuple[str, str]:
    """Split off what opens a call, or may yet. It is held back until the reply shows what it is."""
    opening = CALL_OPENING.search(text)
    cut = opening.start() if opening else len(text)
    return text[:cut], text[cut:]


def _call(index: int, name: str, arguments: str) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"index": index, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
