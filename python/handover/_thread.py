"""One conversation of a team."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._blocking import run_sync
from ._bridge import perform
from ._events import Event
from ._messages import Message
from ._outcome import Decider, Failure, Outcome, Pending, Status, outcome_from
from ._records import Record
from ._runs import DecisionOptions, ListenOptions, Outputs, Run, RunOptions, Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NOT_LISTENING = {"events": False, "redacted": False, "trace": False}


class Incident(Record):
    """Something that went wrong, and stays with its thread until a person settles it."""

    id: str
    kind: Literal["unknown_outcome", "failed", "turn_limit"]
    run: str
    agent: str
    at: int
    tool: str | None
    arguments: Any
    key: str | None
    error: Failure | None


class Snapshot(Record):
    """A thread as it stands."""

    status: Status | None
    agent: str | None
    """The agent that gets the next message."""
    context: dict[str, Any]
    user: str | None
    holder: str | None
    pending: list[Pending]
    waits_for: Decider | None
    waiting_since: int | None
    incidents: list[Incident]
    queued: list[str]
    """The user's messages that wait for their turn."""
    version: str


class Thread:
    """One conversation, which comes into being with its first message. `Team.thread` returns one.

    A run that is suspended, blocked or out of turns returns its outcome. One that is refused or fails raises
    `HandoverError`. Cancelling the task that awaits a run cancels the run, and leaves the thread valid.
    """

    def __init__(
        self, id: str, native: _native.Thread, outputs: Outputs, terms: Mapping[str, str] | None = None
    ) -> None:
        self.id = id
        self._native = native
        self._outputs = outputs
        self._terms = terms or {}

    def __repr__(self) -> str:
        return f"Thread({self.id!r})"

    # The user's messages.

    async def send(self, message: str, **options: "Unpack[RunOptions]") -> Outcome:
        """Sends a message to the agent that holds the thread."""
        return await self._sending(message, options).outcome()

    def send_sync(self, message: str, **options: "Unpack[RunOptions]") -> Outcome:
        """Does what `send` does, in code that is not async."""
        return run_sync(self.send(message, **options))

    def stream(self, message: str, **options: "Unpack[RunOptions]") -> Stream:
        """Does what `send` does, and gives the run's events. The run starts when the first is read."""
        return Stream(self._sending(message, options))

    async def start(self, message: str, **options: "Unpack[RunOptions]") -> Stream:
        """Starts a run that goes on even if this task is cancelled, and returns once it has begun.

        Use this in a web handler, where a client that disconnects must not stop a payment halfway.
        """
        stream = Stream(self._sending(message, options), is_detached=True)
        await stream.accepted()
        return stream

    # Decisions on pending calls.

    async def approve(self, **options: "Unpack[DecisionOptions]") -> Outcome:
        """Approves the pending calls as an operator, and goes on."""
        return await self._decide("approve", options)

    async def deny(self, **options: "Unpack[DecisionOptions]") -> Outcome:
        """Denies the pending calls as an operator. The agent is told, and goes on."""
        return await self._decide("deny", options)

    async def confirm(self, **options: "Unpack[DecisionOptions]") -> Outcome:
        """Agrees to the calls that the user was asked about, as a button would. It approves nothing."""
        return await self._decide("confirm", options)

    async def decline(self, **options: "Unpack[DecisionOptions]") -> Outcome:
        """Declines the calls that the user was asked about."""
        return await self._decide("decline", options)

    # Runs that have stopped, or should.

    async def resume(self, **options: "Unpack[ListenOptions]") -> Outcome:
        """Finishes a run that failed or whose process died. Otherwise it gives the last run's outcome."""
        return await self._command("resume", options)

    async def recover(self, **options: "Unpack[ListenOptions]") -> Outcome:
        """Does what a server does unasked: finishes an interrupted run, and denies expired approvals."""
        return await self._command("recover", options)

    async def cancel(self, **options: "Unpack[ListenOptions]") -> Outcome:
        """Stops the current run, in whichever process it is, or denies the pending calls."""
        return await self._command("cancel", options)

    # People.

    async def reply(self, text: str, *, by: str | None = None, then: str | None = None) -> None:
        """Answers as the person who holds the thread, and then gives it to the agent `then`, if there is one."""
        await self._perform({"change": {"reply": {"text": text, "by": by, "then": then}}})

    async def reassign(self, agent: str) -> None:
        """Makes an agent the active one. It answers whatever a person has left unanswered."""
        await self._perform({"change": {"reassign": {"agent": agent}}})

    async def settle(self, incidents: Sequence[str] = (), *, by: str | None = None, note: str | None = None) -> None:
        """Notes that a person has dealt with the incidents that have these ids, or with all."""
        await self._perform({"change": {"settle": {"incidents": incidents, "by": by, "note": note}}})

    # Reading.

    async def snapshot(self) -> Snapshot:
        return Snapshot(await self._perform({"read": "snapshot"}))

    async def outcome(self) -> Outcome | None:
        """Returns the outcome of the latest run."""
        whole = await self._perform({"read": "outcome"})
        return whole and outcome_from(whole, self._outputs.by_agent.get(self._outputs.root))

    async def events(self, *, redacted: bool = False) -> list[Event]:
        """Returns all the thread's events but its text deltas."""
        return [Event(event) for event in await self._perform({"read": {"events": {"redacted": redacted}}})]

    async def view(self, agent: str) -> list[Message]:
        """Returns the messages that an agent is sent."""
        return [Message(message) for message in await self._perform({"read": {"view": {"agent": agent}}})]

    async def log(self) -> list[dict[str, Any]]:
        """Returns the thread's records, as `handover threads export` prints them."""
        return list(await self._perform({"read": "log"}))

    # Handles on the same thread, whose commands are given on some terms.

    def for_user(self, user: str) -> "Thread":
        """Limits the handle to this user's threads. Use it whenever the thread's id comes from the user."""
        return self._with_terms(for_user=user)

    def by_operator(self, name: str) -> "Thread":
        """Has decisions, replies and takeovers recorded under this name."""
        return self._with_terms(by_operator=name)

    def once(self, key: str) -> "Thread":
        """Gives the command an idempotency key, so that a repeat does nothing."""
        return self._with_terms(once=key)

    def if_unchanged(self, version: str) -> "Thread":
        """Has the command refused as "stale" if something has happened since the snapshot with this version."""
        return self._with_terms(if_unchanged=version)

    def _with_terms(self, **terms: str) -> "Thread":
        for name, value in terms.items():
            # A user who is None would otherwise get a handle with no limit.
            if not isinstance(value, str):
                raise TypeError(f"`{name}` takes a text, and not a `{type(value).__name__}`")
        return Thread(self.id, self._native, self._outputs, {**self._terms, **terms})

    def _sending(self, message: str, options: Mapping[str, Any]) -> Run:
        return Run(
            self._native.perform,
            lambda own: [{"send": {**own, "message": message}}, self._terms],
            options,
            self._outputs,
        )

    async def _decide(self, decision: str, options: Mapping[str, Any]) -> Outcome:
        run = Run(self._native.perform, lambda own: [{"decide": [decision, own]}, self._terms], options, self._outputs)
        return await run.outcome()

    async def _command(self, name: str, options: Mapping[str, Any]) -> Outcome:
        return await Run(self._native.perform, lambda _: [name, self._terms], options, self._outputs).outcome()

    async def _perform(self, request: object) -> Any:
        return await perform(self._native.perform, [request, self._terms, _NOT_LISTENING])
