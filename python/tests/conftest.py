import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from handover import Agent, Reply, Script, Store, Team

REPOSITORY = Path(__file__).resolve().parents[2]
SHOP = REPOSITORY / "examples" / "shop"
PATIENCE_SECONDS = 60


def team_calling(function, arguments=None, **settings):
    """Returns a team whose one agent calls a tool, and then says "Done."."""
    name = getattr(function, "name", None) or function.__name__
    script = Script(desk=[Reply.call(name, arguments or {}), "Done."])
    return Team(script, [Agent("desk", tools=[function])], **settings)


def first_result(outcome):
    return outcome.steps[0].tool_results[0]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture
def store():
    return Store.memory()


class Folder:
    """An empty folder, in which programs run with this Python and its `handover` command."""

    def __init__(self, path):
        self.path = path
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "NO_PROXY": "127.0.0.1",
        }
        self.processes = []

    def write(self, name, text):
        (self.path / name).write_text(textwrap.dedent(text))

    def run(self, *command):
        return subprocess.run(
            command, cwd=self.path, env=self.env, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
        )

    def python(self, program):
        self.write("main.py", program)
        return self.run("python", "main.py")

    def start(self, *command):
        process = subprocess.Popen(
            command, cwd=self.path, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.processes.append(process)
        return process


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path)
    yield folder
    for process in folder.processes:
        process.kill()
        process.wait()
        process.stdout.close()
        process.stderr.close()
