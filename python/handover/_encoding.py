"""Encodes Python's values as JSON."""

import dataclasses
import datetime
import enum
import json
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ._errors import HandoverError

Duration = float | datetime.timedelta | str
"""A length of time: seconds, a `timedelta`, or a text such as "24h"."""


def _simplify(value: Any) -> Any:
    """Returns something nearer to JSON for a value that the `json` module does not know."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, AbstractSet):
        # A set has another order in each process, and equal values must be encoded alike.
        return sorted(value, key=encode)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    raise TypeError(f"a `{type(value).__name__}` is not JSON")


_ENCODER = json.JSONEncoder(default=_simplify, allow_nan=False, separators=(",", ":"))


def encode(value: object, what: str = "the value") -> str:
    """Returns the JSON of a value. `what` names the value for an error."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        hint = "use texts, finite numbers, lists, dicts, dataclasses or Pydantic models"
        raise HandoverError("invalid_input", f"{what} cannot be encoded: {error}", hint) from error


def plain(value: object) -> Any:
    """Returns a copy of a value that is made of JSON's types alone."""
    return json.loads(encode(value))


def duration(time: Duration | None) -> str | None:
    """Writes a length of time as a team file does."""
    if isinstance(time, datetime.timedelta):
        time = time.total_seconds()
    if isinstance(time, int | float):
        return f"{time * 1000:.0f}ms"
    return time
