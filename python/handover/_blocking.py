"""Runs blocking code from async code, and the other way round."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ._errors import HandoverError

T = TypeVar("T")

_IDLE_SECONDS = 60


class _Pool:
    """Threads for blocking functions.

    The standard executor would not do. It has a fixed size, so a call could time out while it waits for a thread,
    and the interpreter waits for its threads at exit, so a tool that hangs would outlast Ctrl-C.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle_threads = threading.Semaphore(0)

    def submit(self, job: Callable[[], None]) -> None:
        if not self._idle_threads.acquire(blocking=False):
            threading.Thread(target=self._work, name="handover-function", daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                if self._idle_threads.acquire(blocking=False):
                    return
            else:
                self._idle_threads.release()


@functools.cache
def _pool() -> _Pool:
    return _Pool()


async def in_thread(function: Callable[[], T]) -> T:
    """Calls a function on another thread, with the context variables of this task."""
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()
    finished: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def deliver(ending: tuple[Any, BaseException | None]) -> None:
        if not finished.cancelled():
            finished.set_result(ending)

    def job() -> None:
        if finished.cancelled():
            return
        ending: tuple[Any, BaseException | None]
        try:
            ending = (context.run(function), None)
        except BaseException as error:  # noqa: BLE001 - the waiting task raises it again
            ending = (None, error)

        # The loop may have closed while the function ran.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(deliver, ending)

    _pool().submit(job)
    result: T
    result, error = await finished
    if error is not None:
        raise error
    return result


@functools.cache
def _start_background_loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="handover-loop", daemon=True)
    thread.start()
    return loop, thread


_starting = threading.Lock()

# A fork copies no threads.
os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(after_in_child=_start_background_loop.cache_clear)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Waits for any of the package's coroutines in code that is not async, such as `run_sync(thread.approve())`.

    All such calls share one event loop on a thread of its own. So this also works where a loop is running already,
    as in a notebook, and your async clients can be kept from call to call. Ctrl-C cancels the coroutine.
    """
    with _starting:
        loop, thread = _start_background_loop()
    if threading.current_thread() is thread:
        coroutine.close()
        raise HandoverError("wrong_state", "a blocking call was made in an async function", "await the async method")

    started: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()
    ended = threading.Event()

    def start() -> None:
        task = loop.create_task(coroutine)
        task.add_done_callback(lambda _: ended.set())
        started.set_result(task)

    loop.call_soon_threadsafe(start)
    try:
        ended.wait()
    except BaseException:
        loop.call_soon_threadsafe(started.result().cancel)
        ended.wait()
        raise
    return started.result().result()
