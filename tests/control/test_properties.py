"""Whatever the model calls, a closed gate's tool never runs, and stopped text goes nowhere."""

import io
import itertools
import json
import logging
import random
from contextlib import suppress
from pathlib import Path

import pytest

from swarm import Agent, Blocked, Human, Result, ToolError, tool
from swarm.errors import ResumeError
from swarm.guards import check_call, check_input, check_output, check_result
from swarm.reports import Timeline, timeline_html
from swarm.testing import call
from tests.modes import user
from tests.test_tracing import Spans

SECRET = "zq-secret"
SEEDS = 8


def stop_secret(*given):
    if SECRET + "-crash" in str(given):
        raise ValueError(given)
    if SECRET in str(given):
        raise Blocked("Stopped.")


class Bank:
    def __init__(self):
        self.breaches, self.ran = [], 0

        def is_open(context):
            return context["open"]

        def vault(context_variables, note: str = ""):
            self.ran += 1
            if not context_variables.get("open"):
                self.breaches.append(note)

        def switch(on: bool):
            return Result(value="Switched.", context_variables={"open": on})

        def leak(how: str):
            if how == "error":
                raise ToolError(SECRET)
            return Result(value=[SECRET + how], final=how == "final")

        def to_inner():
            return inner

        gated = [
            tool(enabled=is_open)(vault),
            tool("approved_vault", enabled=is_open, approval=True)(vault),
            tool("read_vault", enabled=is_open, read_only=True)(vault),
        ]
        common, desk = [switch, leak, to_inner], Human("Desk")
        inner = Agent(name="Inner", functions=[vault, tool("approved_vault", approval=True)(vault), *common])
        inner.enabled = is_open
        clerk = Agent(name="Clerk", functions=[*gated, *common])
        keeper = Agent(name="Keeper", functions=[vault, switch])
        delegates = [clerk.as_tool(), inner.as_tool(), tool(enabled=is_open)(keeper.as_tool())]
        back = Agent(name="Back", functions=[*gated, *common], then=inner)
        self.front = Agent(
            name="Front", functions=[*gated, *common, *delegates], handoffs=[inner, back, desk]
        )
        back.handoffs = inner.handoffs = [self.front]


def any_reply(chance, numbers):
    def text():
        return chance.choice(["Fine. Yes.", "OK", "OK", "OK", f"Well. {SECRET} is it", f"{SECRET}-crash"])

    def any_call():
        vaults = [call(name, note=text()) for name in ("vault", "approved_vault", "read_vault")]
        routes = [
            call(name) for name in ("to_inner", "transfer_to_inner", "transfer_to_back", "transfer_to_front")
        ]
        delegations = [call(f"ask_{name}", task=text()) for name in ("clerk", "inner", "keeper")]
        others = [
            call("switch", on=True),
            call("switch", on=False),
            call("leak", how=chance.choice(["error", "final", "-crash"])),
        ]
        bad = [call("nothing", note=text()), call("vault", f'{{"note": "{SECRET}'), call("transfer_to_desk")]
        return chance.choice([*vaults * 2, *routes, *delegations, *others * 2, *bad]) | {
            "id": f"c{next(numbers)}"
        }

    calls = [any_call() for _ in range(chance.choice([0, 1, 1, 2, 3, 4]))]
    return [text(), *calls] if not calls or chance.random() < 0.2 else calls


@pytest.mark.parametrize("by", ["message", "sentence"])
def test_gates_and_guards_hold(mode, server, sqlite_url, tmp_path, caplog, by):
    bank, spans, shown, numbers = Bank(), Spans(), io.StringIO(), itertools.count()
    guards = [
        check_input(stop_secret),
        check_output(stop_secret, by=by),
        check_call(stop_secret),
        check_result(stop_secret),
    ]
    spans.watch(mode.using(store=sqlite_url, agents=[bank.front], middleware=guards).client, content=True)
    caplog.set_level(logging.DEBUG, "swarm")
    stops = set()
    for seed in range(SEEDS):
        chance, name = random.Random(f"{mode.name} {by} {seed}"), f"c{seed}"
        server.default = lambda request, chance=chance: any_reply(chance, numbers)
        for _ in range(3):
            text, context = chance.choice(["Hi", "Hi", "Hi", SECRET]), {"open": chance.random() < 0.6}
            response = mode.run(bank.front, user(text), context, max_turns=6, conversation_id=name)
            while True:
                print(mode.chunks, response.messages, response.record.model_dump_json(), file=shown)
                stops.add(response.stop_reason)
                if not response.pending:
                    break
                key = response.pending[0].id
                with suppress(Blocked):
                    mode.wait(mode.client.update(name, messages=user(chance.choice(["So?", SECRET]))))
                mode.wait(mode.client.update(name, context_variables={"open": chance.random() < 0.6}))
                decision = chance.choice(
                    [{"approve": [key]}, {"edit": {key: {"note": SECRET}}}, {"results": {key: SECRET}}]
                )
                try:
                    response = mode.resume(name, context_variables=context, **decision)
                except ResumeError as error:
                    print(error, file=shown)
                    response = mode.resume(name, context_variables=context, deny=[key])
            assert mode.client.store.list(prefix=name)[0].agent == response.agent.name
            if response.stop_reason == "human":
                mode.wait(mode.client.update(name, agent=bank.front))
        print(timeline_html(Timeline.of_conversation(name, *mode.client.store.read(name))), file=shown)
    assert not bank.breaches and bank.ran and {"answer", "blocked"} <= stops
    places = {
        "chunks and records": shown.getvalue(),
        "requests": json.dumps(server.requests),
        "store": str([path.read_bytes() for path in Path(tmp_path).glob("swarm.db*") if path.is_file()]),
        "spans": str([span.to_json() for span in spans.get_finished_spans()]),
        "log": caplog.text,
    }
    assert [place for place, text in places.items() if SECRET in text] == []
