"""The exceptions that the package raises, and those that your functions may raise."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from ._outcome import Outcome


class HandoverError(Exception):
    """A team is not valid, a request was refused, or a run failed."""

    code: str
    """A stable name for programs, such as `busy`."""
    message: str
    """The cause."""
    hint: str
    """The remedy."""
    retryable: bool = False
    """Whether the same request may succeed later."""
    retry_after: float | None = None
    """The seconds that the model's provider has asked us to wait."""
    provider_status: int | None = None
    """The HTTP status with which the model's provider reported the failure."""
    run: str | None = None
    """The run's id, if one had begun."""
    outcome: Outcome | None = None
    """How far the run came, if one had begun."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhelp: {self.hint}"


class ToolError(Exception):
    """Raise this in a tool whose call has had no effect. The model reads the text, and nothing is logged."""


class OutcomeUnknown(Exception):
    """Raise this in a tool whose call may have had its effect. Only a person can let it run again."""


class ProviderError(Exception):
    """Raise this in a model whose server has answered with an error, to have it retried like any provider's."""

    def __init__(self, status: int, body: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = body
        self.headers = dict(headers or {})


def invalid_team(message: str, hint: str) -> HandoverError:
    return HandoverError("invalid_team", message, hint)


def error_from(fields: Mapping[str, Any]) -> HandoverError:
    """Returns the exception for an error of the engine."""
    error = HandoverError(fields["code"], fields["message"], fields["hint"])
    vars(error).update(fields)
    return error


@contextmanager
def engine_errors() -> Iterator[None]:
    """Raises the error of a native method as a `HandoverError`."""
    try:
        yield
    except _native.EngineError as error:
        raise error_from(json.loads(error.args[0])) from None
