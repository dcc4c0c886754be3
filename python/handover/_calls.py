"""What a tool is told of its call, and what it can give back."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from ._encoding import encode, plain
from ._errors import HandoverError, OutcomeUnknown
from ._messages import Attachment

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    ContextT = TypeVar("ContextT", default=dict[str, Any])
else:
    from typing import TypeVar

    ContextT = TypeVar("ContextT")


@dataclass(kw_only=True)
class Call(Generic[ContextT]):
    """One call of a tool. A tool gets it by having a parameter of this type, which the model does not see."""

    context: ContextT
    """The run's context: a dict or, for a `Call[Customer]`, a `Customer`. Changes are stored with the result."""
    key: str
    """The same for every try of this call. Pass it to services that take an idempotency key."""
    tool: str
    arguments: dict[str, Any]
    agent: str
    run: str
    thread: str | None


@dataclass(frozen=True)
class Transfer:
    """Return this from a tool to hand the conversation to an agent, with no model call."""

    to: str
    reason: str = ""


@dataclass
class ToolOutput:
    """A tool's result, with more than the value that the model reads."""

    value: Any = None
    _: KW_ONLY
    sets: Mapping[str, Any] = field(default_factory=dict)
    """Keys to set in the context. The model does not see them."""
    transfer: Transfer | None = None
    attachments: Sequence[Attachment] = ()


class _Context(dict[str, Any]):
    """Notes each key that is assigned, since one that is given its old value still becomes the tool's."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.assigned: set[str] = set()

    def __setitem__(self, key: str, value: Any) -> None:
        self.assigned.add(key)
        super().__setitem__(key, value)


class WatchedCall:
    """A call, with what is needed to tell how its context has been changed."""

    def __init__(self, fields: dict[str, Any], context: Any) -> None:
        self._before = plain(context)
        if type(context) is dict:
            context = _Context(context)
        self.call: Call[Any] = Call(**{**fields, "context": context})

    def changes(self) -> dict[str, Any]:
        """Returns the keys to set. One that has been deleted is set to null, which removes it."""
        after = plain(self.call.context)
        assigned = getattr(self.call.context, "assigned", ()) if isinstance(self.call.context, dict) else ()

        changes: dict[str, Any] = dict.fromkeys(self._before.keys() - after.keys())
        for key, value in after.items():
            if key in assigned or key not in self._before or self._before[key] != value:
                changes[key] = value
        return changes


def encode_result(result: object, watched: WatchedCall | None) -> str:
    """Returns the engine's `Output` for what a tool has returned."""
    if isinstance(result, Transfer):
        output = ToolOutput({"transfer_to": result.to}, transfer=result)
    elif isinstance(result, ToolOutput):
        output = result
    else:
        output = ToolOutput(result)

    try:
        changes = watched.changes() if watched else {}
        transfer = output.transfer
        fields = {
            "value": output.value,
            "sets": {**changes, **output.sets},
            "transfer": transfer and [transfer.to, transfer.reason],
            "attachments": output.attachments,
        }
        return encode(fields, "its result")
    except HandoverError as error:
        # The tool has run, so this is no plain failure.
        raise OutcomeUnknown(error.message) from error
