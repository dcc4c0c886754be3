#!/usr/bin/env python3
"""Measures the router on whole conversations: the changes of topic that it catches, and its cost beside ONNX Runtime."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from routing import UNUSED_URL, children_cpu_seconds, format_range
from tokenizers import Tokenizer

from bench import format_row

# The number of conversations in a sample, and the number of samples. No two samples of one size overlap.
SAMPLES = ((300, 8), (1000, 3))
ROUNDS = 5
TIMED_CONVERSATIONS = 200

Conversation = list[dict[str, str]]


def read_conversations(path: Path) -> list[Conversation]:
    return [json.loads(line)["turns"] for line in path.read_text().splitlines()]


def write_conversations(path: Path, conversations: list[Conversation]) -> None:
    path.write_text("".join(json.dumps({"turns": turns}) + "\n" for turns in conversations))


def agents_of(conversations: list[Conversation]) -> list[str]:
    return sorted({turn["agent"] for turns in conversations for turn in turns})


def write_team_file(folder: Path, agents: list[str], router: str, url: str = UNUSED_URL) -> None:
    """Writes a team whose specialists hand back to the root. Each agent's instructions are its id."""
    lines = [
        'model = "mock/m"',
        f'providers.mock.base_url = "{url}"',
        f'agents.triage = {{ instructions = "triage", handoffs = {agents}, router = {{ {router} }} }}',
    ]
    for agent in agents:
        lines.append(
            f'agents.{agent} = {{ instructions = "{agent}", handoffs = [{{ to = "triage", hand_back = true }}] }}'
        )
    (folder / "team.toml").write_text("\n".join(lines))


def evaluate(binary: Path, folder: Path, cases: list[Conversation]) -> tuple[dict[str, Any], float]:
    """Returns the report of `handover eval`, and the CPU seconds that it took."""
    write_conversations(folder / "cases.jsonl", cases)
    command = [str(binary), "eval", "team.toml", "cases.jsonl", "--router-only", "--json", "--concurrency", "1"]

    before = children_cpu_seconds()
    process = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(process.stdout), children_cpu_seconds() - before


def print_quality(binary: Path, folder: Path, train: list[Conversation], validation: list[Conversation]) -> None:
    print("| conversations | changes caught | moves right | first messages routed | of those right |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for size, count in SAMPLES:
        samples = []
        for index in range(count):
            write_conversations(folder / "routes.jsonl", train[index * size : (index + 1) * size])
            report, _ = evaluate(binary, folder, validation)

            caught = report["changes_caught"]
            first = [row for row in report["rows"] if row["from"] is None and row["got"]]
            first_right = sum(row["got"] == row["expected"] for row in first)
            samples.append(
                [
                    caught / report["changes"],
                    caught / max(caught + report["false_moves"], 1),
                    len(first) / len(validation),
                    first_right / max(len(first), 1),
                ]
            )
        columns = [format_range(list(column)) for column in zip(*samples, strict=True)]
        print(format_row([f"{size}, {count} samples", *columns]), flush=True)


class Reference:
    """ONNX Runtime on one thread, with an export of the router's default model."""

    def __init__(self, export: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(export, options)
        tokenizer_file = next(Path(os.environ["HANDOVER_CACHE"]).rglob("tokenizer.json"))
        self.tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self.tokenizer.no_padding()

    def cpu_seconds(self, texts: list[str]) -> float:
        """Returns the time to run the network on each text by itself. Tokenizing is not counted."""
        batches = [np.array([self.tokenizer.encode(text).ids]) for text in texts]
        inputs = [
            {"input_ids": batch, "attention_mask": np.ones_like(batch), "token_type_ids": np.zeros_like(batch)}
            for batch in batches
        ]

        start = time.process_time()
        for of_text in inputs:
            self.session.run(["last_hidden_state"], of_text)
        return time.process_time() - start


def print_speed(binary: Path, folder: Path, reference: Reference, validation: list[Conversation]) -> None:
    """Times whole runs of `handover eval`, less its start, with the examples that are in the folder."""
    workloads = {
        "a first message, which gets a full decision": [turns[:1] for turns in validation],
        "the mean over whole conversations": validation[:TIMED_CONVERSATIONS],
    }

    print()
    print("| CPU ms a message | handover | ONNX Runtime | share |")
    print("| --- | ---: | ---: | ---: |")
    for name, cases in workloads.items():
        texts = [turn["text"] for turns in cases for turn in turns]
        ours, theirs = [], []
        for _ in range(ROUNDS):
            _, start = evaluate(binary, folder, [cases[0][:1]])
            _, whole = evaluate(binary, folder, cases)
            ours.append((whole - start) / len(texts) * 1e3)
            theirs.append(reference.cpu_seconds(texts) / len(texts) * 1e3)
        print(f"| {name} | {median(ours):.2f} | {median(theirs):.2f} | {median(ours) / median(theirs):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("data", type=Path, help="a folder with sgd/train.jsonl and sgd/val.jsonl")
    parser.add_argument("export", type=Path, help="the 32-bit onnx/model.onnx of Xenova/all-MiniLM-L6-v2")
    args = parser.parse_args()

    binary = args.binary.resolve()
    train = read_conversations(args.data / "sgd/train.jsonl")
    validation = read_conversations(args.data / "sgd/val.jsonl")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.setdefault("HANDOVER_CACHE", name)
        write_team_file(folder, agents_of(train), 'examples = "routes.jsonl"')
        print_quality(binary, folder, train, validation)
        print_speed(binary, folder, Reference(args.export), validation)


if __name__ == "__main__":
    main()
