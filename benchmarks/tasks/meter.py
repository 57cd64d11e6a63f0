"""Stands between a contender and the model, so that all are counted, limited and recorded in one way."""

import json
import time
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from .conversation import MAX_CALLS
from .wire import refusal


class Meter:
    def __init__(self, url):
        self.url = url.rstrip("/") + "/chat/completions"
        self.conversation = None
        self.outage = None
        """Why the server gave no reply. That is not the contender's failure, so it must not be scored."""

    def answer(self, body):
        conversation = self.conversation
        if not conversation.calls_left:
            conversation.error = f"more than {MAX_CALLS} model calls for a message"
            return refusal(conversation.error)
        conversation.calls_left -= 1
        data = json.dumps(body | {"temperature": 0}).encode()
        request = Request(self.url, data, {"content-type": "application/json"})
        start = time.perf_counter()
        try:
            with build_opener(ProxyHandler({})).open(request) as response:
                reply = json.load(response)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code == 400:
                return 400, json.load(error)
            self.outage = f"{self.url} gave no reply: {error}"
            return refusal(self.outage)
        message = reply["choices"][0]["message"]
        for number, call in enumerate(message.get("tool_calls") or ()):
            # Some contenders write ids into the prompt, where random ones would make each run differ.
            call["id"] = f"call_{len(conversation.transcript)}_{number}"
        system = str(body["messages"][0].get("content"))
        conversation.transcript.append(
            {
                "type": "model",
                "agent": next((role.name for role in conversation.roles if role.instructions in system), "?"),
                "text": message.get("content") or "",
                "calls": [call["function"] for call in message.get("tool_calls") or ()],
                "seconds": round(time.perf_counter() - start, 2),
                "cached": reply.get("cached", False),
                "offered": [tool["function"]["name"] for tool in body.get("tools") or ()],
                "sent": body["messages"],
            }
        )
        return 200, reply
