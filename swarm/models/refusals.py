"""Whether a provider refused a request for what its messages hold, so that less of them might pass.

Few providers give a code for it, so most signs are their own phrases. A lone word such as "image" is never
one. `tests/models/error_bodies.py` has the bodies.
"""

import re
from dataclasses import dataclass
from typing import Literal

from ..errors import ModelError, UsageError
from .complaints import Complaint, complaint_in

Refusal = Literal["content", "media", "size", "unknown"]
"""`unknown`: the request was called invalid or forbidden, for a reason that may or may not lie in the messages."""

_INVALID = (400, 422)
_REJECTED = (*_INVALID, 403)  # A gateway or a firewall answers 403 to content that it blocks.
# Local servers answer 500 to what they cannot take, gateways 502, and an error inside a 200 has no status.
_USUAL = (*_INVALID, 500, 502, None)


class RefusedError(ModelError):
    """A refusal whose kind is known for certain: the local provider's, or one that is replayed."""

    def __init__(self, message: str, refusal: Refusal = "unknown") -> None:
        super().__init__(message)
        self.refusal = refusal


class LackingPartError(RefusedError, UsageError):
    """A wire has no such content part. It is a refusal too, so that a conversation can go on without the part."""


@dataclass(frozen=True)
class _Sign:
    kind: Refusal | None
    phrase: str = ""
    """A pattern to look for in the error's texts."""
    code: str = ""
    """A pattern for the whole of one of its codes."""
    statuses: tuple[int | None, ...] = _USUAL

    def is_in(self, complaint: Complaint) -> bool:
        if complaint.status not in self.statuses:
            return False
        if self.code:
            return any(re.fullmatch(self.code, code, re.I) for code in complaint.codes)
        return any(re.search(self.phrase, text, re.I) for text in complaint.texts)


def _account(phrase: str = "", code: str = "") -> _Sign:
    return _Sign(None, phrase, code, _REJECTED)


_MEDIUM = r"(image|audio|video|pdf|document|file)s?"
_PART_TYPE = r"['\"`]?(image_url|input_image|input_audio|audio_url|video_url|input_file|file|image)\b"
_HISTORY = r"\b(messages|input)"

# The first that fits decides.
_SIGNS = (
    # A filter or a policy.
    _Sign("content", code=r"content_filter|ResponsibleAIPolicyViolation"),  # Azure
    _Sign("content", code=r"\w+_policy(_violation)?", statuses=(*_USUAL, 403)),  # OpenAI, OpenRouter
    _Sign("content", code=r"policy_violation|moderation_blocked", statuses=(*_USUAL, 403)),
    _Sign("content", r"flagged as potentially violating|not allowed by our safety system"),  # OpenAI
    _Sign("content", r"content management policy"),  # Azure
    _Sign("content", r"blocked by content filtering policy"),  # Anthropic
    _Sign("content", r"(?<!['\"`])\bPROHIBITED_CONTENT\b"),  # Gemini
    _Sign("content", r"Content Exists Risk"),  # DeepSeek
    _Sign("content", r"input was flagged", statuses=(*_USUAL, 403)),  # OpenRouter
    _Sign("content", r"Content violates usage guidelines", statuses=(*_USUAL, 403)),  # xAI
    _Sign("content", r"ContentPolicyViolationError|Violated guardrail policy"),  # LiteLLM
    _Sign("content", r"data may contain inappropriate content"),  # Alibaba, behind OpenRouter
    # More images than it takes, though it takes some.
    _Sign("size", r"too many (images|documents)|too much media"),  # Anthropic, Groq, Bedrock
    _Sign("size", r"(maximum|max) number of images|number of images exceeds"),  # OpenAI, Azure, Mistral
    _Sign("size", r"At most [1-9]\d* \w+\(s\) may be provided"),  # vLLM
    # A part that it cannot take, fetch or decode.
    _Sign("media", code=r"(invalid|unsupported|empty|failed_to_download)_(base64_)?(image|audio|file)\w*"),
    _Sign("media", code=r"image_(too_\w+|parse_error|file_\w+|not_found|download_failed)"),
    _Sign("media", code=r"invalid_request_file"),  # Mistral
    _Sign("media", rf"{_HISTORY}[.\[]\S*\.(image|pdf|document|file|input_audio)(_url|_data|_id)?\b"),
    _Sign("media", rf"\b(invalid|unsupported) (base64 |png |jpeg )?{_MEDIUM}\b"),
    _Sign(
        "media", rf"(not|unable to|failed to) (process|load|decode|download|fetch) (the |input )?{_MEDIUM}"
    ),
    _Sign(
        "media", rf"not support {_MEDIUM}\b|\b{_MEDIUM} (input |URLs )?(is|are) not (currently )?supported"
    ),
    _Sign("media", rf"(unknown variant|(part|content) type:?|input tag|invalid value:) {_PART_TYPE}"),
    _Sign("media", r"image_url is only supported|(error|timeout) while downloading"),  # OpenAI
    _Sign("media", r"image exceeds|image dimensions exceed|PDF pages may be|PDF specified"),  # Anthropic
    _Sign("media", r"Provided image is not valid|Unsupported MIME type|document has no pages"),  # Gemini
    _Sign("media", r"failed to retrieve media"),  # Groq
    _Sign("media", r"loaded as a valid image|could not be fetched from url|Image input is not enabled"),
    _Sign("media", r"endpoints found that support (image|audio|file|input)", statuses=(*_USUAL, 404)),
    _Sign("media", r"not contain a valid JPG|(Downloading|Fetching) image failed", statuses=(*_USUAL, 412)),
    _Sign("media", r"At most 0 \w+\(s\)|not a multimodal model|cannot identify image file"),  # vLLM
    _Sign("media", r"missing data required for image input"),  # Ollama
    _Sign("media", r"'url' field must be a base64 encoded image"),  # LM Studio
    # More than the window, or than one field or one request may hold.
    _Sign(
        "size", code=r"(model_)?context_(length|window)_exceeded|exceed_context_size_error|request_too_large"
    ),
    _Sign(
        "size", r"maximum (context|prompt) length|exceeds? (the )?(available )?context (window|limit|size)"
    ),
    _Sign("size", r"(prompt|input) (is )?too long"),  # Anthropic, Bedrock, Ollama
    _Sign("size", rf"{_HISTORY}(\S*\.(content|text|output|arguments))?': (string|array) too long"),  # OpenAI
    _Sign("size", r"Input tokens exceed the configured limit"),  # OpenAI
    _Sign("size", r"Request too large .* tokens per (min|day)", statuses=(*_USUAL, 429)),  # OpenAI, Groq
    _Sign("size", r"input token count .*(exceeds|only supports)|payload size exceeds"),  # Gemini
    _Sign("size", r"reduce the length of the messages"),  # Groq
    _Sign("size", r"too many total text bytes|ContextWindowExceededError"),  # Bedrock, LiteLLM
    _Sign("size", r"longer than the maximum model length|model's context length is only"),  # vLLM
    _Sign("size", r"(greater than|exceeds) the context length|context length of only"),  # LM Studio, Ollama
    # OpenAI's code for a flagged prompt. Gateways give it to other faults too, so those come first.
    _Sign("unknown", r"Invalid Responses API request"),
    _Sign("content", code=r"invalid_prompt"),
    # The account's fault, which no cut would mend. Whole phrases only: a gateway may block a message for the
    # "API key" or "credit card" in it, and a firewall's page says "denied" and "permission" of any block.
    _account(r"credit balance|(insufficient|out of|any) (credits|funds|balance|quota)"),  # Billing
    _account(r"billing (details|account|hard limit)|(enable|requires) billing|payment required"),
    _account(code=r"billing_\w+|insufficient_(user_)?quota|budget_exceeded|Arrearage"),
    _account(r"(quota|budget|key limit) (has been |is )?(exceeded|exhausted)"),  # Quotas and rates
    _account(r"\b(rate|usage|spending)[ -]limit|exceeded your (current )?quota|too many requests"),
    _account(code=r"rate_limit_\w+"),
    _account(r"(invalid|incorrect|expired|missing|revoked) (x-)?(api[ _-]?key|credentials|authentication)"),
    _account(r"api[ _-]?key (is |has |was )?(not valid|invalid|expired|revoked|disabled|reported as leaked)"),
    _account(r"security token included in the request|not authenticated|authentication failed"),
    _account(code=r"invalid_api_key|authentication_error"),
    _account(r"(country|region|territory|location) (is )?not supported|in your (country|region)"),  # Regions
    _account(code=r"unsupported_country\w*"),
    _account(r"(not|n't) have access to (the )?model|not allowed to access model"),  # Permissions
    _account(r"insufficient permissions|not authorized to perform|caller does not have permission"),
    _account(r"(key|project|organization) does not have permission|access to the \w+ endpoint is denied"),
    _account(r"(account|organization|resource) (has been|is) (temporarily )?(blocked|disabled|suspended)"),
)

# These errors name tools and their parameters, which may be called anything.
_ABOUT_TOOLS = re.compile(
    r"\b(tools|functions|function_declarations)(\[\d|\.\d)|schema for (function|response_format)"
    r"|tool call validation failed",
    re.I,
)
_WINDOW = re.compile(r"maximum context length is (\d+)")
_REPLY_LIMIT = re.compile(r"(\d+) in the (?:completion|output)|tokens' is too large: (\d+)")


def refusal_of(error: BaseException) -> Refusal | None:
    """What a request was refused for. None if the error is no refusal of a request as it was written."""
    if isinstance(error, RefusedError):
        return error.refusal
    complaint = complaint_in(error)
    if complaint is None:
        return None
    if complaint.status == 413:
        return "size"
    if not any(_blames_the_agent(text) for text in complaint.texts):
        for sign in _SIGNS:
            if sign.is_in(complaint):
                return sign.kind
    return "unknown" if complaint.status in _REJECTED else None


def _blames_the_agent(text: str) -> bool:
    """Whether a tool is at fault, or a `max_tokens` that would overflow the window with no messages."""
    if _ABOUT_TOOLS.search(text):
        return True
    window, reply_limit = _WINDOW.search(text), _REPLY_LIMIT.search(text)
    if not (window and reply_limit):
        return False
    return int(reply_limit[1] or reply_limit[2]) >= int(window[1])
