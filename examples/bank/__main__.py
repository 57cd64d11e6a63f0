import os

import uvicorn

from examples.bank.app import build
from examples.bank.database import DEMO_PASSWORD
from examples.demo import choose_provider

port = int(os.environ.get("PORT", "8000"))
app = build(os.environ.get("BANK_DB", "sqlite:///bank.db"), choose_provider())
print(f"\nOpen http://127.0.0.1:{port}/ as ada or ben, and in a private window as staff.")
print(f"The password is {DEMO_PASSWORD}.", flush=True)
uvicorn.run(app, port=port, log_level="warning")
