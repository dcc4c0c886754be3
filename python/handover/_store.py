"""Stores, which hold threads."""

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._bridge import Operation, perform
from ._encoding import Duration, duration, encode
from ._events import Event
from ._outcome import Decider, Status
from ._records import Record


class Preview(Record):
    """A few lines that say what a thread needs."""

    message: str | None
    pending: str | None
    incident: str | None


class ThreadInfo(Record):
    """One thread in a list. Times are milliseconds since 1970."""

    id: str
    status: Status | None
    agent: str | None
    team: str | None
    incidents: int
    user: str | None
    waits_for: Decider | None
    waiting_since: int | None
    holder: str | None
    preview: Preview
    records: int
    updated: int
    held: bool


class Store:
    """Where threads are kept. It opens at its first use, so it can be made at the top of a module."""

    def __init__(self, native: _native.Store) -> None:
        self.native = native

    @classmethod
    def memory(cls) -> "Store":
        """A store that lasts as long as this object, for tests."""
        return cls(_native.Store.memory())

    @classmethod
    def sqlite(cls, path: str | os.PathLike[str]) -> "Store":
        """A file, which the processes of one machine can share. It is created if it does not exist."""
        return cls(_native.Store.sqlite(os.path.abspath(path)))

    @classmethod
    def postgres(cls, url: str) -> "Store":
        """A database, which several machines can share."""
        return cls(_native.Store.postgres(url))

    async def open(self) -> None:
        """Opens the store now, so that a wrong address shows at the start of a program."""
        await self._perform("open")

    async def list(
        self,
        *,
        status: Status | None = None,
        user: str | None = None,
        words: str = "",
        waits_for: Decider | None = None,
        incidents: bool = False,
        order: Literal["updated", "waiting"] = "updated",
        after: ThreadInfo | None = None,
        limit: int | None = None,
    ) -> builtins.list[ThreadInfo]:
        """Lists the threads that meet all the conditions. For the next page, pass the last one as `after`.

        The order "waiting" lists those that need a person, the longest wait first.
        """
        cursor = after and [after.waiting_since if order == "waiting" else after.updated, after.id]
        threads = await self._perform(
            "list",
            status=status,
            user=user,
            words=words,
            waits_for=waits_for,
            incidents=incidents,
            order=order,
            after=cursor,
            limit=limit,
        )
        return [ThreadInfo(thread) for thread in threads]

    async def follow(self, thread: str, *, after: int = 0, redacted: bool = False) -> AsyncIterator[Event]:
        """Yields a thread's events whose `seq` is above `after`, and then each new one, from any process."""
        request = encode({"follow": {"thread": thread, "after": after, "redacted": redacted}})
        batches: asyncio.Queue[builtins.list[Any] | None] = asyncio.Queue()
        operation = Operation(
            lambda operation: self.native.perform(operation, request),
            listener=batches.put_nowait,
            at_end=lambda: batches.put_nowait(None),
        )
        try:
            while (batch := await batches.get()) is not None:
                for event in batch:
                    yield Event(event)
            operation.answer()
        finally:
            operation.cancel()

    async def import_thread(self, thread: str, conversation: Sequence[Mapping[str, Any]]) -> builtins.list[str]:
        """Makes a thread from a log, or from messages in OpenAI's chat format. Returns what was left out."""
        is_chat = all("role" in item for item in conversation)
        text = encode(conversation) if is_chat else "\n".join(map(encode, conversation))
        return list(await self._perform("import", thread=thread, text=text))

    async def to_test(self, thread: str, *, check_words: bool = False) -> str:
        """Returns a thread as the text of a conversation test."""
        return str(await self._perform("to_test", thread=thread, check_words=check_words))

    async def report(
        self, *, since: Duration | None = None, team: str | None = None, limit: int | None = None
    ) -> dict[str, Any]:
        """Returns what `handover report --json` prints. `since` can also be a date, such as "2026-01-31"."""
        return dict(await self._perform("report", since=duration(since), team=team, limit=limit))

    async def delete(self, thread: str) -> None:
        """Removes a thread for good."""
        await self._perform("delete", thread=thread)

    async def forget_user(self, user: str) -> int:
        """Removes all of a user's threads, and returns their number."""
        return int(await self._perform("forget_user", user=user))

    async def _perform(self, name: str, **fields: object) -> Any:
        return await perform(self.native.perform, {name: fields})
