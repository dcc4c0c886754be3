"""Prints the resident memory of the Python package after each 10,000 of 100,000 runs. See docs/performance.md."""

import asyncio
import sys
from pathlib import Path

from handover import Agent, Provider, Team

RUNS_PER_LINE = 10_000
LINES = 10
AT_ONCE = 20


def lookup_invoice(month: str) -> str:
    return "INV-2026-03: 49.00 USD, paid twice"


def resident_mib() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


async def main(base_url: str) -> None:
    billing = Agent("billing", instructions=lambda: "You handle billing.", tools=[lookup_invoice])
    provider = Provider(base_url=base_url, api_key="unused")
    team = Team("openai/mock", [Agent("triage", handoffs=[billing])], providers={"openai": provider})

    async def work() -> None:
        for _ in range(RUNS_PER_LINE // AT_ONCE // 2):
            whole = await team.run("I was charged twice.")
            streamed = [event async for event in team.stream("I was charged twice.")]
            assert whole.status == streamed[-1].status == "completed"

    for line in range(1, LINES + 1):
        await asyncio.gather(*(work() for _ in range(AT_ONCE)))
        print(f"{line * RUNS_PER_LINE} runs: {resident_mib():.1f} MiB", flush=True)


asyncio.run(main(sys.argv[1]))
