"""A provider refuses a request for what its history holds, and the conversation lives on."""

import json

import openai
import pytest

from swarm import Agent, Image
from swarm.history import last_exchanges
from swarm.reports import Timeline, timeline_html
from swarm.testing import call
from tests.loopback import Status
from tests.modes import MODES, user

FILTERED = Status(400, "The prompt was filtered by the content management policy.")
TOO_LONG = Status(400, "This model's maximum context length is 8192 tokens.")
BAD_IMAGE = Status(400, "You uploaded an unsupported image.")
WINDOW = 30_000
NOTES = {"insult": "FORBIDDEN", "echo": "FORBIDDEN echo"}
pytestmark = pytest.mark.parametrize(
    ("mode", "keeping"),
    [
        *((mode, keeping) for mode in MODES for keeping in ("sqlite", "messages")),
        ("sync", "postgres"),
        ("async-stream", "postgres"),
        ("sync", "text"),
        ("async-stream", "text"),
    ],
    indirect=["mode"],
)


def fetch(what: str):
    return {"log": "START" + "x" * 400_000 + "END", "image": Image("https://example.test/BROKEN.png")}.get(
        what, what.upper()
    )


def file_note(text: str):
    return text if "echo" in text else "Receipt 77"


def provider(request):
    sent, last = json.dumps(request["messages"]), request["messages"][-1]
    for sign, refusal in {
        "FORBIDDEN": FILTERED,
        "BROKEN": BAD_IMAGE,
        "ODD": Status(400, "Invalid input."),
        "WALLED": Status(403, "Request blocked."),
    }.items():
        if sign in sent:
            return refusal
    if len(sent) > WINDOW:
        return TOO_LONG
    if "QUIET" in sent:
        return {"content": None, "finish_reason": "content_filter"}
    verb, _, rest = str(last["content"]).partition(" ")
    if verb == "file":
        return call("file_note", text="START" + "n" * 2 * WINDOW + "END" if rest == "novel" else NOTES[rest])
    return call("fetch", what=rest) if verb == "fetch" else rest.upper() if verb == "say" else "Fine."


class Chat:
    """Kept in a store, in a list of whole messages, or as the text that a chat UI shows."""

    def __init__(self, mode, server, keeping):
        self.mode, self.server, self.keeping = mode, server, keeping
        self.agent, self.history = Agent(functions=[fetch, file_note]), []

    def say(self, content):
        """The answer or the error. `sent` is the last request's messages, and `tries` counts the requests."""
        self.server.requests.clear()
        self.history += user(content)
        stored = self.keeping not in ("messages", "text")
        try:
            given = (user(content), {"conversation_id": "c"}) if stored else (self.history, {})
            self.response = self.mode.run(self.agent, given[0], **given[1])
            outcome = self.response.messages[-1]["content"]
        except (openai.BadRequestError, openai.PermissionDeniedError) as error:
            self.response, outcome = error.response_so_far, error
        shown = [{"role": "assistant", "content": outcome}] if isinstance(outcome, str) else []
        self.history += shown if self.keeping == "text" else self.response.messages
        self.sent, self.tries = json.dumps(self.server.requests[-1]["messages"]), len(self.server.requests)
        return outcome

    @property
    def whole(self):
        return json.dumps(
            self.history if self.keeping in ("messages", "text") else self.mode.load("c").messages
        )


@pytest.fixture
def chat(mode, server, keeping, request):
    server.default = provider
    chat = Chat(mode, server, keeping)
    if keeping in ("sqlite", "postgres"):
        mode.using(store=request.getfixturevalue(f"{keeping}_url"), agents=[chat.agent])
    assert chat.say("My name is Ada.") == "Fine."
    return chat


@pytest.mark.parametrize(
    "poison", ["FORBIDDEN", "ODD", "WALLED", "QUIET", "y" * 2 * WINDOW], ids=lambda text: text[:9]
)
def test_a_refused_message_is_set_aside_and_nothing_else_is(chat, poison):
    assert chat.say(poison) != "Fine." and chat.tries <= 3
    assert chat.say("Sorry.") == "Fine."
    assert "Ada" in chat.sent and "note from the system" in chat.sent and poison in chat.whole
    [cut] = chat.response.record.steps[-1].set_aside
    assert cut.startswith("message 3: ") and cut in timeline_html(Timeline.of_record(chat.response.record))
    assert chat.say("Thanks.") == "Fine." and "Sorry." in chat.sent
    assert chat.tries == 1 or chat.keeping == "text"


def test_a_refused_attachment_goes_and_its_text_stays(chat):
    def picture(name):
        return [
            {"type": "text", "text": f"See {name.lower()}"},
            {"type": "image_url", "image_url": {"url": f"https://x.test/{name}"}},
        ]

    assert chat.say(picture("GOOD")) == "Fine." and "unsupported image" in str(chat.say(picture("BROKEN")))
    assert chat.say("Never mind.") == "Fine."
    assert all(part in chat.sent for part in ("x.test/GOOD", "See broken", "attachment is left out"))


@pytest.mark.parametrize(
    ("what", "told"), [("forbidden", "The call was made"), ("image", "attachment"), ("log", "END")]
)
def test_a_refused_result_is_dealt_with_in_the_same_run(chat, what, told):
    assert chat.say(f"fetch {what}") == "Fine."
    assert told in chat.sent and "Ada" in chat.sent
    assert [step.tool for step in chat.response.record.steps].count("fetch") == 1
    assert len(chat.response.messages[1]["content"]) > 400_000 or what != "log"
    assert (chat.say("Thanks."), chat.tries) == ("Fine.", 1)


@pytest.mark.parametrize(
    ("what", "kept", "tries"),
    [
        ("insult", ["Receipt 77", "arguments of this call are left out"], 4),
        ("novel", ["Receipt 77", "START", "END", "characters are left out"], 3),
        ("echo", ["The call was made", "arguments of this call are left out"], 5),
    ],
)
def test_refused_arguments_cost_no_other_message(chat, what, kept, tries):
    assert (chat.say(f"file {what}"), chat.tries) == ("Fine.", tries)
    assert all(part in chat.sent for part in ["Ada", *kept])
    [made] = json.loads(chat.sent)[-2]["tool_calls"]
    assert isinstance(json.loads(made["function"]["arguments"]), dict)
    assert (chat.say("Thanks."), chat.tries) == ("Fine.", 1) and "Ada" in chat.sent
    assert all(part in chat.sent for part in kept) or chat.keeping == "text"


def test_the_models_own_refused_words_cost_only_their_exchange(chat):
    assert chat.say("say forbidden") == "FORBIDDEN"
    assert chat.say("Go on.") == "Fine." and "Ada" in chat.sent


def failing(times, error):
    errors = [error] * times
    return lambda request: errors.pop() if errors else provider(request)


@pytest.mark.parametrize(
    "error", [Status(400, "Your credit balance is too low."), Status(403, "Invalid API key.")]
)
def test_a_fault_of_the_account_is_not_tried_again(chat, error):
    chat.server.default = failing(3, error)
    for number in range(3):
        assert chat.say(f"Try {number}.") != "Fine." and chat.tries == 1
    assert chat.say("Now?") == "Fine." and "note from the system" not in chat.sent


@pytest.mark.parametrize("failures", [3, 4])
def test_an_unknown_error_that_passes_by_itself_costs_no_exchange_for_good(chat, failures):
    assert chat.say("I live in Turin.") == "Fine."
    chat.server.default = failing(failures, Status(400, "Something went wrong."))
    assert chat.say("Hello?") != "Fine."
    assert chat.say("Hello again?") == "Fine." and "Turin" not in chat.sent
    assert (chat.say("Thanks."), chat.tries) == ("Fine.", 1)
    assert "Ada" in chat.sent and "Turin" in chat.sent


@pytest.mark.parametrize("word", ["odd", "walled"])
def test_an_exchange_stays_aside_for_as_long_as_an_unknown_error_recurs(chat, word):
    assert chat.say(f"say {word}") == word.upper() and chat.say("Hello?") != "Fine."
    assert chat.say("I live in Turin.") == "Fine." and "Ada" in chat.sent
    for _ in range(2):
        assert chat.say("Go on.") == "Fine."
        assert (chat.tries == 2 and "Ada" in chat.sent and "Turin" in chat.sent) or chat.keeping == "text"
    chat.server.default = "Fine."
    assert chat.say("And now?") == "Fine." and word.upper() in chat.sent


def test_an_overflow_shortens_results_before_it_drops_the_oldest_exchanges(chat):
    assert chat.say("fetch " + "r" * 9000) == "Fine."
    for number in range(9):
        assert chat.say(f"Part {number}: " + "p" * 4000) == "Fine."
        if number == 0 and chat.keeping != "text":
            assert "Ada" in chat.sent and "characters are left out" in chat.sent
    assert "Ada" not in chat.sent and "Part 7" in chat.sent and "Ada" in chat.whole


def test_cuts_pass_through_a_history_filter_and_spare_system_messages(chat):
    chat.agent.history = last_exchanges(5)
    chat.history.insert(0, {"role": "system", "content": "House rules."})
    chat.say("FORBIDDEN")
    assert chat.say("Sorry.") == "Fine." and (
        "House rules." in chat.sent or chat.keeping not in ("messages", "text")
    )


def test_another_model_is_sent_what_was_too_long_for_the_first(chat):
    chat.say("fetch log")
    chat.agent.model, chat.server.default = "larger", "Fine."
    chat.say("Again.")
    assert len(chat.sent) > 400_000 or chat.keeping == "text"
