"""Serves a team as `handover serve` does."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import AsyncIterator, Sequence
from typing import Any, TypedDict

from . import _native
from ._blocking import run_sync
from ._bridge import Operation
from ._encoding import Duration, duration
from ._store import Store


class ServeOptions(TypedDict, total=False):
    """The flags of `handover serve`."""

    listen: str
    """The default is "127.0.0.1:8700"."""
    allow_origin: Sequence[str]
    show_tools: bool
    customer_rate: int
    customer_streams: int
    max_runs: int
    drain_timeout: Duration


def _flags(options: ServeOptions) -> list[str]:
    given: dict[str, Any] = {**options, "drain_timeout": duration(options.get("drain_timeout"))}
    flags = []
    for name, value in given.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list | tuple):
            flags += [f"{flag}={item}" for item in value]
        elif value is not None and value is not False:
            flags.append(f"{flag}={value}")
    return flags


@contextlib.asynccontextmanager
async def serving(team: _native.Team, store: Store | None, options: ServeOptions) -> AsyncIterator[str]:
    native_store = store.native if store else None
    urls: asyncio.Queue[list[str]] = asyncio.Queue()
    operation = Operation(
        lambda operation: team.serve(native_store, operation, _flags(options)),
        listener=urls.put_nowait,
        at_end=lambda: urls.put_nowait([]),
    )
    try:
        started = await urls.get()
        if not started:
            operation.answer()
        yield started[0]
    finally:
        await operation.stop()


def serve(team: _native.Team, store: Store | None, options: ServeOptions) -> None:
    async def serve_for_ever() -> None:
        async with serving(team, store, options):
            await asyncio.Future()

    with contextlib.ExitStack() as stack:
        # A supervisor's SIGTERM is to stop the server as gently as Ctrl-C does.
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, earlier)
        with contextlib.suppress(KeyboardInterrupt):
            run_sync(serve_for_ever())
