"""Turns a type hint into a JSON Schema, and into a function that decodes JSON as that type."""

import dataclasses
import datetime
import enum
import types
import typing
from collections import abc
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin
from uuid import UUID

from ._docstrings import parse_docstring
from ._encoding import plain

Schema = dict[str, Any]

NO_DEFAULT: Any = dataclasses.MISSING


class Shape(NamedTuple):
    """A type as JSON has it. `decode` raises `ValueError` for a value that does not fit."""

    schema: Schema
    decode: Callable[[Any], Any]


class Field(NamedTuple):
    """A parameter of a function, or a field of a class."""

    name: str
    hint: Any
    is_required: bool
    default: Any = NO_DEFAULT
    description: str | None = None


def shape_of(hint: Any) -> Shape:
    """Returns the shape of a type. Raises `TypeError` if JSON cannot hold it."""
    shapes = _Shapes()
    return shapes.with_definitions(shapes.of(hint))


def shape_of_fields(fields: list[Field], *, is_open: bool) -> Shape:
    """Returns the shape of an object, which is decoded as a dict. An open one may have further keys."""
    shapes = _Shapes()
    return shapes.with_definitions(shapes.of_fields(fields, is_open=is_open))


def _expect(value: Any, kind: Any, name: str) -> Any:
    # To Python a bool is an int, and to JSON it is not.
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"expected {name}, not {type(value).__name__}")
    return value


def _decode_int(value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return int(_expect(value, int, "an integer"))


def _decode_decimal(value: Any) -> Decimal:
    try:
        number = Decimal(str(_expect(value, str | int | float, "a number")))
    except ArithmeticError:
        raise ValueError("expected a number") from None
    if not number.is_finite():
        raise ValueError("expected a finite number")
    return number


def _text_shape(text_format: str, parse: Callable[[str], Any]) -> Shape:
    return Shape({"type": "string", "format": text_format}, lambda value: parse(_expect(value, str, "a string")))


def _with_offset(time: str) -> str:
    """Python 3.10 does not read the Z that stands for UTC."""
    return time.replace("Z", "+00:00")


_ANYTHING = Shape({}, lambda value: value)

_SIMPLE_SHAPES: dict[Any, Shape] = {
    Any: _ANYTHING,
    object: _ANYTHING,
    None: Shape({"type": "null"}, lambda value: _expect(value, types.NoneType, "null")),
    bool: Shape({"type": "boolean"}, lambda value: _expect(value, bool, "true or false")),
    int: Shape({"type": "integer"}, _decode_int),
    float: Shape({"type": "number"}, lambda value: float(_expect(value, int | float, "a number"))),
    str: Shape({"type": "string"}, lambda value: _expect(value, str, "a string")),
    Decimal: Shape({"type": ["number", "string"]}, _decode_decimal),
    UUID: _text_shape("uuid", UUID),
    datetime.date: _text_shape("date", datetime.date.fromisoformat),
    datetime.time: _text_shape("time", lambda text: datetime.time.fromisoformat(_with_offset(text))),
    datetime.datetime: _text_shape("date-time", lambda text: datetime.datetime.fromisoformat(_with_offset(text))),
}
_SIMPLE_SHAPES[types.NoneType] = _SIMPLE_SHAPES[None]

# The types of collection, each with what its items are gathered in.
_COLLECTIONS: dict[Any, Callable[[Any], Any]] = {
    list: list,
    abc.Sequence: list,
    abc.Iterable: list,
    abc.Collection: list,
    set: set,
    abc.Set: set,
    frozenset: frozenset,
    tuple: tuple,
}


class _Shapes:
    """Works out the shapes within one schema, whose recursive types share its `$defs`."""

    def __init__(self) -> None:
        self._definitions: dict[str, Schema] = {}
        # The classes whose shapes are being worked out, each with whether it has turned up inside itself.
        self._is_recursive: dict[type, bool] = {}
        self._finished: dict[type, Shape] = {}

    def with_definitions(self, shape: Shape) -> Shape:
        if not self._definitions:
            return shape
        return Shape({**shape.schema, "$defs": self._definitions}, shape.decode)

    def of(self, hint: Any) -> Shape:
        origin = get_origin(hint) or hint
        arguments = get_args(hint)

        if origin is Annotated:
            return self._of_annotated(hint)
        if origin in _SIMPLE_SHAPES:
            return _SIMPLE_SHAPES[origin]
        if origin in (Union, types.UnionType):
            return self._of_union(arguments)
        if origin is Literal:
            return _of_choices(list(arguments))
        if origin is tuple and arguments and arguments[-1] is not ...:
            return self._of_tuple(arguments)
        if origin in _COLLECTIONS:
            return self._of_collection(_COLLECTIONS[origin], arguments[0] if arguments else Any)
        if origin in (dict, abc.Mapping, abc.MutableMapping) and arguments[:1] in ((), (str,)):
            return self._of_mapping(arguments[1] if arguments else Any)
        if isinstance(hint, typing.NewType):
            return self.of(hint.__supertype__)
        if isinstance(hint, enum.EnumMeta):
            return _of_choices(list(hint))
        if _is_plain_dataclass(hint) or typing.is_typeddict(hint):
            return self._of_class(hint)
        return self._from_pydantic(hint)

    def of_fields(self, fields: list[Field], *, is_open: bool) -> Shape:
        shapes = {field.name: self._of_field(field) for field in fields}
        required = [field.name for field in fields if field.is_required]

        schema: Schema = {"type": "object", "properties": {name: shape.schema for name, shape in shapes.items()}}
        if required:
            schema["required"] = required
        if not is_open:
            schema["additionalProperties"] = False

        def decode(value: Any) -> dict[str, Any]:
            _expect(value, dict, "an object")
            for name in required:
                if name not in value:
                    raise ValueError(f"`{name}` is missing")

            # The schema refuses further keys in arguments, but a context may well have some.
            decoded = dict(value) if is_open else {}
            for name, shape in shapes.items():
                if name in value:
                    decoded[name] = _decode_within(name, shape, value[name])
            return decoded

        return Shape(schema, decode)

    def _of_field(self, field: Field) -> Shape:
        try:
            shape = self.of(field.hint)
        except TypeError as error:
            raise TypeError(f"`{field.name}`: {error}") from None

        schema = dict(shape.schema)
        if field.description:
            schema["description"] = field.description
        if isinstance(field.default, str | int | float | enum.Enum):
            schema["default"] = plain(field.default)
        return Shape(schema, shape.decode)

    def _of_annotated(self, hint: Any) -> Shape:
        inner, *notes = get_args(hint)
        texts = [note for note in notes if isinstance(note, str)]

        # Any other note may be a constraint, which must not be ignored.
        shape = self.of(inner) if len(texts) == len(notes) else self._from_pydantic(hint)
        if not texts:
            return shape
        return Shape({**shape.schema, "description": " ".join(texts)}, shape.decode)

    def _of_union(self, hints: tuple[Any, ...]) -> Shape:
        shapes = [self.of(hint) for hint in hints]

        def decode(value: Any) -> Any:
            faults = []
            for shape in _likeliest_first(shapes, value):
                try:
                    return shape.decode(value)
                except ValueError as error:
                    faults.append(str(error))
            raise ValueError("; or ".join(faults))

        return Shape({"anyOf": [shape.schema for shape in shapes]}, decode)

    def _of_collection(self, gather: Callable[[Any], Any], item_hint: Any) -> Shape:
        item = self.of(item_hint)

        def decode(value: Any) -> Any:
            return gather(map(item.decode, _expect(value, list, "a list")))

        return Shape({"type": "array", "items": item.schema}, decode)

    def _of_tuple(self, hints: tuple[Any, ...]) -> Shape:
        items = [self.of(hint) for hint in hints]
        schema = {
            "type": "array",
            "prefixItems": [item.schema for item in items],
            "minItems": len(items),
            "maxItems": len(items),
        }

        def decode(value: Any) -> tuple[Any, ...]:
            pairs = zip(items, _expect(value, list, "a list"), strict=True)
            return tuple(item.decode(part) for item, part in pairs)

        return Shape(schema, decode)

    def _of_mapping(self, value_hint: Any) -> Shape:
        item = self.of(value_hint)

        def decode(value: Any) -> dict[str, Any]:
            return {key: _decode_within(key, item, part) for key, part in _expect(value, dict, "an object").items()}

        return Shape({"type": "object", "additionalProperties": item.schema or True}, decode)

    def _of_class(self, cls: type) -> Shape:
        if cls in self._is_recursive:
            self._is_recursive[cls] = True
            return Shape({"$ref": f"#/$defs/{cls.__name__}"}, lambda value: self._finished[cls].decode(value))

        self._is_recursive[cls] = False
        fields = self.of_fields(_fields_of(cls), is_open=False)
        shape = Shape(fields.schema, lambda value: cls(**fields.decode(value)))
        if description := parse_docstring(_own_docstring(cls)).description:
            shape.schema["description"] = description

        self._finished[cls] = shape
        if self._is_recursive.pop(cls):
            self._definitions[cls.__name__] = shape.schema
        return shape

    def _from_pydantic(self, hint: Any) -> Shape:
        try:
            import pydantic
        except ImportError:
            raise TypeError(f"{hint} has no JSON Schema without Pydantic") from None

        try:
            adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(hint)
            # Two models may each refer to a class of the same name.
            prefix = str(len(self._definitions) or "")
            schema = adapter.json_schema(ref_template=f"#/$defs/{{model}}{prefix}")
        except pydantic.PydanticUserError:
            raise TypeError(f"{hint} has no JSON Schema") from None

        for name, definition in schema.pop("$defs", {}).items():
            self._definitions[name + prefix] = definition
        if list(schema) == ["$ref"]:
            schema = self._definitions[schema["$ref"].removeprefix("#/$defs/")]

        def decode(value: Any) -> Any:
            try:
                return adapter.validate_python(value, strict=False)
            except pydantic.ValidationError as error:
                # Pydantic's own message quotes the value, which may be a secret of the context.
                faults = [" ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()]
                raise ValueError("; ".join(faults)) from None

        return Shape(schema, decode)


def _of_choices(choices: list[Any]) -> Shape:
    values = plain(choices)
    schema: Schema = {"enum": values}
    if all(isinstance(value, str) for value in values):
        schema = {"type": "string", **schema}

    def decode(value: Any) -> Any:
        if value not in values:
            raise ValueError(f"expected one of {values}")
        return choices[values.index(value)]

    return Shape(schema, decode)


def _likeliest_first(shapes: list[Shape], value: Any) -> list[Shape]:
    """Puts last the classes that would drop one of an object's keys."""
    if not isinstance(value, dict):
        return shapes
    return sorted(shapes, key=lambda shape: len(value.keys() - shape.schema.get("properties", value).keys()))


def _decode_within(name: str, shape: Shape, value: Any) -> Any:
    try:
        return shape.decode(value)
    except ValueError as error:
        raise ValueError(f"`{name}`: {error}") from None


def _is_plain_dataclass(hint: Any) -> bool:
    return isinstance(hint, type) and dataclasses.is_dataclass(hint) and not hasattr(hint, "__pydantic_fields__")


def _own_docstring(cls: type) -> str | None:
    # A dataclass that has no docstring is given its signature for one.
    text = vars(cls).get("__doc__")
    if text is None or text.startswith(f"{cls.__name__}("):
        return None
    return str(text)


def _fields_of(cls: Any) -> list[Field]:
    try:
        hints: Mapping[str, Any] = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise TypeError(f"in {cls.__name__}, {error}") from None
    descriptions = parse_docstring(_own_docstring(cls)).parameters

    fields = []
    if typing.is_typeddict(cls):
        for name, hint in hints.items():
            is_required = name in cls.__required_keys__
            marker = getattr(get_origin(hint), "_name", None)
            if marker in ("Required", "NotRequired"):
                is_required = marker == "Required"
                (hint,) = get_args(hint)
            fields.append(Field(name, hint, is_required, description=descriptions.get(name)))
        return fields

    for field in dataclasses.fields(cls):
        if field.init:
            is_required = field.default is NO_DEFAULT and field.default_factory is NO_DEFAULT
            fields.append(
                Field(field.name, hints[field.name], is_required, field.default, descriptions.get(field.name))
            )
    return fields
