"""Signals, crashes, forks and exits."""

import json
import shutil
import signal

import pytest
from conftest import PATIENCE_SECONDS, SHOP, wait_until

HANGING_TEAM = """
    import asyncio, pathlib, time
    from handover import Agent, Reply, Script, Store, Team

    def blocking():
        pathlib.Path("begun").touch()
        time.sleep(600)

    async def awaiting():
        pathlib.Path("begun").touch()
        await asyncio.sleep(600)

    def thread(tool):
        team = Team(Script(a=[Reply.call(tool.__name__)]), [Agent("a", tools=[tool])])
        return team.thread(Store.sqlite("threads.db"), "t")
"""


@pytest.mark.parametrize("tool", ["blocking", "awaiting"])
@pytest.mark.parametrize("call", ["thread({}).send_sync('Go.')", "asyncio.run(thread({}).send('Go.'))"])
def test_ctrl_c_cancels_the_run_and_ends_the_program(folder, call, tool):
    catch_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    folder.write("main.py", f"{HANGING_TEAM}\n    {catch_ctrl_c}\n    {call.format(tool)}")
    process = folder.start("python", "main.py")
    wait_until((folder.path / "begun").exists)

    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=PATIENCE_SECONDS)

    assert errors.endswith("KeyboardInterrupt\n")
    listed = folder.run("handover", "threads", "list", "--store", "threads.db", "--json")
    assert [thread["status"] for thread in json.loads(listed.stdout)["threads"]] == ["cancelled"]


def test_a_program_exits_cleanly_while_runs_are_at_work(folder):
    program = """
        import threading, time
        from handover import Agent, Reply, Team

        def work():
            time.sleep(0.001)

        team = Team(lambda _: Reply.call("work"), [Agent("a", instructions=lambda: "Work.", tools=[work])])
        has_run = threading.Event()

        def run_for_ever():
            while True:
                team.run_sync("Go.")
                has_run.set()

        for _ in range(8):
            threading.Thread(target=run_for_ever, daemon=True).start()
        has_run.wait()
    """
    for _ in range(5):
        ended = folder.python(program)
        assert (ended.returncode, ended.stderr) == (0, "")


def test_a_fork_before_the_first_run_works_and_one_after_it_is_told_why_not(folder):
    ended = folder.python("""
        import os
        from handover import Agent, HandoverError, Store, Team

        thread = Team(lambda _: "Hello.", [Agent("a")]).thread(Store.sqlite("threads.db"), "t")

        def in_a_child():
            if os.fork() == 0:
                try:
                    print(thread.send_sync("Hi.").text, flush=True)
                except HandoverError as error:
                    print(error.message, flush=True)
                os._exit(0)
            os.wait()

        in_a_child()
        thread.send_sync("Hi.")
        in_a_child()
    """)

    assert ended.stdout.splitlines() == ["Hello.", "this process was forked from one in which handover had already run"]


def test_the_package_works_without_pydantic(folder):
    ended = folder.python("""
        import dataclasses, sys
        sys.modules["pydantic"] = None
        from handover import Agent, Reply, Script, Team

        @dataclasses.dataclass
        class Point:
            x: int

        def double(point: Point):
            return Point(2 * point.x)

        script = Script(a=[Reply.call("double", point={"x": 2}), '{"x": 4}'])
        print(Team(script, [Agent("a", tools=[double], output=Point)]).run_sync("Go.").output)
    """)

    assert ended.stdout == "Point(x=4)\n"


def test_a_run_keeps_its_lease_while_a_tool_holds_the_gil(folder):
    folder.write(
        "app.py",
        """
        import ctypes, pathlib
        from handover import Agent, Reply, Script, Store, Team

        def hold_the_gil():
            pathlib.Path("begun").touch()
            ctypes.PyDLL(None).sleep(600)

        team = Team(Script(a=[Reply.call("hold_the_gil")]), [Agent("a", tools=[hold_the_gil])])
        team.thread(Store.sqlite("threads.db"), "t").send_sync("Go.")
        """,
    )
    folder.start("python", "app.py")
    wait_until((folder.path / "begun").exists)

    # The engine ends the run when another process asks, which it learns while it renews the lease.
    folder.write("team.toml", 'name = "a"\nmodel = "ollama/unused"\n[agents.a]')
    cancelled = folder.run("handover", "cancel", "team.toml", "--thread", "t", "--store", "threads.db", "--json")

    assert json.loads(cancelled.stdout)["status"] == "cancelled"


def test_the_shop_pays_once_although_it_is_killed_in_a_refund(folder):
    shutil.copytree(SHOP, folder.path, dirs_exist_ok=True)
    folder.write(
        "dying.py",
        """
        import os, signal
        import shop
        from handover import Store

        def pay_and_die(*arguments, pay=shop.pay):
            pay(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)

        shop.pay = pay_and_die
        thread = shop.team.thread(Store.sqlite(".handover/threads.db"), "t")
        for message in ["I am customer 1001, and my code is 4711.", "Please refund the kettle.", "Yes"]:
            thread.send_sync(message)
        """,
    )

    assert folder.run("python", "dying.py").returncode == -signal.SIGKILL
    resumed = json.loads(folder.run("handover", "resume", "shop:team", "--thread", "t", "--json").stdout)
    for message in ["Please refund the kettle.", "Yes"]:
        again = json.loads(folder.run("handover", "run", "shop:team", message, "--thread", "t", "--json").stdout)

    assert [incident["kind"] for incident in resumed["incidents"]] == ["unknown_outcome"]
    assert again["pending"][0]["for"] == "operator"
    assert len((folder.path / "refunds.log").read_text().splitlines()) == 1
