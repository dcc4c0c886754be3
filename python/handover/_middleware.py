"""Code around model calls, tool calls and runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ._bridge import Handler, Invocation
from ._calls import Call, WatchedCall, encode_result
from ._encoding import encode
from ._errors import OutcomeUnknown, ToolError
from ._functions import name_of
from ._messages import Originals
from ._models import Reply, Request, reply_from, write_reply
from ._outcome import Outcome, outcome_from
from ._records import Record


class RunInfo(Record):
    """What middleware is told of a run. There is no message if an earlier run goes on."""

    thread: str | None
    message: str | None


class NextModel(Protocol):
    """Calls the model. Pass `stream=False` if you may change or replace its text."""

    def __call__(self, request: Request, *, stream: bool = True) -> Awaitable[Reply]: ...


NextTool = Callable[[Call], Awaitable[Any]]
"""Runs the tool, and returns its value. It raises `ToolError` or `OutcomeUnknown`."""

NextRun = Callable[[], Awaitable[Outcome]]
"""Does the run. It can be called once."""

AroundModel = Callable[[Request, NextModel], Awaitable[Reply | str]]
AroundTool = Callable[[Call, NextTool], Awaitable[Any]]
AroundRun = Callable[[RunInfo, NextRun], Awaitable[object]]


@dataclass(frozen=True, kw_only=True)
class Middleware:
    """Async functions that wrap the work of a team or of an agent. Each awaits `next` to have it done."""

    model_call: AroundModel | None = None
    """May change the instructions, the messages and the settings, and take tools off the offer."""
    tool_call: AroundTool | None = None
    """Wraps transfers too. It may change the arguments and the result."""
    run: AroundRun | None = None
    """May refuse the run by raising an exception. What it returns is not used."""


class MiddlewareDefinition(NamedTuple):
    """Middleware as the native module reads it."""

    model_call: Handler | None
    tool_call: Handler | None
    run: Handler | None


def define_middleware(middleware: Middleware) -> MiddlewareDefinition:
    return MiddlewareDefinition(
        _model_handler(middleware.model_call) if middleware.model_call else None,
        _tool_handler(middleware.tool_call) if middleware.tool_call else None,
        _run_handler(middleware.run) if middleware.run else None,
    )


def _model_handler(around: AroundModel) -> Handler:
    async def handle(fields: dict[str, Any], invocation: Invocation) -> str:
        given = Request(fields)
        originals = Originals(given.messages)

        async def call_model(request: Request, *, stream: bool = True) -> Reply:
            changes = {
                "instructions": request.instructions,
                "messages": originals.edits(request.messages),
                "tools": request.tool_names,
                "temperature": request.temperature,
                "max_tokens": request.max_tokens,
                "body": request.body,
                "stream": stream,
            }
            return reply_from(await invocation.ask(changes))

        return encode(write_reply(await around(given, call_model)), "the reply")

    return Handler(name_of(around), handle)


def _tool_handler(around: AroundTool) -> Handler:
    async def handle(fields: dict[str, Any], invocation: Invocation) -> str:
        async def call_tool(call: Call) -> Any:
            result = await invocation.ask(call.arguments)
            if "failed" in result:
                raise ToolError(result["failed"])
            if "unknown" in result:
                raise OutcomeUnknown(result["unknown"])
            return result["value"]

        watched = WatchedCall(fields, fields["context"])
        return encode_result(await around(watched.call, call_tool), watched)

    return Handler(name_of(around), handle)


def _run_handler(around: AroundRun) -> Handler:
    async def handle(fields: dict[str, Any], invocation: Invocation) -> str:
        async def do_run() -> Outcome:
            return outcome_from(await invocation.ask(None))

        await around(RunInfo(fields), do_run)
        return encode(None)

    return Handler(name_of(around), handle)
