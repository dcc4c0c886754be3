"""Event loops, threads, context variables and cancellation."""

import asyncio
import contextvars
import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop
from conftest import PATIENCE_SECONDS, first_result, team_calling
from handover import Agent, Handoff, HandoverError, Reply, Script, Team, run_sync, tool

request_id = contextvars.ContextVar("request_id")


def call_then_answer(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else Reply.call(request.tool_names[0])


async def test_every_function_has_its_callers_loop_and_variables():
    loop = asyncio.get_running_loop()
    seen = {}

    def note(kind):
        seen.setdefault(request_id.get(), set()).add(kind)

    async def async_tool():
        assert asyncio.get_running_loop() is loop
        note("async tool")

    def blocking_tool():
        assert threading.current_thread() is not threading.main_thread()
        note("blocking tool")

    def model(request):
        note(request.agent)
        if request.messages[-1].role == "tool":
            return "Done."
        if request.agent == "lead":
            return Reply.call("async_tool").and_call("ask_helper", task="Help.")
        return Reply.call("blocking_tool")

    helper = Agent("helper", tools=[blocking_tool], input_guardrails=[lambda _: note("guardrail")])
    handoff = Handoff(helper, when=lambda: note("condition"))
    team = Team(model, [Agent("lead", tools=[async_tool], delegates=[helper], handoffs=[handoff])])

    async def handle(number):
        request_id.set(number)
        await team.run("Go.")

    await asyncio.gather(*map(handle, range(50)))

    kinds = {"async tool", "blocking tool", "lead", "helper", "guardrail", "condition"}
    assert seen == dict.fromkeys(range(50), kinds)


async def test_many_blocking_tools_work_at_once_and_leave_the_loop_free():
    everyone = threading.Barrier(101, timeout=PATIENCE_SECONDS)

    def wait():
        everyone.wait()
        return "together"

    team = Team(call_then_answer, [Agent("a", tools=[wait])])
    runs = asyncio.gather(*(team.run("Go.") for _ in range(100)))
    while everyone.n_waiting < 100:
        await asyncio.sleep(0.01)
    everyone.wait()

    assert {outcome.text for outcome in await runs} == {"together"}


class SlowRefund:
    def __init__(self, store):
        self.has_begun = asyncio.Event()
        self.may_end = asyncio.Event()
        self.was_cancelled = asyncio.Event()
        self.thread = team_calling(self.refund).thread(store, "t")

    async def refund(self):
        self.has_begun.set()
        try:
            await self.may_end.wait()
        except asyncio.CancelledError:
            self.was_cancelled.set()
            raise

    async def cancel_midway(self, coroutine):
        task = asyncio.create_task(coroutine)
        await self.has_begun.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def read_all(stream):
    async for _ in stream:
        pass


async def test_a_cancelled_task_leaves_a_thread_that_is_valid_and_free(store):
    for send in [lambda thread: thread.send("Go."), lambda thread: read_all(thread.stream("Go."))]:
        slow = SlowRefund(store)
        await slow.cancel_midway(send(slow.thread))

        snapshot = await slow.thread.snapshot()
        assert (snapshot.status, snapshot.incidents[0].kind) == ("cancelled", "unknown_outcome")
        assert (await slow.thread.send("Hello?")).text == "Done."
        await slow.was_cancelled.wait()
        await store.delete("t")


async def test_a_reader_that_is_cancelled_in_its_loops_body_cancels_the_run(store):
    slow = SlowRefund(store)
    stream = slow.thread.stream("Go.")

    async def read_slowly():
        async for _ in stream:
            await asyncio.Future()

    await slow.cancel_midway(read_slowly())

    assert (await stream.outcome()).status == "cancelled"


async def test_a_started_run_outlives_its_reader_and_holds_the_thread(store):
    slow = SlowRefund(store)
    stream = await slow.thread.start("Go.")

    await slow.cancel_midway(read_all(stream))
    with pytest.raises(HandoverError) as raised:
        await slow.thread.start("And another.")
    slow.may_end.set()

    assert (raised.value.code, raised.value.retryable) == ("busy", True)
    assert (await stream.outcome()).text == "Done."


async def test_a_cancelled_workflow_stops_its_step(store):
    slow = SlowRefund(store)
    workflow = team_calling(slow.refund).workflow(store, "w")

    await slow.cancel_midway(workflow.fan_out("step", "desk", ["One.", "Two."], limit=1))

    assert [(thread.id, thread.status) for thread in await store.list()] == [("w/step.0", "cancelled")]


async def test_a_tool_that_times_out_is_cancelled(store):
    slow = SlowRefund(store)

    outcome = await team_calling(tool(slow.refund, timeout=0.2)).run("Go.")

    assert "outcome_unknown" in str(first_result(outcome).output)
    await slow.was_cancelled.wait()


async def test_a_tool_can_run_another_team():
    inner = Team(lambda _: "From within.", [Agent("inner")])

    async def ask():
        return (await inner.run("Hi.")).text

    def ask_blocking():
        return inner.run_sync("Hi.").text

    for function in [ask, ask_blocking]:
        assert first_result(await team_calling(function).run("Go.")).output == "From within."


async def test_a_blocking_call_works_where_a_loop_is_running():
    async def read_id():
        return request_id.get()

    request_id.set("r7")

    assert first_result(team_calling(read_id).run_sync("Go.")).output == "r7"


def test_a_blocking_call_that_would_wait_for_itself_is_refused():
    async def ask():
        Team(Script(), [Agent("inner")]).run_sync("Hi.")

    assert "a blocking call was made" in str(first_result(team_calling(ask).run_sync("Go.")).output)


def test_one_team_serves_many_threads_and_loops(store):
    async def name_the_thread():
        return threading.current_thread().name

    team = Team(call_then_answer, [Agent("a", tools=[name_the_thread])])

    def work(number):
        run = [asyncio.run, uvloop.run][number % 2]
        return run(team.thread(store, str(number)).send("Go.")).text == threading.current_thread().name

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(64)))
    assert len(run_sync(store.list())) == 64


def test_closed_loops_leave_nothing_behind():
    team = Team(lambda _: "Hello.", [Agent("a")])
    loops = weakref.WeakSet()

    async def run():
        loops.add(asyncio.get_running_loop())
        await team.run("Hi.")

    asyncio.run(run())
    open_files = len(os.listdir("/dev/fd"))
    for _ in range(100):
        asyncio.run(run())
    gc.collect()

    assert len(loops) < 5
    assert len(os.listdir("/dev/fd")) < open_files + 10


async def test_runs_leave_no_objects_behind():
    async def lookup():
        return "found"

    team = Team(call_then_answer, [Agent("a", instructions=lambda: "Help.", tools=[lookup])])

    async def objects_after(runs):
        for _ in range(runs):
            await team.run("Go.")
            await read_all(team.stream("Go."))
        gc.collect()
        return len(gc.get_objects())

    before = await objects_after(20)
    assert await objects_after(300) < before + 200
