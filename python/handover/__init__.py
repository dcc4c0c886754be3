"""Agent handoffs: a triage agent passes a conversation to a specialist with its own prompt, tools and model.

Build a `Team` of `Agent`s, whose tools are plain functions. Then answer one message with `Team.run`, or hold a
conversation in a `Store` with `Team.thread`.
"""

from ._agents import Agent, Delegate, Handoff, McpServer
from ._blocking import run_sync
from ._calls import Call, ToolOutput, Transfer
from ._errors import HandoverError, OutcomeUnknown, ProviderError, ToolError
from ._events import Child, Event, EventType
from ._guardrails import Guardrail, Inspection, ToolGuardrail, Verdict
from ._messages import Attachment, Message
from ._middleware import Middleware, NextModel, NextRun, NextTool, RunInfo
from ._models import Model, Provider, Reply, Request, Script
from ._native import VERSION as __version__
from ._outcome import Block, Failure, Outcome, Pending, Spend, Status, Step, ToolCall, ToolResult, Usage
from ._routing import Router, RouteRequest, RouterStatus
from ._runs import DecisionOptions, ListenOptions, RunOptions, Stream
from ._serving import ServeOptions
from ._store import Preview, Store, ThreadInfo
from ._team import Finding, Team
from ._testing import (
    ConversationResult,
    Difference,
    Differences,
    FailedTurn,
    Mismatch,
    Occurrence,
    Results,
    RunnerOptions,
)
from ._thread import Incident, Snapshot, Thread
from ._tools import Tool, ToolOptions, tool
from ._workflow import Workflow

__all__ = [
    "Agent",
    "Attachment",
    "Block",
    "Call",
    "Child",
    "ConversationResult",
    "DecisionOptions",
    "Delegate",
    "Difference",
    "Differences",
    "Event",
    "EventType",
    "FailedTurn",
    "Failure",
    "Finding",
    "Guardrail",
    "Handoff",
    "HandoverError",
    "Incident",
    "Inspection",
    "ListenOptions",
    "McpServer",
    "Message",
    "Middleware",
    "Mismatch",
    "Model",
    "NextModel",
    "NextRun",
    "NextTool",
    "Occurrence",
    "Outcome",
    "OutcomeUnknown",
    "Pending",
    "Preview",
    "Provider",
    "ProviderError",
    "Reply",
    "Request",
    "Results",
    "RouteRequest",
    "Router",
    "RouterStatus",
    "RunInfo",
    "RunOptions",
    "RunnerOptions",
    "Script",
    "ServeOptions",
    "Snapshot",
    "Spend",
    "Status",
    "Step",
    "Store",
    "Stream",
    "Team",
    "Thread",
    "ThreadInfo",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolGuardrail",
    "ToolOptions",
    "ToolOutput",
    "ToolResult",
    "Transfer",
    "Usage",
    "Verdict",
    "Workflow",
    "__version__",
    "run_sync",
    "tool",
]
