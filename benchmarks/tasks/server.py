"""SmolLM3-3B behind a Chat Completions endpoint on loopback that helps no framework.

The prompt is the model's own template, plus the earlier calls, which that template leaves out. Calls are read
with or without their tags, as the model often omits them. Replies are greedy, and are cached on disk by prompt.
It does not stream, takes one system message, and obeys `tool_choice` only when that is "none".
"""

import argparse
import json
import re
import uuid
from contextlib import suppress

from . import model
from .wire import listen, refusal

MAX_TOKENS = 256
CALL_START = re.compile(r'\{\s*"name"\s*:')
CALL_OPENERS = re.compile(r"<tool_call>|```(json)?")


def flatten(message):
    """The message as the template needs it: a role and text."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    for call in message.get("tool_calls") or ():
        arguments = call["function"]["arguments"] or "{}"
        with suppress(ValueError):
            arguments = json.loads(arguments)
        written = json.dumps({"name": call["function"]["name"], "arguments": arguments})
        content += f"<tool_call>\n{written}\n</tool_call>"
    if message["role"] == "tool":
        content = f"<tool_response>\n{content}\n</tool_response>"
    return {"role": message["role"], "content": content}


def read_calls(text):
    """The prose before the first call, and the calls. Later prose is dropped: it invents their results."""
    prose, calls, position = text, [], 0
    while start := CALL_START.search(text, position):
        try:
            written, position = json.JSONDecoder().raw_decode(text, start.start())
        except ValueError:
            position = start.end()
            continue
        if not calls:
            prose = CALL_OPENERS.sub("", text[: start.start()])
        function = {"name": str(written["name"]), "arguments": json.dumps(written.get("arguments", {}))}
        calls.append({"id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function})
    return prose, calls


def answer(body, tags_only=False):
    if body.get("stream"):
        return refusal("This server does not stream.")
    if any(message["role"] == "system" for message in body["messages"][1:]):
        return refusal("Only the first message may be a system message.")
    tools = None if body.get("tool_choice") == "none" else body.get("tools")
    prompt = model.render([flatten(message) for message in body["messages"]], tools)
    done = model.complete(prompt, body.get("max_tokens") or body.get("max_completion_tokens") or MAX_TOKENS)
    text, calls = done["text"], []
    if tools and (not tags_only or "<tool_call>" in text):
        text, calls = read_calls(text)
    message = {"role": "assistant", "content": text.strip()}
    if calls:
        message |= {"content": text.strip() or None, "tool_calls": calls}
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "tool_calls" if calls else done["finish_reason"],
    }
    return 200, {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [choice],
        "usage": done["usage"],
        "cached": done["cached"],
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks.server", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--tags-only", action="store_true", help="leave untagged calls in the text")
    chosen = parser.parse_args()
    server, url = listen(lambda body: answer(body, chosen.tags_only), chosen.port)
    print(url, flush=True)
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
