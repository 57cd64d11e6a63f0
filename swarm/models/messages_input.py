"""A request, as the Messages API takes it."""

from typing import Any

from ..base.text import Json
from .caching import CACHE_CONTROL, asks_for
from .chat import warn_of_dropped
from .messages_parts import blocks_of
from .messages_turns import Turns
from .request import Request

MAX_TOKENS = 32_000
"""The API demands a limit, and thinking counts towards it. Every current model takes this one."""
_LOOK_BACK = 16
"""The API looks for a cached prompt only some 20 blocks back from each marker."""
_EFFORTS = {"none": "low", "minimal": "low"}  # The newest models cannot be kept from thinking.


def messages_body(body: Json, request: Request) -> tuple[Json, str]:
    """Translates a Chat Completions body in place. Returns it, and the checksum of its prompt."""
    body.pop("stream_options", None)
    _translate_settings(body, request)
    _translate_tools(body)
    messages = body.pop("messages")
    if system := [block for each in messages if each["role"] == "system" for block in blocks_of(each)]:
        body["system"] = system
    turns = Turns(body, [each for each in messages if each["role"] != "system"])
    body["messages"], checksum = turns.messages, turns.checksum()
    if asks_for("blocks", request) and not request.endpoint.learnt.refuses_caching:
        _mark_for_cache(body, turns)
    return body, checksum


def _translate_settings(body: Json, request: Request) -> None:
    budget = (request.setting("thinking") or {}).get("budget_tokens", 0)
    limit = body.pop("max_completion_tokens", max(MAX_TOKENS, budget + MAX_TOKENS // 4))
    body.setdefault("max_tokens", limit)
    if stop := body.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else list(stop)
    if user := body.pop("safety_identifier", body.pop("user", None)):
        body.setdefault("metadata", {"user_id": user})
    output: Json = {}
    if effort := body.pop("reasoning_effort", None):
        output["effort"] = _EFFORTS.get(effort, effort)
    shape = body.pop("response_format", {})
    if schema := shape.get("json_schema", {}).get("schema"):
        output["format"] = {"type": "json_schema", "schema": schema}
    elif shape.get("type", "text") != "text":
        warn_of_dropped("response_format", request.model)
    if output:
        body["output_config"] = output | body.get("output_config", {})


def _translate_tools(body: Json) -> None:
    if "tools" not in body:
        return
    body["tools"] = [_tool(each["function"]) if "function" in each else each for each in body["tools"]]
    given = body.pop("tool_choice", "auto")
    if isinstance(given, str):
        choice: Json = {"type": "any" if given == "required" else given}
    else:  # It may be in Anthropic's own form.
        choice = {"type": "tool", **given["function"]} if "function" in given else dict(given)
    if body.pop("parallel_tool_calls", True) is False and choice["type"] != "none":
        choice["disable_parallel_tool_use"] = True
    if choice != {"type": "auto"}:
        body["tool_choice"] = choice


def _tool(function: Json) -> Json:
    schema = {"type": "object", **(function.get("parameters") or {})}
    optional = {key: function[key] for key in ("description", "strict") if function.get(key)}
    return {"name": function["name"], **optional, "input_schema": schema}


def _mark_for_cache(body: Json, turns: Turns) -> None:
    """On blocks, as not every server takes a marker for the whole request. That setting gives ours their form."""
    system, tools = body.get("system", []), body.get("tools", [])
    if any("cache_control" in block for block in (*tools, *system, *turns.blocks)):
        return  # A request may hold only four, so an app that places any places all.
    extra_body = body.get("extra_body") or {}  # Left there, it would clash with markers of another life.
    marker = extra_body.pop("cache_control", None) or body.get("cache_control") or CACHE_CONTROL
    body.pop("cache_control", None)
    _mark(system or tools, marker)  # All conversations share this much.
    _mark(turns.messages[-1]["content"], marker)
    if turns.known_end and len(turns.blocks) - turns.known_blocks > _LOOK_BACK:
        _mark(turns.messages[turns.known_end - 1]["content"], marker)  # As when other agents spoke between.


def _mark(blocks: list[Any], marker: Json) -> None:
    if blocks:
        blocks[-1] = blocks[-1] | {"cache_control": marker}
