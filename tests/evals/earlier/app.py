"""The files beside it were made by commit 047d1c7, which left these secrets in clear.

swarm eval cases.yaml --agent app.py:shop --json report.json --record recording.jsonl
"""

from swarm import Agent


def log_in(user: str, password: str): ...


shop = Agent(
    name="Shop",
    instructions=lambda context_variables: f"Pay at /pay?t={context_variables['shop_token']}",
    functions=[log_in],
    model_settings={"extra_body": {"cookie": "crumbs-123456", "api_key": "k", "next_token": "page-2"}},
)
