import asyncio
from datetime import timedelta

import pytest
from handover import Agent, HandoverError, Reply, Team, tool

REFUND_TEST = """
tools.refund.result = "paid in the test"

[[turn]]
user = "Refund ch_302."
path = ["triage", "billing"]
calls = [{ tool = "refund", arguments = { charge = "ch_302" } }]
says = "paid in the test"
"""


def refunding_team(paid, charge="ch_302"):
    @tool
    def refund(charge: str) -> str:
        """Refund one charge."""
        paid.append(charge)
        return "paid for real"

    def model(request):
        if request.agent == "triage":
            return Reply.transfer("billing")
        last = request.messages[-1]
        if last.role == "tool" and "paid" in last.text:
            return last.text
        return Reply.call("refund", charge=charge)

    return Team(model, [Agent("triage", handoffs=["billing"]), Agent("billing", tools=[refund])])


def test_a_conversation_test_passes_and_runs_no_tool(folder):
    folder.write("refund.toml", REFUND_TEST)
    paid = []

    results = refunding_team(paid).test_sync(folder.path / "refund.toml", repeat=3)

    assert results, results
    assert results.tests[0].passes == 3
    assert paid == []


async def test_a_failed_test_is_false_and_prints_what_came(folder):
    folder.write("refund.toml", REFUND_TEST)

    results = await refunding_team([], charge="ch_301").test("refund.toml")

    assert not results
    assert results.tests[0].failures[0].mismatches[0].check == "calls"
    assert "ch_301" in str(results)


async def test_a_real_tool_runs_on_the_callers_loop(folder):
    folder.write("real.toml", 'tools.ping.real = true\n[[turn]]\nuser = "Ping."\ncalls = ["ping"]')
    loops = []

    @tool
    async def ping() -> str:
        """Answer a ping."""
        loops.append(asyncio.get_running_loop())
        return "pong"

    def model(request):
        return "Done." if request.messages[-1].role == "tool" else Reply.call("ping")

    assert await Team(model, [Agent("desk", tools=[ping])]).test("real.toml")
    assert loops == [asyncio.get_running_loop()]


async def test_a_misspelt_tool_or_option_is_an_error(folder):
    folder.write("refund.toml", REFUND_TEST.replace("tools.refund", "tools.refnud"))
    team = refunding_team([])

    with pytest.raises(HandoverError, match=r"refund\.toml:2.*refnud"):
        await team.test("refund.toml")
    with pytest.raises(HandoverError, match="repaet"):
        await team.test("refund.toml", repaet=2)


async def test_finding_no_tests_is_an_error(folder):
    with pytest.raises(HandoverError, match="no tests"):
        await refunding_team([]).test(folder.path)


async def test_a_stored_thread_becomes_a_test_that_passes(folder, store):
    team = refunding_team([])
    await team.thread(store, "t1").send("Refund ch_302.")

    folder.write("t1.toml", await store.to_test("t1", check_words=True))

    assert await team.test("t1.toml")
    assert not await refunding_team([], charge="ch_301").test("t1.toml")


async def test_a_replay_shows_a_changed_call_and_pays_nothing(store):
    paid = []
    await refunding_team(paid).thread(store, "t1").send("Refund ch_302.")

    same = await refunding_team(paid).replay(store, since=timedelta(days=7))
    changed = await refunding_team(paid, charge="ch_301").replay(store, threads=["t1"])

    assert (same.tried, same.different) == (1, 0)
    assert changed.differences[0].occurrences[0].thread == "t1"
    assert "refund" in str(changed)
    assert paid == ["ch_302"]


async def test_the_report_counts_runs_and_handoffs(store):
    await refunding_team([]).thread(store, "t1").send("Refund ch_302.")

    report = await store.report(since="7d")

    assert report["runs"] == {"completed": 1}
    assert report["handoffs"] == [{"from": "triage", "to": "billing", "count": 1}]
