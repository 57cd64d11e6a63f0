"""A travel agency."""

from ..world import key, specialist, triage, unknown


def build(world):
    gates = {"TP431": "B27", "LH908": "D14", "KL266": "F53"}
    bookings = {"QX7R2", "MB4T9", "ZD8W5"}
    streets = {"H3051": "Alder", "H4728": "Juniper", "H6194": "Falcon"}
    prices = {"R118": 186.42, "R527": 312.75, "R803": 94.68}

    def flight_gate(flight_number: str) -> str:
        """Get a flight's departure gate."""
        if key(flight_number) not in gates:
            return unknown("flight")
        return f"The flight leaves from gate {gates[key(flight_number)]}."

    def change_seat(booking_code: str, seat: str) -> str:
        """Change the seat of a flight booking."""
        if key(booking_code) not in bookings:
            return unknown("booking")
        return f"Seat changed. Reference {world.do('change_seat', key(booking_code), key(seat))}."

    def hotel_address(reservation_id: str) -> str:
        """Get the address of a reserved hotel."""
        if key(reservation_id) not in streets:
            return unknown("reservation")
        return f"The hotel is at 8 {streets[key(reservation_id)]} Street."

    def extend_stay(reservation_id: str, nights: int) -> str:
        """Add nights to a hotel reservation."""
        if key(reservation_id) not in streets:
            return unknown("reservation")
        return f"Stay extended. Reference {world.do('extend_stay', key(reservation_id), nights)}."

    def rental_price(rental_id: str) -> str:
        """Get the price of a car rental."""
        if key(rental_id) not in prices:
            return unknown("rental")
        return f"The price is ${prices[key(rental_id)]}."

    def cancel_rental(rental_id: str) -> str:
        """Cancel a car rental."""
        if key(rental_id) not in prices:
            return unknown("rental")
        return f"Rental cancelled. Reference {world.do('cancel_rental', key(rental_id))}."

    return [
        triage("a travel agency"),
        specialist("Flights", "flight gates and seat changes", flight_gate, change_seat),
        specialist("Hotels", "hotel addresses and longer stays", hotel_address, extend_stay),
        specialist("Cars", "car rental prices and cancellations", rental_price, cancel_rental),
    ]
