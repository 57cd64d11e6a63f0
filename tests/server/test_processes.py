"""Server processes that share a store: retried across, stopped and killed."""

import signal

from swarm import AsyncSwarm
from swarm.server import Server
from tests.server import retries, shop
from tests.server.serving import chat, refused, until
from tests.server.test_disconnects import read_until, send
from tests.server.test_resends import AI_SDK, post, text


def test_retries_a_stop_and_a_crash_repeat_nothing(serve, server, tmp_path, store):
    """One test, since starting the processes is most of its time."""
    server.default = retries.obey
    bodies = [chat(name, model="Sales", conversation_id=name) for name in ("stopped", "killed")]
    bodies.append(chat("no id", model="Sales"))
    with shop.servers(2, "sales", tmp_path, server, "--store", store, "--grace", "0") as (stopped, killed):
        retries.check(8, tmp_path, store, [stopped.port, killed.port], timeout=0.5)

        (tmp_path / "closed").touch()
        with (
            send(stopped, bodies[0], headers=AI_SDK) as caller,
            send(killed, bodies[1], headers=AI_SDK),
            send(killed, bodies[2], headers=AI_SDK),
        ):
            until(lambda: len(shop.orders(tmp_path)) == 11)
            stopped.send_signal(signal.SIGTERM)
            killed.kill()
            read_until(caller, b"shutting_down")
        web = serve(Server(shop.sales, AsyncSwarm(store=store)))
        assert stopped.wait(30) == 0  # Though its tool never returns.
    *resumed, unstored = [post(web, body, AI_SDK) for body in bodies]
    assert all("unknown" in text(each) for each in resumed)
    assert refused(unstored) == (409, "request_interrupted")
    assert len(shop.orders(tmp_path)) == 11 and "Traceback" not in (tmp_path / "log").read_text()
