"""Teams, their handoffs, and the functions that shape them."""

import json
import pickle
import sys
from dataclasses import dataclass

import pydantic
import pytest
from conftest import REPOSITORY, first_result
from handover import (
    Agent,
    Call,
    Delegate,
    Guardrail,
    Handoff,
    HandoverError,
    McpServer,
    Reply,
    Router,
    Script,
    Team,
    Verdict,
    tool,
)


@dataclass
class Customer:
    plan: str


class Mood(pydantic.BaseModel):
    is_angry: bool


async def test_a_handoff_keeps_the_question():
    script = Script(triage=[Reply.transfer("billing", reason="A charge.")], billing=["You paid twice."])
    billing = Agent("billing", instructions="You handle {{ plan }} plans.")
    team = Team(script, [Agent("triage", handoffs=[billing])])

    outcome = await team.run("Was I charged twice?", context=Customer("pro"))

    assert (outcome.status, outcome.output, outcome.path) == ("completed", "You paid twice.", ["triage", "billing"])
    assert script.requests[1].question == "Was I charged twice?"
    assert script.requests[1].instructions == "You handle pro plans."
    assert json.loads(json.dumps(outcome))["path"] == ["triage", "billing"]


def test_all_mistakes_are_listed_with_their_places():
    agents = [Agent("triage", handoffs=["biling", Handoff("billing", when="plan ==")]), Agent("billing")]

    with pytest.raises(HandoverError) as raised:
        Team("nobody/model", agents)

    assert raised.value.code == "invalid_team"
    assert "model: " in raised.value.message
    assert "agents.triage.handoffs[0]: " in raised.value.message
    assert "agents.triage.handoffs[1].when: " in raised.value.message


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Team(Script(), [Agent("a", max_turns="3")]), "agents.a.max_turns: invalid type"),
        (lambda: Team(Script(), [Agent("a")], when_busy="jion"), "did you mean `join`"),
        (lambda: Team(Script(), [Agent("a", handoffs="b")]), "`handoffs` of `a` is not a list"),
        (lambda: Team(Script(), [Agent("a"), Agent("a")]), "two agents have the id `a`"),
        (lambda: Team(Script(), ["a"]), "agents holds a `str`"),
        (lambda: Team(Script(), [Agent("a", tools=["refund"])]), "not a function"),
        (lambda: Team(agents=[Agent("a")]), "`a` has no model"),
        (lambda: Team(Script()), "agent"),
    ],
)
def test_a_mistake_is_named(build, cause):
    with pytest.raises(HandoverError, match=cause):
        build()


def test_a_misspelt_setting_of_a_tool_is_refused():
    @tool(aproval=True)
    def refund(): ...

    with pytest.raises(HandoverError, match="did you mean `approval`"):
        Team(Script(), [Agent("a", tools=[refund])])


@pytest.mark.parametrize("options", [{"contxt": {}}, {"context": [1]}, {"context": {"a": object()}}, {"max_turns": -1}])
async def test_a_bad_option_is_refused(options):
    with pytest.raises(HandoverError) as raised:
        await Team(Script(a=["Hi."]), [Agent("a")]).run("Hi.", **options)

    assert raised.value.code in ("invalid_input", "invalid_context")
    assert raised.value.hint


async def test_an_error_and_its_outcome_can_be_pickled():
    with pytest.raises(HandoverError) as raised:
        await Team(Script(), [Agent("a")]).run("Hi.")

    error = pickle.loads(pickle.dumps(raised.value))

    assert (error.code, error.outcome.status) == ("provider", "failed")


async def test_conditions_and_instructions_can_be_functions():
    def is_pro(customer: Customer):
        return customer.plan == "pro"

    async def instructions(context):
        return f"The plan is {context['plan']}."

    script = Script(triage=["No.", "Yes."])
    triage = Agent("triage", instructions=instructions, handoffs=[Handoff("billing", when=is_pro)])
    team = Team(script, [triage, Agent("billing")])

    await team.run("Hi.", context={"plan": "free"})
    await team.run("Hi.", context={"plan": "pro"})

    assert [request.tool_names for request in script.requests] == [[], ["transfer_to_billing"]]
    assert script.requests[0].instructions == "The plan is free."


async def test_a_condition_that_raises_fails_the_run():
    triage = Agent("triage", handoffs=[Handoff("billing", when=lambda context: context["plan"])])

    with pytest.raises(HandoverError, match="KeyError: 'plan'"):
        await Team(Script(), [triage, Agent("billing")]).run("Hi.")


async def seen_by_billing(view):
    script = Script(triage=[Reply.transfer("billing")], billing=["Done."])
    team = Team(script, [Agent("triage", handoffs=[Handoff("billing", view=view)]), Agent("billing")])
    history = [{"role": "user", "content": "My pin is 1234."}, {"role": "assistant", "content": "Noted."}]

    await team.run("Refund me.", history=history)
    return [message.text for message in script.requests[1].messages]


async def test_a_filter_drops_rewrites_and_adds_a_note():
    def hide_pin(messages):
        messages[0].text = "My pin is hidden."
        return [messages[0], "They gave a pin."]

    first, question, note = await seen_by_billing(hide_pin)

    assert (first, question) == ("My pin is hidden.", "Refund me.")
    assert "They gave a pin." in note


@pytest.mark.parametrize("view", [lambda messages: 1 / 0, lambda messages: [dict(messages[0])], lambda messages: None])
async def test_a_filter_that_fails_lets_only_the_question_through(view):
    assert (await seen_by_billing(view))[:-1] == ["Refund me."]


async def test_guardrails_block_rewrite_and_mask():
    async def polite(inspection):
        if "idiot" in inspection.text:
            return Verdict.block("It is rude.")
        return None

    desk = Agent(
        "desk",
        input_guardrails=[Guardrail("polite", polite, message="Please be kind."), Guardrail("pii", mask=["email"])],
        output_guardrails=[lambda inspection: Verdict.rewrite(inspection.text.upper())],
    )
    script = Script(desk=["Hello."])
    team = Team(script, [desk])

    blocked = await team.run("You idiot.")
    answered = await team.run("I am a@example.com.")

    assert (blocked.status, blocked.blocked.guardrail, blocked.text_for_user) == (
        "blocked",
        "polite",
        "Please be kind.",
    )
    assert (script.requests[0].question, answered.text) == ("I am [email].", "HELLO.")


@pytest.mark.parametrize("check", [lambda _: True, lambda _: 1 / 0])
async def test_a_guardrail_with_no_verdict_lets_nothing_through(check):
    script = Script(desk=["Hello."])

    with pytest.raises(HandoverError) as raised:
        await Team(script, [Agent("desk", input_guardrails=[check])]).run("Hi.")

    assert (raised.value.code, script.requests) == ("guardrail", [])


async def test_a_judge_can_be_on_a_function():
    judge = Guardrail("topic", judge="Only travel.", model=lambda _: "BLOCK")

    outcome = await Team(Script(), [Agent("desk", input_guardrails=[judge])]).run("A recipe, please.")

    assert outcome.status == "blocked"


async def test_an_answer_has_its_type():
    script = Script(desk=["Not JSON.", '{"is_angry": true}', '{"plan": "pro"}'])
    team = Team(script, [Agent("desk", output=Mood)])

    assert (await team.run("Hi!")).output == Mood(is_angry=True)
    assert (await team.run("Hi!", output=Customer)).output == Customer("pro")


async def test_a_delegate_gets_a_typed_task_and_reports():
    script = Script(lead=[Reply.call("ask_reader", plan="pro"), "Calm."], reader=['{"is_angry": false}'])
    reader = Agent("reader", output=Mood)
    team = Team(script, [Agent("lead", delegates=[Delegate(reader, task=Customer)])])

    outcome = await team.run("How are they?")

    assert first_result(outcome).output == {"is_angry": False}
    assert outcome.text == "Calm."


async def test_a_function_routes_with_no_model_call():
    triage = Agent(
        "triage", handoffs=["billing"], router=lambda request: "billing" if "invoice" in request.message else None
    )
    team = Team(Script(triage=["Hello."], billing=["Here."]), [triage, Agent("billing")])

    assert [step.agent for step in (await team.run("My invoice?")).steps] == ["billing"]
    assert [step.agent for step in (await team.run("Hi.")).steps] == ["triage"]


async def test_the_built_in_router_routes_with_no_model_call():
    router = Router(REPOSITORY / "examples" / "routed" / "routes.csv", precision=0.95)
    triage = Agent("triage", handoffs=[Agent("billing"), Agent("technical")], router=router)
    team = Team(Script(billing=["Here."]), [triage])

    outcome = await team.run("I was charged twice for March.")

    assert [step.agent for step in outcome.steps] == ["billing"]


async def test_an_mcp_server_lends_its_tools(folder):
    folder.write(
        "server.py",
        """
        from mcp.server import MCPServer

        server = MCPServer("sums")

        @server.tool()
        def add(left: int, right: int) -> int:
            return left + right

        server.run()
        """,
    )
    server = McpServer("sums", command=[sys.executable, "server.py"], approval=["add"])
    team = Team(Script(desk=[Reply.call("add", left=2, right=3), "Five."]), [Agent("desk", mcp=[server])])

    paused = await team.run("Add.")
    outcome = await team.carry(paused.log).approve()
    await team.shutdown()

    assert paused.pending[0].tool == "add"
    assert "5" in str(first_result(outcome).output)


TEAM_FILE = """
    model = "ollama/qwen3"

    [agents.billing]
    tools = ["refund", "lookup"]
    input_guardrails = ["polite"]

    [tools.refund]
    command = ["false"]
    parameters = { type = "object", properties = { dollars = { type = "integer", maximum = 50 } } }
    approval = true
"""


def lookup(call: Call):
    return call.thread


def polite(inspection):
    return None


async def test_a_function_replaces_a_files_tool_and_keeps_its_rules(folder, store):
    def refund(dollars: int):
        return f"refunded {dollars}"

    folder.write("team.toml", TEAM_FILE)
    script = Script(
        billing=[Reply.call("refund", dollars=99).and_call("lookup"), Reply.call("refund", dollars=5), "Done."]
    )
    thread = Team.from_file("team.toml", tools=[refund, lookup], guardrails=[polite], model=script).thread(store, "t1")

    paused = await thread.send("Refund me.")
    outcome = await thread.approve()

    assert [result.error for result in paused.steps[0].tool_results] == [True, False]
    assert paused.pending[0].arguments == {"dollars": 5}
    assert outcome.steps[1].tool_results[0].output == "refunded 5"


def test_a_function_with_other_parameters_than_the_files_keeps_its_own(folder):
    def refund(charge: str): ...

    folder.write("team.toml", TEAM_FILE)
    script = Script(billing=["Hello."])
    Team.from_file("team.toml", tools=[refund, lookup], guardrails=[polite], model=script).run_sync("Hi.")

    assert list(script.requests[0].tools[0]["function"]["parameters"]["properties"]) == ["charge"]


def test_a_function_that_the_file_does_not_list_is_a_mistake(folder):
    def refnd(): ...

    folder.write("team.toml", TEAM_FILE)

    with pytest.raises(HandoverError, match="did you mean `refund`"):
        Team.from_file("team.toml", tools=[refnd, lookup], guardrails=[polite])
