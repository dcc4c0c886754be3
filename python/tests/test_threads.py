"""Conversations in a store."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import free_port
from handover import Agent, Attachment, HandoverError, Reply, Script, Store, Team, tool


@pytest.fixture
def postgres_url():
    """Starts a cluster. Postgres does not run as root, so root starts it as the user `postgres`."""
    programs = Path(os.environ["HANDOVER_TEST_POSTGRES"])
    folder = tempfile.mkdtemp()
    user = "postgres" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        subprocess.run([programs / program, "-D", f"{folder}/data", *arguments], user=user, cwd=folder, check=True)

    port = free_port()
    run("initdb", "--no-sync", "--auth=trust", "--username=tester")
    run("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -k {folder} -h 127.0.0.1")
    yield f"postgres://tester@127.0.0.1:{port}/postgres"
    run("pg_ctl", "stop", "-m", "immediate")
    shutil.rmtree(folder)


@pytest.fixture(params=["sqlite", "postgres"])
def open_store(request, tmp_path):
    if request.param == "sqlite":
        return lambda: Store.sqlite(tmp_path / "threads.db")
    url = request.getfixturevalue("postgres_url")
    return lambda: Store.postgres(url)


def refunding_team(payments, **settings):
    @tool(**settings)
    async def refund(dollars: int):
        payments.append(dollars)

    return Team(Script(billing=[Reply.call("refund", dollars=90), "Done."]), [Agent("billing", tools=[refund])])


async def test_an_approval_waits_in_the_store_and_may_change_the_arguments(open_store):
    payments = []
    team = refunding_team(payments, approval=True)

    paused = await team.thread(open_store(), "t").send("Refund me.", user="u7")
    (waiting,) = await open_store().list(order="waiting")
    outcome = await team.thread(open_store(), waiting.id).approve(by="ops", arguments={"dollars": 50})

    assert (paused.status, paused.waits_for, paused.pending[0].for_) == ("suspended", "operator", "operator")
    assert (waiting.user, waiting.preview.message) == ("u7", "Refund me.")
    assert (outcome.text, payments) == ("Done.", [50])


@pytest.mark.parametrize(
    "question", ["Refund {{ arguments.dollars }}?", lambda arguments: f"Refund {arguments['dollars']}?"]
)
async def test_the_user_confirms_with_a_word(question, store):
    payments = []
    thread = refunding_team(payments, confirm=question).thread(store, "t")

    asked = await thread.send("Refund me.")
    await thread.send("Yes")

    assert (asked.output, asked.waits_for, payments) == ("Refund 90?", "user", [90])


async def test_a_confirmation_is_no_approval(store):
    payments = []
    thread = refunding_team(payments, confirm="Sure?", approval=True).thread(store, "t")
    await thread.send("Refund me.")
    await thread.confirm()

    with pytest.raises(HandoverError) as raised:
        await thread.confirm()
    await thread.deny(reason="Too much.")

    assert (raised.value.code, payments) == ("forbidden", [])


async def test_a_message_under_its_key_runs_once(store):
    payments = []
    thread = refunding_team(payments).thread(store, "t")

    first = await thread.send("Refund me.", key="k")
    second = await thread.send("Refund me.", key="k")

    assert (second.run, payments) == (first.run, [90])


async def test_a_person_answers_and_hands_back(store):
    script = Script(front=[Reply.transfer("desk"), "Welcome back."])
    thread = Team(script, [Agent("front", handoffs=[Agent("desk", human=True)])]).thread(store, "t")

    held = await thread.send("A person, please.")
    seen = await thread.snapshot()
    await thread.by_operator("ops").if_unchanged(seen.version).reply("Hello.", then="front")
    with pytest.raises(HandoverError) as stale:
        await thread.if_unchanged(seen.version).reassign("desk")

    assert (held.status, stale.value.code) == ("with_human", "stale")
    assert (await thread.send("Thanks.")).text == "Welcome back."
    assert [event.by for event in await thread.events() if event.type == "human.reply"] == ["ops"]


async def test_a_user_reaches_only_their_own_thread_and_can_be_forgotten(store):
    thread = Team(Script(a=["Hello."]), [Agent("a")]).thread(store, "t")
    await thread.for_user("u1").send("Hi.")

    with pytest.raises(HandoverError) as raised:
        await thread.for_user("u2").view("a")
    with pytest.raises(TypeError):
        thread.for_user(None)

    assert raised.value.code == "unknown_thread"
    assert await store.forget_user("u1") == 1
    assert await store.list() == []


async def test_a_stream_has_the_text_and_the_outcome(store):
    script = Script(triage=[Reply.transfer("billing", reason="A secret.")], billing=["You paid twice."])
    stream = (
        Team(script, [Agent("triage", handoffs=[Agent("billing")])]).thread(store, "t").stream("Hi.", redacted=True)
    )

    events = [event async for event in stream]

    assert "".join(event.text for event in events if event.type == "text.delta") == "You paid twice."
    assert [(event.from_, event.to) for event in events if event.type == "handoff.start"] == [("triage", "billing")]
    assert "secret" not in str(events)
    assert (await stream.outcome()).text == "You paid twice."


async def test_a_stream_ends_with_the_error_of_a_failed_run():
    types = []

    with pytest.raises(HandoverError, match="no reply left"):
        async for event in Team(Script(), [Agent("a")]).stream("Hi."):
            types.append(event.type)

    assert types[-1] == "run.finish"


async def test_observers_get_the_events_in_order_even_if_one_raises():
    of_the_team = []
    of_the_run = []

    def observe(event):
        of_the_run.append(event.type)
        raise ValueError

    team = Team(Script(a=["Hello."]), [Agent("a")], on_event=lambda event: of_the_team.append(event.type))
    await team.run("Hi.", on_event=observe)

    assert of_the_team == ["run.start", "model.request", "model.response", "run.finish"]
    assert of_the_run == ["run.start", "model.request", "text.delta", "model.response", "run.finish"]


async def test_a_thread_can_be_followed_exported_and_imported(store):
    team = Team(Script(a=["One.", "Two."]), [Agent("a")])
    thread = team.thread(store, "t")
    await thread.send("Read this.", attachments=[Attachment.from_bytes("a.txt", b"Some words.")])

    sending = asyncio.create_task(thread.send("Again."))
    answers = []
    async for event in store.follow("t"):
        if event.type == "run.finish":
            answers.append(event.output)
        if len(answers) == 2:
            break
    await sending
    await store.import_thread("copy", await thread.log())

    assert answers == ["One.", "Two."]
    assert await team.thread(store, "copy").view("a") == await thread.view("a")


async def test_a_workflow_skips_the_steps_that_have_finished(store):
    @dataclass
    class Facts:
        points: list[str]

    questions = []

    def model(request):
        questions.append(request.question)
        return f'{{"points": ["{request.question}"]}}' if request.agent == "research" else "Both are good."

    team = Team(model, [Agent("join"), Agent("research", output=Facts)])
    for _ in range(2):
        workflow = team.workflow(store, "compare")
        facts = await workflow.fan_out("research", "research", ["Rust", "Go"], limit=2)
        answer = await workflow.step("join", "join", facts)

        assert (facts, answer) == ([Facts(["Rust"]), Facts(["Go"])], "Both are good.")
        assert len(questions) == 3


async def test_a_store_that_cannot_open_says_why_and_hides_its_password():
    with pytest.raises(HandoverError) as raised:
        await Store.postgres(f"postgres://me:hunter2@127.0.0.1:{free_port()}/db").open()

    assert raised.value.code == "store"
    assert "hunter2" not in str(raised.value)
