"""Reads the signature of one of the programmer's functions, and calls it whether or not it is async."""

import functools
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any

from ._blocking import in_thread
from ._bridge import Handler, Invocation
from ._encoding import encode
from ._errors import HandoverError, invalid_team
from ._shapes import shape_of

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Function:
    """A function, a method, a partial or any other callable."""

    def __init__(self, target: Callable[..., Any]) -> None:
        if not callable(target):
            raise invalid_team(
                f"a `{type(target).__name__}` is not a function", "pass the function, without calling it"
            )
        self.target = target
        self.name = name_of(target)
        self.signature = inspect.signature(target)
        self.code = _code_behind(target)
        self._is_async = inspect.iscoroutinefunction(self.code) or inspect.isasyncgenfunction(self.code)
        self.positional = [
            parameter for parameter in self.signature.parameters.values() if parameter.kind in _POSITIONAL
        ]

    def hint_of(self, parameter: inspect.Parameter) -> Any:
        """Returns a parameter's type. Each is looked up alone, since others may exist only for type checkers."""
        if parameter.annotation is inspect.Parameter.empty:
            return Any

        holder = types.SimpleNamespace(__annotations__={"value": parameter.annotation})
        names = getattr(inspect.unwrap(self.code), "__globals__", {})
        try:
            return typing.get_type_hints(holder, names, include_extras=True)["value"]
        except NameError as error:
            message = f"the type of `{parameter.name}` in `{self.name}` is unknown: {error}"
            raise invalid_team(message, "define or import it at the top of the module, above the function") from None

    async def call(self, /, *arguments: Any, **named: Any) -> Any:
        """Calls the function. One that is not async runs on another thread, since it may block."""
        if self._is_async:
            result = self.target(*arguments, **named)
        else:
            result = await in_thread(lambda: self.target(*arguments, **named))

        if inspect.isawaitable(result):
            return await result
        return result

    async def call_with_some(self, *arguments: Any) -> Any:
        """Calls the function with as many of the arguments as it has parameters."""
        return await self.call(*arguments[: len(self.positional)])

    def context_decoder(self, position: int) -> Callable[[Any], Any]:
        """Returns what turns the context into the type of the parameter at a position."""
        if position >= len(self.positional):
            return self.decoder_for(Any)
        return self.decoder_for(self.hint_of(self.positional[position]))

    def decoder_for(self, hint: Any) -> Callable[[Any], Any]:
        """Returns what turns the context into a type. A context that does not fit fails the run."""
        try:
            shape = shape_of(hint)
        except TypeError as error:
            raise invalid_team(f"the context of `{self.name}`: {error}", "use a dict or a dataclass") from None

        def decode(context: Any) -> Any:
            try:
                return shape.decode(context)
            except ValueError as error:
                message = f"the run's context does not fit `{self.name}`: {error}"
                hint = "pass the context with the message, or give defaults to the fields that may be missing"
                raise HandoverError("invalid_context", message, hint) from None

        return decode


def name_of(target: Callable[..., Any]) -> str:
    while isinstance(target, functools.partial):
        target = target.func
    return str(getattr(target, "__name__", type(target).__name__))


def _code_behind(target: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the function that has a callable's docstring and its module's names."""
    while isinstance(target, functools.partial):
        target = target.func
    if inspect.isroutine(target) or hasattr(target, "__wrapped__"):
        return target
    return type(target).__call__


def context_handler(target: Callable[..., Any], convert: Callable[[Any], object]) -> Handler:
    """Returns the handler for a function of the context. `convert` checks what it returns."""
    function = Function(target)
    decode = function.context_decoder(0)

    async def handle(context: Any, _: Invocation) -> object:
        return convert(await function.call_with_some(decode(context)))

    return Handler(function.name, handle)


def as_text(value: object) -> str:
    """Returns the JSON of what a function has returned, which must be a text."""
    if not isinstance(value, str):
        raise TypeError(f"it returned a `{type(value).__name__}`, and not a text")
    return encode(value)
