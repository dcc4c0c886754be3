"""Functions as tools."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    NamedTuple,
    ParamSpec,
    TypedDict,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from ._bridge import Handler, Invocation
from ._calls import Call, WatchedCall, encode_result
from ._docstrings import parse_docstring
from ._encoding import Duration, duration, encode
from ._errors import ToolError, invalid_team
from ._functions import Function, as_text
from ._shapes import NO_DEFAULT, Field, shape_of_fields

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    """The settings of a tool. All but `name` are keys of a team file's `[tools.NAME]`."""

    name: str
    """The default is the function's."""
    description: str
    """The default is the docstring."""
    parameters: Mapping[str, Any]
    """The JSON Schema of the arguments. The default comes from the type hints."""
    idempotent: bool
    """Whether a call may run again after a crash. Set this on each tool that only reads."""
    repeatable: bool
    """Whether a call is meant to run again although it equals an earlier one."""
    approval: bool
    """Whether an operator must approve each call."""
    confirm: str | Callable[..., Any]
    """What the user must agree to: a template, or a function of the arguments and the context."""
    sets: str | Sequence[str]
    """The fields of the result that enter the context, or a key for all of it."""
    show: bool
    """Whether end users see each call's arguments and its result."""
    timeout: Duration
    """The longest that a call may take. The default is 30 seconds."""


class ToolDefinition(NamedTuple):
    """A tool as the native module reads it."""

    name: str
    function: Handler
    table: str
    confirm: Handler | None
    may_transfer: bool


class Tool(Generic[P, R]):
    """A function with its settings as a tool. It can still be called as before, such as in a test."""

    def __init__(self, function: Callable[P, R], **options: "Unpack[ToolOptions]") -> None:
        functools.update_wrapper(self, function, updated=())
        self._options = options
        self._function = Function(function)
        self.name = options.get("name", self._function.name)
        if self.name == "<lambda>":
            raise invalid_team("a tool is a lambda, which has no name", 'write `Tool(function, name="…")`')

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        result: R = self._function.target(*arguments, **named)
        return result

    def __get__(self, instance: object, owner: type) -> "Tool[..., R]":
        """Binds a method that is a tool to its object."""
        if instance is None:
            return self
        return Tool(self._function.target.__get__(instance, owner), **self._options)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    @property
    def description(self) -> str:
        """What the model is told of the tool."""
        return self._options.get("description", self._signature.description)

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The JSON Schema of the arguments."""
        return self._options.get("parameters", self._signature.shape.schema)

    @functools.cached_property
    def _signature(self) -> "_Signature":
        # This waits for the first use, by when all the types that the hints name are defined.
        return _Signature(self._function)

    @functools.cached_property
    def definition(self) -> ToolDefinition:
        table: dict[str, Any] = {**self._options, "description": self.description, "parameters": self.parameters}
        table.pop("name", None)
        table["timeout"] = duration(table.get("timeout"))
        confirm = _question_handler(table.pop("confirm")) if callable(table.get("confirm")) else None

        result = self._function.signature.return_annotation
        may_transfer = result is inspect.Signature.empty or any(
            name in str(result) for name in ("Transfer", "ToolOutput")
        )
        handler = Handler(self.name, self._signature.handle)
        return ToolDefinition(self.name, handler, encode(table, f"the tool `{self.name}`"), confirm, may_transfer)


AnyTool = Tool[..., Any] | Callable[..., Any]
"""A tool, or a plain function, which gets the default settings."""


@overload
def tool(function: Callable[P, R], /, **options: "Unpack[ToolOptions]") -> Tool[P, R]: ...
@overload
def tool(**options: "Unpack[ToolOptions]") -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Makes a tool of a function, as `@tool` or as `@tool(approval=True)`.

    The function may be async or not. Its type hints and its docstring tell the model what it takes.
    """
    if function is None:
        return lambda function: Tool(function, **options)
    return Tool(function, **options)


def as_tool(value: AnyTool) -> Tool[..., Any]:
    return value if isinstance(value, Tool) else Tool(value)


class _Signature:
    """How a call becomes the arguments of one function."""

    def __init__(self, function: Function) -> None:
        docstring = parse_docstring(inspect.getdoc(function.code))
        self.description = docstring.description
        self._function = function
        self._call_parameter: str | None = None
        self._decode_context = function.decoder_for(Any)
        # The functions that give the defaults which are written as Pydantic's `Field(…)`.
        self._field_defaults: dict[str, Callable[[], Any]] = {}

        if inspect.isgeneratorfunction(function.code) or inspect.isasyncgenfunction(function.code):
            raise invalid_team(f"the tool `{function.name}` is a generator", "have it return its whole result")

        fields = []
        is_open = False
        bound = getattr(function.target, "keywords", {})
        for parameter in function.signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                is_open = True
            # What a partial has bound is the programmer's choice, which no model may override.
            elif parameter.name not in bound and (field := self._read(parameter)):
                fields.append(field._replace(description=docstring.parameters.get(field.name)))
        self._bound = set(bound)

        try:
            self.shape = shape_of_fields(fields, is_open=is_open)
        except TypeError as error:
            hint = "use JSON's types, an enum, a dataclass, a TypedDict or a Pydantic model"
            raise invalid_team(f"in the tool `{function.name}`, {error}", hint) from None

    def _read(self, parameter: inspect.Parameter) -> Field | None:
        """Returns the field for a parameter, or `None` if it takes the call."""
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            message = f"the parameter `{parameter.name}` of the tool `{self._function.name}` cannot be given by name"
            raise invalid_team(message, "make it an ordinary parameter")

        hint = self._function.hint_of(parameter)
        if (get_origin(hint) or hint) is Call:
            self._call_parameter = parameter.name
            self._decode_context = self._function.decoder_for(get_args(hint)[0] if get_args(hint) else Any)
            return None

        default = parameter.default
        if type(default).__name__ == "FieldInfo":
            if not default.is_required():
                self._field_defaults[parameter.name] = lambda: default.get_default(call_default_factory=True)
            return Field(parameter.name, Annotated[hint, default], default.is_required())
        if default is parameter.empty:
            return Field(parameter.name, hint, is_required=True, default=NO_DEFAULT)
        return Field(parameter.name, hint, is_required=False, default=default)

    async def handle(self, call: dict[str, Any], _: Invocation) -> str:
        try:
            arguments = self.shape.decode(call["arguments"])
        except ValueError as error:
            raise ToolError(f"the arguments are not valid: {error}") from None

        for name in self._bound:
            arguments.pop(name, None)
        for name, default in self._field_defaults.items():
            if name not in arguments:
                arguments[name] = default()

        watched = None
        if self._call_parameter is not None:
            watched = WatchedCall(call, self._decode_context(call["context"]))
            arguments[self._call_parameter] = watched.call
        return encode_result(await self._function.call(**arguments), watched)


def _question_handler(write: Callable[..., Any]) -> Handler:
    function = Function(write)
    decode_context = function.context_decoder(1)

    async def handle(given: list[Any], _: Invocation) -> str:
        arguments, context = given
        return as_text(await function.call_with_some(arguments, decode_context(context)))

    return Handler(function.name, handle)
