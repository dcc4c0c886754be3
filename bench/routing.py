#!/usr/bin/env python3
"""Measures the router through the `handover` binary: its precision, its cost, and the time that it saves."""

import argparse
import csv
import json
import os
import random
import resource
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench import cargo, copy_sources, mock

Row = tuple[str, str]
OUT_OF_SCOPE = 0.18
MODEL_DELAY_MS = 500


def read(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return [(row["text"], row["agent"].rstrip("?")) for row in csv.DictReader(file)]


def write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "agent"), *rows])


def sample(rows: list[Row], each: int, seed: int) -> list[Row]:
    """So many rows of each agent, and all that are out of scope."""
    by_agent: dict[str, list[Row]] = defaultdict(list)
    for row in random.Random(seed).sample(rows, len(rows)):
        by_agent[row[1]].append(row)
    return [row for agent, own in by_agent.items() for row in (own if agent == "none" else own[:each])]


class Team:
    def __init__(self, binary: Path, folder: Path, examples: list[Row]) -> None:
        self.binary, self.folder = binary, folder
        self.agents = sorted({agent for _, agent in examples} - {"none"})
        write(folder / "routes.csv", examples)
        self.define("http://127.0.0.1:9/v1")

    def define(self, url: str, routed: bool = True) -> None:
        lines = ['model = "mock/m"', f'providers.mock.base_url = "{url}"', f"agents.triage.handoffs = {self.agents}"]
        lines += ['agents.triage.router.examples = "routes.csv"'] * routed
        lines += [f"agents.{agent} = {{}}" for agent in self.agents]
        (self.folder / "team.toml").write_text("\n".join(lines))

    def evaluate(self, cases: list[Row]) -> tuple[list[dict[str, Any]], float, float]:
        """The rows, and the seconds of CPU and of wall time."""
        write(self.folder / "cases.csv", cases)
        before, start = children_cpu(), time.perf_counter()
        command = [str(self.binary), "eval", "team.toml", "cases.csv", "--router-only", "--json", "--concurrency", "1"]
        output = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, check=True).stdout
        return json.loads(output)["rows"], children_cpu() - before, time.perf_counter() - start

    def first_token(self, text: str) -> float:
        """Seconds from the start of a new process."""
        start, command = time.perf_counter(), [str(self.binary), "run", "team.toml", text, "--events"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as run:
            times = [time.perf_counter() - start for line in run.stdout or [] if '"text.delta"' in line]
        return times[0]

    def first_tokens_in_one_process(self, texts: list[str]) -> list[float]:
        """Seconds from each message to its first token, with the router already loaded."""
        command, script = (
            [str(self.binary), "chat", "team.toml", "--events"],
            "".join(f"{t}\n/to triage\n" for t in texts),
        )
        output = subprocess.run(
            command, cwd=self.folder, input=script, capture_output=True, text=True, check=True
        ).stdout
        runs: dict[str, dict[str, int]] = defaultdict(dict)
        for event in map(json.loads, output.splitlines()):
            runs[event["run"]][event["type"]] = event["at"]
        # A delta has the time of its request. The mock sends its whole reply at once, so the last response marks it.
        return [(run["model.response"] - run["run.start"]) / 1e3 for run in runs.values()]


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def quality(rows: list[dict[str, Any]]) -> tuple[float, float]:
    """Precision with the out-of-scope rows weighted to their usual share, and coverage of the others."""
    inside, outside = ([row for row in rows if (row["expected"] == "none") == out] for out in (False, True))
    coverage = statistics.mean(row["got"] is not None for row in inside)
    right = statistics.mean(row["got"] == row["expected"] for row in inside)
    strays = statistics.mean(row["got"] is not None for row in outside) * OUT_OF_SCOPE / (1 - OUT_OF_SCOPE)
    return right / (coverage + strays or 1), coverage


def report(name: str, binary: Path, folder: Path, example_sets: list[list[Row]], cases: list[Row]) -> None:
    results = []
    for examples in example_sets:
        team = Team(binary, folder, examples)
        learning = team.evaluate(cases[:1])[2]
        _, start_cpu, start = min((team.evaluate(cases[:1]) for _ in range(3)), key=lambda result: result[2])
        rows, cpu, _ = team.evaluate(cases)
        results.append(
            (*(100 * share for share in quality(rows)), (cpu - start_cpu) / len(cases) * 1e3, start * 1e3, learning)
        )
    precision, coverage, *costs = zip(*results, strict=True)
    spans = [f"{min(it):.1f}%" + (f" to {max(it):.1f}%" if len(it) > 1 else "") for it in (precision, coverage)]
    figures = [f"{statistics.median(it):.{digits}f}" for it, digits in zip(costs, (1, 0, 0), strict=True)]
    print("| " + " | ".join([name, *spans, *figures]) + " |", flush=True)


def latency(binary: Path, folder: Path, examples: list[Row], cases: list[Row]) -> None:
    # The mock routes to an agent whose name has "billing" in it.
    team = Team(binary, folder, [(text, agent.replace("banking", "billing")) for text, agent in examples])
    team.evaluate([("Hello.", "none")])
    texts = [text for text, _ in random.Random(1).sample(cases, 21)]
    print("\n| median ms to the specialist's first token | without | with | share |\n| --- | ---: | ---: | ---: |")
    with mock(MODEL_DELAY_MS) as url:
        medians = []
        for routed in (False, True):
            team.define(url, routed)
            medians.append(
                [
                    statistics.median(it)
                    for it in (team.first_tokens_in_one_process(texts), map(team.first_token, texts))
                ]
            )
    for name, without, routed_time in zip(("router loaded", "a new process each time"), *medians, strict=True):
        print(f"| {name} | {without * 1e3:.0f} | {routed_time * 1e3:.0f} | {routed_time / without:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument(
        "data", type=Path, help="a folder with clinc150/train.csv, clinc150/val.csv and banking77/train.csv"
    )
    args = parser.parse_args()
    binary = args.binary.resolve()
    train, validation, banking = (
        read(args.data / f"{name}.csv") for name in ("clinc150/train", "clinc150/val", "banking77/train")
    )
    copy_sources()
    cargo("mock")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A cache of its own, so that learning is timed too.
        os.environ["HANDOVER_CACHE"] = name
        Team(binary, folder, sample(train, 100, 0)).evaluate(validation[:1])
        print(
            "| examples | precision | routed | CPU ms a decision | warm start ms | learning s |\n| --- |"
            + " ---: |" * 5
        )
        for each, seeds in ((75, 8), (300, 3), (1500, 1)):
            report(
                f"CLINC150, {each} an agent",
                binary,
                folder,
                [sample(train, each, seed) for seed in range(seeds)],
                validation,
            )
        # BANKING77 has nothing out of scope, so it borrows CLINC150's.
        random.Random(0).shuffle(banking)
        strays, new_strays = ([row for row in rows if row[1] == "none"] for rows in (train, validation))
        report("BANKING77, 8,003 in all", binary, folder, [banking[2000:] + strays], banking[:2000] + new_strays)
        latency(binary, folder, sample(train, 300, 0), validation)


if __name__ == "__main__":
    main()
