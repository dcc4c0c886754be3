"""A team of agents."""

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Literal

from . import _native, _serving
from ._agents import Agent
from ._blocking import run_sync
from ._blueprint import Blueprint, each
from ._bridge import perform
from ._encoding import Duration, duration, encode
from ._errors import engine_errors
from ._events import Event
from ._guardrails import AnyGuardrail
from ._middleware import Middleware
from ._models import AnyModel, Provider
from ._outcome import Failure, Outcome
from ._records import Record
from ._routing import RouterStatus
from ._runs import Outputs, Run, RunOptions, Stream
from ._serving import ServeOptions
from ._store import Store
from ._testing import Differences, Results, RunnerOptions
from ._thread import Thread
from ._tools import AnyTool
from ._workflow import Workflow

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Finding(Record):
    """Whether one model or MCP server of a team works."""

    kind: str
    name: str
    used_by: list[str]
    works: bool
    result: str | None
    error: Failure | None
    warnings: list[Failure]


class Team:
    """A root agent, which is the first unless `root` names another, and the agents that it can hand off to.

    A team does not change, so build it once and share it between tasks and threads. Each keyword but `middleware`
    and `on_event` is the key of that name in a team file. One `HandoverError` lists all that is wrong with it.
    """

    def __init__(
        self,
        model: AnyModel | None = None,
        agents: Sequence[Agent] = (),
        *,
        name: str | None = None,
        root: str | None = None,
        providers: Mapping[str, Provider] | None = None,
        prices: Mapping[str, Mapping[str, float]] | None = None,
        mcp_file: str | os.PathLike[str] | None = None,
        max_turns: int | None = None,
        max_handoffs: int | None = None,
        transfer_prefix: str | None = None,
        mixed_calls: Literal["settle", "refuse"] | None = None,
        show_transfers: bool | None = None,
        on_tool_error: Literal["report", "fail"] | None = None,
        when_busy: Literal["reject", "queue", "interrupt", "join"] | None = None,
        confirm_words: Sequence[str] | None = None,
        phrases: Mapping[str, str] | None = None,
        approval_timeout: Duration | None = None,
        keep_threads: Duration | None = None,
        notify: str | Mapping[str, Any] | None = None,
        middleware: Sequence[Middleware] = (),
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        blueprint = Blueprint()
        settings = {
            "model": None if model is None else blueprint.add_model(model),
            "name": name,
            "root": root,
            "prices": prices,
            "mcp_file": mcp_file,
            "max_turns": max_turns,
            "max_handoffs": max_handoffs,
            "transfer_prefix": transfer_prefix,
            "mixed_calls": mixed_calls,
            "show_transfers": show_transfers,
            "on_tool_error": on_tool_error,
            "when_busy": when_busy,
            "confirm_words": confirm_words,
            "phrases": phrases,
            "approval_timeout": duration(approval_timeout),
            "keep_threads": duration(keep_threads),
            "notify": notify,
        }
        blueprint.tables.update({key: value for key, value in settings.items() if value is not None})

        for provider_name, provider in (providers or {}).items():
            blueprint.add_provider(provider_name, provider)
        blueprint.add_agents(agents)
        blueprint.add_middleware(middleware)
        blueprint.add_observer(on_event)
        self._build(blueprint)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        tools: Sequence[AnyTool] = (),
        guardrails: Sequence[AnyGuardrail] = (),
        model: AnyModel | None = None,
        middleware: Sequence[Middleware] = (),
        on_event: Callable[[Event], object] | None = None,
    ) -> "Self":
        """Reads a team file. A `model` replaces every model that the file names.

        A function supplies the tool or the guardrail of its name, or replaces the file's command or URL for it.
        The file's other settings for it, such as `approval`, still hold.
        """
        blueprint = Blueprint(os.path.abspath(path))
        for tool in each(tools, object, "tools"):
            blueprint.add_tool(tool)
        for guardrail in each(guardrails, object, "guardrails"):
            blueprint.add_guardrail(guardrail)
        blueprint.add_middleware(middleware)
        blueprint.add_observer(on_event)
        return cls._from(blueprint if model is None else blueprint.with_model(model))

    def with_model(self, model: AnyModel) -> "Self":
        """Returns the same team with every agent and judge on one model, such as a `Script` in a test."""
        return self._from(self._blueprint.with_model(model))

    @classmethod
    def _from(cls, blueprint: Blueprint) -> "Self":
        team = cls.__new__(cls)
        team._build(blueprint)
        return team

    def _build(self, blueprint: Blueprint) -> None:
        with engine_errors():
            self._native = _native.Team(blueprint)
        self._blueprint = blueprint
        self._outputs = Outputs(self.agents[0], blueprint.outputs)

    def __repr__(self) -> str:
        return f"Team({', '.join(self.agents)})"

    # What the team is.

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def agents(self) -> list[str]:
        """The agents' ids, the root's first."""
        return self._native.agents()

    @property
    def warnings(self) -> list[Failure]:
        """What is allowed but probably not meant, such as an agent that nothing reaches."""
        return [Failure(warning) for warning in json.loads(self._native.warnings())]

    @property
    def routers(self) -> list[RouterStatus]:
        """The status of each router that learns or audits."""
        return [RouterStatus(status) for status in json.loads(self._native.routers())]

    def mermaid(self) -> str:
        """Draws the team as a Mermaid flowchart."""
        return self._native.mermaid()

    # Conversations.

    def thread(self, store: Store, id: str) -> Thread:
        """Returns a conversation in a store."""
        return Thread(id, self._native.thread(store.native, id), self._outputs)

    def carry(self, log: Sequence[Mapping[str, Any]]) -> Thread:
        """Returns a conversation that goes on from the `log` of a run that had no store. Do this only once."""
        with engine_errors():
            return Thread("carried", self._native.carry(encode(log, "the log")), self._outputs)

    def workflow(self, store: Store, id: str, *, context: Any = None) -> Workflow:
        """Returns a workflow in a store. Under the same id, it skips the steps that have finished."""
        return Workflow(self._native, self._outputs, store, id, context)

    async def run(self, message: str, **options: "Unpack[RunOptions]") -> Outcome:
        """Answers one message, and stores nothing."""
        return await self._sending(message, options).outcome()

    def run_sync(self, message: str, **options: "Unpack[RunOptions]") -> Outcome:
        """Does what `run` does, in code that is not async."""
        return run_sync(self.run(message, **options))

    def stream(self, message: str, **options: "Unpack[RunOptions]") -> Stream:
        """Does what `run` does, and gives the run's events."""
        return Stream(self._sending(message, options))

    def _sending(self, message: str, options: Mapping[str, Any]) -> Run:
        return Run(self._native.run, lambda own: [{**own, "message": message}], options, self._outputs)

    # Testing.

    async def test(self, *paths: str | os.PathLike[str], **options: "Unpack[RunnerOptions]") -> Results:
        """Runs the conversation tests in these files and folders. A test that fails raises nothing."""
        return Results(*await perform(self._native.perform, {"test": {"paths": paths, **options}}))

    def test_sync(self, *paths: str | os.PathLike[str], **options: "Unpack[RunnerOptions]") -> Results:
        """Does what `test` does, in code that is not async."""
        return run_sync(self.test(*paths, **options))

    async def replay(
        self,
        store: Store,
        *,
        since: Duration | None = None,
        threads: Sequence[str] = (),
        recorded_by: str | None = None,
        limit: int | None = None,
        check_words: bool = False,
        concurrency: int | None = None,
    ) -> Differences:
        """Tries the stored messages on this team, and says what goes differently. No tool runs."""
        messages = {
            "since": duration(since),
            "threads": threads,
            "recorded_by": recorded_by,
            "limit": limit,
            "check_words": check_words,
            "concurrency": concurrency,
        }
        return Differences(*await self._perform_on(store, {"replay": messages}))

    # Serving.

    def serve(self, store: Store | None = None, **options: "Unpack[ServeOptions]") -> None:
        """Serves the HTTP API and the operators' page until Ctrl-C or SIGTERM. The default store is the command's."""
        _serving.serve(self._native, store, options)

    def serving(
        self, store: Store | None = None, **options: "Unpack[ServeOptions]"
    ) -> AbstractAsyncContextManager[str]:
        """Serves within an `async with` block, which gets the server's URL. Async tools run on this loop."""
        return _serving.serving(self._native, store, options)

    # What a server does by itself, for a program that has none.

    async def prepare(self) -> None:
        """Has the routers load and learn now, which the first run would otherwise wait for."""
        await perform(self._native.perform, "prepare")

    async def shutdown(self) -> None:
        """Stops the team's MCP servers. They also end with the process."""
        await perform(self._native.perform, "shutdown")

    async def check_live(self) -> list[Finding]:
        """Makes one small real handoff on each model, and starts each MCP server."""
        return [Finding(finding) for finding in await perform(self._native.perform, "check_live")]

    async def learn(self, store: Store) -> None:
        """Has the routers that learn catch up with the store."""
        await self._perform_on(store, "learn")

    async def send_notices(self, store: Store) -> None:
        """Tells the `notify` URL of the threads that need someone."""
        await self._perform_on(store, "send_notices")

    async def expire_threads(self, store: Store) -> int:
        """Deletes the threads that are older than `keep_threads`, and returns their number."""
        return int(await self._perform_on(store, "expire_threads"))

    async def _perform_on(self, store: Store, request: object) -> Any:
        return await perform(functools.partial(self._native.perform_on, store.native), request)
