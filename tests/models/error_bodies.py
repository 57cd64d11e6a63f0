"""Error bodies, each with its status and the refusal that it is.

None comes from a call of ours to a hosted provider. OpenAI's Responses codes are those in its SDK. Most
overflow, image and filter texts were checked against public bug reports; the rest are from memory.
"""

import json


def openai(message, code=None, param=None, kind="invalid_request_error"):
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def anthropic(message, kind="invalid_request_error"):
    return {"type": "error", "error": {"type": kind, "message": message}}


def gemini(message, code=400, status="INVALID_ARGUMENT"):
    return [{"error": {"code": code, "message": message, "status": status}}]


def flat(message, kind="BadRequestError", code=400):
    """Mistral's and vLLM's."""
    return {"object": "error", "message": message, "type": kind, "param": None, "code": code}


def openrouter(message, code=400, **metadata):
    return {"error": {"message": message, "code": code, "metadata": metadata}}


def relayed(body, code=400):
    return openrouter("Provider returned error", code, raw=json.dumps(body), provider_name="Upstream")


def xai(message, code="Client specified an invalid argument"):
    return {"code": code, "error": message}


def llamacpp(message, code=500, kind="server_error"):
    return {"error": {"code": code, "message": message, "type": kind}}


def bedrock(message, kind="ValidationException"):
    return {"detail": f"An error occurred ({kind}) when calling the Converse operation: {message}"}


def too_long(field, what="string"):
    message = f"Invalid '{field}': {what} too long. Expected a {what} with maximum length 64, but got 99."
    return openai(message, f"{what}_above_max_length", field)


def window(messages, completion):
    return (
        f"This model's maximum context length is 8192 tokens. However, you requested {messages + completion} "
        f"tokens ({messages} in the messages, {completion} in the completion)."
    )


BAIT = "Why is my prompt too long? It's an invalid image, says the content management policy."
TPM = "for gpt-6-luna in organization org-1 on tokens per min (TPM): Limit 30000,"
SERDE = "Failed to deserialize the JSON body into the target type:"
NO_PROJECTOR = (
    "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"
)

# fmt: off
CONTENT = {
    "openai flagged": (400, openai(
        "Invalid prompt: your prompt was flagged as potentially violating our usage policy.", "invalid_prompt")),
    "openai limited": (400, openai(
        "Invalid prompt: we've limited access to this content for safety reasons.", "invalid_prompt")),
    "openai image policy": (400, openai(
        "Your input image may contain content that is not allowed by our safety system.", "content_policy_violation")),
    "azure": (400, {"error": {
        "message": "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
        "type": None, "param": "prompt", "code": "content_filter", "status": 400,
        "innererror": {"code": "ResponsibleAIPolicyViolation", "content_filter_result": {"hate": {"filtered": True}}}}}),
    "anthropic": (400, anthropic("Output blocked by content filtering policy")),
    "gemini behind openrouter": (403, openrouter("PROHIBITED_CONTENT", 403, error_type="content_policy_violation")),
    "deepseek": (400, openai("Content Exists Risk", "invalid_request_error")),
    "openrouter moderation": (403, openrouter(
        'openai/gpt-6-luna requires moderation on OpenAI. Your input was flagged for "harassment".', 403,
        reasons=["harassment"], flagged_input="The prompt is too long")),
    "openrouter raw": (400, relayed(openai("Input data may contain inappropriate content.", "data_inspection_failed"))),
    "xai": (403, xai("Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO", "permission-denied")),
    "bedrock guardrail behind litellm": (400, openai("{'error': 'Violated guardrail policy'}", "400", "None")),
    "litellm": (400, openai("litellm.BadRequestError: litellm.ContentPolicyViolationError: Blocked", "400")),
}

MEDIA = {
    "openai format": (400, openai("You uploaded an unsupported image.", "invalid_image_format")),
    "openai download": (400, openai("Timeout while downloading https://example.com/a.png.", "invalid_image_url")),
    "openai responses download": (400, openai("Error while downloading https://example.com/a.png.", "invalid_value", "url")),
    "openai text model": (400, openai(
        "Invalid content type. image_url is only supported by certain models.", None, "messages.[1].content.[1].type")),
    "openai audio": (400, openai(
        "Invalid value: 'input_audio'. Supported values are: 'input_text', 'input_image', and 'input_file'.",
        "invalid_value", "input[0].content[1].type")),
    "openai file": (400, openai(
        "Invalid file data: 'messages[1].content[0].file.file_data'. Expected a base64-encoded data URL.", "invalid_value")),
    "openai long data url": (400, too_long("input[1].content[0].image_url")),
    "azure": (400, openai("Invalid image data.", "BadRequest", kind=None)),
    "anthropic decode": (400, anthropic("Could not process image")),
    "anthropic bytes": (400, anthropic(
        "messages.8.content.0.image.source.base64: image exceeds 5 MB maximum: 17699328 bytes > 5242880 bytes")),
    "anthropic pixels": (400, anthropic("At least one of the image dimensions exceed max allowed size: 8000 pixels")),
    "anthropic pages": (400, anthropic("A maximum of 100 PDF pages may be provided.")),
    "anthropic download": (400, anthropic("Unable to download the file. Please verify the URL and try again.")),
    "gemini decode": (400, gemini("Unable to process input image. Please retry or report it.")),
    "gemini invalid": (400, gemini("Provided image is not valid.")),
    "gemini type": (400, gemini("Unsupported MIME type: image/svg+xml")),
    "groq decode": (400, openai("invalid image data")),
    "groq download": (400, openai("failed to retrieve media: received status code: 403")),
    "mistral decode": (400, flat(
        "Image, 'https://example.com/a.png', could not be loaded as a valid image", "invalid_request_file", "3310")),
    "mistral download": (400, flat("File could not be fetched from url 'https://example.com/a.png'", code="3310")),
    "mistral part": (422, flat({"detail": [{
        "type": "union_tag_invalid", "loc": ["body", "messages", 0], "input": {"type": "input_image"},
        "msg": "Input tag 'input_image' found using 'type' does not match any of the expected tags"}]}, code=None)),
    "deepseek": (400, openai(f"{SERDE} messages[0]: unknown variant `image_url`, expected `text` at line 1 column 312")),
    "deepseek as text": (422, f"{SERDE} messages[1]: unknown variant `image_url`, expected `text`".encode()),
    "openrouter text model": (404, openrouter("No endpoints found that support image input", 404)),
    "openrouter raw": (400, relayed(anthropic("Could not process image"))),
    "xai decode": (400, xai("Downloaded response does not contain a valid JPG or PNG image")),
    "xai nested": (400, xai(
        "code: 'Client specified an invalid argument', message: \"Downloaded response does not contain a valid JPG, "
        "PNG, WebP, or ICO image.\"", "invalid-argument")),
    "bedrock": (400, bedrock("messages.0.content.2.image.source.bytes: image exceeds 5 MB maximum")),
    "vllm text model": (400, flat("Qwen/Qwen3-8B is not a multimodal model")),
    "vllm no images": (400, openai("At most 0 image(s) may be provided in one prompt.", 400, "image")),
    "vllm part": (400, flat("Unsupported chat content part type: 'file'. Supported types: text.")),
    "llamacpp": (500, llamacpp(NO_PROJECTOR)),
    "llamacpp decode": (400, llamacpp("Failed to load image or audio file", 400, "invalid_request_error")),
    "llamacpp part": (500, llamacpp('Failed to parse messages: Unsupported content part type: "image_url"; messages = []')),
    "ollama text model": (400, openai("this model does not support image input")),
    "ollama url": (400, openai("invalid image input")),
    "ollama no projector": (500, openai("this model is missing data required for image input", kind="api_error")),
    "lmstudio": (400, {"error": "Model does not support images. Please use a model that does."}),
    "lmstudio url": (400, {"error": "'url' field must be a base64 encoded image."}),
    "lmstudio engine": (400, {"error": f"Engine protocol predict request returned 500: {json.dumps(llamacpp(NO_PROJECTOR))}"}),
}

SIZE = {
    "openai": (400, openai(window(9000, 100), "context_length_exceeded", "messages")),
    "openai responses": (400, openai("Your input exceeds the context window of this model.", "context_length_exceeded", "input")),
    "openai string": (400, too_long("messages[3].content")),
    "openai result": (400, too_long("input[3].output")),
    "openai messages": (400, too_long("messages", "array")),
    "openai one request above the rate": (429, openai(
        f"Request too large {TPM} Requested 342389.", "rate_limit_exceeded", kind="tokens")),
    "azure images": (400, openai("Exceeded maximum number of images (50) allowed in the request.", "BadRequest")),
    "anthropic": (400, anthropic("prompt is too long: 213462 tokens > 200000 maximum")),
    "anthropic with the reply": (400, anthropic("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000")),
    "anthropic bytes": (413, anthropic("Request exceeds the maximum size", "request_too_large")),
    "anthropic images": (400, anthropic("too many images and documents: 104 + 1 > 100")),
    "gemini": (400, gemini("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).")),
    "gemini bytes": (400, gemini("Request payload size exceeds the limit: 20971520 bytes.")),
    "groq": (400, openai("Please reduce the length of the messages or completion.", None, "messages")),
    "groq one request above the rate": (413, openai(
        "Request too large for model `llama-3.3-70b-versatile` on tokens per minute (TPM): Limit 12000, Requested 14137",
        "rate_limit_exceeded", kind="tokens")),
    "groq images": (400, openai("Too many images provided.  This model supports up to 5 images")),
    "mistral": (400, flat(
        "Prompt contains 140000 tokens and 0 draft tokens, too large for model with 131072 maximum context length",
        "invalid_request_invalid_args", "3051")),
    "deepseek": (400, openai(window(8000, 4000), "invalid_request_error")),
    "openrouter": (400, openrouter(
        "This endpoint's maximum context length is 128000 tokens. However, you requested about 140000 tokens")),
    "openrouter raw": (400, relayed(anthropic("prompt is too long: 213462 tokens > 200000 maximum"))),
    "openrouter raw list": (400, relayed(gemini("The input token count (9) exceeds the maximum number of tokens"))),
    "openrouter upstream": (502, openrouter("Your input exceeds the context window of this model.", 502)),
    "xai": (400, xai("This model's maximum prompt length is 131072 but the request contains 537812 tokens.")),
    "bedrock": (400, bedrock("Input is too long for requested model.")),
    "bedrock behind litellm": (400, openai(
        'litellm.BadRequestError: BedrockException - {"message":"Input is too long for requested model."}', "400")),
    "vllm": (400, flat(window(8000, 1000))),
    "vllm with the reply": (400, openai(
        "'max_tokens' or 'max_completion_tokens' is too large: 4096. This model's maximum context length is 8192 tokens "
        "and your request has 5000 input tokens", 400)),
    "vllm prompt": (400, flat("The decoder prompt (length 9000) is longer than the maximum model length of 8192.")),
    "vllm images": (400, openai("At most 4 image(s) may be provided in one prompt.", 400, "image")),
    "llamacpp": (400, llamacpp(
        "the request exceeds the available context size, try increasing it", 400, "exceed_context_size_error")),
    "ollama": (400, openai("prompt too long; exceeded max context length by 1200 tokens")),
    "lmstudio": (400, {"error": (
        "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with context "
        "length of only 4096 tokens, which is not enough.")}),
    "lmstudio keep": (400, {"error": "The number of tokens to keep from the initial prompt is greater than the context length"}),
    "a proxy's repr": (400, openai(f"Error code: 400 - {anthropic('prompt is too long: 9 tokens > 8 maximum')}")),
    "a proxy's page": (413, b"<html><h1>413 Request Entity Too Large</h1></html>"),
}

UNKNOWN = {
    "a setting": (400, openai("Unsupported value: 'temperature' does not support 0.2.", "unsupported_value", "temperature")),
    "a reply limit": (400, openai(
        "max_tokens is too large: 32000. This model supports at most 16384 completion tokens", "invalid_value", "max_tokens")),
    "a reply limit above the window": (400, flat(window(12, 32000))),
    "a long setting": (400, too_long("metadata.note")),
    "the audio setting": (400, openai("Unknown parameter: 'audio'.", "unknown_parameter", "audio")),
    "a long description": (400, too_long("tools[0].function.description")),
    "too many tools": (400, too_long("tools", "array")),
    "a long call id": (400, too_long("messages[2].tool_calls[0].id")),
    "a tool named image": (400, openai(
        "Invalid schema for function 'image': In context=('properties', 'file'), array schema missing items.",
        "invalid_function_parameters", "tools[0].function.parameters")),
    "a tool named content_filter": (400, openai("Tool 'content_filter' is defined twice, as is 'invalid_image'.")),
    "a parameter named image": (400, gemini(
        "* GenerateContentRequest.tools[0].function_declarations[0].parameters.properties[image].items: missing field.")),
    "a tool's type": (400, openai(f"{SERDE} tools[0].type: unknown variant `image`, expected `function`")),
    "an unanswered call": (400, openai("An assistant message with 'tool_calls' must be followed by tool messages.")),
    "a gateway's block": (403, openai("Request blocked by rule 12.")),
    "a firewall's page": (403, b"<h1>Access Denied</h1>You don't have permission to access this resource."),
    "a gateway that finds secrets": (403, openai("Blocked: found an API key, a credit card and a billing address.")),
    "the user's words on billing": (400, openai("Invalid message: 'my credit balance is too low'")),
    "openrouter's invalid_prompt": (400, openai("Invalid Responses API request", "invalid_prompt")),
    "the request in a field": (422, flat({"detail": [
        {"type": "extra_forbidden", "msg": "Extra inputs are not permitted", "input": {"message": BAIT}}]}, code=None)),
    "the request in a repr": (400, flat(str([{"type": "missing", "msg": "Field required", "input": {"content": BAIT}}]))),
    "the request in quotes": (400, openai(f"{SERDE} invalid type: string {json.dumps(BAIT)}, expected a sequence")),
    "the request, cut short": (400, openai(f"Invalid message: '{BAIT * 100}'")),
    "the model's own words": (400, {"error": {"message": "Failed to generate JSON.", "failed_generation": BAIT}}),
    "no words": (400, b""),
}

NO_REFUSAL = {
    "a rate limit": (429, openai(
        f"Rate limit reached {TPM} Used 29000, Requested 1443. Please try again in 4s.", "rate_limit_exceeded", kind="tokens")),
    "a limit of no requests": (429, openai("Request too large for gpt-6-sol on requests per min (RPM): Limit 0, Requested 1.")),
    "anthropic's rate limit": (429, anthropic(
        "This request would exceed your organization's rate limit of 30,000 input tokens per minute. "
        "Reduce the prompt length or the maximum tokens requested, or try again later.", "rate_limit_error")),
    "gemini's quota": (429, gemini("Quota exceeded for metric: input_token_count, limit: 250000", 429, "RESOURCE_EXHAUSTED")),
    "bedrock's throttle": (429, bedrock("Too many tokens, please wait before trying again.", "ThrottlingException")),
    "gemini's bad key": (400, gemini("API key not valid. Please pass a valid API key.")),
    "xai's bad key": (400, xai("Incorrect API key provided: xa***yz.")),
    "anthropic's credit": (400, anthropic("Your credit balance is too low to access the Anthropic API.")),
    "a billing limit": (400, openai("Billing hard limit has been reached", "billing_hard_limit_reached")),
    "anthropic's usage limit": (400, anthropic("You have reached your specified API usage limits.")),
    "litellm's budget": (400, openai("Budget has been exceeded! Current cost: 11, Max budget: 10", "400")),
    "openrouter's key limit": (403, openrouter("Key limit exceeded", 403)),
    "a gateway's rate limit": (403, openai("Rate limit exceeded.")),
    "a gateway's bad key": (403, openai("Invalid API key.")),
    "gemini's region": (400, gemini("User location is not supported for the API use.", 400, "FAILED_PRECONDITION")),
    "openai's region": (403, openai("Country, region, or territory not supported", "unsupported_country_region_territory")),
    "a project's models": (403, openai("Project `proj_1` does not have access to model `gpt-6-sol`", "model_not_found")),
    "anthropic's permissions": (403, anthropic(
        "Your API key does not have permission to use the specified resource.", "permission_error")),
    "bedrock's permissions": (403, bedrock("User: u is not authorized to perform: bedrock:InvokeModel", "AccessDeniedException")),
    "a bad key": (401, openai("Incorrect API key provided.", "invalid_api_key")),
    "openrouter's credit": (402, openrouter("Prompt tokens limit exceeded: 82634 > 38936", 402)),
    "a blocked account": (403, openai(
        "Your resource has been temporarily blocked because we detected behavior that may violate our content policy.",
        "Forbidden")),
    "xai's permissions": (403, xai("Access to the chat endpoint is denied", "permission-denied")),
    "a missing model": (404, openai("The model `gpt-image-9` does not exist.", "model_not_found")),
    "openrouter's data policy": (404, openrouter("No endpoints found matching your data policy", 404)),
    "a filter that is down": (500, openai("The contents are not filtered", "content_filter_error")),
    "the request after a failure": (500, llamacpp(f"Failed to parse messages: Missing role; messages = [{BAIT}]")),
    "no memory": (500, openai("model requires more system memory than is available", kind="api_error")),
    "an upstream's outage": (502, relayed(anthropic("Overloaded", "overloaded_error"), 502)),
    "a slow gateway": (504, b"<html>The upstream took too long.</html>"),
}
# fmt: on

KINDS = {"content": CONTENT, "media": MEDIA, "size": SIZE, "unknown": UNKNOWN, None: NO_REFUSAL}
BODIES = {f"{kind}: {name}": (kind, *row) for kind, rows in KINDS.items() for name, row in rows.items()}
