"""The driver for handover's Python package, with its default settings."""

import asyncio

from contract import ARGS, MESSAGES, SPECIALISTS, WORK, measure
from handover import Agent, Provider, Store, Team, tool

HISTORY = MESSAGES[:-1]


@tool
async def lookup_invoice(month: str) -> str:
    """Look up the invoice for a month."""
    return WORK["invoice"]


@tool
async def refund_invoice(month: str) -> str:
    """Refund the invoice for a month."""
    return month


def support_team() -> Team:
    tools = {"billing": [lookup_invoice, refund_invoice]}
    specialists = [
        Agent(name, instructions=WORK["instructions"][name], tools=tools.get(name, [])) for name in SPECIALISTS
    ]
    triage = Agent("triage", instructions=WORK["instructions"]["triage"], handoffs=specialists)

    provider = Provider(base_url=ARGS.base_url, api_key="unused")
    return Team(model=f"openai/{WORK['model']}", agents=[triage], providers={"openai": provider})


async def main() -> None:
    team = support_team()
    store = Store.sqlite("threads.db")

    async def run(number: int) -> str:
        match ARGS.scenario:
            case "stream":
                return "".join(
                    [event.text async for event in team.stream(WORK["question"]) if event.type == "text.delta"]
                )
            case "stored":
                outcome = await team.thread(store, str(number)).send(WORK["question"])
            case _:
                outcome = await team.run(WORK["question"], history=HISTORY)
        return outcome.text

    await measure(run)


asyncio.run(main())
