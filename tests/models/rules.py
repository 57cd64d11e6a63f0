"""What each provider refuses, from its docs and from public reports. Nothing here reads `swarm`'s table.

A rule is a function of the request body that asserts.
"""

import json
import re

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "groq": "GROQ_API_KEY",
    "mistral": "MISTRAL_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "vllm": "VLLM_API_KEY",
    "llamacpp": "LLAMA_API_KEY",
    "lmstudio": "LM_API_TOKEN",
}
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
THOUGHT, SIGNATURE = "Let me think.", "c2lnbmVk"
SIGNED_THOUGHT = [{"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": SIGNATURE}]


def assistants(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def calls(body):
    return [call for message in assistants(body) for call in message.get("tool_calls", ())]


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


def well_formed(body):
    assert all(value not in (None, [], {}) for value in body.values()), "null or empty field"
    assert "tools" in body or not body.keys() & {"tool_choice", "parallel_tool_calls"}, (
        "no tools to choose from"
    )
    assert body.get("stream") or "stream_options" not in body, "options for no stream"
    for message in body["messages"]:
        assert message["content"] is not None or message.get("tool_calls"), "null content"
        assert message["role"] != "assistant" or message["content"] or message.get("tool_calls"), "empty turn"
        assert message.get("tool_calls", True), "empty tool_calls"
        assert NAME.fullmatch(message.get("name", "x")), "illegal name"
        assert message["role"] != "tool" or isinstance(message["content"], str), "a result must be text"
    for call in calls(body):
        assert call["type"] == "function" and NAME.fullmatch(call["function"]["name"]), "illegal call name"
        assert isinstance(json.loads(call["function"]["arguments"], parse_constant=int), dict), (
            "bad arguments"
        )


def paired(body):
    owed = []
    for message in body["messages"]:
        if message["role"] == "tool":
            assert owed and message["tool_call_id"] == owed.pop(0), "a result without its call"
        else:
            assert not owed, "a call without its result"
            owed = [call["id"] for call in message.get("tool_calls", ())]
    assert not owed, "a call without its result"
    assert len({call["id"] for call in calls(body)}) == len(calls(body)), "an id is used twice"


def fields(*, message=("name",), assistant=(), call=()):
    def rule(body):
        own = {"assistant": {"tool_calls", *assistant}, "tool": {"tool_call_id"}}
        for each in body["messages"]:
            unknown = each.keys() - {"role", "content", *message, *own.get(each["role"], ())}
            assert not unknown, f"unknown message fields {unknown}"
        assert all(each.keys() <= {"id", "type", "function", *call} for each in calls(body)), (
            "unknown call field"
        )

    return rule


def ids(pattern):
    def rule(body):
        assert all(re.fullmatch(pattern, call["id"]) for call in calls(body)), "illegal call id"

    return rule


def without(*keys):
    def rule(body):
        assert not body.keys() & keys, f"refused or ignored: {body.keys() & keys}"

    return rule


def tool_choices(*obeyed):
    def rule(body):
        assert body.get("tool_choice", "auto") in ("auto", *obeyed), "tool_choice is refused or ignored"

    return rule


def openai_parameters(body):
    assert body.keys() <= CompletionCreateParamsStreaming.__annotations__.keys(), "unknown parameter"
    if re.match(r"o\d", body["model"]):
        assert "parallel_tool_calls" not in body, "unsupported_parameter"
    if "tools" in body and re.search(r"gpt-5\.6|gpt-6", body["model"]):
        assert body.get("reasoning_effort") == "none", "To use function tools, use /v1/responses"


def short_descriptions(body):
    assert all(len(tool["function"]["description"]) <= 1024 for tool in body.get("tools", ())), "too long"


def no_developer(body):
    assert "developer" not in roles(body), "unknown role"


def no_empty_text_beside_calls(body):
    assert all(message["content"] != "" for message in assistants(body)), "empty text block"


def tools_if_tool_traffic(body):
    assert "tools" in body or not calls(body), "tool traffic needs tools"


def no_prefill(body):
    assert roles(body).endswith(("user", "tool")), "the last message must be a user's or a tool's"


def mistral_order(body):
    assert not re.search("tool user|(tool|assistant) system", roles(body)), "unexpected role"


def one_system_message(body):
    assert "system" not in roles(body).split()[1:], "System message must be at the beginning."


def signed_calls(body):
    for first, *_ in (message["tool_calls"] for message in assistants(body) if "tool_calls" in message):
        signature = first["extra_content"]["google"]["thought_signature"]
        assert signature in (SIGNATURE, "skip_thought_signature_validator"), "corrupted signature"


def reasoning_passed_back(body):
    assert all(isinstance(each.get("reasoning_content"), str) for each in assistants(body)), (
        "reasoning is missing"
    )


def whole_signed_blocks(body):
    assert all(each.get("reasoning_details", SIGNED_THOUGHT) == SIGNED_THOUGHT for each in assistants(body))


MISTRAL = [ids("[A-Za-z0-9]{9}"), mistral_order, no_prefill, no_developer]
CLAUDE = [ids("[A-Za-z0-9_-]+"), no_empty_text_beside_calls, tools_if_tool_traffic, no_prefill]
RULES = {
    "openai": [fields(), ids(".{1,40}"), openai_parameters, without("max_tokens")],
    "azure": [fields(), ids(".{1,40}"), openai_parameters, short_descriptions],
    "anthropic": [fields(), *CLAUDE],
    "gemini": [fields(call=["extra_content"]), ids(".+"), signed_calls, no_empty_text_beside_calls],
    "groq": [fields(message=())],
    "mistral": [fields(message=()), *MISTRAL, without("stream_options", "max_completion_tokens", "seed")],
    "deepseek": [
        fields(assistant=["reasoning_content"]),
        reasoning_passed_back,
        no_developer,
        tool_choices("none"),
        without("max_completion_tokens"),
    ],
    "openrouter": [fields(assistant=["reasoning_details"]), whole_signed_blocks, mistral_order, *CLAUDE],
    "ollama": [fields(assistant=["reasoning"]), tool_choices(), without("max_completion_tokens")],
    "vllm": [fields(assistant=["reasoning"]), *MISTRAL],
    "llamacpp": [fields(assistant=["reasoning_content"]), tool_choices("required"), no_prefill],
    "lmstudio": [fields(), tool_choices("none", "required"), without("max_completion_tokens")],
}
for _name in ("gemini", "ollama", "vllm", "llamacpp", "lmstudio"):
    RULES[_name].append(one_system_message)


def check_chat(provider, body):
    for rule in (well_formed, paired, *RULES[provider]):
        rule(body)


def check_responses(body):
    assert body.keys() <= ResponseCreateParamsStreaming.__annotations__.keys(), "unknown parameter"
    assert body["store"] is False, "the conversation would be kept"
    assert "include_usage" not in body.get("stream_options", ()), "unknown stream option"
    for tool in body.get("tools", ()):
        if tool["type"] != "web_search":
            assert tool["type"] == "function" and tool["name"] and tool["strict"] is False, (
                "strict by default"
            )
    assert "function" not in body.get("tool_choice", ()), "nested tool_choice"
    owed = set()
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind in ("web_search_call", "compaction"):
            continue
        assert "id" not in item, "an id refers to a stored item"
        if kind == "function_call":
            assert item.keys() == {"type", "call_id", "name", "arguments"} and item["call_id"] not in owed
            assert NAME.fullmatch(item["name"]) and isinstance(json.loads(item["arguments"]), dict)
            owed.add(item["call_id"])
        elif kind == "function_call_output":
            owed.remove(item["call_id"])
        elif kind == "reasoning":
            assert item["encrypted_content"] == SIGNATURE and isinstance(item["summary"], list)
        else:
            assert item.keys() <= {"type", "role", "content", "phase"}, "unknown message field"
            assert item["role"] != "assistant" or "type" in item, "llama-server cannot place the item"
            for part in () if isinstance(item["content"], str) else item["content"]:
                assert part["type"] in ("input_text", "input_image", "input_file", "input_audio"), (
                    "unknown part"
                )
                assert isinstance(part.get("image_url", ""), str)
    assert not owed, "a call without its output"
