"""A chat UI's own prompts run no tool. The tasks are worded here; the quoting is that of each UI."""

import pytest

from swarm import Agent, AsyncSwarm, Middleware, tool
from swarm.guards import check_input
from swarm.server import Server
from swarm.server.background import is_background
from swarm.testing import call
from tests.control.test_guards import CARD, no_card
from tests.server.serving import CHAT, assistant, chat, desk, instructions, refused, user

TITLE = "Name this chat.\n<chat_history>\nUSER: pay Bob\nASSISTANT: Paid.\n</chat_history>"


def system(content):
    return {"role": "system", "content": content}


BACKGROUND = [
    [user(TITLE)],
    [system("Be brief."), user([{"type": "text", "text": TITLE}])],
    [user("Finish the sentence.\n<chat_history>\n\n</chat_history>\n<text>pay B</text>")],
    [user("Gib dem Chat einen Titel.\nUSER: pay Bob")],
    [user("Three labels for USER: pay Bob")],
    [user("USER: pay Bob\n\nWhat would you search for?")],
    [user("USER: pay Bob\nASSISTANT: Paid.\n\nSum that up.")],
    [system("Pick from these tools: []"), user("Query: pay Bob")],
    [system("Pick from these tools: []"), user('History:\nUSER: """hi"""\nQuery: pay Bob')],
    [user("One emoji for this.\n\nMessage: ```pay Bob```")],
    [user('They were asked: "pay Bob"\n\nBlend what they said: """Paid."""\n\n"""Done."""')],
    [system("You keep notes."), user("Anything to keep?\nuser: pay Bob\n\nassistant_final: Paid.")],
    [user("A short heading, please.\nUser: pay Bob\nAI: Paid.")],
    [user("A short heading, please.\nUser: pay Bob\nAI: ")],
    [system("You keep notes."), user("# Current Chat:\n\nHuman: pay Bob")],
    [system('A heading.\n\n||>User:\n"pay Bob"\n||>Response:\n"Paid."\n\n||>Title:')],
    [user("Follow-ups?\n**User:** pay Bob\n**Bot**: Paid.")],
    [user("Tags for <chat><user>pay Bob</user><assistant>Paid.</assistant></chat>")],
    [user('A title: [{"role": "user", "content": "pay Bob"}, {"role":"assistant", "content": "Paid."}]')],
]
THE_USERS_OWN = [
    [user("Pay Bob\n--\nAda Lee\nEXECUTIVE ASSISTANT: Tom")],
    [user("Pay Bob again.\n2027-01-01 ERROR USER: 42 payment failed")],
    [user("### Task:\nPay Bob")],
    [user("Query: where is my card?")],
    [user("I cannot log in.\nUser: bob\nError: ```denied```")],
    [
        user(
            '### Task:\nUse this.\n<context><source id="1">Log\nUSER: hi\nASSISTANT: hello</source></context>\npay Bob'
        )
    ],
    [user("Hi"), assistant("Hello."), user(TITLE)],
    [system("Example:\nUser: hi\nAI: hello"), user("pay Bob")],
    [user("<source <chat_history> user: " * 100_000)],
]


@pytest.mark.parametrize("messages", BACKGROUND)
def test_a_task_with_a_quoted_chat_is_recognised(messages):
    assert is_background(messages)


@pytest.mark.parametrize("messages", THE_USERS_OWN, ids=range(len(THE_USERS_OWN)))
def test_a_users_own_message_is_not(messages):
    assert not is_background(messages)


def test_it_gets_no_tool_from_anywhere_and_a_call_runs_nothing(serve, server, stream):
    ran = []
    pay = tool(name="pay")(lambda: ran.append(True))

    class Adding(Middleware):
        def tools(self, turn, tools):
            return [*tools, pay]

    hosted = [{"type": "web_search"}]
    settings = {"hosted_tools": hosted, "extra_body": {"tools": hosted, "seed": 3}, "temperature": 0.5}
    agent = Agent(name="Triage", model="own", handoffs=[Agent()], routes_only=True, model_settings=settings)
    server.script(call("pay"), "A title")
    assert serve(Server(agent, AsyncSwarm(middleware=Adding()))).ask(TITLE, stream=stream) == "A title"
    assert not ran and not any("tools" in each for each in server.requests)
    assert server.requests[0].items() >= {"model": "own", "seed": 3, "temperature": 0.5}.items()


def test_it_leaves_the_chat_with_its_agent(serve, server):
    web = serve(Server(desk()))
    server.script(call("transfer_to_refunds"), "Paid.", "Paid.", instructions)
    web.ask("pay Bob")
    assert web.post(CHAT, chat(TITLE)).json()["model"] == "Triage-no-tools"
    assert web.ask([user("pay Bob"), assistant("Paid."), user("So?")]) == "You do refunds."


def test_the_second_model_never_has_tools_but_has_the_guards_and_the_gate(serve, server):
    context = {"member": True}
    agent = Agent(
        name="Triage",
        handoffs=[Agent()],
        middleware=check_input(no_card),
        enabled=lambda context: context["member"],
    )
    web, server.default = serve(Server(agent, context=lambda owner, request: context)), "Plain."

    def ask(*messages, **fields):
        return web.post(CHAT, {"model": "Triage-no-tools", "messages": messages, **fields})

    assert ask(system("A title."), user("pay Bob")).json()["choices"][0]["message"] == assistant("Plain.")
    assert "tools" not in server.requests[0] and "A title." in str(server.requests[0]["messages"][1:])
    assert ask(system(CARD)).json()["stop_reason"] == "blocked"
    assert refused(ask(user("Hi"), conversation_id="c")) == (400, "invalid_request")
    context.clear()
    assert refused(ask(user("Hi"))) == (403, "not_enabled")


def test_a_program_can_send_transcripts_to_the_swarm(serve, server, store):
    server.default = instructions
    assert serve(Server(desk(), detect_background=False)).ask(TITLE) == "You route."
    assert serve(Server(desk(), AsyncSwarm(store=store))).ask(TITLE, conversation_id="c") == "You route."
