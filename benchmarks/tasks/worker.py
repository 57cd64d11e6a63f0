"""One contender on the cases named, in a process of its own. Each result is saved as it comes."""

import importlib
import sys
import threading
from pathlib import Path

from . import cases, results
from .contenders import PEERS
from .conversation import Conversation
from .meter import Meter
from .wire import listen


def main(contender, url, folder, *ids):
    module, options = PEERS.get(contender) or ("swarm", {"name": contender})
    build = importlib.import_module(f"{__package__}.contenders.{module}").build
    known = {case.id: case for case in cases.load(held_out=True)}
    meter = Meter(url)
    server, metered_url = listen(meter.answer)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for number, id in enumerate(ids, 1):
        conversation = meter.conversation = Conversation(known[id])
        row = conversation.hold(build(conversation.roles, metered_url, **options))
        if meter.outage:
            sys.exit(meter.outage)
        results.add(Path(folder), contender, known[id], row)
        verdict = "right" if row["right"] else "wrong"
        print(f"{contender} {number}/{len(ids)} {id}: {verdict}, {row['calls']} calls", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
