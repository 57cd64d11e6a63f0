import asyncio
import json
import subprocess
import sys
import time

import openai
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from swarm import Agent, AsyncSwarm, Middleware, Result, Swarm, tool
from swarm.testing import ScriptedClient, call
from swarm.tracing import _PROVIDER_NAMES, instrument
from tests.loopback import Status
from tests.modes import user


class Spans(InMemorySpanExporter):
    def __init__(self):
        super().__init__()
        self.provider = TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self))

    def watch(self, client, **options):
        return instrument(client, tracer_provider=self.provider, **options)

    def named(self, name):
        return [span for span in self.get_finished_spans() if span.name == name]

    def transfers(self):
        names = "gen_ai.agent.name", "gen_ai.transfer.mode", "gen_ai.transfer.target.name"
        return {
            span.attributes["gen_ai.tool.name"]: tuple(span.attributes[name] for name in names)
            for span in self.get_finished_spans()
            if "gen_ai.transfer.mode" in span.attributes
        }

    def tree(self, parent=None, depth=0):
        """Indented names. Checks on the way that each span lies within its parent."""
        lines = []
        for span in sorted(self.get_finished_spans(), key=lambda span: span.start_time):
            if (span.parent and span.parent.span_id) == (parent and parent.context.span_id):
                if parent:
                    assert span.context.trace_id == parent.context.trace_id
                    assert parent.start_time <= span.start_time <= span.end_time <= parent.end_time + 1e6
                lines += ["  " * depth + span.name, *self.tree(span, depth + 1)]
        return lines


@pytest.fixture
def spans():
    return Spans()


def refund(order_id: str):
    return Result(value="private result", context_variables={"note": "private context"})


def desk(function=refund):
    clerk = Agent(name="Clerk", functions=[function], instructions="private instructions")
    return Agent(name="Triage", handoffs=[Agent(name="Refunds", functions=[clerk.as_tool(name="ask")])])


SCRIPT = (
    call("transfer_to_refunds"),
    call("ask", task="private task"),
    call("refund", order_id="private argument"),
    "private report",
    "private answer",
)


def test_spans_nest_under_the_callers_span(mode, server, spans):
    server.script(*SCRIPT)
    spans.watch(mode.client)
    with spans.provider.get_tracer("app").start_as_current_span("request"):
        mode.run(desk())
    assert spans.tree() == [
        "request",
        "  invoke_workflow Triage",
        "    invoke_agent Triage",
        "      chat gpt-6-luna",
        "      execute_tool transfer_to_refunds",
        "    invoke_agent Refunds",
        "      chat gpt-6-luna",
        "      execute_tool ask",
        "        invoke_agent Clerk",
        "          chat gpt-6-luna",
        "          execute_tool refund",
        "          chat gpt-6-luna",
        "      chat gpt-6-luna",
    ]
    assert (
        sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans.get_finished_spans()) == 50
    )
    assert spans.transfers() == {
        "transfer_to_refunds": ("Triage", "pass_control", "Refunds"),
        "ask": ("Refunds", "return_to_caller", "Clerk"),
    }


def test_a_transfer_is_marked_when_a_function_makes_it_and_when_it_fails(spans):
    def escalate():
        return Agent(name="Boss")

    closed = Agent(name="Closed", enabled=False)
    agent = Agent(name="A", functions=[escalate, closed.as_tool()], handoffs=[closed])
    script = call("transfer_to_closed"), call("ask_closed", task="x"), call("escalate"), "Done"
    spans.watch(Swarm(ScriptedClient(*script)), content=True).run(agent, user())
    assert spans.transfers() == {
        "transfer_to_closed": ("A", "pass_control", "Closed"),
        "ask_closed": ("A", "return_to_caller", "Closed"),
        "escalate": ("A", "pass_control", "Boss"),
    }
    failed = spans.named("execute_tool transfer_to_closed")[0].attributes
    assert "error.type" in failed and "gen_ai.tool.call.result" not in failed


@pytest.mark.chat_only
def test_a_span_begins_with_what_a_sampler_needs(mode, server, spans):
    begun = {}

    class Beginnings(SpanProcessor):
        def on_start(self, span, parent_context=None):
            begun[span.name] = dict(span.attributes)

    spans.provider.add_span_processor(Beginnings())
    server.script(call("transfer_to_b"), "Done")
    spans.watch(mode.client)
    settings = {"temperature": 0.5, "max_tokens": 99}
    mode.run(
        Agent(name="A", description="First.", model="m", model_settings=settings, handoffs=[Agent(name="B")])
    )
    assert begun["invoke_agent A"]["gen_ai.agent.description"] == "First."
    chat = begun["chat m"]
    assert [chat[f"gen_ai.request.{name}"] for name in ("model", *settings)] == ["m", 0.5, 99]
    assert chat["gen_ai.provider.name"] == spans.named("chat m")[0].attributes["gen_ai.provider.name"]
    assert chat.get("gen_ai.request.stream", False) == bool(server.requests[0].get("stream"))
    handoff = begun["execute_tool transfer_to_b"]
    assert (handoff["gen_ai.tool.name"], handoff["gen_ai.transfer.target.name"]) == ("transfer_to_b", "B")


def test_a_pause_inside_a_delegate_gives_two_whole_traces(mode, server, spans):
    server.script(*SCRIPT)
    spans.watch(mode.client)
    paused = mode.run(desk(tool(name="refund", approval=True)(lambda order_id: "Done")))
    assert spans.tree()[-5:] == [
        "  invoke_agent Refunds",
        "    chat gpt-6-luna",
        "    execute_tool ask",
        "      invoke_agent Clerk",
        "        chat gpt-6-luna",
    ]
    assert spans.named("invoke_workflow Triage")[0].attributes["swarm.stop_reason"] == "pending"
    assert spans.transfers()["ask"] == ("Refunds", "return_to_caller", "Clerk")
    spans.clear()
    mode.resume(paused, approve=[paused.pending[0].id])
    assert spans.tree()[1:] == [
        "  invoke_agent Refunds",
        "    execute_tool ask",
        "      invoke_agent Clerk",
        "        execute_tool refund",
        "        chat gpt-6-luna",
        "    chat gpt-6-luna",
    ]


@pytest.mark.parametrize("content", [False, True])
def test_content_is_recorded_only_on_request(spans, content):
    spans.watch(Swarm(ScriptedClient(*SCRIPT)), content=content).run(desk(), user("private question"))
    exported = "".join(span.to_json() for span in spans.get_finished_spans())
    for kind in ("question", "instructions", "task", "argument", "result", "context", "report", "answer"):
        assert (f"private {kind}" in exported) == content


@pytest.mark.filterwarnings("ignore:.*Moved to the")
def test_names_are_those_of_the_semantic_conventions(server, spans, tmp_path):
    server.usage = server.usage | {
        "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    server.script(*SCRIPT)
    spans.watch(Swarm(store=f"sqlite:///{tmp_path}/a.db"), content=True).run(
        desk(), user(), conversation_id="c1"
    )
    attributes = [span.attributes for span in spans.get_finished_spans()]
    used = {name for each in attributes for name in each if not name.startswith("swarm.")}
    packaged = {value for name, value in vars(conventions).items() if name.isupper()}
    # The conventions have moved to a repository of their own, and the package lacks what came since.
    assert len(used) == 20 and used - packaged <= {"gen_ai.transfer.mode", "gen_ai.transfer.target.name"}
    for each in attributes:
        conventions.GenAiOperationNameValues(each["gen_ai.operation.name"])
    for name in _PROVIDER_NAMES.values():
        conventions.GenAiProviderNameValues(name)
    [message] = json.loads(spans.named("chat gpt-6-luna")[1].attributes["gen_ai.output.messages"])
    assert message["parts"] == [
        {"type": "tool_call", "id": "call_2_0", "name": "ask", "arguments": {"task": "private task"}}
    ]


def test_failures_are_marked_by_type_without_their_text(mode, server, spans):
    def broken():
        raise KeyError("private")

    server.script(call("broken"), Status(500, "private"))
    spans.watch(mode.client)
    with pytest.raises(openai.InternalServerError):
        mode.run(Agent(name="A", functions=[broken]))
    failed = [span for span in spans.get_finished_spans() if not span.status.is_ok]
    assert {span.name: span.attributes["error.type"] for span in failed} == {
        "execute_tool broken": "KeyError",
        "chat gpt-6-luna": "InternalServerError",
        "invoke_agent A": "InternalServerError",
        "invoke_workflow A": "InternalServerError",
    }
    assert "private" not in "".join(span.to_json() for span in failed)


def test_own_callbacks_go_on_and_instrumenting_twice_traces_once(mode, server, spans):
    server.script("Hi")
    steps, ends = [], []
    mode.using(on_step=steps.append, on_end=lambda *end: ends.append(end))
    spans.watch(spans.watch(mode.client))
    response = mode.run(Agent())
    assert (steps, ends, len(spans.tree())) == (response.record.steps, [(response, None)], 3)


def test_a_stream_leaks_no_span_and_is_traced_when_left_early(spans):
    stream = spans.watch(Swarm(ScriptedClient(*SCRIPT))).run(desk(), user(), stream=True)
    for chunk in stream:
        assert trace.get_current_span() is trace.INVALID_SPAN
        if chunk.get("event") == "handoff":
            break
    stream.close()
    assert len(spans.tree()) == 4 and all(span.status.is_ok for span in spans.get_finished_spans())


def test_concurrent_runs_stay_in_their_own_traces(spans):
    client = spans.watch(AsyncSwarm(ScriptedClient(*["Hi"] * 20)))

    async def request(name):
        with spans.provider.get_tracer("app").start_as_current_span(name):
            await client.run(Agent(name=name, model=name), user())

    async def crowd():
        await asyncio.gather(*(request(f"n{number}") for number in range(20)))

    asyncio.run(crowd())
    names = [line.split()[-1] for line in spans.tree()]
    assert len(names) == 80 and all(len(set(names[at : at + 4])) == 1 for at in range(0, 80, 4))


def test_a_tools_own_span_nests_under_its_call_and_finished_steps_are_out_already(mode, server, spans):
    exported = []

    def query():
        with spans.provider.get_tracer("app").start_as_current_span("SELECT"):
            exported.append([span.name for span in spans.get_finished_spans()])

    async def fetch():
        query()

    together = [tool(name=name, read_only=True)(query) for name in ("a", "b")]
    server.script(call("query"), call("fetch"), [call("a"), call("b")], "Done")
    spans.watch(mode.client)
    mode.run(Agent(functions=[query, fetch, *together]))
    assert exported[0] == ["chat gpt-6-luna"] and "execute_tool query" in exported[1]
    parents = {span.context.span_id: span.name for span in spans.get_finished_spans()}
    assert sorted(parents[span.parent.span_id] for span in spans.named("SELECT")) == [
        f"execute_tool {name}" for name in ("a", "b", "fetch", "query")
    ]


def test_a_killed_process_has_exported_its_finished_steps():
    program = """
import os
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from swarm import Agent, Swarm
from swarm.testing import ScriptedClient, call
from swarm.tracing import instrument
def look(): return "seen"
def die(): os.kill(os.getpid(), 9)
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + ";")))
client = instrument(Swarm(ScriptedClient(call("look"), call("die"))), tracer_provider=provider)
client.run(Agent(model="m", functions=[look, die]), [{"role": "user", "content": "Hi"}])
"""
    killed = subprocess.run([sys.executable, "-c", program], text=True, capture_output=True)
    assert (killed.returncode, killed.stdout) == (-9, "chat m;execute_tool look;chat m;")


def test_a_call_that_never_ran_has_its_span(mode, server, spans):
    server.script(call("absent"), "Sorry")
    spans.watch(mode.client)
    mode.run(Agent())
    assert spans.named("execute_tool absent")[0].attributes["error.type"] == "unknown tool"


def test_by_default_no_exporter_is_even_loaded():
    program = """
import sys
from swarm import Agent, Swarm
from swarm.testing import ScriptedClient
from swarm.tracing import instrument
instrument(Swarm(ScriptedClient("Hi"))).run(Agent(), [{"role": "user", "content": "Hi"}])
print([name for name in sys.modules if name.startswith(("opentelemetry.sdk", "opentelemetry.exporter"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_delegate_ends_within_its_call_however_late_the_step_comes(spans):
    class Slow(Middleware):
        def event(self, turn, event):
            time.sleep(0.003)

    client = spans.watch(Swarm(ScriptedClient(call("research", task="Kettles"), "Found.", "Done.")))
    client.run(Agent(functions=[Agent(name="Expert").as_tool("research")]), user(), middleware=[Slow()])
    assert "      invoke_agent Expert" in spans.tree()


def test_a_runs_span_has_every_answer_of_a_queue(spans):
    model = ScriptedClient([call("transfer_to_a"), call("transfer_to_b")], "One.", "Two.")
    spans.watch(Swarm(model), content=True).run(Agent(handoffs=[Agent(name="A"), Agent(name="B")]), user())
    [whole] = [span for span in spans.get_finished_spans() if span.parent is None]
    assert json.loads(whole.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "One.\n\nTwo."
