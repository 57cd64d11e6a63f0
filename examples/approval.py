"""A refund that waits for a manager. Each command is a new process, and only approvals.db joins them.

python -m examples.approval ask "Please refund order A-17, 250 dollars."
python -m examples.approval inbox
python -m examples.approval approve CONVERSATION CALL
python -m examples.approval deny CONVERSATION CALL "It was delivered."
"""

import sys
import uuid

from swarm import Agent, CallId, Swarm, SwarmError, tool
from swarm.util import printable


@tool(approval=lambda amount: amount > 100)
def refund(order_id: str, amount: float, call_id: CallId) -> str:
    """Refund an order.

    Args:
        order_id: The number on the receipt.
        amount: In dollars.
    """
    # A payment provider would get call_id as its idempotency key.
    print(f"Paid ${amount:.2f} for {order_id!r}.")
    return f"Refunded ${amount:.2f}. The reference is {call_id}."


refunds = Agent(name="Refunds", instructions="Refund what the customer asks for.", functions=[refund])


def show(response):
    for call in response.pending:
        print(printable(f"{response.conversation_id} {call.id} waits: {call.name} {call.arguments}"))
    if not response.pending:
        print(printable(response.messages[-1]["content"] or ""))


def main(*arguments):
    with Swarm(store="sqlite:///approvals.db", agents=[refunds]) as client:
        match arguments:
            case "ask", text:
                messages = [{"role": "user", "content": text}]
                show(client.run(refunds, messages, conversation_id=uuid.uuid4().hex[:8]))
            case ("inbox",):
                for conversation in client.store.list(pending=True):
                    show(client.load(conversation.id))
            case "approve", conversation_id, call_id:
                show(client.resume(conversation_id, approve=[call_id]))
            case "deny", conversation_id, call_id, why:
                show(client.resume(conversation_id, deny={call_id: why}))
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except SwarmError as error:
        sys.exit(str(error))
