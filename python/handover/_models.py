"""Models: those of providers, scripted ones for tests, and your own functions."""

import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

from . import _native
from ._blocking import in_thread
from ._bridge import Handler, Invocation
from ._encoding import Duration, encode
from ._errors import OutcomeUnknown, ProviderError, engine_errors
from ._failures import summary_of
from ._functions import Function
from ._messages import Message
from ._outcome import Finish, ToolCall, Usage
from ._records import Record


class Request(Record):
    """All that a model is sent in one turn. Its messages and tools are in OpenAI's chat format."""

    agent: str
    instructions: str
    messages: list[Message]
    question: str
    """The text of the user's latest message."""
    tools: list[dict[str, Any]]
    tool_choice: Literal["auto", "none", "required"] | dict[str, str]
    output_schema: dict[str, Any] | None
    temperature: float | None
    max_tokens: int | None
    body: dict[str, Any]
    context: dict[str, Any]
    """The run's context, which is for you and not for the model."""

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.tools]


@dataclass
class Reply:
    """A model's answer to one request."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    _: KW_ONLY
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    finish: Finish | None = None
    """Why the model stopped, if it did not simply finish."""

    @classmethod
    def say(cls, text: str) -> "Reply":
        return cls(text)

    @classmethod
    def call(cls, tool: str, arguments: Mapping[str, Any] | str | None = None, /, **named: Any) -> "Reply":
        """A reply that calls a tool. The arguments are a dict, JSON, or keywords."""
        return cls().and_call(tool, arguments, **named)

    @classmethod
    def transfer(cls, to: str, /, **arguments: Any) -> "Reply":
        """A reply that transfers to an agent, under the default name of that tool."""
        return cls.call(f"transfer_to_{to}", arguments)

    def and_call(self, tool: str, arguments: Mapping[str, Any] | str | None = None, /, **named: Any) -> "Reply":
        """Adds a call, and returns the same reply."""
        self.calls.append(ToolCall(name=tool, arguments=named if arguments is None else arguments))
        return self


def reply_from(fields: dict[str, Any]) -> Reply:
    """Reads the engine's reply."""
    message = fields["message"]
    calls = [ToolCall(call) for call in message.get("calls", [])]
    finish = None if fields["finish"] in ("stop", "tool_calls") else fields["finish"]
    return Reply(message.get("text", ""), calls, usage=Usage(fields["usage"]), cost=fields.get("cost"), finish=finish)


def write_reply(reply: object) -> dict[str, Any]:
    """Returns the engine's `WrittenReply` for a reply or a text."""
    if isinstance(reply, str):
        reply = Reply(reply)
    if not isinstance(reply, Reply):
        raise TypeError(f"a model gave a `{type(reply).__name__}`, and not a `Reply` or a text")

    calls = []
    for call in reply.calls:
        arguments = call.get("malformed") or call.get("arguments") or {}
        text = arguments if isinstance(arguments, str) else encode(arguments, "the arguments")
        calls.append({"id": call.get("id", ""), "name": call["name"], "arguments": text})

    usage = {"input": 0, "output": 0, "cached": 0, **reply.usage}
    return {"text": reply.text or "", "calls": calls, "usage": usage, "cost": reply.cost, "finish": reply.finish}


class Script:
    """A model for tests, which gives each agent's replies in order.

    `Script(triage=[Reply.transfer("billing")], billing=["Done."])`
    """

    def __init__(
        self, replies: Mapping[str, Sequence[Reply | str]] | None = None, /, **by_agent: Sequence[Reply | str]
    ) -> None:
        written = {}
        for agent, own in {**(replies or {}), **by_agent}.items():
            written[agent] = [write_reply(reply) for reply in ([own] if isinstance(own, str) else own)]
        with engine_errors():
            self.native = _native.Script(encode(written, "the script"))

    @property
    def requests(self) -> list[Request]:
        """What the agents have been sent so far."""
        return [Request(request) for request in json.loads(self.native.requests())]


Complete = Callable[
    [Request], Reply | str | Awaitable[Reply | str] | Iterator[Reply | str] | AsyncIterator[Reply | str]
]


@dataclass(frozen=True)
class Model:
    """A model of your own, with its settings. A plain function can stand wherever a model can.

    The function returns a `Reply` or a text. To stream, it yields pieces of text, and then perhaps a `Reply` with
    the calls and the usage.
    """

    function: Complete
    _: KW_ONLY
    name: str | None = None
    retries: int | None = None


AnyModel = str | Script | Model | Complete
"""`provider/model`, `script:FILE`, a script, or a model of your own."""


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A model server, with the keys of a team file's `[providers.NAME]`."""

    base_url: str | Mapping[str, str] | None = None
    protocol: Literal["chat", "responses", "anthropic", "gemini"] | None = None
    api_key: str | None = field(default=None, repr=False)
    api_key_env: str | None = None
    stream: bool | None = None
    retries: int | None = None
    timeout: Duration | None = None
    headers: Mapping[str, str | Mapping[str, str]] | None = field(default=None, repr=False)
    body: Mapping[str, Any] | None = None
    quirks: Mapping[str, bool] | None = None


class ModelDefinition(NamedTuple):
    """A model that is a function, as the native module reads it."""

    function: Handler
    retries: int | None


def model_handler(complete: Complete) -> Handler:
    function = Function(complete)

    async def handle(request: dict[str, Any], invocation: Invocation) -> str:
        try:
            reply = await function.call(Request(request))
            if inspect.isgenerator(reply):
                reply = _in_threads(reply)
            if inspect.isasyncgen(reply):
                reply = await _stream(reply, invocation)
        except ConnectionError as error:
            raise OutcomeUnknown(summary_of(error)) from error
        except Exception as error:
            _raise_if_from_a_server(error)
            raise
        return encode(write_reply(reply), "the reply")

    return Handler(function.name, handle)


def _raise_if_from_a_server(error: Exception) -> None:
    """The errors of OpenAI's and Anthropic's clients, of httpx and of requests all hold the response."""
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    if isinstance(status, int):
        raise ProviderError(status, str(error), getattr(response, "headers", None)) from error


async def _in_threads(pieces: Iterator[Any]) -> AsyncIterator[Any]:
    end = object()
    while (piece := await in_thread(lambda: next(pieces, end))) is not end:
        yield piece


async def _stream(pieces: AsyncIterator[Any], invocation: Invocation) -> Reply:
    texts = []
    reply = Reply()
    async for piece in pieces:
        if isinstance(piece, Reply):
            reply = piece
        elif piece:
            texts.append(piece)
            invocation.tell(piece)

    text = reply.text or "".join(texts)
    return Reply(text, reply.calls, usage=reply.usage, cost=reply.cost, finish=reply.finish)
