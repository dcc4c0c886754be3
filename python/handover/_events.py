"""What listeners are told."""

from typing import Any, Literal

from ._outcome import Decider, Failure, Finish, Stage, Status, ToolCall, Usage
from ._records import Record

EventType = Literal[
    "run.start",
    "message.queued",
    "message.joined",
    "store.waiting",
    "run.resume",
    "model.request",
    "model.fallback",
    "text.delta",
    "model.response",
    "tool.start",
    "tool.end",
    "handoff.start",
    "router.audit",
    "handoff.refused",
    "delegate.start",
    "delegate.finish",
    "context.trimmed",
    "approval.required",
    "approval.decided",
    "guardrail.blocked",
    "guardrail.usage",
    "human.reply",
    "thread.reassigned",
    "thread.held",
    "thread.rewound",
    "incident.settled",
    "run.finish",
]


class Child(Record):
    """The thread on which a delegate works."""

    id: str
    call: str
    parent: str
    within: str | None
    depth: int


class Event(Record):
    """Something that happened in a run. Its `type` says which of the further attributes it has."""

    type: EventType
    run: str
    agent: str
    at: int
    seq: int | None
    child: Child | None
    show: bool

    # Messages and texts.
    message: str
    attachments: list[str]
    text: str
    task: str

    # Models.
    model: str
    response_model: str | None
    looping: bool
    finish: Finish
    tool_calls: list[ToolCall]
    usage: Usage
    scripted: bool

    # Calls, and decisions on them.
    id: str
    tool: str
    arguments: Any
    repaired: bool
    output: Any
    error: Failure | bool | None
    for_: Decider
    question: str | None
    approve: bool
    by: str | None
    reason: str | None

    # Moves.
    from_: str
    to: str
    messages: int
    confidence: float | None
    code: str

    # Guardrails, and people.
    guardrail: str
    stage: Stage
    from_run: str
    note: str | None

    # The end of a run or of a delegate's task. The status of `model.fallback` is that of HTTP.
    status: Status | int | None
    path: list[str]
    phrase: str | None
    turns: int
    elapsed_ms: int
    cost: float | None
