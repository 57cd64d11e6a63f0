"""An online shop."""

from ..world import key, specialist, triage, unknown


def build(world):
    orders = {"A1042": "Leipzig", "A2297": "Tilburg", "A3518": "Zaragoza", "A4870": "Katowice"}
    invoices = {"INV501": 64.27, "INV638": 129.45, "INV774": 18.93, "INV912": 243.16}
    points = {"C117": 835, "C254": 412, "C390": 967}

    def track_order(order_id: str) -> str:
        """Find where an order is."""
        if key(order_id) not in orders:
            return unknown("order")
        return f"The order is in {orders[key(order_id)]}."

    def cancel_order(order_id: str) -> str:
        """Cancel an order."""
        if key(order_id) not in orders:
            return unknown("order")
        return f"Order cancelled. Reference {world.do('cancel_order', key(order_id))}."

    def invoice_total(invoice_id: str) -> str:
        """Get an invoice's total."""
        if key(invoice_id) not in invoices:
            return unknown("invoice")
        return f"The total is ${invoices[key(invoice_id)]}."

    def refund_invoice(invoice_id: str) -> str:
        """Refund an invoice in full."""
        if key(invoice_id) not in invoices:
            return unknown("invoice")
        return f"Invoice refunded. Reference {world.do('refund_invoice', key(invoice_id))}."

    def loyalty_points(customer_id: str) -> str:
        """Get a customer's loyalty points."""
        if key(customer_id) not in points:
            return unknown("customer")
        return f"The customer has {points[key(customer_id)]} points."

    def change_email(customer_id: str, email: str) -> str:
        """Change a customer's email address."""
        if key(customer_id) not in points:
            return unknown("customer")
        return f"Email changed. Reference {world.do('change_email', key(customer_id), email.lower())}."

    return [
        triage("an online shop"),
        specialist("Orders", "order tracking and cancellations", track_order, cancel_order),
        specialist("Billing", "invoices and refunds", invoice_total, refund_invoice),
        specialist("Profile", "loyalty points and email changes", loyalty_points, change_email),
    ]
