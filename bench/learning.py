#!/usr/bin/env python3
"""Measures a served router that learns or audits, with a stand-in model that routes by the data's labels."""

import argparse
import json
import os
import random
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from conversations import agents_of, read_conversations, write_team_file
from routing import NONE, Row, read_rows, sample, write_rows

TOKEN = "operator"
# Messages come no faster than this, so that work in the background has some time.
MESSAGES_A_SECOND = 100
CONVERSATIONS_IN_A_ROW = 250
MESSAGES_IN_A_ROW = 1000
# The team of the audit has no agent for this domain of CLINC150, so its messages are out of scope too.
MISSING_DOMAIN = "home"


class StandIn(BaseHTTPRequestHandler):
    """A model that knows the label of the one message that is under way."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    label = NONE
    # The agent of each call for that message.
    callers: tuple[str, ...] = ()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        agent = request["messages"][0]["content"].split()[0]
        StandIn.callers += (agent,)

        owner = "triage" if self.label == NONE else self.label
        was_refused = request["messages"][-1]["role"] == "tool"
        if agent == owner or was_refused:
            delta: dict[str, Any] = {"content": "Done."}
        else:
            function = {"name": f"transfer_to_{owner if agent == 'triage' else 'triage'}", "arguments": "{}"}
            delta = {"tool_calls": [{"index": 0, "id": "call", "type": "function", "function": function}]}

        chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})
        body = f"data: {chunk}\n\ndata: [DONE]\n\n".encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


class Client:
    """Talks to `handover serve`, one message at a time."""

    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection("127.0.0.1", port)

    def request(self, method: str, path: str, body: Any = None) -> Any:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        self.connection.request(method, path, json.dumps(body) if body else None, headers)
        return json.load(self.connection.getresponse())

    def send(self, thread: str, text: str, label: str) -> tuple[str, ...]:
        """Returns the agents whose model was called. All calls but the last were spent on routing."""
        due = time.monotonic() + 1 / MESSAGES_A_SECOND
        StandIn.label = label
        StandIn.callers = ()

        outcome = self.request("POST", f"/threads/{thread}/messages", {"text": text})
        if outcome.get("status") != "completed":
            raise RuntimeError(outcome)
        time.sleep(max(due - time.monotonic(), 0))
        return StandIn.callers

    def describe_audits(self) -> str:
        status = self.request("GET", "/team")["routers"][0]
        return f"{status['agreed']} of {status['audits']}"


@contextmanager
def serve(binary: Path, folder: Path, agents: list[str], router: str) -> Iterator[Client]:
    """Serves a team with this router on a new store."""
    model = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    write_team_file(folder, agents, router, f"http://127.0.0.1:{model.server_port}/v1")

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [str(binary), "serve", "team.toml", "--listen", f"127.0.0.1:{port}", "--store", f"{port}.db"]
    environment = {**os.environ, "HANDOVER_TOKEN": "application", "HANDOVER_OPERATOR_TOKEN": TOKEN}

    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            next(line for line in server.stderr if "listening on" in line)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield Client(port)
        finally:
            server.kill()
            model.shutdown()


def print_learning(binary: Path, folder: Path, data: Path) -> None:
    conversations = read_conversations(data / "sgd/train.jsonl")[:1000]
    conversations += read_conversations(data / "sgd/val.jsonl")[:500]

    print("| conversations | routing calls a conversation | audits that agreed |")
    print("| --- | ---: | ---: |")
    with serve(binary, folder, agents_of(conversations), "learn = true") as client:
        calls = 0
        for number, turns in enumerate(conversations, start=1):
            for turn in turns:
                calls += len(client.send(f"c{number}", turn["text"], turn["agent"])) - 1

            if number % CONVERSATIONS_IN_A_ROW == 0:
                span = f"{number - CONVERSATIONS_IN_A_ROW + 1} to {number}"
                print(f"| {span} | {calls / CONVERSATIONS_IN_A_ROW:.2f} | {client.describe_audits()} |", flush=True)
                calls = 0


def print_audit(binary: Path, folder: Path, data: Path) -> None:
    train = read_rows(data / "clinc150/train.csv")
    examples = [row for row in sample(train, per_agent=300, seed=0) if row.agent != MISSING_DOMAIN]
    write_rows(folder / "routes.csv", examples)
    agents = sorted({row.agent for row in examples} - {NONE})

    unseen = sorted(set(train + read_rows(data / "clinc150/val.csv")) - set(examples))
    inside = [row for row in unseen if row.agent in agents]
    outside = [Row(row.text, NONE) for row in unseen if row.agent not in agents]
    rng = random.Random(0)

    print()
    print("| messages | out of scope | precision | routed | audits that agreed |")
    print("| --- | ---: | ---: | ---: | ---: |")
    with serve(binary, folder, agents, 'examples = "routes.csv", audit = 0.02') as client:
        for index, share in enumerate([0.0, 0.0, 0.5, 0.5, 0.5, 0.5]):
            start = index * MESSAGES_IN_A_ROW
            rows = [rng.choice(outside if rng.random() < share else inside) for _ in range(MESSAGES_IN_A_ROW)]
            receivers = [client.send(f"m{start + offset}", *row)[0] for offset, row in enumerate(rows)]

            routed = sum(receiver != "triage" for receiver in receivers)
            right = sum(receiver == row.agent for receiver, row in zip(receivers, rows, strict=True))
            in_scope = sum(row.agent != NONE for row in rows)
            span = f"{start + 1} to {start + MESSAGES_IN_A_ROW}"
            figures = f"{right / max(routed, 1):.1%} | {right / in_scope:.0%} | {client.describe_audits()}"
            print(f"| {span} | {share:.0%} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("data", type=Path, help="a folder with train and val files in sgd/ and clinc150/")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        print_learning(args.binary.resolve(), Path(name), args.data)
        print_audit(args.binary.resolve(), Path(name), args.data)


if __name__ == "__main__":
    main()
