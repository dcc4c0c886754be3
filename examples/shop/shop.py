"""The team of team.toml, in Python. The scripted model needs no key. Try it with what that file suggests:

handover chat shop:team
"""

from dataclasses import dataclass
from pathlib import Path

from handover import Agent, Call, Handoff, Inspection, Team, ToolError, ToolGuardrail, Verdict, tool

HERE = Path(__file__).parent
APPROVAL_FROM_DOLLARS = 100


@dataclass
class Order:
    item: str
    dollars: int
    state: str


CODES = {"1001": "4711", "1002": "8093"}
ORDERS = {
    "1001": {"A1": Order("kettle", 19, "delivered"), "A2": Order("bicycle", 240, "on its way")},
    "1002": {"B1": Order("lamp", 35, "delivered")},
}


def own_order(order: str, call: Call) -> Order:
    """It is the context that says who the customer is, and no model can write to that."""
    orders = ORDERS[call.context["customer"]]
    if order not in orders:
        raise ToolError("this customer has no such order")
    return orders[order]


@tool(idempotent=True, sets=["customer"])
def sign_in(number: str, code: str) -> dict[str, str]:
    """Check a customer's number and code."""
    if CODES.get(number) != code:
        raise ToolError("the number or the code is wrong")
    return {"customer": number}


@tool(idempotent=True, sets="orders")
def list_orders(call: Call) -> str:
    orders = ORDERS[call.context["customer"]]
    return "\n".join(f"{number} ({order.item})" for number, order in orders.items())


@tool(idempotent=True, show=True)
def lookup_order(order: str, call: Call) -> Order:
    """The price and the state of one order.

    Args:
        order: Such as A1.
    """
    return own_order(order, call)


@tool(confirm="Shall I refund ${{ arguments.dollars }} for order {{ arguments.order }}?")
def refund(order: str, dollars: int, call: Call) -> str:
    """Pay back all or a part of an order's price."""
    if not 0 < dollars <= own_order(order, call).dollars:
        raise ToolError("that is not between 1 dollar and the order's price")
    pay(order, dollars, call.key)
    return f"${dollars} is on its way back to you"


def pay(order: str, dollars: int, idempotency_key: str) -> None:
    """Stands in for a payment service."""
    with open("refunds.log", "a") as log:
        print(order, dollars, idempotency_key, file=log)


def refund_limit(inspection: Inspection) -> Verdict:
    if inspection.json["dollars"] >= APPROVAL_FROM_DOLLARS:
        return Verdict.ask(f"Refunds of {APPROVAL_FROM_DOLLARS} dollars or more need approval.")
    return Verdict.allow()


front = Agent(
    "front",
    instructions="Ask for the customer's number and code, sign them in, and then hand them to `orders`.",
    tools=[sign_in],
    handoffs=[Handoff("orders", when="customer is defined"), "desk"],
)
orders = Agent(
    "orders",
    description="Deliveries and refunds, for a customer who has signed in",
    instructions_file=HERE / "orders.md",
    on_arrival=list_orders,
    tools=[lookup_order, refund],
    tool_guardrails=[ToolGuardrail(refund_limit, tools=[refund])],
    handoffs=["desk"],
)
desk = Agent("desk", description="A person, for customers who ask for one", human=True)

team = Team(
    model=f"script:{HERE / 'script.toml'}",
    agents=[front, orders, desk],
    when_busy="join",
    phrases={
        "waiting": "A colleague has to approve this amount. I will go on once they have.",
        "with_human": "A colleague will answer you here.",
    },
)
