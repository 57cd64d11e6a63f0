import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from examples import airline, financial, support
from swarm import Swarm, ToolError
from swarm.models import local
from swarm.testing import ScriptedClient, call
from tests.modes import user

EXAMPLES = Path(support.__file__).parent
REFUND = [call("transfer_to_refunds"), call("refund_order", order_id="A-17"), "Your $49 is on its way."]


def last_message(request):
    return request["messages"][-1]["content"]


BASICS = {
    "hello": (["Hello there."], "Hello there.\n"),
    "tools": ([call("days_between", start="2024-02-01", end="2024-03-01"), last_message], "29\n"),
    "handoff": ([call("transfer_to_french"), "Bien."], "French: Bien.\n"),
    "two_requests": (
        [[call("transfer_to_orders"), call("transfer_to_billing")], "In Oslo.", "Refunded."],
        "In Oslo.\n\nRefunded.\nThe next message goes to Triage.\n",
    ),
    "context": ([call("add_item", item="milk"), "Done."], "['bread', 'milk']\n"),
    "conversation": (
        ["Noted.", lambda request: request["messages"][1]["content"]],
        "Noted.\nMy cat is called Miso.\n",
    ),
    "streaming": (["The sea is wide."], "The sea is wide.\n(15 tokens)\n"),
    "typed_output": ([call("final_answer", name="Okafor", guests=4)], "Booking(name='Okafor', guests=4)\n"),
    "concurrent_runs": ([last_message, last_message], "Peru\nKenya\n"),
}


@pytest.fixture(autouse=True)
def fresh_shop(monkeypatch):
    monkeypatch.delenv("SUPPORT_DB", raising=False)
    support.database.cache_clear()
    yield
    support.database.cache_clear()


def run_script(name):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def results(response):
    return [message["content"] for message in response.messages if message["role"] == "tool"]


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("basics/[a-z]*.py")))
def test_each_basic_example_prints_its_result(name, server, capsys):
    replies, printed = BASICS[name]
    server.script(*replies)
    run_script(f"basics/{name}")
    assert capsys.readouterr().out == printed


def test_support_refunds_a_delivered_order(mode, server):
    server.script(*REFUND)
    response = mode.run(support.triage, "Refund A-17")
    assert response.agent is support.refunds
    assert "$49.00" in results(response)[-1]
    assert support.look_up_order("a-17")["status"] == "refunded"


def test_support_sells_at_the_listed_price(server):
    server.script(call("transfer_to_sales"), call("place_order", product="toaster", quantity=2), "Ordered.")
    Swarm().run(support.triage, user("Two toasters"))
    assert support.look_up_order("N-106")["total"] == 70


@pytest.mark.parametrize("order_id, why", [("B-20", "until it is delivered"), ("' OR 1 --", "no order")])
def test_support_refuses_a_refund_and_changes_nothing(order_id, why):
    before = support.query("SELECT * FROM orders")
    with pytest.raises(ToolError, match=why):
        support.refund_order(order_id)
    assert support.query("SELECT * FROM orders") == before


def test_support_tools_work_from_many_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        orders = list(pool.map(support.place_order, ["kettle"] * 40))
    assert len({order["id"] for order in orders}) == 40


def test_support_opens_its_file_on_first_use_and_keeps_refunds_there(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPPORT_DB", str(tmp_path / "shop.db"))
    run_script("support")
    assert not list(tmp_path.iterdir())
    support.refund_order("A-18")
    support.database.cache_clear()
    assert support.look_up_order("A-18")["status"] == "refunded"


def test_airline_cancels_once_after_two_handoffs(mode, server):
    cancel = call("cancel_flight", compensation="credit")
    server.script(call("transfer_to_bookings"), call("transfer_to_cancellations"), cancel, cancel, "Done.")
    response = mode.run(airline.triage, "Cancel my flight")
    assert response.agent is airline.cancellations
    assert "credit of $240" in results(response)[2] and "already cancelled" in results(response)[3]
    assert "(cancelled)" in server.requests[-1]["messages"][0]["content"]
    assert airline.SAMPLE_BOOKING["status"] == "confirmed"


def test_airline_changes_a_flight_and_then_traces_a_bag(server):
    server.script(call("transfer_to_bookings"), call("transfer_to_flight_changes"), call("list_flights"))
    server.script(call("change_flight", flight="SW999"), call("change_flight", flight="SW104"))
    server.script(
        call("transfer_to_triage"), call("transfer_to_baggage"), call("trace_bag", tag="BG1002"), "OK"
    )
    response = Swarm().run(airline.triage, user())
    assert "no flight SW999" in results(response)[3] and "carousel 4" in results(response)[-1]
    assert response.context_variables["booking"]["flight"] == "SW104"


def test_analyst_gets_its_figures_and_writes_a_typed_report(server, capsys):
    figures = call("get_financials", ticker="ACME", metrics=["pe_ratio"])
    server.script([figures, call("get_stock_price", ticker="NONE")])
    server.script(call("final_answer", ticker="ACME", rating="hold", summary="Dear."))
    run_script("financial")
    assert financial.Report.model_validate_json(capsys.readouterr().out).rating == "hold"
    known, unknown = server.requests[-1]["messages"][-2:]
    assert "28.1" in known["content"] and "Unknown ticker" in unknown["content"]


def test_analyst_that_never_reports_is_stopped():
    client = Swarm(ScriptedClient(*[call("get_stock_price", ticker="ACME")] * 3))
    with pytest.raises(RuntimeError, match="no report"):
        financial.research(client, "ACME?", max_rounds=2)


def test_demo_uses_the_configured_provider(server, capsys):
    server.script(*REFUND)
    run_script("demo")
    shown = capsys.readouterr().out
    assert "configured: openai" in shown and "download" not in shown
    assert "refund_order" in shown and "on its way" in shown and "A-17 is now refunded" in shown


def test_demo_without_a_provider_names_the_model_that_it_will_download(monkeypatch, capsys):
    model = ScriptedClient(*REFUND)
    monkeypatch.setattr(local, "LocalClient", lambda: model)
    monkeypatch.setenv("SWARM_MODEL", "meant-for-another-provider")
    run_script("demo")
    shown = capsys.readouterr().out
    assert model.requests[0]["model"] in shown and "downloads 3.4 GB" in shown


def test_demo_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(SystemExit, match=r"\[local\]"):
        run_script("demo")
