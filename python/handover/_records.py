"""The base of the engine's values, which are its JSON with typed attributes."""

import inspect
import types
from typing import Any, Union, get_args, get_origin


class Record(dict[str, Any]):
    """A dict with the keys that the command line and the HTTP API show, each of them also an attribute.

    So `json.dumps` and web frameworks take it as it is. The attribute for a keyword ends in `_`, as `from_` does.
    """

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        for name, hint in inspect.get_annotations(cls).items():
            if not name.startswith("_"):
                setattr(cls, name, _Attribute(name.removesuffix("_"), hint))

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in self.items())
        return f"{type(self).__name__}({fields})"


class _Attribute:
    """Reads one key of a record. A nested record gets its class only when it is read."""

    def __init__(self, key: str, hint: Any) -> None:
        choices = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
        self._key = key
        self._is_optional = types.NoneType in choices or hint is Any
        self._is_flag = hint is bool
        self._is_list = get_origin(hint) is list

        inner = get_args(hint)[0] if self._is_list else choices[0]
        is_record = get_origin(inner) is None and isinstance(inner, type) and issubclass(inner, Record)
        self._class: type[Record] | None = inner if is_record else None

    def __get__(self, record: Record | None, owner: type) -> Any:
        if record is None:
            return self
        value = record.get(self._key)
        if value is None:
            return self._absent(record)
        if self._class is None:
            return value

        if self._is_list:
            value[:] = [item if isinstance(item, self._class) else self._class(item) for item in value]
        elif type(value) is dict:
            value = record[self._key] = self._class(value)
        return value

    def __set__(self, record: Record, value: Any) -> None:
        record[self._key] = value

    def _absent(self, record: Record) -> Any:
        """The engine leaves out what is false or empty."""
        if self._is_optional:
            return None
        if self._is_flag:
            return False
        if self._is_list:
            return []
        raise AttributeError(f"this {type(record).__name__} has no `{self._key}`")
