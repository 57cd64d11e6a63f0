"""The swarm and its rules. Each run gets the customer's name and a database session in its context."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import Field
from sqlalchemy import update

from examples.bank.database import User
from swarm import Agent, Blocked, Human, ToolError, tool
from swarm.guards import check_input, check_output
from swarm.history import summary

CARD_NUMBER = re.compile(r"(?:\d[ -]?){13,19}")


def no_card_numbers(text):
    if CARD_NUMBER.search(text):
        raise Blocked("Card numbers cannot be sent in this chat. That message was not saved.")


GUARDS = [check_input(no_card_numbers), check_output(no_card_numbers, by="sentence")]


def account(context):
    return context["db"].get(User, context["customer"], populate_existing=True)


def is_active(context):
    return not account(context).is_frozen


@tool(read_only=True)
def get_balance(context_variables):
    """Get the customer's balance."""
    return f"The balance is ${account(context_variables).cents / 100:,.2f}."


@tool(enabled=is_active, approval=lambda dollars: dollars > 100)
def pay(payee: str, dollars: Annotated[Decimal, Field(gt=0, decimal_places=2)], context_variables):
    """Send money to another customer.

    Args:
        payee: Their name.
        dollars: The amount.
    """
    db, cents = context_variables["db"], int(dollars * 100)
    payer = (User.name == context_variables["customer"]) & (User.cents >= cents)
    receiver = (User.name == payee.lower()) & ~User.is_staff
    for who, change, problem in [
        (payer, -cents, "The balance is too low."),
        (receiver, cents, "No such payee."),
    ]:
        if not db.execute(update(User).where(who).values(cents=User.cents + change)).rowcount:
            db.rollback()
            raise ToolError(problem)
    db.commit()  # Before the result is stored: the customer is about to be told that it happened.
    return f"Sent ${dollars:,.2f} to {payee}."


def freeze_account(context_variables):
    """Stop all payments from the customer's account."""
    account(context_variables).is_frozen = True
    context_variables["db"].commit()
    return "The account is frozen."


desk = Human("Help desk", "A person, for complaints and for customers who ask for one.")
accounts = Agent(
    name="Accounts",
    description="Balances, payments and freezing an account.",
    instructions="You work at a bank. Use your tools, then tell the customer the result. Be brief.",
    functions=[get_balance, pay, freeze_account],
    handoffs=[desk],
    history=summary(4000),
)
triage = Agent(
    name="Triage",
    instructions="You are a bank's front desk. Transfer the customer to the right department.",
    handoffs=[accounts, desk],
)
