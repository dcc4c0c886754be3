"""The way between an event loop and the engine's threads. Its other end is `src/bridge/`."""

import asyncio
import contextvars
import inspect
import itertools
import json
import logging
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from . import _native
from ._encoding import encode
from ._errors import HandoverError, error_from
from ._events import Event
from ._failures import describe_failure
from ._outcome import outcome_from

# The loop's other tasks get their turn after this many letters.
_LETTERS_AT_A_TIME = 256

_addresses: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _native.Address] = weakref.WeakKeyDictionary()
_question_numbers = itertools.count()

# A loop keeps only weak references to its tasks.
_observers_at_work: set[asyncio.Future[Any]] = set()


def _address_of(loop: asyncio.AbstractEventLoop) -> _native.Address:
    address = _addresses.get(loop)
    if address is None:
        mailbox = _native.Mailbox()
        # The reader lives as long as the loop, so it must not keep its first caller's variables.
        contextvars.Context().run(loop.add_reader, mailbox.fileno(), _deliver, mailbox)
        address = _addresses[loop] = mailbox.address()
    return address


def _deliver(mailbox: _native.Mailbox) -> None:
    for _ in range(_LETTERS_AT_A_TIME):
        letter = mailbox.take()
        if letter is None:
            return
        method, arguments = letter
        method(*arguments)


class Handler(NamedTuple):
    """One of the programmer's functions, as the engine calls it.

    `handle` is given the engine's input. It returns JSON, or an object that the native module reads.
    """

    name: str
    handle: Callable[[Any, "Invocation"], Awaitable[object]]


class Observer(NamedTuple):
    """A function that is told of events. It is called on the loop, so that it gets them in order."""

    name: str
    function: Callable[[Event], object]

    def tell(self, event: Event) -> None:
        try:
            result = self.function(event)
        except Exception:
            logging.getLogger("handover").exception("the function `%s` failed", self.name)
            return

        if inspect.isawaitable(result):
            task = asyncio.ensure_future(result)
            _observers_at_work.add(task)
            task.add_done_callback(_observers_at_work.discard)


class Operation:
    """One piece of the engine's work, such as a run. It calls functions on this loop, with this task's variables.

    The engine calls the methods whose names begin with `on_`.
    """

    def __init__(
        self,
        start: Callable[["Operation"], _native.Work],
        *,
        listener: Callable[[list[Any]], None] | None = None,
        at_end: Callable[[], None] | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._listener = listener
        self._at_end = at_end
        self._ended = asyncio.Event()
        self._answer: str | _native.Outcome | None = None
        self._error: tuple[str, _native.Outcome | None] | None = None
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self.questions: dict[int, asyncio.Future[Any]] = {}

        self.address = _address_of(self._loop)
        self._work = start(self)

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def answer(self) -> Any:
        """Returns the answer of work that has ended, or raises its error."""
        if self._error is not None:
            raise _read_error(*self._error)
        return _read_answer(self._answer)

    async def wait(self) -> Any:
        """Waits for the answer. The work goes on if this task is cancelled."""
        await self._ended.wait()
        return self.answer()

    async def wait_or_stop(self) -> Any:
        """Waits for the answer. If this task is cancelled, so is the work."""
        try:
            return await self.wait()
        except asyncio.CancelledError:
            await self.stop()
            raise

    def cancel(self) -> None:
        self._work.cancel()

    async def stop(self) -> None:
        """Cancels the work, and waits until it has left its thread valid and free."""
        self.cancel()
        await self._ended.wait()

    def on_answer(self, answer: str | _native.Outcome) -> None:
        self._answer = answer
        self._end()

    def on_error(self, fields: str, outcome: _native.Outcome | None) -> None:
        self._error = (fields, outcome)
        self._end()

    def _end(self) -> None:
        self._ended.set()
        if self._at_end is not None:
            self._at_end()

        # These often refer to an object that holds this one.
        self._listener = None
        self._at_end = None

    def on_events(self, events: str) -> None:
        if self._listener is not None:
            self._context.run(self._listener, json.loads(events))

    def on_notice(self, observer: Observer, event: str) -> None:
        self._context.run(observer.tell, Event(json.loads(event)))

    def on_warning(self, name: str, text: str) -> None:
        self._context.run(logging.getLogger(name).warning, "%s", text)

    def on_call(self, number: int, handler: Handler, given: str, line: _native.Line) -> None:
        call = Invocation(self, line).run(handler, given)
        task = self._context.run(self._loop.create_task, call)
        self._tasks[number] = task
        task.add_done_callback(lambda _: self._tasks.pop(number))

    def on_call_dropped(self, number: int) -> None:
        if task := self._tasks.get(number):
            task.cancel()

    def on_reply(self, number: int, answer: str | _native.Outcome) -> None:
        question = self.questions.get(number)
        if question is not None and not question.done():
            question.set_result(_read_answer(answer))

    def on_refusal(self, number: int, error: tuple[str, _native.Outcome | None]) -> None:
        question = self.questions.get(number)
        if question is not None and not question.done():
            question.set_exception(_read_error(*error))


class Invocation:
    """One call of a handler, which may talk to the engine until it returns."""

    def __init__(self, operation: Operation, line: _native.Line) -> None:
        self._operation = operation
        self._line = line
        self._asking = asyncio.Lock()
        self._refusal: HandoverError | None = None

    async def run(self, handler: Handler, given: str) -> None:
        try:
            self._line.finish(await handler.handle(json.loads(given), self))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the engine is told of it
            failure = "passed_on" if error is self._refusal else describe_failure(handler.name, error)
            self._line.fail(encode(failure))
        except BaseException:
            self._line.fail(encode("cancelled"))
            raise

    def tell(self, value: object) -> None:
        """Tells the engine something that it does not answer."""
        self._line.ask(next(_question_numbers), encode(value))

    async def ask(self, value: object) -> Any:
        """Asks the engine something. It works on one question at a time."""
        number = next(_question_numbers)
        questions = self._operation.questions
        async with self._asking:
            questions[number] = asyncio.get_running_loop().create_future()
            try:
                self._line.ask(number, encode(value))
                return await questions[number]
            except HandoverError as refusal:
                self._refusal = refusal
                raise
            finally:
                del questions[number]


def _read_answer(answer: str | _native.Outcome | None) -> Any:
    return json.loads(answer) if isinstance(answer, str) else answer


def _read_error(fields: str, outcome: _native.Outcome | None) -> HandoverError:
    error = error_from(json.loads(fields))
    if outcome is not None:
        error.outcome = outcome_from(outcome)
    return error


async def perform(method: Callable[[Operation, str], _native.Work], request: object) -> Any:
    """Has the engine do something that is no run, and returns the answer."""
    encoded = encode(request, "the request")
    return await Operation(lambda operation: method(operation, encoded)).wait()
