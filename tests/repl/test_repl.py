"""The REPL through a pipe."""

import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from pydantic import BaseModel

from swarm import Agent, AsyncSwarm, Middleware, Result, Swarm, tool
from swarm.errors import UsageError
from swarm.repl import keyboard, run_demo_loop
from swarm.repl.repl import pretty_print_messages, process_and_print_streaming_response
from swarm.repl.screen import Screen
from swarm.testing import ScriptedClient, call
from tests.loopback import Status
from tests.modes import user

SALES = Agent(name="Sales", description="New purchases.")
REFUNDS = Agent(name="Refund Desk")
TRIAGE = Agent(name="Triage", instructions="Route the customer.", handoffs=[SALES, REFUNDS])


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def chat(request, server, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(agent, *lines, **options):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        run_demo_loop(agent, stream=request.param, **options)
        return capsys.readouterr().out

    return run


def sent(server, role):
    return [each["content"] for each in server.requests[-1]["messages"] if each["role"] == role]


def test_a_turn_shows_speakers_calls_results_and_handoffs(chat, server):
    def fetch(u, n: int):
        return "a page"

    desk = Agent(name="Desk", functions=[fetch])
    server.script(["Let me see.", call("transfer_to_desk")], call("fetch", u="http://x=é", n=2), "Here.")
    assert chat(Agent(name="Front", handoffs=[desk]), "Hi").splitlines()[2:] == [
        "You › Hi",
        "",
        "Front",
        "Let me see.",
        "  ● transfer_to_desk()",
        "  → handed to Desk",
        "",
        "Desk",
        '  ● fetch(u="http://x=é", n=2)',
        "    └ a page",
        "Here.",
        "",
        "You › ",
    ]


def test_context_history_and_agent_are_carried_until_reset(chat, server):
    reader = Agent(name="Reader", instructions=lambda context: f"u={context['u']}")
    first = Agent(functions=[lambda: Result(agent=reader, context_variables={"u": "new"})])
    given = {"u": "old"}
    server.script(call("unnamed_tool"), "A", "B", "C")
    out = chat(first, "one", "", "two", "/reset", "/context", "three", context_variables=given)
    assert (
        server.requests[2]["messages"][0]["content"] == "u=new" and len(server.requests[2]["messages"]) == 4
    )
    assert sent(server, "user") == ["three"] and "tools" in server.requests[3]
    assert '"old"' in out and given == {"u": "old"}


def test_it_takes_a_client_a_history_and_run_options(chat):
    steps, ends = [], []
    model = ScriptedClient(call("again"), call("again"))
    client = Swarm(model, on_step=steps.append, on_end=lambda r, _: ends.append(r.record.interactive))
    out = chat(Agent(), "Go", client=client, max_turns=2, messages=user("seed"), model_override="m")
    assert "max_turns" in out and len(steps) == 4 and ends == [True] and client.on_step == steps.append
    assert model.requests[0]["model"] == "m" and model.requests[0]["messages"][1:] == user("seed") + user(
        "Go"
    )


@pytest.mark.parametrize(
    "bad", [{"client": AsyncSwarm()}, {"client": "key"}, {"messages": "Hi"}, {"max_turn": 3}]
)
def test_bad_arguments_are_refused_before_the_prompt(chat, bad):
    with pytest.raises(UsageError):
        chat(Agent(), **bad)


def test_it_survives_a_provider_error_and_keeps_what_tools_did(chat, server):
    server.script(Status(500, "overloaded"), call("unnamed_tool"), Status(429), "Back.")
    out = chat(Agent(functions=[lambda: "paid"]), "lost", "pay", "well?")
    assert "overloaded" in out and "Back." in out
    assert sent(server, "user") == ["pay", "well?"] and sent(server, "tool") == ["paid"]


def test_ctrl_c_in_a_tool_cancels_only_the_turn(chat, server):
    def slow():
        raise KeyboardInterrupt

    server.script([call("unnamed_tool"), call("slow"), call("unnamed_tool")], "Still here.")
    out = chat(Agent(functions=[lambda: "done", slow]), "go", "next")
    done, interrupted, skipped = sent(server, "tool")
    assert "Cancelled." in out and done == "done" and "unknown" in interrupted and "not run" in skipped


def test_ctrl_c_while_printing_keeps_what_tools_did(chat, server, monkeypatch):
    write = Screen.write

    def interrupted(screen, text):
        if "X" in text:
            raise KeyboardInterrupt
        write(screen, text)

    monkeypatch.setattr(Screen, "write", interrupted)
    server.script(call("unnamed_tool"), "X", "OK")
    assert "Cancelled." in chat(Agent(functions=[lambda: "paid"]), "pay", "next")
    assert sent(server, "tool") == ["paid"]


def test_calls_are_approved_denied_and_answered_inline(chat, server):
    paid = []

    @tool(approval=True)
    def pay(amount: int):
        paid.append(amount)

    weather = {"type": "function", "function": {"name": "weather"}}
    server.script([call("pay", amount="1"), call("pay", amount=2), call("weather"), call("weather")], "OK")
    answers = ["", "yes but half", "Y", "no, too much", "sunny", ""]
    out = chat(Agent(functions=[pay, weather]), "go", *answers, "/save run.json")
    assert paid == [1] and "approval for pay(amount=1)" in out
    assert "too much" in sent(server, "tool")[1] and sent(server, "tool")[2] == "sunny"
    assert "denied" in sent(server, "tool")[3]
    with open("run.json") as file:
        record = json.load(file)
    assert (record["interactive"], record["total_tokens"], len(record["steps"])) == (True, 30, 6)


def test_the_end_of_input_approves_nothing(chat, server):
    paid = []
    server.script(call("pay"))
    chat(Agent(functions=[tool(name="pay", approval=True)(lambda: paid.append(1))]), "go")
    assert paid == [] and len(server.requests) == 1


def test_closed_input_ends_it_quietly(monkeypatch, capsys):
    closed = io.StringIO()
    closed.close()
    for stdin in (closed, None):
        monkeypatch.setattr("sys.stdin", stdin)
        run_demo_loop(Agent())
        assert capsys.readouterr().out.startswith("Talking to Agent.")


def test_a_delegate_asks_for_approval_but_does_not_speak(chat, server):
    clerk = Agent(name="Clerk", functions=[tool(name="pay", approval=True)(lambda: "paid")])
    server.script(call("ask_clerk", task="Pay."), call("pay"), "It is paid.", "All done.")
    out = chat(Agent(name="Boss", functions=[clerk.as_tool()]), "go", "y")
    assert "Clerk needs your approval" in out and "└ It is paid.\nAll done." in out and "handed" not in out


def test_a_run_inside_a_tool_is_not_part_of_the_conversation(chat, server):
    client = Swarm()
    server.script(call("unnamed_tool"), "inner", "outer", "OK")
    agent = Agent(functions=[lambda: len(client.run(SALES, user("aside")).messages)])
    assert "inner" not in chat(agent, "one", "two", client=client)
    assert sent(server, "assistant") == [None, "outer"]


def test_final_results_and_typed_answers_are_shown(chat, server):
    class Total(BaseModel):
        cents: int

    server.script(call("unnamed_tool"), call("final_answer", cents=5))
    assert "\nThe end.\n" in chat(Agent(functions=[lambda: Result(value="The end.", final=True)]), "go")
    assert '\n{"cents":5}\n' in chat(Agent(output_type=Total), "go")


def test_escapes_and_markup_stay_text(chat, server):
    odd = "[bold]:smile:\x1b]0;x\x07[/nothing]"
    shown = r"[bold]:smile:\x1b]0;x\x07[/nothing]"
    target = Agent(name=odd)

    def go(x):
        return Result(value=odd, agent=target, context_variables={odd: odd})

    server.script(call("go", x=odd), odd)
    out = chat(Agent(instructions=odd, functions=[go]), odd, "/why", "/agent", "/context")
    assert "\x1b" not in out and "\x07" not in out
    assert f"You › {shown}" in out and f"└ {shown}" in out and f"\n{shown}\n{shown}\n" in out


def test_context_shows_no_secrets(chat):
    class Connection:
        def __repr__(self):
            return "hunter2"

    secrets = {"api_key": "hunter2", "db": Connection(), "url": "postgresql://me:hunter2@localhost/shop"}
    out = chat(
        Agent(), "/context", context_variables=secrets | {"user": {"name": "Ada", "password": "hunter2"}}
    )
    assert "Ada" in out and "hunter2" not in out


def test_why_shows_what_the_agent_saw_and_chose(chat, server):
    server.script(call("transfer_to_sales", reason="a kettle"), "Hello.", "Bye.")
    before, after = chat(TRIAGE, "/why", "My kettle broke", "Oh", "/why").split("Bye.", 1)
    assert "No agent has answered yet" in before
    facts = ["Triage handed to Sales", "My kettle broke", "Route the customer.", "transfer_to_refund_desk"]
    assert all(fact in " ".join(after.split()) for fact in [*facts, "New purchases.", 'reason="a kettle"'])


@pytest.mark.parametrize(
    ("agent", "replies", "facts"),
    [
        (TRIAGE, ["I will transfer you to Sales."], ["offered transfer_to_sales", "routes_only=True"]),
        (TRIAGE, ["We sell none."], ["Triage kept the last message", "only the name of Refund Desk"]),
        (SALES, ["No."], ["Kettles?", "said No.", "nobody to hand to"]),
        (
            Agent(handoffs=[Agent(name="Vault", description="Gold.", enabled=False)]),
            [call("transfer_to_vault"), "I cannot."],
            ["not enabled transfer_to_vault", "called transfer_to_vault() Error"],
        ),
    ],
)
def test_why_explains_a_handoff_that_did_not_happen(agent, replies, facts, chat, server):
    server.script(*replies)
    explained = " ".join(chat(agent, "Kettles?", "/why").partition("/why")[2].split())
    assert [fact for fact in facts if fact not in explained] == []


def test_case_saves_the_turn_as_it_began_and_asks_when_two_could_be_meant(chat, server):
    server.script("Yes?", call("transfer_to_sales"), "Hello.", "Bye.")
    lines = [
        "Hi",
        "It broke",
        "/case refund desk",
        "Oh",
        "/case Triage my.yaml",
        "1",
        "/case Triage my.yaml",
        "2",
    ]
    chat(TRIAGE, *lines, context_variables={"tier": "gold"})
    with open("cases.yaml") as first, open("my.yaml") as second:
        cases = yaml.safe_load(first) + yaml.safe_load(second)
    assert [(c["conversation"][-1]["content"], c["start_agent"], c["agent"]) for c in cases] == [
        ("It broke", "Triage", "Refund Desk"),
        ("It broke", "Triage", "Triage"),
        ("Oh", "Sales", "Triage"),
    ]
    assert cases[0]["context"] == {"tier": "gold"} and len(cases[0]["conversation"]) == 3


def test_case_gives_up_when_neither_message_is_chosen(chat, server):
    server.script(call("transfer_to_sales"), "Yes?", "Bye")
    desk = Agent(handoffs=[Agent(name="Sales")])
    out = chat(desk, "Kettles", "Thanks", "/case Sales", "", "/context")
    assert "no case was saved" in out and "no context variables" in out and "Added to" not in out


def test_agent_names_its_mcp_servers_among_its_tools(chat):
    out = chat(Agent(mcp_connections={"server_name": "sensors", "command": "never-started"}), "/agent")
    assert "those of MCP server sensors" in out


def test_commands_and_their_mistakes(chat, server):
    server.script("OK")
    mistakes = ["/hlep", "/agent Nobody", "/case Sales", "/save", "/save x.json"]
    out = chat(
        TRIAGE, "/help", *mistakes, "/agent sales", "/etc/hosts is odd", "/save no/x.json", "/exit", "never"
    )
    for said in (
        "/case AGENT",
        "no command /hlep",
        "are: Triage, Sales",
        "answered yet",
        "Name a file",
        "no/x.json'",
    ):
        assert said in out
    assert sent(server, "user") == ["/etc/hosts is odd"] and "\nSales\nOK\n" in out


def test_swarms_two_printers_show_the_same(server, capsys):
    server.script(["One moment.", call("transfer_to_sales", reason="a:b")], "Hello.")
    response = process_and_print_streaming_response(Swarm().run(TRIAGE, user("Hi"), stream=True))
    streamed = capsys.readouterr().out
    pretty_print_messages(user("Hi") + response.messages)
    assert capsys.readouterr().out == streamed and 'reason="a:b"' in streamed and response.agent is SALES


def test_case_and_context_hide_what_middleware_names(chat, server):
    class HideIban(Middleware):
        def model(self, turn, request, ask):
            turn.masker.hide(turn.context["iban"])
            return ask(request)

    server.script("Hello.")
    options = {"context_variables": {"iban": "DE0212030"}, "middleware": [HideIban()]}
    out = chat(TRIAGE, "Pay DE0212030", "/case Sales", "/context", **options)
    assert "DE0212030" not in Path("cases.yaml").read_text() + out.partition("/context")[2]


def test_windows_discards_what_was_typed_before_an_approval(monkeypatch):
    typed = list("y\r")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "msvcrt", SimpleNamespace(kbhit=lambda: typed, getwch=typed.pop))
        patch.setattr(
            keyboard, "sys", SimpleNamespace(platform="win32", stdin=SimpleNamespace(isatty=lambda: True))
        )
        keyboard._discard_typeahead()
    assert not typed
