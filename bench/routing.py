#!/usr/bin/env python3
"""Measures the router through the `handover` binary: its precision, its cost, and the time that it saves."""

import argparse
import csv
import json
import os
import random
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

from bench import Load, copy_sources, format_row, mock, set_up_rust

# The label of a message that no agent should get.
NONE = "none"
# The share of real traffic that is taken to be such messages.
OUT_OF_SCOPE_SHARE = 0.18
MODEL_DELAY_MS = 500
LATENCY_MESSAGES = 21
# This many rows of BANKING77 are cases, and the rest are examples.
BANKING_CASES = 2000
# Measuring the router alone calls no model, but a team file needs one.
UNUSED_URL = "http://127.0.0.1:9/v1"


class Row(NamedTuple):
    """A message, and the agent that should get it."""

    text: str
    agent: str


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return [Row(row["text"], row["agent"].rstrip("?")) for row in csv.DictReader(file)]


def write_rows(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([Row._fields, *rows])


def out_of_scope(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.agent == NONE]


def sample(rows: list[Row], per_agent: int, seed: int) -> list[Row]:
    """Returns so many random rows of each agent, and all rows that are out of scope."""
    shuffled = random.Random(seed).sample(rows, len(rows))
    by_agent: dict[str, list[Row]] = defaultdict(list)
    for row in shuffled:
        by_agent[row.agent].append(row)

    chosen = []
    for agent, own_rows in by_agent.items():
        chosen += own_rows if agent == NONE else own_rows[:per_agent]
    return chosen


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Evaluation(NamedTuple):
    """The result of one `handover eval`. Each decision has the agent that was `expected`, and the one it `got`."""

    decisions: list[dict[str, Any]]
    cpu_seconds: float
    wall_seconds: float


class Team:
    """A team file in a folder. Its root routes to the agents that the examples name."""

    def __init__(self, binary: Path, folder: Path, examples: list[Row]) -> None:
        self.binary = str(binary)
        self.folder = folder
        self.agents = sorted({row.agent for row in examples} - {NONE})
        write_rows(folder / "routes.csv", examples)
        self.write_team_file(UNUSED_URL, with_router=True)

    def write_team_file(self, url: str, *, with_router: bool) -> None:
        lines = ['model = "mock/m"', f'providers.mock.base_url = "{url}"', f"agents.triage.handoffs = {self.agents}"]
        if with_router:
            lines.append('agents.triage.router.examples = "routes.csv"')
        lines += [f"agents.{agent} = {{}}" for agent in self.agents]
        (self.folder / "team.toml").write_text("\n".join(lines))

    def evaluate(self, cases: list[Row]) -> Evaluation:
        write_rows(self.folder / "cases.csv", cases)
        command = [self.binary, "eval", "team.toml", "cases.csv", "--router-only", "--json", "--concurrency", "1"]

        cpu_before = children_cpu_seconds()
        start = time.perf_counter()
        process = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, check=True)
        return Evaluation(
            decisions=json.loads(process.stdout)["rows"],
            cpu_seconds=children_cpu_seconds() - cpu_before,
            wall_seconds=time.perf_counter() - start,
        )

    def first_token_in_new_process(self, text: str) -> float:
        """Returns the seconds from the start of a new process to its first token."""
        command = [self.binary, "run", "team.toml", text, "--events"]

        delta_times = []
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            for line in process.stdout:
                if '"text.delta"' in line:
                    delta_times.append(time.perf_counter() - start)
        return delta_times[0]

    def first_tokens_in_one_process(self, texts: list[str]) -> list[float]:
        """Returns the seconds from each message to its first token, with the router already loaded."""
        command = [self.binary, "chat", "team.toml", "--events"]
        typed = "".join(f"{text}\n/to triage\n" for text in texts)
        process = subprocess.run(command, cwd=self.folder, input=typed, capture_output=True, text=True, check=True)

        # For each run, the time of its last event of each type.
        runs: dict[str, dict[str, int]] = defaultdict(dict)
        for line in process.stdout.splitlines():
            event = json.loads(line)
            runs[event["run"]][event["type"]] = event["at"]

        # A delta has the time of its request. The mock sends its whole reply at once, so the last response marks it.
        return [(run["model.response"] - run["run.start"]) / 1e3 for run in runs.values()]


class Figures(NamedTuple):
    """What the router achieves and costs with one set of examples."""

    precision: float
    coverage: float
    cpu_ms_per_decision: float
    warm_start_ms: float
    learning_seconds: float


def precision_and_coverage(decisions: list[dict[str, Any]]) -> tuple[float, float]:
    """Returns the precision, and the share of the cases in scope that were routed.

    For the precision, the cases that are out of scope are weighted to their usual share of traffic.
    """
    inside = [decision for decision in decisions if decision["expected"] != NONE]
    outside = [decision for decision in decisions if decision["expected"] == NONE]

    coverage = mean(decision["got"] is not None for decision in inside)
    right = mean(decision["got"] == decision["expected"] for decision in inside)
    routed_outside = mean(decision["got"] is not None for decision in outside)

    routed = coverage + routed_outside * OUT_OF_SCOPE_SHARE / (1 - OUT_OF_SCOPE_SHARE)
    precision = right / routed if routed else 0.0
    return precision, coverage


def measure(team: Team, cases: list[Row]) -> Figures:
    # The first process learns, and the later ones load what it has learned.
    learning = team.evaluate(cases[:1])
    starts = [team.evaluate(cases[:1]) for _ in range(3)]
    fastest_start = min(starts, key=lambda evaluation: evaluation.wall_seconds)
    whole = team.evaluate(cases)

    precision, coverage = precision_and_coverage(whole.decisions)
    deciding_seconds = whole.cpu_seconds - fastest_start.cpu_seconds
    return Figures(
        precision=precision,
        coverage=coverage,
        cpu_ms_per_decision=deciding_seconds / len(cases) * 1e3,
        warm_start_ms=fastest_start.wall_seconds * 1e3,
        learning_seconds=learning.wall_seconds,
    )


def format_range(shares: list[float]) -> str:
    if len(shares) == 1:
        return f"{shares[0]:.1%}"
    return f"{min(shares):.1%} to {max(shares):.1%}"


def print_figures(name: str, results: list[Figures]) -> None:
    cells = [
        name,
        format_range([result.precision for result in results]),
        format_range([result.coverage for result in results]),
        f"{median(result.cpu_ms_per_decision for result in results):.1f}",
        f"{median(result.warm_start_ms for result in results):.0f}",
        f"{median(result.learning_seconds for result in results):.0f}",
    ]
    print(format_row(cells), flush=True)


def print_quality(binary: Path, folder: Path, train: list[Row], validation: list[Row], banking: list[Row]) -> None:
    # This fetches the embedding model, so that no row includes the download.
    Team(binary, folder, sample(train, per_agent=100, seed=0)).evaluate(validation[:1])

    print("| examples | precision | routed | CPU ms a decision | warm start ms | learning s |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for per_agent, seeds in ((75, 8), (300, 3), (1500, 1)):
        results = []
        for seed in range(seeds):
            team = Team(binary, folder, sample(train, per_agent, seed))
            results.append(measure(team, validation))
        print_figures(f"CLINC150, {per_agent} an agent", results)

    # BANKING77 has nothing out of scope, so it borrows those rows from CLINC150.
    shuffled = banking.copy()
    random.Random(0).shuffle(shuffled)
    examples = shuffled[BANKING_CASES:] + out_of_scope(train)
    cases = shuffled[:BANKING_CASES] + out_of_scope(validation)
    print_figures("BANKING77, 8,003 in all", [measure(Team(binary, folder, examples), cases)])


def first_token_medians(team: Team, texts: list[str]) -> dict[str, float]:
    """Returns the median seconds to the first token, for each way to start a run."""
    return {
        "router loaded": median(team.first_tokens_in_one_process(texts)),
        "a new process each time": median(team.first_token_in_new_process(text) for text in texts),
    }


def print_latency(binary: Path, folder: Path, examples: list[Row], cases: list[Row]) -> None:
    # The mock transfers to an agent whose name has "billing" in it.
    renamed = [Row(row.text, row.agent.replace("banking", "billing")) for row in examples]
    team = Team(binary, folder, renamed)
    # The router learns here, before anything is timed.
    team.evaluate([Row("Hello.", NONE)])
    texts = [case.text for case in random.Random(1).sample(cases, LATENCY_MESSAGES)]

    print()
    print("| median ms to the specialist's first token | without | with | share |")
    print("| --- | ---: | ---: | ---: |")
    with mock(Load(delay_ms=MODEL_DELAY_MS)) as url:
        team.write_team_file(url, with_router=False)
        without_router = first_token_medians(team, texts)
        team.write_team_file(url, with_router=True)
        with_router = first_token_medians(team, texts)

    for name, unrouted in without_router.items():
        routed = with_router[name]
        print(f"| {name} | {unrouted * 1e3:.0f} | {routed * 1e3:.0f} | {routed / unrouted:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument(
        "data", type=Path, help="a folder with clinc150/train.csv, clinc150/val.csv and banking77/train.csv"
    )
    args = parser.parse_args()

    binary = args.binary.resolve()
    train = read_rows(args.data / "clinc150/train.csv")
    validation = read_rows(args.data / "clinc150/val.csv")
    banking = read_rows(args.data / "banking77/train.csv")
    copy_sources()
    set_up_rust("mock")

    with tempfile.TemporaryDirectory() as name:
        # With a cache of its own, the router has to learn, so that learning is timed too.
        os.environ["HANDOVER_CACHE"] = name
        folder = Path(name)
        print_quality(binary, folder, train, validation, banking)
        print_latency(binary, folder, sample(train, per_agent=300, seed=0), validation)


if __name__ == "__main__":
    main()
