"""Every provider's address, key and quirks. A quirk is a column here, never a branch in the loop."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import urlsplit

from ..errors import UsageError
from .keys import Key


@dataclass(frozen=True, eq=False)
class Provider:
    name: str
    base_url: str | None = None
    key_variable: str | None = None
    api_key: Key | None = field(default=None, repr=False)
    needs_key: bool = True
    default_model: str | None = None
    openai_models: bool = True
    """It may have OpenAI's models under their own names, and so this library's default."""
    hosts: tuple[str, ...] = ()
    """Host suffixes that identify it, beside its own address."""
    wire: Literal["chat", "responses", "messages"] = "chat"
    responses_models: str | None = None
    """A pattern for the models that take tools only on the Responses API."""
    replay: tuple[str, ...] = ()
    """Reasoning fields that it wants back on the messages that it made."""
    foreign_message: Mapping[str, Any] = field(default_factory=dict)
    """Fields that it demands on every assistant message, for those that lack them."""
    foreign_call: Mapping[str, Any] = field(default_factory=dict)
    """Likewise, on the first call of a message."""
    content_beside_calls: str | None = None
    call_ids: str = r"[A-Za-z0-9_-]{1,40}"
    """A pattern. Other ids are mapped to nine letters and digits, unless it made them itself."""
    stream_usage: bool = True
    """It takes `stream_options`."""
    tool_choices: tuple[str, ...] = ("none", "required", "named")
    """The kinds of `tool_choice` that it obeys. The others are approximated by offering fewer tools."""
    message_names: bool = True
    """It takes a message's `name`."""
    strict_turns: bool = False
    """There is one system message, no user follows a tool result, and the assistant is not last."""
    history_needs_tools: bool = False
    """It refuses tool traffic in a request that offers no tools, so that is rewritten as text."""
    description_limit: int | None = None
    renamed_settings: Mapping[str, str] = field(default_factory=dict)
    dropped_settings: Mapping[str, str] = field(default_factory=dict)
    """Model settings that are left out, each with a pattern for the models that refuse it."""
    own_settings: tuple[str, ...] = ()
    """Model settings that others refuse, so that a fallback on another wire does not get them."""
    unforced_models: str | None = None
    """A pattern for the models that refuse a `tool_choice` that forces a call."""
    caching: Mapping[str, str] = field(default_factory=dict)
    """How a request asks for caching, each way with a pattern for the models that take it. See `caching.py`."""
    one_system_message: bool = False
    """It refuses or ignores all but one, so they are joined at the front."""
    schema_rules: tuple[Literal["plain_root", "string_enums"], ...] = ()
    """What it demands of a tool's parameters. See `fitting.py`."""
    hosted_tools_wire: Literal["chat", "responses"] = "chat"
    """The API on which it has tools of its own, such as web search."""
    max_stream_seconds: float = 3600
    max_reply_bytes: int = 128 * 1024 * 1024
    """A stream takes some 300 bytes a token, so the longest replies come to a third of this."""

    @classmethod
    def named(cls, name: str, **changes: Any) -> "Provider":
        """A row of the table, at the address that the environment may give it, with changes such as `wire`."""
        if name not in PROVIDERS:
            raise UsageError(f"Unknown provider {name!r}. Known: {', '.join(PROVIDERS)}. See add_provider.")
        if address := _address_from_environment(name):
            changes = {"base_url": address} | changes
        return replace(PROVIDERS[name], **changes) if changes else PROVIDERS[name]


def _address_from_environment(name: str) -> str | None:
    address = os.environ.get(f"{name.upper()}_BASE_URL")
    if name == "azure" and not address and (resource := os.environ.get("AZURE_OPENAI_ENDPOINT")):
        return f"{resource.rstrip('/')}/openai/v1"
    return address


PROVIDERS: dict[str, Provider] = {}


def add_provider(provider: Provider) -> None:
    """Make a provider usable by name, or replace a row."""
    PROVIDERS[provider.name] = provider


_COMMON_ADDRESSES = ("localhost:8000", "localhost:8080")
"""Any program may listen here, `swarm serve` included, so these earn no provider's rewrites or key."""


def provider_at(url: str) -> Provider:
    """The provider at an address, or a row without quirks that is named for the address."""
    address = _address(url)
    if address not in _COMMON_ADDRESSES:
        for row in PROVIDERS.values():
            is_its_own = row.base_url and _address(row.base_url) == address
            if is_its_own or address.endswith(row.hosts):
                return row
    return Provider(address, needs_key=False)


def is_home(row: Provider, url: str) -> bool:
    """Whether an address is the one that the table gives a provider, or one of its `hosts`."""
    if _address(url) == _address(PROVIDERS.get(row.name, row).base_url or ""):
        return True
    parts = urlsplit(url)
    return any((name or "").endswith(row.hosts) for name in (parts.hostname, parts.netloc, _address(url)))


def _address(url: str) -> str:
    host_and_port = urlsplit(url).netloc.rpartition("@")[2].lower()
    return host_and_port.replace("127.0.0.1", "localhost")


_NEW_LIMIT = {"max_tokens": "max_completion_tokens"}
_OLD_LIMIT = {"max_completion_tokens": "max_tokens"}
_ALL = ".*"
# Written as exceptions, since each new Claude has kept what its predecessor dropped.
_FIXED_SAMPLING = r"claude-(?!3|(haiku|sonnet|opus)-4(-[0-6]\b|-\d{8}|$))"
_UNFORCED = r"claude-(?!3|haiku|(sonnet|opus)-4|(sonnet|opus|fable|mythos)-5(-\d{8})?$)"
_ONLY_OPENAIS = (
    "seed n frequency_penalty presence_penalty logit_bias logprobs top_logprobs prediction audio modalities "
    "store verbosity prompt_cache_key prompt_cache_options prompt_cache_retention"
)

for _row in (
    Provider(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        hosts=(".api.openai.com",),
        responses_models=r"gpt-(5\.([4-9]|\d\d)|[6-9])|.*codex|.*-pro\b",
        hosted_tools_wire="responses",
        schema_rules=("plain_root",),
        renamed_settings=_NEW_LIMIT,
        caching={"key": _ALL, "breakpoint": r"gpt-(5\.([6-9]|\d\d)|[6-9])"},
    ),
    Provider(
        "azure",
        None,
        "AZURE_OPENAI_API_KEY",
        hosts=(".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"),
        description_limit=1024,
        hosted_tools_wire="responses",
        schema_rules=("plain_root",),
    ),
    Provider(
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        openai_models=False,
        wire="messages",
        caching={"blocks": _ALL},
        own_settings=(
            "thinking",
            "cache_control",
            "output_config",
            "stop_sequences",
            "top_k",
            "hosted_tools",
        ),
        unforced_models=_UNFORCED,
        dropped_settings={
            **dict.fromkeys(_ONLY_OPENAIS.split(), _ALL),
            **dict.fromkeys(("temperature", "top_p", "top_k"), _FIXED_SAMPLING),
            "reasoning_effort": r"claude-(3|haiku-4|sonnet-4-5)",
        },
        strict_turns=True,
        history_needs_tools=True,
        schema_rules=("plain_root",),
    ),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        openai_models=False,
        foreign_call={"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}},
        call_ids=r"[A-Za-z0-9_-]{1,64}",
        one_system_message=True,
        schema_rules=("plain_root", "string_enums"),
    ),
    Provider(
        "groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", openai_models=False, message_names=False
    ),
    Provider(
        "mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        openai_models=False,
        call_ids=r"[A-Za-z0-9]{9}",
        stream_usage=False,
        message_names=False,
        strict_turns=True,
        renamed_settings=_OLD_LIMIT | {"seed": "random_seed"},
    ),
    Provider(
        "deepseek",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        openai_models=False,
        replay=("reasoning_content",),
        foreign_message={"reasoning_content": ""},
        tool_choices=("none",),
        renamed_settings=_OLD_LIMIT,
    ),
    Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        openai_models=False,
        replay=("reasoning_details",),
        caching={"parts": "~?anthropic/"},
        schema_rules=("plain_root", "string_enums"),
        strict_turns=True,
        history_needs_tools=True,
    ),
    Provider(
        "ollama",
        "http://localhost:11434/v1",
        "OLLAMA_API_KEY",
        openai_models=False,
        needs_key=False,
        replay=("reasoning",),
        tool_choices=(),
        one_system_message=True,
        renamed_settings=_OLD_LIMIT,
    ),
    Provider(
        "vllm",
        "http://localhost:8000/v1",
        "VLLM_API_KEY",
        openai_models=False,
        needs_key=False,
        replay=("reasoning",),
        call_ids=r"[A-Za-z0-9]{9}",  # This and the next are for the Mistral models that it may serve.
        strict_turns=True,
    ),
    Provider(
        "llamacpp",
        "http://localhost:9931/v1",
        "LLAMA_API_KEY",
        needs_key=False,
        default_model="default",  # It serves the model that it was started with, under any name.
        replay=("reasoning_content",),
        tool_choices=("required",),
        strict_turns=True,
    ),
    Provider(
        "lmstudio",
        "http://localhost:1234/v1",
        "LM_API_TOKEN",
        openai_models=False,
        needs_key=False,
        tool_choices=("none", "required"),
        one_system_message=True,
        renamed_settings=_OLD_LIMIT,
    ),
    Provider("local", needs_key=False, default_model="HuggingFaceTB/SmolLM2-1.7B-Instruct"),
):
    add_provider(_row)
