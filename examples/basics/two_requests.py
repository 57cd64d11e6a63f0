"""One message with two requests: each desk gets its turn, and triage gets the next message."""

from swarm import Agent, Swarm, tool


def track_order(order_id: str):
    """Find where an order is."""
    return f"Order {order_id} is in Oslo."


@tool(once=True)
def refund_invoice(invoice_id: str):
    """Refund an invoice in full."""
    return f"Invoice {invoice_id} is refunded."


orders = Agent(name="Orders", description="Order tracking.", functions=[track_order])
billing = Agent(name="Billing", description="Invoices and refunds.", functions=[refund_invoice])
triage = Agent(name="Triage", handoffs=[orders, billing], routes_only=True)
orders.then = billing.then = triage

if __name__ == "__main__":
    message = {"role": "user", "content": "Where is order A-17? And please refund invoice I-5."}
    response = Swarm().run(triage, [message])
    print(response.text)
    print(f"The next message goes to {response.agent.name}.")
