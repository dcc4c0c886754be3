"""What a run comes to."""

import json
from typing import Any, Literal, TypeVar, cast

from . import _native
from ._errors import HandoverError
from ._messages import Message
from ._records import Record
from ._shapes import Shape, shape_of

T = TypeVar("T")

Status = Literal["running", "completed", "suspended", "with_human", "blocked", "turn_limit", "cancelled", "failed"]
Decider = Literal["operator", "user"]
Stage = Literal["input", "output", "tool", "result"]
Finish = Literal["stop", "tool_calls", "length", "refusal", "error", "cancelled"]


class Usage(Record):
    """Tokens. `cached` is a part of `input`."""

    input: int
    output: int
    cached: int


class Spend(Record):
    """What one agent has spent on one model."""

    agent: str
    model: str
    calls: int
    usage: Usage
    cost: float | None


class ToolCall(Record):
    """A model's call of a tool, a delegate or a transfer."""

    id: str
    name: str
    arguments: Any
    malformed: str | None
    repaired: bool


class ToolResult(Record):
    """What came of the call with this id."""

    id: str
    output: Any
    error: bool


class Step(Record):
    """One model call, and what came of it."""

    agent: str
    model: str
    text: str
    finish: Finish
    tool_calls: list[ToolCall]
    tool_results: list[ToolResult]
    shown: list[str]
    usage: Usage
    scripted: bool


class Pending(Record):
    """A call that waits for a decision. If that is the user's, it has a question."""

    id: str
    tool: str
    arguments: Any
    reason: str
    for_: Decider
    question: str | None


class Block(Record):
    """A guardrail's objection."""

    guardrail: str
    stage: Stage
    reason: str


class Failure(Record):
    """An error as it is stored."""

    code: str
    message: str
    hint: str
    provider_status: int | None
    retryable: bool
    run: str | None


class Outcome(Record):
    """The result of the work for one message. Only the status "completed" comes with an answer."""

    status: Status
    phrase: str | None
    agent: str
    path: list[str]
    thread: str | None
    run: str
    usage: Usage
    usage_by: list[Spend]
    cost: float | None
    steps: list[Step]
    pending: list[Pending]
    blocked: Block | None
    error: Failure | None

    _whole: _native.Outcome
    _output_shape: Shape | None = None

    @property
    def output(self) -> Any:
        """The answer, as the type that was asked for if there is one; or the question to confirm; or `None`."""
        if self._output_shape is None or self.status != "completed":
            return self["output"]
        return self._decode(self._output_shape)

    @property
    def text(self) -> str:
        """The output as text, which is empty if there is none."""
        return self._whole.text()

    @property
    def text_for_user(self) -> str:
        """What to show the user: the answer, the question, or the phrase that says why there is neither."""
        return self._whole.text_for_user()

    @property
    def waits_for(self) -> Decider | None:
        """Whose decision the run waits for, if it is suspended."""
        return cast("Decider | None", self._whole.waits_for())

    @property
    def messages(self) -> list[Message]:
        """The run's messages, to pass as the `history` of a later one."""
        return [Message(message) for message in json.loads(self._whole.messages())]

    @property
    def log(self) -> list[dict[str, Any]]:
        """The whole log, if the run had no store. Pass it to `Team.carry` to go on."""
        return list(json.loads(self._whole.log()))

    def parse(self, output: type[T]) -> T:
        """Returns the answer as this type."""
        return cast("T", self._decode(shape_of(output)))

    def redacted(self) -> "Outcome":
        """Returns the outcome without what an end user should not see, such as tools' arguments."""
        return outcome_from(self._whole.redacted(), self._output_shape)

    def _decode(self, shape: Shape) -> Any:
        if self.status != "completed":
            raise HandoverError(
                "invalid_output", f"the run is {self.status} and has no answer", "check its status first"
            )
        try:
            return shape.decode(self["output"])
        except ValueError as error:
            hint = "ask for that type with `output=`, on the run or on the root agent"
            raise HandoverError("invalid_output", f"the answer does not fit its type: {error}", hint) from error

    def __getstate__(self) -> None:
        # A pickle or a copy has the keys, but not the engine's own outcome.
        return None


def outcome_from(whole: _native.Outcome, output_shape: Shape | None = None) -> Outcome:
    outcome = Outcome(json.loads(whole.json()))
    outcome._whole = whole
    outcome._output_shape = output_shape
    return outcome
