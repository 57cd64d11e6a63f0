"""One blocking interface over the ways to run, so that a scenario is written once."""

import asyncio

import pytest

from swarm import AsyncSwarm, Swarm

MODES = ["sync", "sync-stream", "async", "async-stream", "overridden", "overridden-async-stream"]
EVERYWHERE = pytest.mark.parametrize(
    ("mode", "url"),
    [*((mode, "sqlite") for mode in MODES), ("sync", "postgres"), ("async-stream", "postgres")],
    indirect=True,
)


class Overriding:
    """Swarm's three methods, overridden to do nothing of their own. That must change no scenario."""

    def get_chat_completion(self, agent, history, context_variables, model_override, stream, debug):
        return super().get_chat_completion(agent, history, context_variables, model_override, stream, debug)

    def handle_tool_calls(self, tool_calls, functions, context_variables, debug):
        return super().handle_tool_calls(tool_calls, functions, context_variables, debug)

    def handle_function_result(self, result, debug):
        return super().handle_function_result(result, debug)


class OverridingSwarm(Overriding, Swarm):
    pass


class OverridingAsyncSwarm(Overriding, AsyncSwarm):
    pass


def user(text="Hi"):
    return [{"role": "user", "content": text}]


class Mode:
    """`run`, `resume` and `load` return a Response. `chunks` holds the latest stream."""

    def __init__(self, name, **settings):
        self.name, self.is_async, self.stream = name, "async" in name, name.endswith("stream")
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.client, self.chunks = None, []
        self.using(**settings)

    def using(self, client=None, **settings):
        """Replace the client with a new one, as after a restart."""
        kinds = (OverridingSwarm, OverridingAsyncSwarm) if "overridden" in self.name else (Swarm, AsyncSwarm)
        self.client = kinds[self.is_async](client, **settings)
        return self

    def run(self, agent, messages="Hi", *args, **options):
        messages = user(messages) if isinstance(messages, str) else messages
        return self._finish(self.client.run(agent, messages, *args, stream=self.stream, **options))

    def resume(self, paused, **decisions):
        return self._finish(self.client.resume(paused, stream=self.stream, **decisions))

    def load(self, conversation_id):
        return self.wait(self.client.load(conversation_id))

    def wait(self, value):
        return self.runner.run(value) if self.is_async else value

    def close(self):
        self.wait(self.client.close())
        self.runner.close()

    def _finish(self, started):
        result, self.chunks = self.wait(started), []
        if not self.stream:
            return result

        async def collect():
            async for chunk in result:
                self.chunks.append(chunk)

        self.wait(collect()) if self.is_async else self.chunks.extend(result)
        return self.chunks[-1]["response"]
