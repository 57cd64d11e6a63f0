"""A bank."""

from ..world import key, specialist, triage, unknown


def build(world):
    limits = {"K4417": 2750, "K8092": 6400, "K5563": 1850}
    balances = {"AC210": 842.17, "AC355": 3916.58, "AC478": 507.34, "AC689": 1273.91}
    rates = {"L730": 4.35, "L846": 6.15, "L925": 7.85}

    def card_limit(card_id: str) -> str:
        """Get a card's spending limit."""
        if key(card_id) not in limits:
            return unknown("card")
        return f"The limit is ${limits[key(card_id)]}."

    def freeze_card(card_id: str) -> str:
        """Freeze a card."""
        if key(card_id) not in limits:
            return unknown("card")
        return f"Card frozen. Reference {world.do('freeze_card', key(card_id))}."

    def get_balance(account_id: str) -> str:
        """Get an account's balance."""
        if key(account_id) not in balances:
            return unknown("account")
        return f"The balance is ${balances[key(account_id)]:.2f}."

    def move_money(from_account: str, to_account: str, dollars: int) -> str:
        """Move money between two accounts."""
        source, target = key(from_account), key(to_account)
        if source not in balances or target not in balances:
            return unknown("account")
        balances[source] -= dollars
        balances[target] += dollars
        return f"Money moved. Reference {world.do('move_money', source, target, dollars)}."

    def loan_rate(loan_id: str) -> str:
        """Get a loan's interest rate."""
        if key(loan_id) not in rates:
            return unknown("loan")
        return f"The rate is {rates[key(loan_id)]}%."

    def postpone_payment(loan_id: str, days: int) -> str:
        """Postpone a loan's next payment."""
        if key(loan_id) not in rates:
            return unknown("loan")
        return f"Payment postponed. Reference {world.do('postpone_payment', key(loan_id), days)}."

    return [
        triage("a bank"),
        specialist("Cards", "card limits and freezing cards", card_limit, freeze_card),
        specialist("Accounts", "account balances and moving money", get_balance, move_money),
        specialist("Loans", "loan rates and postponing loan payments", loan_rate, postpone_payment),
    ]
