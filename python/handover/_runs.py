"""Starts runs, and waits for their outcomes or streams their events."""

import asyncio
import collections
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from . import _native
from ._blueprint import shape_for
from ._bridge import Observer, Operation
from ._encoding import encode
from ._errors import HandoverError
from ._events import Event
from ._functions import name_of
from ._messages import Attachment
from ._outcome import Outcome, outcome_from
from ._shapes import Shape

_TOOL_CHOICES = ("auto", "none", "required")


class ListenOptions(TypedDict, total=False):
    """The options that every run has."""

    on_event: Callable[[Event], object]
    """Is called on the event loop with each of the run's events, so it should return quickly."""
    redacted: bool
    """Whether events leave out what an end user should not see, such as tools' arguments."""
    trace: bool
    """Whether a readable trace is printed to standard error."""


class RunOptions(ListenOptions, total=False):
    """The options of a run that answers a message."""

    context: Any
    """Data for tools, conditions and instructions, which carries over to later runs. No model sees it."""
    context_overrides: Any
    """Keys of the context that no tool and no later context can change."""
    user: str
    """Whose message this is. The thread then belongs to them."""
    key: str
    """An idempotency key. Sent again under it, the message gets the first run's outcome, or finishes that run."""
    attachments: Sequence[Attachment]
    history: Sequence[Mapping[str, Any]]
    """Earlier messages, in OpenAI's chat format. Guardrails do not check them."""
    client_history: Sequence[Mapping[str, Any]]
    """Earlier messages from a client that you do not trust."""
    when_busy: Literal["reject", "queue", "interrupt", "join"]
    replacing: str
    """The id of a run whose message this one edits or regenerates."""
    to: str
    """An agent to transfer to first, with no model call."""
    alone: str
    """An agent that answers by itself, and does not keep the thread."""
    output: Any
    """The type of the answer."""
    output_schema: Mapping[str, Any]
    tool_choice: str
    """For the first turn: "none", "required", or the name of a tool."""
    max_turns: int
    max_handoffs: int


class DecisionOptions(ListenOptions, total=False):
    """The options of a decision on pending calls."""

    calls: Sequence[str]
    """The ids of the calls to decide. The default is all that are pending."""
    arguments: Any
    """Arguments for the approved call to run with, in place of the model's."""
    by: str
    reason: str


class Outputs(NamedTuple):
    """The types that a team's agents answer with."""

    root: str
    by_agent: Mapping[str, Shape]


class Run:
    """A run that has not started yet.

    `method` is the native method that does it, and `describe` writes its request from the engine's options.
    """

    def __init__(
        self,
        method: Callable[[Operation, str], _native.Work],
        describe: Callable[[dict[str, Any]], list[object]],
        given: Mapping[str, Any],
        outputs: Outputs,
    ) -> None:
        options = {name: value for name, value in given.items() if value is not None}
        function = options.pop("on_event", None)
        self._observer = function and Observer(name_of(function), function)
        self._listening = {"redacted": options.pop("redacted", False), "trace": options.pop("trace", False)}

        output = options.pop("output", None)
        self._output: Shape | None = None
        if output not in (None, str):
            self._output = shape_for(output, "the run's output")
            options["output_schema"] = self._output.schema
        elif "output_schema" not in options:
            self._output = outputs.by_agent.get(options.get("alone") or outputs.root)

        if options.get("tool_choice") not in (None, *_TOOL_CHOICES):
            options["tool_choice"] = {"tool": options["tool_choice"]}
        self._method = method
        self._request = describe(options)

    def start(
        self, listener: Callable[[list[Event]], None] | None = None, at_end: Callable[[], None] | None = None
    ) -> Operation:
        listening = {**self._listening, "events": bool(listener or self._observer)}
        request = encode([*self._request, listening], "the message or one of its options")

        def listen(fields: list[Any]) -> None:
            events = list(map(Event, fields))
            if self._observer:
                for event in events:
                    self._observer.tell(event)
            if listener:
                listener(events)

        return Operation(lambda operation: self._method(operation, request), listener=listen, at_end=at_end)

    def outcome_from(self, whole: _native.Outcome) -> Outcome:
        return outcome_from(whole, self._output)

    async def outcome(self) -> Outcome:
        return self.outcome_from(await self.start().wait_or_stop())


class Stream(AsyncIterator[Event]):
    """The events of a run, for `async for`. If the run is refused or fails, the loop ends with its error.

    The run goes on if you leave the loop early.
    """

    def __init__(self, run: Run, *, is_detached: bool = False) -> None:
        self._run = run
        self._is_detached = is_detached
        self._operation: Operation | None = None
        self._unread: collections.deque[Event] = collections.deque()
        self._changed = asyncio.Event()
        self._reader: asyncio.Task[Any] | None = None

    async def __anext__(self) -> Event:
        if not self._unread:
            await self._wait_for_events()
        if not self._unread:
            self._started().answer()
            raise StopAsyncIteration
        return self._unread.popleft()

    async def outcome(self) -> Outcome:
        """Waits for the run's outcome, whether or not its events have been read."""
        operation = self._started()
        whole = await (operation.wait() if self._is_detached else operation.wait_or_stop())
        return self._run.outcome_from(whole)

    def cancel(self) -> None:
        """Asks the run to stop. It ends as "cancelled", and leaves a valid thread."""
        self._started().cancel()

    async def accepted(self) -> None:
        """Waits until the run has begun, and raises the error if it is refused."""
        await self._wait_for_events()
        if self._unread:
            return
        try:
            self._started().answer()
        except HandoverError as error:
            if error.outcome is None:
                raise

    async def _wait_for_events(self) -> None:
        operation = self._started()
        while not self._unread and not operation.has_ended:
            self._changed.clear()
            try:
                await self._changed.wait()
            except asyncio.CancelledError:
                if not self._is_detached:
                    await operation.stop()
                raise

    def _started(self) -> Operation:
        if self._operation is None:
            self._operation = self._run.start(self._add, self._end)

            # The reader may be cancelled in the body of its loop, where the stream would not notice.
            self._reader = None if self._is_detached else asyncio.current_task()
            if self._reader is not None:
                self._reader.add_done_callback(self._cancel_with)
        return self._operation

    def _cancel_with(self, reader: "asyncio.Task[Any]") -> None:
        if reader.cancelled():
            self.cancel()

    def _add(self, events: list[Event]) -> None:
        self._unread.extend(events)
        self._changed.set()

    def _end(self) -> None:
        self._changed.set()
        if self._reader is not None:
            self._reader.remove_done_callback(self._cancel_with)
            self._reader = None
