"""Tells the engine how one of the programmer's functions has failed."""

import asyncio
import logging

from ._errors import HandoverError, OutcomeUnknown, ProviderError, ToolError

# After one of these, a request may have reached its service. HTTP clients raise their own exceptions from them.
_DOUBTS = (TimeoutError, asyncio.TimeoutError, ConnectionResetError, ConnectionAbortedError, BrokenPipeError)

# These stand for the same in requests, urllib3, httpx, aiohttp and OpenAI's client, which we do not import.
_NAMES_OF_DOUBTS = {
    "APITimeoutError",
    "ChunkedEncodingError",
    "ClientPayloadError",
    "IncompleteRead",
    "ReadError",
    "ReadTimeout",
    "ReadTimeoutError",
    "RemoteProtocolError",
    "ServerDisconnectedError",
    "Timeout",
    "TimeoutException",
    "TimeoutExpired",
}


def describe_failure(name: str, error: BaseException) -> dict[str, object]:
    """Returns the engine's `Raised` for an exception, and logs the traceback of one that was not meant."""
    if isinstance(error, ToolError):
        return {"failed": str(error)}
    if isinstance(error, OutcomeUnknown):
        return {"unknown": str(error)}
    if isinstance(error, ProviderError):
        return {"provider": {"status": error.status, "body": error.body, "headers": list(error.headers.items())}}
    if isinstance(error, HandoverError):
        return {
            "error": {"code": error.code, "message": error.message, "hint": error.hint, "retryable": error.retryable}
        }

    logging.getLogger("handover").error("the function `%s` failed", name, exc_info=error)
    return {"unknown" if _leaves_doubt(error) else "failed": summary_of(error)}


def summary_of(error: BaseException) -> str:
    kind = type(error).__name__
    return f"{kind}: {error}" if str(error) else kind


def _leaves_doubt(error: BaseException) -> bool:
    """Returns whether a timeout or a lost connection is among an exception's causes."""
    seen = set()
    unseen: list[BaseException | None] = [error]
    while unseen:
        cause = unseen.pop()
        if cause is None or id(cause) in seen:
            continue
        seen.add(id(cause))

        if isinstance(cause, _DOUBTS) or any(kind.__name__ in _NAMES_OF_DOUBTS for kind in type(cause).__mro__):
            return True
        unseen += [cause.__cause__, cause.__context__]
        if type(cause).__name__ == "ExceptionGroup":
            unseen += cause.args[1]
    return False
