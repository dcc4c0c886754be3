"""Agents, and the ways between them. Each keyword is the key of that name in a team file."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any, Literal

from ._encoding import Duration
from ._guardrails import AnyGuardrail, ToolGuardrail
from ._middleware import Middleware
from ._models import AnyModel
from ._routing import Route, Router
from ._tools import AnyTool


@dataclass(eq=False)
class Agent:
    """A prompt, a model, tools, and the handoffs that it may make. Nothing is checked until a team is built."""

    id: str
    _: KW_ONLY
    description: str | None = None
    """What the agent is for. The agents that can hand off to it read this."""
    instructions: str | Callable[..., str | Awaitable[str]] | None = None
    """The system prompt: a template over the context, or a function of it."""
    instructions_file: str | PathLike[str] | None = None
    human: bool | None = None
    """Whether the agent stands for a person."""
    aliases: Sequence[str] = field(default_factory=list)

    model: AnyModel | None = None
    fallback_models: Sequence[AnyModel] = field(default_factory=list)
    temperature: float | None = None
    max_tokens: int | None = None
    body: Mapping[str, Any] | None = None
    context_window: int | None = None
    output: Any = None
    """The type of the answer. The root's holds for every run, and a delegate's for its report."""
    output_schema: Mapping[str, Any] | None = None
    middleware: Sequence[Middleware] = field(default_factory=list)

    tools: Sequence[AnyTool] = field(default_factory=list)
    tool_sources: Sequence[Callable[..., Sequence[AnyTool] | Awaitable[Sequence[AnyTool]]]] = field(
        default_factory=list
    )
    """Functions of the context that list further tools, each time that a run reaches the agent."""
    mcp: Sequence[McpServer | str] = field(default_factory=list)
    """MCP servers, or the names of those in the team's `mcp_file`."""
    on_arrival: AnyTool | None = None
    """A tool that runs whenever the agent receives the conversation. No model is offered it."""
    delegates: Sequence[str | Agent | Delegate] = field(default_factory=list)
    max_turns: int | None = None

    handoffs: Sequence[str | Agent | Handoff] = field(default_factory=list)
    router: Router | Route | None = None
    max_handoffs: int | None = None
    must_route: bool | None = None
    fallback: str | None = None
    after_answer: Literal["stay", "return"] | None = None

    input_guardrails: Sequence[AnyGuardrail] = field(default_factory=list)
    output_guardrails: Sequence[AnyGuardrail] = field(default_factory=list)
    tool_guardrails: Sequence[AnyGuardrail | ToolGuardrail] = field(default_factory=list)
    result_guardrails: Sequence[AnyGuardrail] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"Agent({self.id!r})"


@dataclass(frozen=True)
class Handoff:
    """A way to another agent, with settings. For the defaults, list the agent or its id."""

    to: str | Agent
    _: KW_ONLY
    when: str | Callable[..., object] | None = None
    """The handoff is offered only while this holds: an expression over the context, or a function of it."""
    view: Literal["all", "own", "last_user", "no_tools"] | Mapping[str, int] | Callable[..., Any] | None = None
    """What the receiver sees. A function gets the messages and the context, and returns the messages to keep."""
    note: str | None = None
    description: str | None = None
    tool_name: str | None = None
    input: Any = None
    """What the sender is asked for in place of a reason: a type, or a JSON Schema."""
    hand_back: bool | None = None
    approval: bool | None = None


@dataclass(frozen=True)
class Delegate:
    """An agent that is lent a task, with settings. For the defaults, list the agent or its id."""

    to: str | Agent
    _: KW_ONLY
    description: str | None = None
    tool_name: str | None = None
    task: Any = None
    """What the caller is asked for in place of a task in words: a type, or a JSON Schema."""
    approval: bool | None = None


@dataclass(frozen=True)
class McpServer:
    """A server of tools, with a `command` or a `url`. It starts when a run first needs it."""

    name: str
    _: KW_ONLY
    command: str | Sequence[str] | None = None
    args: Sequence[str] | None = None
    cwd: str | PathLike[str] | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    pass_env: Sequence[str] | None = None
    url: str | Mapping[str, str] | None = None
    headers: Mapping[str, str | Mapping[str, str]] | None = field(default=None, repr=False)
    type: Literal["stdio", "http"] | None = None
    disabled: bool | None = None
    allow: Sequence[str] | None = None
    approval: Sequence[str] | None = None
    idempotent: Sequence[str] | None = None
    repeatable: Sequence[str] | None = None
    confirm: Mapping[str, str] | None = None
    sets: Mapping[str, str | Sequence[str]] | None = None
    show: Sequence[str] | None = None
    prefix: str | None = None
    send_context: bool | None = None
    timeout: Duration | None = None
