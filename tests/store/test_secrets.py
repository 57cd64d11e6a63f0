"""What is kept to be looked at hides secrets. What is read back to go on does not."""

import json

from swarm import Agent, Result, tool
from swarm.reports import Timeline, timeline_html
from swarm.testing import call
from swarm.tracing import instrument
from tests.modes import EVERYWHERE
from tests.test_tracing import Spans

pytestmark = EVERYWHERE
SECRETS = {
    "context": "ctx-0123456789",
    "environment": "env-0123456789",
    "client": "sk-test-key",
    "setting": "set-0123456789",
    "argument": 'pa"ss wörd',
    "written": "new-0123456789",
    "url": "hunter2hunter2",
}


def test_no_secret_is_in_a_step_a_page_a_span_or_the_debug_output(
    restart, server, store, monkeypatch, capsys
):
    monkeypatch.setenv("SHOP_TOKEN", SECRETS["environment"])
    everything = " ".join(SECRETS.values()).replace(SECRETS["url"], f"postgres://ada:{SECRETS['url']}@db/x")

    def log_in(password: str):
        return Result(value=everything, context_variables={"session": {"accessToken": SECRETS["written"]}})

    agent = Agent(
        instructions=lambda context: f"Pay at /pay?t={context['billing']['stripe_key']}",
        model_settings={"extra_headers": {"X-Api-Key": SECRETS["setting"]}},
        functions=[log_in, tool("pay", approval=True)(lambda note: 1)],
    )
    server.script(call("log_in", password=SECRETS["argument"]), [everything, call("pay", note=everything)])
    mode, spans = restart(agent), Spans()
    instrument(mode.client, tracer_provider=spans.provider, content=True)
    said = f"I am {SECRETS['context']}, with {SECRETS['argument']}"
    response = mode.run(
        agent, said, {"billing": {"stripe_key": SECRETS["context"]}}, conversation_id="c", debug=True
    )
    looked_at = {
        "record": response.record.model_dump_json(),
        "stored steps": json.dumps(store.export("c")["steps"], ensure_ascii=False),
        "loaded record": mode.load("c").record.model_dump_json(),
        "page": timeline_html(Timeline.of_conversation("c", *store.read("c"))),
        "spans": "".join(str(dict(span.attributes)) for span in spans.get_finished_spans()),
        "debug": capsys.readouterr().out,
    }
    for place, text in looked_at.items():
        assert [kind for kind, secret in SECRETS.items() if secret[-7:] in text] == [], place
        assert "hidden" in text
    whole = mode.load("c")
    assert whole.messages[2]["content"] == whole.pending[0].arguments["note"] == everything
    assert whole.context_variables == {"session": {"accessToken": SECRETS["written"]}}
    assert SECRETS["context"] in server.requests[0]["messages"][0]["content"]


def test_a_secret_from_an_earlier_message_is_still_hidden(restart, server, store):
    def log_in(password: str):
        return {"access_token": "returned-0123456789"}

    agent = Agent(functions=[log_in])
    server.script(call("log_in", password="passed-0123456789"), "OK", "passed-0123456789 returned-0123456789")
    restart().run(agent, conversation_id="c")
    step = restart().run(agent, conversation_id="c").record.steps[0]
    assert step.message.content == "<hidden> <hidden>"
