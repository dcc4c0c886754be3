"""Routers, and the filters of handoffs."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any

from ._bridge import Handler, Invocation
from ._encoding import encode
from ._functions import Function, as_text
from ._messages import Message, Originals
from ._records import Record


@dataclass(frozen=True)
class Router:
    """The built-in router, which learns from a file of examples or from use, and spares model calls."""

    examples: str | PathLike[str] | None = None
    _: KW_ONLY
    learn: bool | None = None
    audit: float | None = None
    precision: float | None = None
    model: str | PathLike[str] | None = None


class RouterStatus(Record):
    """How a router that learns or audits is doing."""

    agent: str
    routes: bool
    precision: float
    threshold: float | None
    later_threshold: float | None
    learned: int
    audits: int
    agreed: int


class RouteRequest(Record):
    """A message that a router is asked about."""

    agent: str
    message: str
    has_earlier_messages: bool
    handoffs: list[str]
    """The agents that the message can go to at this moment."""
    context: dict[str, Any]


Route = Callable[[RouteRequest], str | None | Awaitable[str | None]]
"""A router of your own. It returns an agent's id, or `None` to let the model decide."""


def route_handler(route: Route) -> Handler:
    function = Function(route)

    async def handle(request: dict[str, Any], _: Invocation) -> str:
        agent = await function.call(RouteRequest(request))
        return encode(None) if agent is None else as_text(agent)

    return Handler(function.name, handle)


def filter_handler(view: Callable[..., Any]) -> Handler:
    function = Function(view)
    decode_context = function.context_decoder(1)

    async def handle(history: dict[str, Any], _: Invocation) -> str:
        messages = [Message(message) for message in history["messages"]]
        originals = Originals(messages)
        kept = await function.call_with_some(messages, decode_context(history["context"]))
        kept = [kept] if isinstance(kept, str) else list(kept)

        notes = [item for item in kept if isinstance(item, str)]
        edits = originals.edits(item for item in kept if not isinstance(item, str))
        if any("add" in edit for edit in edits):
            raise TypeError("a filter cannot add a message: change a message's `text`, or return a text for the note")
        return encode({"messages": edits, "notes": notes})

    return Handler(function.name, handle)
