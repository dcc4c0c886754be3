"""Models that are functions, and middleware."""

import asyncio
import time

import httpx
import pytest
from conftest import first_result, team_calling
from handover import Agent, HandoverError, Middleware, Model, ProviderError, Reply, Script, Team, ToolError, Usage


async def test_a_function_is_a_model_with_calls_and_usage():
    def add(left: int, right: int):
        return left + right

    async def model(request):
        if request.messages[-1].role == "tool":
            return Reply(f"It is {request.messages[-1].text}.", usage=Usage(input=10, output=2))
        return Reply.call(request.tool_names[0], '{"left": 2, "right": "3"}')

    outcome = await Team(model, [Agent("a", tools=[add])]).run("Add.")

    assert (outcome.text, outcome.usage.input, outcome.steps[0].model) == ("It is 5.", 10, "model")


async def words_async(_):
    yield "Hello "
    yield "there."
    yield Reply(usage=Usage(output=2))


def words_blocking(_):
    yield "Hello "
    time.sleep(0.01)
    yield "there."
    yield Reply(usage=Usage(output=2))


@pytest.mark.parametrize("model", [words_async, words_blocking])
async def test_a_generator_streams(model):
    stream = Team(model, [Agent("a")]).stream("Hi.")

    assert [event.text async for event in stream if event.type == "text.delta"] == ["Hello ", "there."]
    assert (await stream.outcome()).usage.output == 2


def client_error(status):
    request = httpx.Request("POST", "http://127.0.0.1/")
    return httpx.HTTPStatusError("refused", request=request, response=httpx.Response(status, request=request))


@pytest.mark.parametrize("error", [ProviderError(503, "busy"), client_error(429), ConnectionRefusedError()])
async def test_a_passing_failure_is_retried_and_logged(error, caplog):
    failures = [error]

    def model(_):
        if failures:
            raise failures.pop()
        return "Hello."

    assert (await Team(model, [Agent("a")]).run("Hi.")).text == "Hello."
    assert any(record.name.startswith("handover.") and record.levelname == "WARNING" for record in caplog.records)


async def test_a_lasting_failure_has_its_status():
    def model(_):
        raise ProviderError(429, "Slow down.", {"retry-after": "3"})

    with pytest.raises(HandoverError) as raised:
        await Team(Model(model, retries=0), [Agent("a")]).run("Hi.")

    error = raised.value
    assert (error.code, error.provider_status, error.retryable, error.retry_after) == ("provider", 429, True, 3)


async def test_middleware_changes_a_request_and_its_reply():
    async def around(request, next):
        request.instructions += " Be brief."
        request.messages.insert(0, {"role": "user", "content": "An example."})
        reply = await next(request, stream=False)
        reply.text = reply.text.upper()
        return reply

    script = Script(a=["Hello."])
    team = Team(script, [Agent("a", instructions="Help.", middleware=[Middleware(model_call=around)])])

    outcome = await team.run("Hi.")

    assert (outcome.text, outcome.steps[0].scripted) == ("HELLO.", True)
    assert script.requests[0].instructions == "Help. Be brief."
    assert [message.text for message in script.requests[0].messages] == ["An example.", "Hi."]


async def test_a_models_error_passes_through_middleware_unchanged():
    def model(_):
        raise ProviderError(401, "Who are you?")

    async def around(request, next):
        return await next(request)

    with pytest.raises(HandoverError) as raised:
        await Team(model, [Agent("a")], middleware=[Middleware(model_call=around)]).run("Hi.")

    assert raised.value.provider_status == 401


async def test_middleware_changes_a_call_and_tries_it_again():
    tries = []

    def lookup(order: str):
        tries.append(order)
        if order.islower():
            raise ToolError("there is no such order")
        return "found"

    async def around(call, next):
        try:
            return await next(call)
        except ToolError:
            call.arguments["order"] = call.arguments["order"].upper()
            return {"second try": await next(call)}

    outcome = await team_calling(lookup, {"order": "a1"}, middleware=[Middleware(tool_call=around)]).run("Go.")

    assert (tries, first_result(outcome).output) == (["a1", "A1"], {"second try": "found"})


async def fail_afterwards(call, next):
    await next(call)
    raise ValueError


async def give_up_midway(call, next):
    try:
        await asyncio.wait_for(next(call), 0.01)
    except asyncio.TimeoutError:
        raise ToolError("it is too slow") from None


@pytest.mark.parametrize(("around", "seconds"), [(fail_afterwards, 0), (give_up_midway, 60)])
async def test_middleware_that_fails_once_the_tool_has_begun_leaves_a_doubt(around, seconds):
    async def refund():
        await asyncio.sleep(seconds)

    outcome = await team_calling(refund, middleware=[Middleware(tool_call=around)]).run("Go.")

    assert "outcome_unknown" in str(first_result(outcome).output)


async def test_middleware_sees_a_run_or_refuses_it(store):
    statuses = []

    async def around(run, next):
        if run.message == "No.":
            raise HandoverError("forbidden", "the quota is spent", "wait a day")
        statuses.append((await next()).status)

    thread = Team(Script(a=["Hello."]), [Agent("a")], middleware=[Middleware(run=around)]).thread(store, "t")

    with pytest.raises(HandoverError, match="quota") as raised:
        await thread.send("No.")
    assert (raised.value.code, await store.list()) == ("forbidden", [])

    assert ((await thread.send("Hi.")).text, statuses) == ("Hello.", ["completed"])
