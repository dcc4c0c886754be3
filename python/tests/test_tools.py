"""Functions as tools."""

import asyncio
import datetime
import enum
import functools
import logging
import random
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Literal, TypedDict
from uuid import UUID

import httpx
import pydantic
import pytest
from conftest import first_result, team_calling
from handover import (
    Agent,
    Attachment,
    Call,
    HandoverError,
    OutcomeUnknown,
    Reply,
    Script,
    Team,
    Tool,
    ToolError,
    ToolOutput,
    Transfer,
    tool,
)


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Address:
    """Where a parcel goes.

    Attributes:
        city: Without its postcode.
    """

    city: str
    floor: int = 0


@dataclass
class Part:
    name: str
    parts: "list[Part]" = field(default_factory=list)


class Size(TypedDict):
    width: float


class Line(pydantic.BaseModel):
    sku: str
    count: int = pydantic.Field(gt=0)


class Basket(pydantic.BaseModel):
    lines: list[Line]

    @pydantic.field_validator("lines")
    @classmethod
    def has_a_line(cls, lines):
        assert lines, "the basket is empty"
        return lines


def test_the_schema_comes_from_the_hints():
    @tool
    def ship(to: Address, speed: Speed = Speed.SLOW, note: Annotated[str | None, "For the driver."] = None):
        """Send a parcel."""

    assert ship.description == "Send a parcel."
    assert ship.parameters == {
        "type": "object",
        "properties": {
            "to": {
                "type": "object",
                "description": "Where a parcel goes.",
                "properties": {
                    "city": {"type": "string", "description": "Without its postcode."},
                    "floor": {"type": "integer", "default": 0},
                },
                "required": ["city"],
                "additionalProperties": False,
            },
            "speed": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "For the driver."},
        },
        "required": ["to"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    "docstring",
    [
        "Refund.\n\nArgs:\n    charge (str): The id,\n        such as: ch_1.\n\nReturns:\n    A receipt.",
        "Refund.\n\nParameters\n----------\ncharge : str\n    The id,\n    such as: ch_1.\n\nReturns\n-------\nstr",
        "Refund.\n\n:param str charge: The id,\n    such as: ch_1.\n:returns: A receipt.",
    ],
)
def test_each_style_of_docstring_describes_the_parameters(docstring):
    def refund(charge: str): ...

    refund.__doc__ = docstring

    assert tool(refund).description == "Refund."
    assert tool(refund).parameters["properties"]["charge"]["description"] == "The id, such as: ch_1."


EXAMPLES = [
    (int, 3, 3),
    (float, 3, 3.0),
    (bool, True, True),
    (str, "é", "é"),
    (Literal["a", 2], 2, 2),
    (Speed, "fast", Speed.FAST),
    (Decimal, 19.99, Decimal("19.99")),
    (UUID, "12345678-1234-5678-1234-567812345678", UUID(int=0x12345678123456781234567812345678)),
    (datetime.date, "2026-03-01", datetime.date(2026, 3, 1)),
    (datetime.datetime, "2026-03-01T10:00:00Z", datetime.datetime(2026, 3, 1, 10, tzinfo=datetime.timezone.utc)),
    (tuple[int, str], [1, "a"], (1, "a")),
    (set[int], [1, 2], {1, 2}),
    (Size, {"width": 2}, {"width": 2.0}),
    (Address, {"city": "Bern"}, Address("Bern")),
    (Part, {"name": "bike", "parts": [{"name": "wheel"}]}, Part("bike", [Part("wheel")])),
    (Address | Part, {"name": "bell"}, Part("bell")),
    (Basket, {"lines": [{"sku": "a", "count": 2}]}, Basket(lines=[Line(sku="a", count=2)])),
]


@pytest.mark.parametrize("seed", range(60))
async def test_an_argument_arrives_as_its_type_however_it_is_nested(seed):
    hint, written, expected = EXAMPLES[seed % len(EXAMPLES)]
    chance = random.Random(seed)
    for _ in range(seed // len(EXAMPLES)):
        hint, written, expected = chance.choice(
            [
                (list[hint], [written], [expected]),
                (dict[str, hint], {"key": written}, {"key": expected}),
                (tuple[hint, ...], [written], (expected,)),
            ]
        )
    received = []

    def take(value):
        received.append(value)

    take.__annotations__["value"] = hint
    await team_calling(take, {"value": written}).run("Go.")

    assert received == [expected]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"basket": {"lines": [{"sku": "a", "count": 0}]}}, "0"),
        ({"basket": {"lines": []}}, "the basket is empty"),
        ({"basket": {"lines": [{"sku": "a", "count": 1}]}, "tip": 11}, "10"),
        ({"basket": {"lines": [{"sku": "a", "count": 1}]}, "tpi": 1}, "tpi"),
        ({}, "basket"),
    ],
)
async def test_arguments_that_do_not_fit_go_back_to_the_model(arguments, cause):
    def order(basket: Basket, tip: int = pydantic.Field(0, le=10)):
        pytest.fail("it ran")

    result = first_result(await team_calling(order, arguments).run("Go."))

    assert result.error
    assert cause in str(result.output)


async def test_a_default_in_a_pydantic_field_is_passed_as_its_value():
    def tip(dollars: int = pydantic.Field(2, le=10)):
        return dollars

    assert first_result(await team_calling(tip).run("Go.")).output == 2


def test_a_type_that_json_cannot_hold_is_named():
    def connect(loop: asyncio.Event): ...

    with pytest.raises(HandoverError, match="in the tool `connect`, `loop`"):
        team_calling(connect)


async def test_methods_partials_and_callable_objects_are_tools():
    class Shop:
        name = "Corner"

        @tool
        def greet(self):
            return self.name

        async def __call__(self):
            return "called"

    def price(item: str, currency: str):
        return f"{item} in {currency}"

    tools = [Shop().greet, Tool(Shop(), name="shop"), functools.partial(price, currency="EUR")]
    reply = (
        Reply.call("greet").and_call("shop").and_call("price", item="tea").and_call("price", item="tea", currency="USD")
    )
    team = Team(Script(desk=[reply, "Done."]), [Agent("desk", tools=tools)])

    results = (await team.run("Go.")).steps[0].tool_results

    assert [result.output for result in results[:3]] == ["Corner", "called", "tea in EUR"]
    assert results[3].error


def test_a_tool_can_still_be_called():
    @tool(approval=True)
    def double(number: int) -> int:
        return 2 * number

    assert double(4) == 8


async def test_a_result_may_hold_dataclasses_and_models():
    def stock():
        return {"at": Address("Bern"), "line": Line(sku="a", count=1), "day": datetime.date(2026, 3, 1)}

    output = first_result(await team_calling(stock).run("Go.")).output

    assert output == {"at": {"city": "Bern", "floor": 0}, "line": {"sku": "a", "count": 1}, "day": "2026-03-01"}


async def test_half_an_emoji_in_a_message_or_a_result_is_replaced():
    def read():
        return "a\ud83d"

    outcome = await team_calling(read).run("b\ud83d")

    assert first_result(outcome).output == "a\ufffd"
    assert outcome.messages[0].text == "b\ufffd"


async def test_an_exception_is_a_result_for_the_model_and_its_traceback_is_logged(caplog):
    def lookup():
        return {}["order"]

    outcome = await team_calling(lookup).run("Go.")

    assert outcome.text == "Done."
    assert first_result(outcome).error
    assert "KeyError: 'order'" in str(first_result(outcome).output)
    (record,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert record.name == "handover"
    assert record.exc_info[0] is KeyError


async def test_a_tool_error_is_not_logged(caplog):
    def lookup():
        raise ToolError("there is no such order")

    assert "no such order" in str(first_result(await team_calling(lookup).run("Go.")).output)
    assert not [record for record in caplog.records if record.exc_info]


def wrapped_timeout():
    try:
        raise TimeoutError
    except TimeoutError as error:
        raise RuntimeError("the payment failed") from error


def raises(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    "fail",
    [
        raises(OutcomeUnknown("no answer")),
        raises(httpx.ReadTimeout("slow")),
        raises(ConnectionResetError()),
        wrapped_timeout,
        object,
        lambda: float("nan"),
    ],
)
async def test_a_call_that_may_have_paid_is_not_repeated_without_a_person(fail, store):
    payments = []

    def refund():
        payments.append(1)
        return fail()

    script = Script(desk=[Reply.call("refund"), Reply.call("refund")])
    thread = Team(script, [Agent("desk", tools=[refund])]).thread(store, "t")

    outcome = await thread.send("Refund me.")

    assert (outcome.status, len(payments)) == ("suspended", 1)
    assert [incident.kind for incident in (await thread.snapshot()).incidents] == ["unknown_outcome"]


@pytest.mark.parametrize("error", [SystemExit(1), StopIteration(), ConnectionRefusedError()])
async def test_an_odd_exception_is_a_plain_failure(error):
    outcome = await team_calling(raises(error)).run("Go.")

    assert type(error).__name__ in str(first_result(outcome).output)
    assert "unknown" not in str(first_result(outcome).output)


async def test_a_tool_sets_keys_of_the_context_that_no_later_caller_changes(store):
    def sign_in(call: Call):
        call.context["customer"] = call.context["customer"]
        call.context["cart"].append("tea")

    script = Script(desk=[Reply.call("sign_in"), "Done.", "Yes."])
    thread = Team(script, [Agent("desk", tools=[sign_in])]).thread(store, "t")
    await thread.send("Sign me in.", context={"customer": 7, "cart": []})
    await thread.send("Still there?", context={"customer": 8, "plan": "pro"})

    assert (await thread.snapshot()).context == {"customer": 7, "cart": ["tea"], "plan": "pro"}


async def test_a_tool_that_fails_sets_nothing(store):
    def sign_in(call: Call):
        call.context["customer"] = 7
        raise ToolError("wrong code")

    thread = team_calling(sign_in).thread(store, "t")
    await thread.send("Go.")

    assert (await thread.snapshot()).context == {}


async def test_a_typed_context_is_decoded_and_written_back(store):
    def move(call: Call[Address]):
        call.context.floor += 1

    thread = team_calling(move).thread(store, "t")
    await thread.send("Go.", context={"city": "Bern", "plan": "pro"})

    assert (await thread.snapshot()).context == {"city": "Bern", "plan": "pro", "floor": 1}


async def test_a_context_of_another_type_fails_the_run():
    def move(call: Call[Address]): ...

    with pytest.raises(HandoverError, match="`city` is missing") as raised:
        await team_calling(move).run("Go.")

    assert raised.value.code == "invalid_context"
    assert raised.value.outcome.status == "failed"


async def test_a_tool_transfers_and_attaches():
    def escalate() -> Transfer:
        return Transfer("boss", reason="It is urgent.")

    def photo() -> ToolOutput:
        return ToolOutput("Here.", attachments=[Attachment.from_bytes("door.png", b"\x89PNG\xff")], sets={"seen": True})

    script = Script(desk=[Reply.call("photo"), Reply.call("escalate")], boss=["I have it."])
    team = Team(script, [Agent("desk", tools=[photo, escalate]), Agent("boss")])

    outcome = await team.run("Help.")

    assert outcome.path == ["desk", "boss"]
    assert "It is urgent." in script.requests[-1].messages[-1].text
    assert script.requests[-1].context == {"seen": True}
    assert team.warnings == []


async def test_a_source_lists_tools_by_the_context():
    def book_callback():
        return "booked"

    async def by_plan(context):
        return [book_callback] if context["plan"] == "pro" else []

    script = Script(desk=["No.", Reply.call("book_callback"), "Done."])
    team = Team(script, [Agent("desk", tool_sources=[by_plan])])

    await team.run("Call me.", context={"plan": "free"})
    outcome = await team.run("Call me.", context={"plan": "pro"})

    assert script.requests[0].tool_names == []
    assert first_result(outcome).output == "booked"
