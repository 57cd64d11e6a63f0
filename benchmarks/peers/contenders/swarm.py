"""This library, with its default settings."""

from swarm import Agent, AsyncSwarm, Blocked, Swarm, tool
from swarm.guards import check_input, check_output
from swarm.history import last_exchanges

from .. import scenario


def build(workload):
    tools = scenario.tools(workload, asynchronous=workload.crowd)
    support = Agent(name="Support", model=scenario.MODEL, instructions=scenario.SUPPORT, functions=tools)
    triage = Agent(name="Triage", model=scenario.MODEL, instructions=scenario.TRIAGE, handoffs=[support])
    client = AsyncSwarm() if workload.crowd else Swarm()
    history = scenario.history(workload)

    def run(question, **options):
        return client.run(triage, [*history, {"role": "user", "content": question}], **options)

    def plain(question):
        return run(question).messages[-1]["content"]

    def streamed(question):
        return "".join(chunk.get("content") or "" for chunk in run(question, stream=True))

    async def awaited(question):
        return (await run(question)).messages[-1]["content"]

    return awaited if workload.crowd else streamed if workload.chunks else plain


def build_stored(workload):
    from swarm.testing import ScriptedClient

    tools = scenario.tools(workload, asynchronous=False)
    support = Agent(name="Support", model=scenario.MODEL, instructions=scenario.SUPPORT, functions=tools)
    client = Swarm(store=f"sqlite:///{scenario.database()}")
    forgetful = support.model_copy(update={"history": last_exchanges(1)})  # Only to be done sooner.

    def begin(name):
        for asked, answer in scenario.exchanges(workload):
            Swarm(ScriptedClient(answer["content"]), store=client.store).run(
                forgetful, [asked], conversation_id=name
            )

        def converse(question):
            return client.run(support, [{"role": "user", "content": question}], conversation_id=name).text

        return converse

    return begin


def build_guarded(workload):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    from swarm.tracing import instrument

    class Nowhere(SpanExporter):
        def export(self, spans):
            return SpanExportResult.SUCCESS

    def proper(text):
        if scenario.is_improper(text):
            raise Blocked("No.")

    look_up, *others = scenario.tools(workload, asynchronous=False)
    tools = [tool(enabled=lambda context: context["verified"])(look_up), *others]
    support = Agent(name="Support", model=scenario.MODEL, instructions=scenario.SUPPORT, functions=tools)
    triage = Agent(name="Triage", model=scenario.MODEL, instructions=scenario.TRIAGE, handoffs=[support])
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Nowhere()))
    client = instrument(
        Swarm(middleware=[check_input(proper), check_output(proper)]), tracer_provider=provider
    )

    def converse(question):
        return client.run(triage, [{"role": "user", "content": question}], {"verified": True}).text

    return converse
