"""The package's command, and its server."""

import json
import shutil
import signal

import httpx
import pytest
from conftest import PATIENCE_SECONDS, SHOP
from handover import Agent, HandoverError, Reply, Script, Store, Team

SIGN_IN = "I am customer 1001, and my code is 4711."
TOKENS = {"HANDOVER_TOKEN": "the-applications-token", "HANDOVER_OPERATOR_TOKEN": "the-operators-own-token"}


@pytest.fixture
def shop(folder, monkeypatch):
    shutil.copytree(SHOP, folder.path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(SHOP)
    import shop

    return shop.team


def client(url, token):
    return httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=60)


def test_a_thread_goes_from_python_to_the_command_to_the_server_and_back(folder, shop):
    thread = shop.thread(Store.sqlite(".handover/threads.db"), "t")
    thread.send_sync(SIGN_IN)

    asked = folder.run("handover", "run", "team.toml", "Please refund the bicycle.", "--thread", "t")
    confirmed = folder.run("handover", "run", "shop:team", "Yes", "--thread", "t")

    folder.env |= TOKENS
    server = folder.start("handover", "serve", "shop:team", "--listen", "127.0.0.1:0")
    url = server.stderr.readline().split()[-1]
    with client(url, TOKENS["HANDOVER_OPERATOR_TOKEN"]) as operator:
        (pending,) = operator.get("/threads/t").json()["pending"]
        approved = operator.post("/threads/t/decisions", json={"approve": True, "calls": [pending["id"]]}).json()
    server.send_signal(signal.SIGTERM)

    assert asked.stdout == "Shall I refund $240 for order A2?\n"
    assert confirmed.returncode == 3
    assert approved["output"] == "Done: $240 is on its way back to you."
    assert server.wait(PATIENCE_SECONDS) == 0
    assert thread.send_sync("Where is the kettle?").text == "Your kettle is delivered."
    assert len((folder.path / "refunds.log").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "nothing:team"], "there is no module `nothing`"),
        (["check", "shop:tame"], "its teams are: team"),
        (["check", "broken:team"], "ZeroDivisionError"),
        (["check", "invalid:team"], "`a` has no model"),
        (["serve", "shop:team", "--watch"], "cannot reload a program"),
    ],
)
def test_a_team_that_cannot_be_imported_is_a_usage_error(folder, shop, arguments, cause):
    folder.write("broken.py", "1 / 0")
    folder.write("invalid.py", "from handover import *\nteam = Team(agents=[Agent('a')])")

    ended = folder.run("handover", *arguments)

    assert ended.returncode == 2
    assert cause in ended.stderr


def test_a_module_is_found_by_its_path_and_can_get_another_model(folder):
    folder.write("other.toml", '[[reply]]\nsay = "From another model."')

    ended = folder.run(
        "python", "-m", "handover", "run", f"{SHOP}/shop.py:team", "Hi.", "--model", "script:other.toml", "--json"
    )

    assert json.loads(ended.stdout)["output"] == "From another model."


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_serve_lets_a_run_finish_before_it_returns(folder, stop):
    folder.env |= TOKENS
    folder.write(
        "app.py",
        f"""
        import asyncio, os, signal
        from handover import Agent, Reply, Script, Team

        async def slow():
            os.kill(os.getpid(), {int(stop)})
            await asyncio.sleep(0.5)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        Team(Script(a=[Reply.call("slow"), "Done."]), [Agent("a", tools=[slow])]).serve(listen="127.0.0.1:0")
        print("returned")
        """,
    )
    server = folder.start("python", "app.py")
    url = server.stderr.readline().split()[-1]

    with client(url, TOKENS["HANDOVER_TOKEN"]) as application:
        answer = application.post("/threads/t/messages", json={"text": "Go."}).json()

    assert answer["output"] == "Done."
    assert server.communicate(timeout=PATIENCE_SECONDS)[0] == "returned\n"
    assert server.returncode == 0


async def test_a_team_is_served_within_a_block(monkeypatch, store):
    monkeypatch.setenv("HANDOVER_TOKEN", TOKENS["HANDOVER_TOKEN"])
    calls = []

    async def note():
        calls.append(1)

    team = Team(Script(a=[Reply.call("note"), "Done."]), [Agent("a", tools=[note])])
    async with team.serving(store, listen="127.0.0.1:0") as url, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        headers = {"authorization": f"Bearer {TOKENS['HANDOVER_TOKEN']}"}
        await http.post(f"{url}/threads/t/messages", json={"text": "Go."}, headers=headers)

    assert ((await team.thread(store, "t").outcome()).text, calls) == ("Done.", [1])


def test_a_bad_option_of_serve_is_named(store):
    with pytest.raises(HandoverError, match="--max-runs"):
        Team(Script(), [Agent("a")]).serve(store, max_runs=0)
