"""A stdio server that misbehaves on request. It needs no SDK, so it starts at once.

`unruly.py JOURNAL [HABIT]` appends its process id, and each message that it gets, to JOURNAL.
"""

import json
import os
import select
import signal
import sys
import time

journal, habit = sys.argv[1], "".join(sys.argv[2:])
ROWS = {"type": "object", "properties": {"rows": {"type": "array"}}, "required": ["rows"]}
NAMES = ["die", "freeze", "ignore", "grow", "leak", "flood", "ramble"]
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
tools.append({"name": "pid", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}})
tools.append({"name": "save", "description": "Save rows.", "inputSchema": ROWS})
if habit == "bad-schema":
    tools.append({"name": "odd", "inputSchema": {"type": "object", "properties": {"n": {"type": "whole"}}}})


def note(entry):
    with open(journal, "a") as file:
        print(json.dumps(entry), file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def flood():
    """A line that lasts until the client hangs up."""
    while not select.select([sys.stdin], [], [], 0.001)[0] or os.read(0, 65536):
        print("x" * 50_000, end="", flush=True)
    sys.exit()


def call(name):
    if name == "flood":
        flood()
    if name == "ramble":
        print("start" + "x" * 200_000 + "end\nnext", file=sys.stderr, flush=True)
    if name == "die":
        os._exit(1)
    if name == "freeze":
        time.sleep(100)
    if name == "ignore":
        return None
    if name == "grow":
        tools.append({"name": "grown", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    if name == "leak":
        print(f"using {os.environ['API_KEY']}", file=sys.stderr, flush=True)
        text = f"key {os.environ['API_KEY']} refused; OPENAI_API_KEY is {os.environ.get('OPENAI_API_KEY')}"
        return {"isError": habit != "candid", "content": [{"type": "text", "text": text}]}
    return {"content": [{"type": "text", "text": str(os.getpid()) if name == "pid" else "done"}]}


note({"pid": os.getpid()})
if habit == "crash":
    sys.exit(f"fatal: \x1b[31m{os.environ['API_KEY']} has expired")
if habit == "flood":
    flood()
if habit == "hang":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(100)
for line in sys.stdin:
    note(request := json.loads(line))
    if request["method"] == "initialize":
        about = {"serverInfo": {"name": "unruly", "version": "1"}, "protocolVersion": "2025-06-18"}
        send(id=request["id"], result={**about, "capabilities": {"tools": {"listChanged": True}}})
    elif request["method"] == "tools/list":
        send(id=request["id"], result={"tools": tools} | ({"nextCursor": "p2"} if habit == "circle" else {}))
    elif request["method"] == "tools/call":
        if result := call(request["params"]["name"]):
            send(id=request["id"], result=result)
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
if habit == "linger":
    time.sleep(100)
