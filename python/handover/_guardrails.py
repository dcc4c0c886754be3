"""Guardrails, which check messages, answers, and the arguments and results of calls."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from ._bridge import Handler, Invocation
from ._encoding import Duration, encode
from ._functions import Function
from ._outcome import Stage
from ._records import Record
from ._tools import AnyTool


class Inspection(Record):
    """One text for a guardrail to check, with where it comes from."""

    text: str
    stage: Stage
    is_json: bool
    agent: str
    tool: str | None
    context: dict[str, Any]

    @property
    def json(self) -> Any:
        """The text as a value, for a text that `is_json`, such as a call's arguments."""
        return json.loads(self.text)


@dataclass(frozen=True)
class Verdict:
    """What a guardrail decides. Its reason is stored and shown, so it should not quote the text."""

    verdict: Literal["allow", "rewrite", "block", "ask"]
    reason: str = ""
    text: str = ""

    @classmethod
    def allow(cls) -> "Verdict":
        """The text passes. Returning `None` says the same."""
        return cls("allow")

    @classmethod
    def rewrite(cls, text: str) -> "Verdict":
        """Another text passes in place of the original."""
        return cls("rewrite", text=text)

    @classmethod
    def block(cls, reason: str) -> "Verdict":
        """On input or output the run ends. On a call or a result the model is told."""
        return cls("block", reason)

    @classmethod
    def ask(cls, reason: str) -> "Verdict":
        """An operator must approve the call. On input or output this blocks."""
        return cls("ask", reason)


Check = Callable[[Inspection], Verdict | None | Awaitable[Verdict | None]]


@dataclass(frozen=True)
class Guardrail:
    """A named check: a function, or one of the kinds that a team file's `[guardrails.NAME]` has.

    A plain function can stand wherever a guardrail can. If it raises an exception, nothing passes and the run fails.
    """

    name: str
    check: Check | None = None
    _: KW_ONLY
    deny: str | None = None
    profanity: bool | None = None
    max_chars: int | None = None
    mask: Sequence[Literal["email", "phone", "card", "iban", "ssn"]] | None = None
    restore: bool | None = None
    judge: str | None = None
    model: Any = None
    command: Sequence[str] | None = None
    url: str | Mapping[str, str] | None = None
    headers: Mapping[str, str | Mapping[str, str]] | None = None
    message: str | None = None
    timeout: Duration | None = None


AnyGuardrail = Guardrail | Check


class ToolGuardrail(NamedTuple):
    """A guardrail that checks the calls of some tools only."""

    guardrail: AnyGuardrail
    tools: Sequence[str | AnyTool]


class GuardrailDefinition(NamedTuple):
    """A guardrail that is a function, as the native module reads it."""

    name: str
    function: Handler
    table: str


def check_handler(check: Check) -> Handler:
    function = Function(check)

    async def handle(inspection: dict[str, Any], _: Invocation) -> str:
        verdict = await function.call(Inspection(inspection))
        if verdict is None:
            verdict = Verdict.allow()
        # Frameworks disagree on whether True lets a text pass, so it is not guessed.
        if not isinstance(verdict, Verdict):
            raise TypeError(f"it returned a `{type(verdict).__name__}`, and not a `Verdict` or None")
        return encode(verdict)

    return Handler(function.name, handle)
