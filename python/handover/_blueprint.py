"""Writes agents as the tables of a team file, and collects the functions that those tables name."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._agents import Agent, Delegate, Handoff, McpServer
from ._bridge import Handler, Observer
from ._encoding import duration, encode
from ._errors import invalid_team
from ._events import Event
from ._functions import as_text, context_handler, name_of
from ._guardrails import AnyGuardrail, Guardrail, GuardrailDefinition, ToolGuardrail, check_handler
from ._middleware import Middleware, MiddlewareDefinition, define_middleware
from ._models import AnyModel, Model, ModelDefinition, Provider, Script, model_handler
from ._routing import Router, filter_handler, route_handler
from ._shapes import Shape, shape_of
from ._tools import AnyTool, ToolDefinition, as_tool

T = TypeVar("T")
Table = dict[str, Any]

_GUARDRAIL_LISTS = ("input_guardrails", "output_guardrails", "result_guardrails")


class AgentFunctions(NamedTuple):
    """The functions of one agent for which a team file has no key."""

    instructions: Handler | None
    router: Handler | None
    tool_sources: list[Handler]
    middleware: list[MiddlewareDefinition]


class Blueprint:
    """All that the native module needs to build a team. Its other end is `src/blueprint.rs`."""

    def __init__(self, path: str | None = None) -> None:
        self.path = path
        self.model_override: str | None = None
        self.tools: dict[str, ToolDefinition] = {}
        self.guardrails: list[GuardrailDefinition] = []
        self.models: dict[str, ModelDefinition | _native.Script] = {}
        self.conditions: dict[str, Handler] = {}
        self.views: dict[str, Handler] = {}
        self.api_keys: dict[str, str] = {}
        self.agents: dict[str, AgentFunctions] = {}
        self.middleware: list[MiddlewareDefinition] = []
        self.observers: list[Observer] = []
        # The types of the agents' answers, by agent.
        self.outputs: dict[str, Shape] = {}

        self.tables: Table = {"agents": {}, "providers": {}, "guardrails": {}, "mcp": {}}
        self._agents_added: list[Agent] = []
        self._guardrails_added: dict[str, AnyGuardrail] = {}

    @property
    def description(self) -> str:
        return encode(self.tables, "the team")

    def with_model(self, model: AnyModel) -> "Blueprint":
        """Returns a copy in which every agent and judge is on one model."""
        copy = Blueprint()
        vars(copy).update(vars(self), models={})
        copy.model_override = copy.add_model(model)
        return copy

    def add_agents(self, agents: Iterable[Agent]) -> None:
        """Adds agents, and then any that their handoffs and delegates hold."""
        self._agents_added += each(agents, Agent, "agents")

        # The list grows as the loop finds further agents.
        for agent in self._agents_added:
            if agent.id in self.tables["agents"]:
                raise invalid_team(f"two agents have the id `{agent.id}`", "rename one, or list it once")
            self.tables["agents"][agent.id] = self._agent_table(agent)

    def add_provider(self, name: str, provider: Provider | Mapping[str, Any]) -> None:
        table = _table_of(provider) if isinstance(provider, Provider) else dict(provider)
        if "api_key" in table:
            self.api_keys[name] = table.pop("api_key")
        self.tables["providers"][name] = table

    def add_middleware(self, middleware: Iterable[Middleware]) -> None:
        self.middleware += map(define_middleware, each(middleware, Middleware, "middleware"))

    def add_observer(self, function: Callable[[Event], object] | None) -> None:
        if function is not None:
            self.observers.append(Observer(name_of(function), function))

    def add_model(self, model: AnyModel) -> str:
        """Adds a model, and returns the name by which a table refers to it."""
        if isinstance(model, str):
            return model
        if isinstance(model, Script):
            return _register(self.models, "script", model.native)

        if not isinstance(model, Model):
            model = Model(model)
        handler = model_handler(model.function)
        return _register(self.models, model.name or handler.name, ModelDefinition(handler, model.retries))

    def add_tool(self, value: AnyTool) -> str:
        """Adds a tool, and returns the name by which a table refers to it. Two agents' tools may share a name."""
        tool = as_tool(value)
        return _register(self.tools, tool.name, tool.definition)

    def add_guardrail(self, value: AnyGuardrail) -> str:
        """Adds a guardrail, and returns its name."""
        guardrail = value if isinstance(value, Guardrail) else Guardrail(name_of(value).strip("<>"), value)
        count = len(self._guardrails_added)
        name = _register(self._guardrails_added, guardrail.name, value)
        if len(self._guardrails_added) == count:
            return name

        table = _table_of(guardrail, without=("name", "check"))
        if guardrail.check is None:
            if "model" in table:
                table["model"] = self.add_model(table["model"])
            self.tables["guardrails"][name] = table
        elif other_kinds := table.keys() - {"message", "timeout"}:
            message = f"the guardrail `{name}` has both a function and `{min(other_kinds)}`"
            raise invalid_team(message, "make two guardrails of it")
        else:
            self.guardrails.append(GuardrailDefinition(name, check_handler(guardrail.check), encode(table)))
        return name

    def _agent_table(self, agent: Agent) -> Table:
        table = _table_of(agent, without=("id", "output", "middleware", "tool_sources"))

        def convert(key: str, add: Callable[[Any], object]) -> None:
            table[key] = [add(item) for item in each(table.get(key, ()), object, f"`{key}` of `{agent.id}`")]

        convert("tools", self.add_tool)
        convert("mcp", self._add_server)
        convert("fallback_models", self.add_model)
        convert("handoffs", self._handoff_table)
        convert("delegates", self._delegate_table)
        convert("tool_guardrails", self._tool_guardrail_table)
        for key in _GUARDRAIL_LISTS:
            convert(key, self.add_guardrail)

        if agent.model is not None:
            table["model"] = self.add_model(agent.model)
        if agent.on_arrival is not None:
            table["on_arrival"] = self.add_tool(agent.on_arrival)
        if isinstance(agent.router, Router):
            table["router"] = _table_of(agent.router)
        if agent.output not in (None, str):
            self.outputs[agent.id] = shape_for(agent.output, f"the output of `{agent.id}`")
            table["output_schema"] = self.outputs[agent.id].schema

        self.agents[agent.id] = AgentFunctions(
            instructions=context_handler(table.pop("instructions"), as_text) if callable(agent.instructions) else None,
            router=route_handler(table.pop("router")) if callable(agent.router) else None,
            tool_sources=[context_handler(source, _define_tools) for source in agent.tool_sources],
            middleware=[define_middleware(layer) for layer in each(agent.middleware, Middleware, "middleware")],
        )
        return table

    def _handoff_table(self, handoff: str | Agent | Handoff) -> object:
        if not isinstance(handoff, Handoff):
            return self._id_of(handoff)

        table = _table_of(handoff)
        table["to"] = self._id_of(handoff.to)
        if handoff.input is not None:
            table["input"] = _schema_for(handoff.input, f"the input of the handoff to `{table['to']}`")

        # The brackets keep these names apart from any expression or built-in view.
        if callable(handoff.when):
            condition = context_handler(handoff.when, lambda holds: encode(bool(holds)))
            table["when"] = _register(self.conditions, "<condition>", condition)
        if callable(handoff.view):
            table["view"] = _register(self.views, "<filter>", filter_handler(handoff.view))
        return table

    def _delegate_table(self, delegate: str | Agent | Delegate) -> object:
        if not isinstance(delegate, Delegate):
            return self._id_of(delegate)

        table = _table_of(delegate)
        table["to"] = self._id_of(delegate.to)
        if delegate.task is not None:
            table["task"] = _schema_for(delegate.task, f"the task for `{table['to']}`")
        return table

    def _tool_guardrail_table(self, entry: AnyGuardrail | ToolGuardrail) -> object:
        if not isinstance(entry, ToolGuardrail):
            return self.add_guardrail(entry)

        tools = each(entry.tools, object, "the tools of a guardrail")
        names = [tool if isinstance(tool, str) else as_tool(tool).name for tool in tools]
        return {"guardrail": self.add_guardrail(entry.guardrail), "tools": names}

    def _add_server(self, server: McpServer | str) -> str:
        if not isinstance(server, McpServer):
            return server
        return _register(self.tables["mcp"], server.name, _table_of(server, without=("name",)))

    def _id_of(self, agent: str | Agent) -> str:
        if not isinstance(agent, Agent):
            return agent
        if agent not in self._agents_added:
            self._agents_added.append(agent)
        return agent.id


def each(items: Iterable[T], kind: type, what: str) -> list[T]:
    """Returns a list of the items, which must all be of one kind. A text would pass for its letters."""
    if isinstance(items, str) or not isinstance(items, Iterable) or isinstance(items, ToolGuardrail):
        raise invalid_team(f"{what} is not a list", "put it in brackets")

    listed = list(items)
    for item in listed:
        if not isinstance(item, kind):
            raise invalid_team(f"{what} holds a `{type(item).__name__}`", f"use `{kind.__name__}(…)`")
    return listed


def shape_for(hint: Any, what: str) -> Shape:
    try:
        return shape_of(hint)
    except TypeError as error:
        raise invalid_team(f"{what}: {error}", "use a dataclass, a TypedDict or a Pydantic model") from None


def _schema_for(type_or_schema: Any, what: str) -> Mapping[str, Any]:
    if isinstance(type_or_schema, Mapping):
        return type_or_schema
    return shape_for(type_or_schema, what).schema


def _table_of(settings: Any, without: Sequence[str] = ()) -> Table:
    """Returns those fields of a dataclass that have been given."""
    table = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if value is not None and field.name not in without:
            table[field.name] = duration(value) if field.name == "timeout" else value
    return table


def _register(parts: dict[str, T], name: str, part: T) -> str:
    """Adds a part under its name, or under that name with a number if another part has it."""
    free_name = name
    number = 1
    while parts.setdefault(free_name, part) != part:
        number += 1
        free_name = f"{name}_{number}"
    return free_name


def _define_tools(tools: Iterable[AnyTool]) -> list[ToolDefinition]:
    return [as_tool(tool).definition for tool in tools]
