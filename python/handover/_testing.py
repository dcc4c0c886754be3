"""What conversation tests and replays have found."""

from typing import Any, TypedDict

from ._outcome import Usage
from ._records import Record


class RunnerOptions(TypedDict, total=False):
    """The options of `handover test`."""

    repeat: int
    min_pass_rate: float
    concurrency: int
    judge_model: str


class Findings(Record):
    """A record that prints as the command prints it."""

    _text: str

    def __init__(self, fields: dict[str, Any], text: str) -> None:
        super().__init__(fields)
        self._text = text

    def __str__(self) -> str:
        return self._text


class Mismatch(Record):
    """One check that did not hold."""

    check: str
    expected: str
    got: str


class FailedTurn(Record):
    """A turn whose checks did not hold, in as many `runs`."""

    turn: int
    line: int
    runs: int
    mismatches: list[Mismatch]
    conversation: list[str]


class ConversationResult(Record):
    """How one conversation test did."""

    name: str
    passed: bool
    runs: int
    passes: int
    pass_rate: float
    failures: list[FailedTurn]
    seconds: float
    usage: Usage
    cost: float | None


class Results(Findings):
    """How some conversation tests did. It is true only if all have passed."""

    passed: bool
    pass_rate: float
    tests: list[ConversationResult]

    def __bool__(self) -> bool:
        return self.passed


class Occurrence(Record):
    """One stored message that goes differently."""

    thread: str
    message: int
    run: str | None
    text: str
    was: str
    now: str


class Difference(Record):
    """One way in which stored messages go differently."""

    kind: str
    summary: str
    count: int
    occurrences: list[Occurrence]


class Differences(Findings):
    """What a replay has found. Of the `tried` messages, as many as `different` go differently."""

    messages: int
    tried: int
    different: int
    differences: list[Difference]
    reworded: Difference | None
