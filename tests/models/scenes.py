"""Replies cut into pieces, and what a consumer makes of a stream."""

import functools

from swarm import Agent, Provider
from swarm.util import merge_chunk
from tests.models import dialects
from tests.models.dialects import USAGE, delta
from tests.models.fake_provider import Raw


def says(text, finish_reason="stop", size=3, **fields):
    """One message, whole or in pieces of `size` characters."""
    message = {"content": text, **fields}
    whole = {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": USAGE}
    pieces = [delta(content=text[at : at + size]) for at in range(0, len(text or ""), size)]
    return Raw(whole, [delta(**fields), *pieces, delta(finish_reason) | {"usage": USAGE}])


def responds(text):
    """On the Responses wire."""
    whole = dialects.responses_whole(text)
    return Raw(whole, list(dialects.responses_events(whole)))


def on_responses(server):
    return Provider.named("openai", wire="responses", base_url=server.url)


def spied(function, seen):
    @functools.wraps(function)
    def spy(*args, **kwargs):
        seen.append(kwargs)
        return function(*args, **kwargs)

    return spy


def weather_agent(ran, **fields):
    def get_weather(city: str, days: int = 1):
        ran.append(city)
        return "Rain."

    return Agent(functions=[get_weather], **fields)


def streamed_messages(mode):
    messages, is_open = [], False
    for chunk in mode.chunks:
        if "delim" in chunk:
            assert is_open == (chunk["delim"] == "end")
            is_open = not is_open
            if is_open:
                messages.append({"content": None, "tool_calls": None})
        elif "role" in chunk:
            assert is_open
            merge_chunk(messages[-1], chunk)
    assert not is_open
    return messages


def assert_stream_agrees(mode, response):
    """Merged as a Swarm program does it, the chunks give the messages' text and calls."""

    def gist(message):
        return message["content"], [call["function"] for call in message["tool_calls"] or ()]

    if mode.stream:
        spoken = [message for message in response.messages if message["role"] == "assistant"]
        assert list(map(gist, streamed_messages(mode))) == list(map(gist, spoken))
