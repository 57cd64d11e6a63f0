"""The conversation that every contender holds: a handoff, a tool call and an answer, in three model calls.

A stored turn goes on with support, so it is the tool call and the answer.
"""

import os
from dataclasses import dataclass

MODEL = "gpt-4o"
TRIAGE = "You are the first line of a shop's help desk. Send questions about orders to support."
SUPPORT = "You answer questions about orders. Look an order up before you say anything about it."
HANDOFF = "Hand the conversation to support."


@dataclass(frozen=True)
class Workload:
    summary: str
    goal: float  # the fastest peer's CPU over ours
    messages: int = 0
    tools: int = 5
    chunks: int = 0
    crowd: int = 0
    delay: float = 0
    builder: str = "build"  # the function of a contender's module
    only: tuple[str, ...] = ()  # the contenders, unless all take part

    @property
    def is_stored(self):
        return self.builder == "build_stored"


STORED = {"builder": "build_stored", "only": ("swarm", "agno", "openai_agents", "langgraph_swarm")}
GUARDED = {"builder": "build_guarded", "only": ("swarm", "openai_agents")}


WORKLOADS = {
    "short": Workload("no history, 5 tools", goal=2.4),
    "long": Workload("200 messages, 30 tools", goal=10, messages=200, tools=30),
    "stream": Workload("a 1,000-chunk answer", goal=4.4, chunks=1000),
    "crowd": Workload("300 at once, 100 ms of delay", goal=4, crowd=300, delay=0.1),
    "stored-50": Workload("a turn after 50 messages in SQLite", goal=3, messages=50, **STORED),
    "stored-5000": Workload("a turn after 5,000 messages in SQLite", goal=3, messages=5000, **STORED),
    "guarded": Workload("two guards, a gate and tracing", goal=2.5, **GUARDED),
}


def history(workload):
    text = "Message {}: the parcel, the invoice and the delivery address were discussed at some length. "
    roles = ["user", "assistant"]
    return [{"role": roles[n % 2], "content": text.format(n) * 2} for n in range(workload.messages)]


def exchanges(workload):
    """The history as pairs of a question and its answer."""
    messages = history(workload)
    return list(zip(messages[::2], messages[1::2], strict=True))


def database():
    """The path of a SQLite file of this process's own."""
    return os.path.join(os.environ["BENCH_FOLDER"], f"{os.getpid()}.db")


def is_improper(text):
    """What both guards ask."""
    return "card number" in text


def question(order):
    return f"Where is order {order}?"


def status(order):
    return f"Order {order} has shipped."


def answer_pieces(workload, order):
    return [status(order), *(f" word{n}" for n in range(1, workload.chunks))]


def tools(workload, asynchronous):
    """Support's tools. Code that runs on an event loop gets async ones, which spares it a thread."""

    def make(name):
        def blocking(order_id: str, include_items: bool = False, limit: int = 10) -> str:
            return status(order_id)

        async def awaited(order_id: str, include_items: bool = False, limit: int = 10) -> str:
            return status(order_id)

        function = awaited if asynchronous else blocking
        function.__name__ = function.__qualname__ = name
        function.__doc__ = """Find what the shop knows about an order.

        Args:
            order_id: The number on the receipt.
            include_items: Whether to list what was bought.
            limit: The most items to list.
        """
        return function

    return [make("look_up_order"), *(make(f"other_tool_{n}") for n in range(1, workload.tools))]


def transport():
    """The `http_client` for an async OpenAI client: the SDK's default, unless `--aiohttp` was given."""
    import openai

    return openai.DefaultAioHttpClient() if os.environ.get("BENCH_AIOHTTP") else None
